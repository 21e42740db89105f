from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import training
from training import TrainConfig


@pytest.mark.parametrize(
    ("given_settings", "message"),
    [
        ({"learningrate": 1}, "did you mean 'learning_rate'"),
        ({"players": 5}, "players must be a whole number from 2 to 4"),
        ({"players": []}, "players cannot be empty"),
        ({"deals": 0}, "deals: .* greater than or equal to 1"),
        ({"deals": True}, "deals cannot be true"),
        ({"deals": np.True_}, "deals cannot be true"),
        ({"seconds": float("nan")}, "seconds: .* finite"),
        ({"deals": 5, "seconds": 5}, "not both"),
        ({"reward": "points"}, "reward: .*'margin'"),
        ({"rules": "tai"}, "did you mean 'thai'"),
        ({"rules": "optional_capture", "capture": "best"}, "cannot go with"),
        ({"players": [2, 3], "num_envs": 1}, "num_envs is too small"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(given_settings, message):
    with pytest.raises(ValueError, match=message) as caught:
        TrainConfig(**given_settings)
    assert "\n" not in str(caught.value)


def test_numpy_numbers_are_kept_exactly():
    large = 5874934615388537135
    config = TrainConfig(
        seed=np.int64(large), deals=np.uint64(large), players=np.arange(2, 4), clip=np.float32(0.5)
    )
    assert config == TrainConfig(seed=large, deals=large, players=[2, 3], clip=0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_changes_go_over_a_file_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "run.toml"
    path.write_bytes(
        'players = [2, 3]\r\nrules = "red_nine"\r\ndeals = 50\r\nseed = 4'.encode(encoding)
    )
    config = TrainConfig.load(path, seed=5, seconds=3)
    assert (config.players, config.seed, config.deals, config.seconds) == ((2, 3), 5, None, 3)
    assert config.rules == ({"card_values": {"9D": 9, "9H": 9}},)
    assert TrainConfig(**config.to_dict()) == config


def test_a_budget_of_none_leaves_the_files_and_only_its_own_faults_name_the_file(tmp_path):
    path = tmp_path / "run.toml"
    path.write_text('seconds = 5\nout = "~/run"')
    config = TrainConfig.load(path, deals=None, seconds=None)
    assert (config.deals, config.seconds, config.out) == (None, 5, Path.home() / "run")
    with pytest.raises(ValueError, match=r"^players must be"):
        TrainConfig.load(path, players=5)
    path.write_text("players = 5")
    with pytest.raises(ValueError, match=r"run\.toml: players must be"):
        TrainConfig.load(path, seed=1)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 70) | st.floats() | st.text("ab/", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("preset"), inner),
    max_leaves=3,
)


@settings(max_examples=300)
@given(
    st.dictionaries(st.sampled_from([*TrainConfig.model_fields, "self", ""]), VALUES, max_size=2)
)
def test_fuzzed_settings_are_refused_or_survive_being_stored(given_settings):
    try:
        config = TrainConfig(**given_settings)
    except (ValueError, OSError) as error:
        assert "\n" not in str(error)
    else:
        assert TrainConfig(**config.to_dict()).to_dict() == config.to_dict()


def test_an_opponent_object_needs_games_of_its_own_too(tmp_path):
    opponents = {"opponents": ["greedy", "random"], "self_play": 0}
    config = TrainConfig(num_envs=2, deals=10, out=tmp_path / "run", **opponents)
    with pytest.raises(ValueError, match="num_envs is too small"):
        training.train(config, opponent=training.load_agent("greedy"))
