"""What plays, and what a checkpoint gives back, is the module that the user built."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import parametrizations

import training
from ten_chinese_env.core import all_rows, histories
from tests.training.positions import observed, random_positions
from training.networks.built_in import is_built_in
from training.networks.checkpoints import Architecture, load_weights, read_metadata
from training.networks.fused import fuse_policy
from training.networks.reader import Reader
from training.networks.tensor_files import read_tensors, write_tensors


class Negated(nn.Linear):
    def forward(self, inputs):
        return -super().forward(inputs)


def swap_head(policy):
    policy.head = Negated(policy.width, 5, bias=False)


def replace_method(policy):
    heads = policy.heads
    policy.heads = lambda *inputs: (found := heads(*inputs))._replace(logits=-found.logits)


def tie(policy):
    policy.own[0].weight = policy.shared[0].weight


CHANGES = {
    "layer": swap_head,
    "parametrisation": lambda policy: parametrizations.weight_norm(policy.embed),
    "hook": lambda policy: policy.head.register_forward_hook(lambda _, inputs, output: -output),
    "pre-hook": lambda policy: policy.head.register_forward_pre_hook(lambda _, given: -given[0]),
    "method": replace_method,
    "tied": tie,
    "buffer": lambda policy: policy.register_buffer("steps", torch.zeros(1)),
}


def inputs():
    games = random_positions()
    return *observed(games), histories(games, all_rows(games))


class Wrapped(nn.Module):
    """Nothing but `forward` can be called on this."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.wants_history = inner, getattr(inner, "wants_history", False)

    def forward(self, *given):
        return self.inner(*given)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", [training.RankNet, Reader])
def test_a_changed_network_plays_and_loads_as_the_users_own(kind, change, tmp_path):
    def changed(module):
        CHANGES[change](getattr(module, "policy", module))
        return module

    torch.manual_seed(0)
    agent, seen = training.NetworkAgent(kind()), inputs()
    assert is_built_in(agent.module) and hasattr(agent, "values")
    module = changed(agent.module)  # after the agent was made
    assert not (is_built_in(module) or fuse_policy(module) or agent.thread_safe)
    assert not (hasattr(agent, "values") or hasattr(agent, "beliefs"))
    expected = training.NetworkAgent(Wrapped(module)).policy(*seen)
    np.testing.assert_array_equal(agent.policy(*seen), expected)

    path = training.save_checkpoint(module, tmp_path / "changed")
    with pytest.raises(ValueError, match="a network of your own"):
        training.load_agent(path)
    loaded = training.load_agent(path, network=lambda: changed(kind()))
    np.testing.assert_array_equal(loaded.policy(*seen), expected)


def test_a_label_or_a_removed_hook_leaves_a_network_built_in():
    module = training.RankNet()
    module.label = "mine"
    CHANGES["hook"](module).remove()
    assert is_built_in(module)


def test_a_changed_network_that_was_saved_under_a_built_in_name_loads_with_its_class(tmp_path):
    def build():
        module = training.RankNet()
        CHANGES["parametrisation"](module)
        return module

    module, seen = build(), inputs()
    path = training.save_checkpoint(module, tmp_path / "old")
    as_stock = {"architecture": Architecture.of(training.RankNet())}
    write_tensors(path, read_tensors(path), read_metadata(path).model_copy(update=as_stock))
    loaded = training.load_agent(path, network=build)
    np.testing.assert_array_equal(loaded.policy(*seen), training.NetworkAgent(module).policy(*seen))


class Tempered(nn.Linear):
    def __init__(self, temperatures=None):
        super().__init__(594, 52)
        self.temperatures = torch.ones(1) if temperatures is None else temperatures

    def forward(self, observations):
        return super().forward(observations) / self.temperatures

    def get_extra_state(self):
        return self.temperatures

    def set_extra_state(self, state):
        self.temperatures = state


def lazy():
    return nn.Sequential(nn.LazyLinear(8), nn.Tanh(), nn.LazyLinear(52))


@pytest.mark.parametrize(
    ("saved", "build"),
    [
        (lazy, lazy),
        (lambda: Tempered(torch.arange(1.0, 53)), Tempered),
        *(
            (lambda dtype=dtype: nn.Linear(594, 52, dtype=dtype),) * 2
            for dtype in (torch.bfloat16, torch.float64)
        ),
    ],
    ids=["lazy", "extra state", "bfloat16", "float64"],
)
def test_what_torch_can_save_and_load_plays_the_same_again(saved, build, tmp_path):
    module, seen = saved(), inputs()
    loaded = training.load_agent(training.save_checkpoint(module, tmp_path / "own"), network=build)
    np.testing.assert_array_equal(loaded.policy(*seen), training.NetworkAgent(module).policy(*seen))


def test_tied_weights_load_from_a_file_that_holds_them_once(tmp_path):
    saved, loaded, path = training.RankNet(), training.RankNet(), tmp_path / "tied"
    tie(saved)
    safetensors.torch.save_model(saved, path)
    with pytest.raises(ValueError, match="is missing in the file"):
        load_weights(path, loaded, read_tensors(path))
    tie(loaded)
    load_weights(path, loaded, read_tensors(path))
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict())


def with_sparse_buffer():
    module = nn.Linear(594, 52)
    module.register_buffer("graph", torch.eye(3).to_sparse())
    return module


def with_unused_lazy_layer():
    module = nn.Linear(594, 52)
    module.spare = nn.LazyLinear(3)
    return module


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Tempered(2.0), "'_extra_state' is a float, which a checkpoint cannot hold"),
        (with_sparse_buffer, "'graph' is a torch.sparse_coo"),
        (with_unused_lazy_layer, "never calls the lazy layer that holds 'spare.weight'"),
    ],
)
def test_state_that_a_file_cannot_hold_is_refused_before_any_training(build, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        training.save_checkpoint(build(), tmp_path / "own")
    with pytest.raises(ValueError, match=message):
        training.train(training.TrainConfig(deals=64, out=tmp_path / "run"), network=build)
    assert not list(tmp_path.iterdir())
