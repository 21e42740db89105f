"""Networks and opponents that users bring."""

import copy
import re
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

import training
from ten_chinese_env import Rules
from tests.training.positions import observed, random_positions
from tests.training.trainer.runs import Fuse, log_of, same_weights, tiny
from training.networks.calling import try_network
from training.networks.checkpoints import Architecture
from training.networks.critic import load_critic, released_critic
from training.networks.reader import Reader
from training.trainer.folder import RunFolder, SavedState


class Busy(nn.Module):
    """Batch norm, dropout, a value head and a mask of infinities."""

    def __init__(self, width=16):
        super().__init__()
        layers = nn.Linear(594, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.3)
        self.body, self.logits, self.value = (
            nn.Sequential(*layers),
            nn.Linear(width, 52),
            nn.Linear(width, 1),
        )
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, observations):
        hidden = self.body(observations)
        return self.logits(hidden), self.value(hidden)


class PowerCut(BaseException):
    pass


def cut():
    raise PowerCut


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return training.train(tiny(tmp_path_factory.mktemp("busy")), network=Busy, opponent=Fuse())


def test_a_run_cut_before_its_first_save_resumes_only_as_it_began(tmp_path, busy):
    with pytest.raises(PowerCut):
        training.train(tiny(tmp_path), network=Busy, opponent=Fuse(cut, 100))
    with pytest.raises(ValueError, match="--network"):
        training.resume(tmp_path, opponent=Fuse())
    with pytest.raises(ValueError, match="opponent="):
        training.resume(tmp_path, network=Busy)
    with pytest.raises(ValueError, match="does not fit a Busy"):
        training.resume(tmp_path, network=Busy(8), opponent=Fuse())
    assert same_weights(training.resume(tmp_path, network=Busy, opponent=Fuse()), busy)


