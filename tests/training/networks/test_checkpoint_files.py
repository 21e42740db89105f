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
from ten_chinese_env import Rules
from tests.training.positions import observed, random_positions
from training.networks.checkpoints import read_metadata, write_checkpoint
from training.networks.critic import load_critic
from training.networks.tensor_files import read_header, read_tensors, write_tensors
from training.trainer.folder import StateHeader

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
    assert agent.probabilities(*seen).argmax(1).tolist() == expected["actions"]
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
    message = cli("eval", tmp_path / "pickle.pt").err
    assert "pickles are never opened" in message and "NetworkAgent" in message
    safetensors.torch.save_file({"weight": torch.zeros(2)}, tmp_path / "foreign", {"format": "pt"})
    assert "another program" in cli("eval", tmp_path / "foreign").err
    assert "resume state" in cli("eval", RUN / "resume.state").err


def test_any_changed_byte_of_a_resume_state_is_refused(tmp_path):
    header = read_header(RUN / "resume.state", StateHeader)  # this one has no checksum
    header, path = header.model_copy(update={"config": {"seed": 1}}), tmp_path / "resume.state"
    write_tensors(path, {"weight": torch.ones(3)}, header)
    assert read_header(path, StateHeader) == header
    whole = path.read_bytes()
    for position, byte in enumerate(whole):
        for other in (byte ^ 1, ord("\t")):  # JSON would take a tab for a space
            path.write_bytes(whole[:position] + bytes([other]) + whole[position + 1 :])
            with pytest.raises(ValueError, match=r"resume\.state"):
                read_header(path, StateHeader)


def test_a_checkpoints_tensors_may_be_edited(tmp_path):
    path = tmp_path / "edited.safetensors"
    write_checkpoint(path, training.RankNet(16), [Rules()], read_metadata(STORED).made)
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = read_tensors(path) | {"head.weight": torch.ones(5, 16)}
    safetensors.torch.save_file(tensors, path, metadata)
    assert (training.load_agent(path).module.head.weight == 1).all()


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(52, 52)

    def forward(self, observations):
        return self.layer(observations[:, :52])


def compiled(module, part=None):
    if part is None:
        return torch.compile(module, backend="eager")
    setattr(module, part, compiled(getattr(module, part)))
    return module


@pytest.mark.parametrize(
    ("network", "part"),
    [(Net, None), (Net, "layer"), (training.RankNet, None), (training.RankNet, "embed")],
)
def test_a_compiled_module_is_saved_as_the_plain_one(tmp_path, network, part):
    module, made = network(), read_metadata(STORED).made
    write_checkpoint(tmp_path / "plain", module, [Rules()], made)
    write_checkpoint(tmp_path / "compiled", compiled(module, part), [Rules()], made)
    assert read_metadata(tmp_path / "compiled") == read_metadata(tmp_path / "plain")
    torch.testing.assert_close(*(read_tensors(tmp_path / name) for name in ("compiled", "plain")))


def test_a_released_checkpoint_of_a_compiled_module_loads_compiled_or_not():
    path = RUN.parent / "compiled_v1.safetensors"
    stored = read_tensors(path)
    for network in (Net, compiled(Net()), compiled(Net(), "layer")):
        layer = training.load_agent(path, network=network).module.layer
        assert torch.equal(layer.weight, stored["_orig_mod.layer.weight"])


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
