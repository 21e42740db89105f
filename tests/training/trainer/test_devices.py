"""Devices other than the CPU, on machines that are only pretended."""

import contextlib
import errno

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import training
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from tests.training.trainer.runs import flags, same_weights, tiny
from tests.training.trainer.test_update import CPU, played
from training.networks import features
from training.networks.critic import Critic
from training.networks.rank_net import RankNet
from training.networks.reader import Reader
from training.trainer import hardware as machines
from training.trainer.folder import RunFolder
from training.trainer.hardware import Hardware, named_device, open_device
from training.trainer.ppo import update
from training.trainer.ppo.actor import Actor
from training.trainer.ppo.losses import UserLoss
from training.trainer.ppo.optimizer import Optimizer


class OwnNetwork(torch.nn.Linear):
    def __init__(self):
        super().__init__(OBSERVATION_SIZE, 52)


@pytest.fixture
def machine(monkeypatch):
    def pretend(gpus=0, mps=False, workers=1, works=True):
        def ones(size, device):
            if not works:
                raise RuntimeError("CUDA error: no kernel image is available for execution")
            return torch.full((size,), 1.0)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        monkeypatch.setattr(torch.random, "fork_rng", lambda *_, **__: contextlib.nullcontext())
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(workers))
        monkeypatch.setenv("LOCAL_RANK", str(workers - 1))
        return workers

    return pretend


@pytest.mark.parametrize(
    ("settings", "kind", "hardware", "expected"),
    [
        ({}, OwnNetwork, {}, "cpu"),
        ({}, OwnNetwork, {"mps": True}, "cpu"),
        ({"device": "mps"}, RankNet, {"mps": True}, "mps"),
        ({}, RankNet, {"gpus": 1}, "cpu"),
        ({"device": "cuda"}, RankNet, {"gpus": 1}, "cuda:0"),
        ({"precision": "bfloat16"}, RankNet, {"gpus": 1}, "cuda:0"),
        ({}, Reader, {"gpus": 1}, "cuda:0"),
        ({}, OwnNetwork, {"gpus": 1, "works": False}, "cpu"),
        ({}, OwnNetwork, {"gpus": 2, "workers": 2}, "cuda:1"),
        ({}, OwnNetwork, {"gpus": 1, "workers": 8}, "cpu"),
    ],
)
def test_the_device_suits_the_machine_and_the_network(machine, settings, kind, hardware, expected):
    config, network = training.TrainConfig(**settings), kind()
    machine(**hardware)
    with open_device(config, CPU, network) as found:
        assert str(found.device) == expected


@pytest.mark.parametrize(
    ("name", "hardware", "message"),
    [
        ("cuda", {}, "not available"),
        ("mps", {}, "not available"),
        ("cuda", {"gpus": 1, "workers": 2}, "a GPU each"),
        ("mps", {"mps": True, "workers": 2}, "one process"),
    ],
)
def test_a_device_that_cannot_serve_is_refused(machine, name, hardware, message):
    with pytest.raises(ValueError, match=message):
        named_device(name, machine(**hardware))


def test_a_torch_that_cannot_say_what_the_cpu_has_trains_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    with open_device(tiny(None), CPU, RankNet()) as hardware:
        assert hardware.dtype == torch.bfloat16
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    with open_device(tiny(None), CPU, RankNet()) as hardware:
        assert hardware.dtype == torch.float32


@pytest.mark.parametrize(("precision", "dtype"), [("auto", "float32"), ("bfloat16", "bfloat16")])
def test_an_own_network_gets_bfloat16_only_on_request(tmp_path, monkeypatch, precision, dtype):
    monkeypatch.setattr(machines, "_has_fast_bfloat16", lambda _: True)
    network, seen = OwnNetwork(), set()
    network.register_forward_hook(
        lambda _, inputs, logits: seen.add(logits.dtype) if logits.requires_grad else None
    )
    training.train(tiny(tmp_path, deals=5, precision=precision), network=network)
    assert seen == {getattr(torch, dtype)}


def test_a_run_on_the_cpu_leaves_every_generator_of_torch_alone(tmp_path, monkeypatch):
    for name in ("manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda _: pytest.fail("CUDA was seeded"))
    before = torch.get_rng_state()
    training.train(tiny(tmp_path, deals=5), network=OwnNetwork)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_run_goes_on_with_another_device_precision_and_threads(tmp_path):
    settings = {"width": 32, "critic_width": 32, "eval_every": 10, "eval_deals": 2}
    whole = training.train(tiny(tmp_path / "whole", **settings))
    with training.Trainer(tiny(tmp_path / "parts", **settings)) as trainer:
        next(trainer)
    with training.Trainer.resume(trainer.folder, device="auto", threads=3) as trainer:
        assert next(trainer)["progress"] < 1
    assert same_weights(training.resume(trainer.folder, precision="float32"), whole)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_without_flock_the_lock_of_a_run_killed_elsewhere_is_named(
    tmp_path, cli, monkeypatch, number
):
    def unsupported(*_):
        raise OSError(number, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    lock = tmp_path / ".lock.soft"
    with RunFolder(tmp_path).locked():
        assert lock.exists()
    lock.write_text("12345\nanother-machine\n")
    assert f"delete {lock}" in cli("train", *flags(deals=5, out=tmp_path)).err
    lock.unlink()
    assert cli("train", *flags(deals=5, out=tmp_path)).code == 0


def test_the_optimizer_avoids_what_mps_lacks():
    used = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            used.add(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    layer = torch.nn.Linear(16, 16)
    optimizer = Optimizer(layer, Hardware(torch.device("cpu"), torch.float32))
    with Watch():
        optimizer.step(layer(torch.ones(2, 16)).sum(), 0.1)
    assert "baddbmm" in used
    assert not used & {"take", "put", "put_"}


@pytest.mark.parametrize("kind", [RankNet, Reader, OwnNetwork])
def test_off_the_cpu_an_update_encodes_on_the_device_and_reads_nothing_back(kind, monkeypatch):
    """A meta tensor has no numbers, so a step that would wait for a GPU fails here."""
    config, network, meta = tiny(None, reward="win"), kind(), torch.device("meta")
    rollout, _ = played(config, Actor(network, CPU), 3)
    rollout = rollout._replace(inputs=[()] * 3)  # only a rollout on the CPU keeps any
    hardware, reports = Hardware(meta, torch.float32), []
    loss = UserLoss(training.ppo_loss) if kind is OwnNetwork else None
    step = update.Update(
        config, hardware, Actor(network.to(meta), hardware), Critic(16).to(meta), loss
    )
    monkeypatch.setattr(features, "encode", None)  # the CPU's encoder
    monkeypatch.setattr(torch, "autocast", lambda *_: contextlib.nullcontext())  # not for meta
    # The two things that are read at its end:
    monkeypatch.setattr(Optimizer, "require_finite", lambda _: None)
    monkeypatch.setattr(update, "_means", lambda found: reports.extend(found) or {})
    step(rollout, 0.5, np.random.default_rng(0))
    assert {"kl", "value_loss"} <= {name for report in reports for name in report}
    assert all(value.is_meta for report in reports for value in report.values())


def test_off_the_cpu_a_gradient_that_was_not_finite_is_remembered(monkeypatch):
    layer = torch.nn.Linear(2, 2)
    optimizer = Optimizer(layer, CPU)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    for number in (torch.nan, 1.0):
        optimizer.step(layer.bias.sum() * number, 0.1)
    with pytest.raises(RuntimeError, match="not finite"):
        optimizer.require_finite()