def test_the_manual_fine_tunes_a_module_with_the_released_critic_and_a_warm_up(
    tmp_path, monkeypatch
):
    page = (Path(__file__).parents[3] / "docs" / "training.md").read_text("utf-8")
    example = re.search(r"### Fine-tuning.*?```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    names = {"training": training, "Flat": Busy}
    exec(example.replace("deals=300", "deals=1, rollout_steps=32, num_envs=8"), names)
    start, tuned = safetensors.torch.load_file("start.safetensors"), names["checkpoint"]
    # This is one update, in which the warm-up holds the policy still while the critic learns.
    assert torch.equal(safetensors.torch.load_file(tuned)["logits.weight"], start["logits.weight"])
    critic = load_critic(tuned.with_name("final.critic"))
    assert 0 < (critic.head.weight - released_critic(2).head.weight).abs().max() < 0.1

    module = Busy()
    final = training.train(tiny("on", init="start.safetensors", deals=30), network=module)
    assert torch.equal(safetensors.torch.load_file(final)["logits.weight"], module.logits.weight)
    assert torch.equal(module.value.weight.sign(), start["value.weight"].sign())  # it has no loss
    with pytest.raises(ValueError, match="does not fit a Busy"):
        training.train(tiny("bad", init="start.safetensors"), network=Busy(8))


@pytest.mark.parametrize("kind", [Busy, training.RankNet])
def test_a_compiled_module_is_saved_and_resumed_as_the_plain_one(tmp_path, kind):
    def new(compiled):
        torch.manual_seed(0)
        return torch.compile(kind(), backend="eager") if compiled else kind()

    folders = [RunFolder(tmp_path / name) for name in ("plain", "compiled", "old")]
    for folder, compiled in zip(folders, (False, True, False), strict=True):
        training.train(tiny(folder.path, deals=20, opponents="past"), network=new(compiled))
    plain, compiled, (header, tensors) = (folder.read_state() for folder in folders)
    assert compiled.header.architecture == plain.header.architecture
    torch.testing.assert_close(compiled.tensors, plain.tensors)

    # As version 0.1.0 wrote it.
    wrapper = Architecture(name="torch._dynamo.eval_frame:OptimizedModule")
    tensors = {re.sub(r"^(network|pool/\d+)/", r"\1/_orig_mod.", k): v for k, v in tensors.items()}
    expected = training.resume(folders[0].path, network=new(True), deals=40)
    assert same_weights(training.resume(folders[1].path, network=new(False), deals=40), expected)
    for compiled in (False, True):
        old = SavedState(header.model_copy(update={"architecture": wrapper}), tensors)
        folders[2].write_state(old)
        final = training.resume(folders[2].path, network=new(compiled), deals=40)
        assert same_weights(final, expected)


def test_a_checkpoint_loads_into_a_copy_of_a_module(busy):
    module = Busy()
    before = module.logits.weight.clone()
    agent = training.load_agent(busy, network=module)
    assert torch.equal(module.logits.weight, before)
    expected = training.load_agent(busy, network=Busy).module.logits.weight
    assert torch.equal(agent.module.logits.weight, expected)
    with pytest.raises(ValueError, match="without arguments"):
        training.load_agent(busy, network=nn.Linear)


def test_a_checkpoint_of_your_own_can_be_the_opponent(tmp_path, busy):
    assert training.train(tiny(tmp_path, opponents=busy, deals=20), network=Busy()).exists()


def test_an_agent_plays_a_module_in_eval_mode_and_leaves_it_as_it_was():
    module, seen = Busy(), observed(random_positions())
    module.logits.eval()
    expected = training.NetworkAgent(copy.deepcopy(module).eval()).policy(*seen)
    assert (training.NetworkAgent(module).policy(*seen) == expected).all()
    assert module.body[1].num_batches_tracked == 0
    assert (module.body[3].training, module.logits.training) == (True, False)


def test_an_opponent_keeps_a_generator_that_is_not_numpys(tmp_path):
    opponent = Fuse()
    opponent.generator = own = torch.Generator()
    training.train(tiny(tmp_path, deals=20), opponent=opponent)
    assert opponent.generator is own


def test_only_a_network_that_has_learned_points_gives_values(tmp_path):
    class Mine(training.RankNet):
        pass

    final = training.train(tiny(tmp_path, reward="win", deals=20))
    agents = training.load_agent(final), training.NetworkAgent(Mine())
    assert not any(hasattr(agent, "values") for agent in agents)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.read, self.logits = nn.LSTM(297, 8, 2, batch_first=True, dropout=0.5), nn.Linear(8, 52)

    def forward(self, observations):
        hidden = self.read(observations.view(-1, 2, 297))[0][:, -1]
        return 5 * self.logits(nn.functional.dropout(hidden, 0.5, self.training))


@pytest.mark.parametrize("kind", [Busy, Recurrent])
def test_the_ratio_is_1_before_any_step_with_dropout_and_batch_norm(tmp_path, kind):
    network = kind()
    training.train(tiny(tmp_path, deals=40, learning_rate=1e-12), network=network)
    assert all(abs(each["kl"]) < 1e-6 and not each["clip_fraction"] for each in log_of(tmp_path))
    assert all(layer.training for layer in network.modules())
    if kind is Busy:
        assert network.body[1].num_batches_tracked > 0 and network.body[1].running_mean.any()
    else:
        assert network.read.dropout == 0.5


class Lazy(nn.Sequential):
    def __init__(self):
        super().__init__(nn.LazyLinear(16), nn.LazyBatchNorm1d(), nn.LazyLinear(52))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.read, self.write = nn.Embedding(52, 52, sparse=True), nn.Linear(52, 52)
        self.again = nn.Linear(52, 52)
        self.again.weight = self.write.weight

    def forward(self, observations):
        return self.again(self.write(self.read(observations[:, :52].argmax(1))))


class ExtraState(nn.Linear):
    def __init__(self, state=None):
        super().__init__(594, 52)
        self.state = torch.tensor(2.0) if state is None else state

    def get_extra_state(self):
        return self.state

    def set_extra_state(self, state):
        self.state = state


def parametrised():
    network = training.RankNet()
    nn.utils.parametrizations.weight_norm(network.embed)
    return network


@pytest.mark.parametrize(
    "kind",
    [
        *(Lazy, Tied, ExtraState, parametrised),
        *(lambda: Busy().double(), lambda: Busy().bfloat16()),
        *(lambda: training.RankNet().double(), lambda: Reader(16).bfloat16()),
    ],
)
def test_what_torch_can_save_serves_as_init_resumes_identically_and_loads(tmp_path, kind):
    module, start = kind(), tmp_path / "start.safetensors"
    try_network(module, Rules())  # lazy layers get their sizes
    safetensors.torch.save_model(module, start)
    settings = {"init": start, "deals": 40, "opponents": "past", "eval_every": 5, "eval_deals": 2}
    whole = training.train(tiny(tmp_path / "whole", **settings), network=kind)
    with training.Trainer(tiny(tmp_path / "parts", **settings), network=kind) as trainer:
        assert next(trainer)["progress"] < 1
    assert same_weights(training.resume(trainer.folder, network=kind), whole)
    loaded = training.load_agent(whole, network=kind).module
    assert not torch.equal(next(loaded.parameters()).double(), next(module.parameters()).double())


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (ExtraState({"temperature": 2}), "extra_state"),
        (nn.Sequential(nn.BatchNorm1d(594, track_running_stats=False), ExtraState()), "batch norm"),
        (nn.Linear(594, 52, dtype=torch.cfloat), "complex"),
    ],
)
def test_a_network_that_cannot_be_trained_or_saved_is_refused_at_once(tmp_path, network, message):
    with pytest.raises(ValueError, match=message):
        training.train(tiny(tmp_path / "run"), network=network)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", [training.RankNet, Reader])
