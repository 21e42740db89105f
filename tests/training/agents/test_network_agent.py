import sys
import warnings

import numpy as np
import pytest
import torch

import ten_chinese_env
import training
from ten_chinese_env.core import all_rows, histories
from tests.training.positions import observed, positions_against, random_positions
from training.released import released_file
from training.trainer.ppo.losses import true_places

# Against greedy on the first 1,000 deals of seed 2026, by the corrected estimator.
STRENGTH = {"pretrained": {2: 6.57, 3: 3.83, 4: 2.72}, "reader": {2: 6.74, 3: 3.78, 4: 2.58}}


@pytest.mark.parametrize("players", [2, 3, 4])
@pytest.mark.parametrize("name", STRENGTH)
def test_released_agents_keep_their_strength(name, players):
    result = training.evaluate(name, num_players=players, deals=1000, seed=2026)
    assert result.margin == pytest.approx(STRENGTH[name][players], abs=0.05)


def test_the_released_reader_reads_a_copy_of_itself_better_than_chance():
    agent = training.load_agent("reader", seed=0)
    games = positions_against("reader", agent, size=400)
    observations, masks = observed(games)
    held, unseen = true_places(games) == 0, ten_chinese_env.views(observations)["unseen"]
    unread = unseen * held.sum(1, keepdims=True) / unseen.sum(1, keepdims=True)
    read = agent.beliefs(observations, masks, histories(games, all_rows(games)))[:, 0]
    assert np.square(read - held).sum() < 0.9 * np.square(unread - held).sum()
    assert not agent.sample


def test_released_files_are_under_5_mb():
    assert 0 < sum(path.stat().st_size for path in released_file("").iterdir()) < 5e6


@pytest.mark.parametrize("rules", [None, "optional_capture"])
def test_sampling_follows_the_stated_probabilities(rules):
    torch.manual_seed(0)
    agent = training.NetworkAgent(training.RankNet(16), sample=True, seed=0)
    observations, masks = observed(random_positions(rules=rules, size=23))
    stated = agent.probabilities(observations, masks)
    np.testing.assert_array_equal(stated > 0, masks != 0)
    drawn = agent.act(np.tile(observations, (400, 1)), np.tile(masks, (400, 1)))
    np.testing.assert_allclose(np.eye(52)[drawn].reshape(400, 23, 52).mean(0), stated, atol=0.09)


def test_the_best_action_is_the_same_for_either_dtype_and_any_standings():
    agent = training.load_agent("pretrained")
    observations, masks = observed(random_positions())
    actions = agent.act(observations, masks)
    assert masks[np.arange(60), actions].all()
    in_a_match = observations.astype(np.float32)
    ten_chinese_env.views(in_a_match)["standings"][:] = 100_000
    stated = agent.probabilities(observations, masks)
    np.testing.assert_array_equal(agent.probabilities(in_a_match, masks), stated)
    assert stated[np.arange(60), actions].all()
    np.testing.assert_array_equal(np.isfinite(agent.values(observations, masks)), masks != 0)


def test_other_rules_warn_once_and_its_own_never():
    agent = training.load_agent("pretrained")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agent.act(*observed(random_positions()))
        assert not caught
        for _ in range(2):
            agent.act(*observed(random_positions(rules="thai")))
    assert ["trained under the rules standard" in str(each.message) for each in caught] == [True]


def test_a_module_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"Linear must return logits of shape \[\d+, 52\]"):
        training.NetworkAgent(torch.nn.Linear(594, 3)).act(*observed(random_positions()))


def test_a_built_in_name_comes_before_a_path_and_a_module_can_be_in_the_working_folder(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "greedy").write_text("not a checkpoint")
    (tmp_path / "my_players.py").write_text(
        "class First:\n    def act(self, o, m): return m.argmax(1)\n"
        "ready = First()\nnumber = 3\ndef make(): return ready\n"
    )
    assert type(training.load_agent("greedy")).__name__ == "GreedyAgent"
    for name in ("First", "ready", "make"):
        assert type(training.load_agent(f"my_players:{name}")).__name__ == "First"
    with pytest.raises(ValueError, match="not an agent"):
        training.load_agent("my_players:number")
    (tmp_path / "my_script.py").write_text("raise SystemExit(0)")
    with pytest.raises(ImportError, match="cannot load my_script:agent"):
        training.load_agent("my_script:agent")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gready", "did you mean 'greedy'"),
        ("runs/none.safetensors", "no checkpoint at"),
        ("code/mine.py:Agent", "module:attribute"),
        ("no_such_module:agent", "cannot load no_such_module:agent"),
        ("training:my_agent", "this project's own package"),
        ("search:many", "whole number"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises((ValueError, OSError, ImportError), match=message):
        training.load_agent(name)
