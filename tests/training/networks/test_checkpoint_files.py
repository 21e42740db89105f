import json
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import training
from tests.training.positions import observed, random_positions
from training.networks.checkpoints import read_metadata
from training.networks.critic import load_critic

RUN = Path(__file__).parents[2] / "data" / "run_v1"
STORED = RUN / "final.safetensors"


def altered(path, tensors=None, **entries):
    with safetensors.safe_open(STORED, "pt") as file:
        metadata = file.metadata() | {key: json.dumps(value) for key, value in entries.items()}
    safetensors.torch.save_file(
        safetensors.torch.load_file(STORED) | (tensors or {}), path, metadata
    )
    return path


def test_a_version_1_checkpoint_plays_as_it_did():
    expected = json.loads((RUN / "expected.json").read_text())
    agent, seen = training.load_agent(STORED), observed(random_positions())
    assert agent.act(*seen).tolist() == expected["actions"]
    assert agent.policy(*seen).max(axis=1) == pytest.approx(expected["confidence"], abs=1e-3)
    metadata = read_metadata(STORED)
    assert (metadata.format_version, metadata.env_version, metadata.rules) == (1, 0, [{}])
    assert (metadata.architecture.width, metadata.made.config["seed"]) == (16, 0)
    assert load_critic(RUN / "final.critic").width == 16


def test_loading_leaves_out_torchs_compiler_which_takes_seconds_to_import():
    script = (
        "import sys, training, training.networks.critic as critics;"
        "training.load_agent('pretrained'); critics.released_critic(2);"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"format_version": 2}, "newer release"),
        ({"env_version": 1}, "newer release"),
        ({"format_version": "one"}, "format_version"),
        ({"format": "something else"}, "not a chinese-ten checkpoint"),
        ({"architecture": {"name": "RankNet", "width": 10**9, "blocks": 1}}, "width"),
        ({"architecture": {"name": "RankNet", "width": 1024, "blocks": 16}}, "does not fit"),
        ({"architecture": {"name": "RankNet"}}, "size is missing"),
        ({"architecture": {"name": "antigravity:Net"}}, "--network"),
        ({"rules": [{"peek": True}]}, "unknown rule .peek."),
    ],
)
def test_bad_metadata_is_named(tmp_path, entries, message):
    with pytest.raises(ValueError, match=message):
        training.load_agent(altered(tmp_path / "a.safetensors", **entries))


def test_weights_that_are_not_finite_are_refused(tmp_path):
    path = altered(tmp_path / "a.safetensors", {"head.weight": torch.full((5, 16), torch.nan)})
    with pytest.raises(ValueError, match="not finite"):
        training.load_agent(path)


def test_cut_off_foreign_and_pickled_files_are_refused(tmp_path, cli):
    whole = STORED.read_bytes()
    for size in (0, 7, 100, len(whole) - 1):
        (tmp_path / "cut").write_bytes(whole[:size])
        result = cli("eval", tmp_path / "cut")
        assert (result.code, result.out) == (1, "")
        assert "cut off" in result.err
    torch.save({"weight": torch.zeros(2)}, tmp_path / "pickle.pt")
    assert "pickles are never opened" in cli("eval", tmp_path / "pickle.pt").err
    safetensors.torch.save_file({"weight": torch.zeros(2)}, tmp_path / "foreign", {"format": "pt"})
    assert "another program" in cli("eval", tmp_path / "foreign").err
    assert "resume state" in cli("eval", RUN / "resume.state").err


KEYS = st.sampled_from(["name", "width", "blocks", "config", "deals", "card_values", "preset", "x"])
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=4)
    | st.just("RankNet"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
FIELDS = st.sampled_from(
    ["format", "format_version", "env_version", "architecture", "rules", "made"]
)


@settings(max_examples=150)
@given(st.dictionaries(FIELDS, JSON, min_size=1, max_size=2))
def test_fuzzed_metadata_loads_or_names_the_file(tmp_path, entries):
    path = altered(tmp_path / "fuzzed.safetensors", **entries)
    try:
        agent = training.load_agent(path)
    except ValueError as error:
        assert "fuzzed.safetensors" in str(error)
    else:
        assert agent.module.width == 16