def test_a_hook_that_is_added_during_a_run_is_obeyed(tmp_path, kind):
    config = tiny(tmp_path, eval_every=1, eval_deals=2, weight_decay=0)
    with training.Trainer(config, network=kind) as trainer:
        next(trainer)
        trainer.network.register_forward_hook(lambda _, inputs, heads: heads[0] * 0)
        assert next(trainer)["kl"] == pytest.approx(0, abs=1e-6)


def test_a_resume_refuses_another_class_with_the_same_weights(busy):
    class Other(Busy):
        pass

    with pytest.raises(ValueError, match=r"trains a .*Busy"):
        training.resume(busy.parent, network=Other, opponent=Fuse())
    with pytest.raises(ValueError, match=r"opponent= .*Fuse"):
        training.resume(busy.parent, network=Busy, opponent=training.load_agent("greedy"))


def test_a_network_is_not_taken_for_an_agent():
    with pytest.raises(ValueError, match=r"NetworkAgent\(module\)") as caught:
        training.load_agent(Busy())
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("width", [16, 32], ids=["torch", "fused"])
def test_a_frozen_layer_of_a_rank_net_stays_as_it_is(tmp_path, width):
    network = training.RankNet(width)
    network.embed.requires_grad_(False)
    embed, head = network.embed.weight.clone(), network.head.weight.clone()
    trained = training.load_agent(training.train(tiny(tmp_path), network=network)).module
    assert torch.equal(trained.embed.weight, embed)
    assert not torch.equal(trained.head.weight, head)


def test_a_hook_on_a_gradient_is_obeyed(tmp_path):
    network = training.RankNet()
    network.embed.weight.register_hook(torch.zeros_like)
    before = network.embed.weight.clone()
    final = training.train(tiny(tmp_path, weight_decay=0), network=network)
    assert torch.equal(
        training.load_agent(final, network=training.RankNet).module.embed.weight, before
    )


def test_the_callers_grad_mode_and_autocast_make_no_difference(tmp_path):
    settings = {"width": 32, "critic_width": 32, "reward": "win", "threads": 1}
    plain = training.train(tiny(tmp_path / "a", **settings))
    with torch.no_grad(), torch.autocast("cpu"):
        assert same_weights(plain, training.train(tiny(tmp_path / "b", **settings)))
