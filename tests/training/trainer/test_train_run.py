import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import training
from ten_chinese_env import views
from tests.training.trainer.runs import Fuse, contents, flags, log_of, same_weights, tiny
from training.networks.checkpoints import read_metadata
from training.networks.critic import load_critic, released_critic
from training.trainer.hardware import Hardware
from training.trainer.ppo.optimizer import Optimizer
from training.trainer.preparation import with_files_resolved


@pytest.mark.parametrize(("players", "floor"), [(2, 2.5), (4, 0.5)])
def test_a_few_thousand_deals_beat_greedy(tmp_path, players, floor):
    config = training.TrainConfig(players=players, deals=4000, num_envs=256, out=tmp_path)
    result = training.evaluate(training.train(config), num_players=players, deals=1000)
    assert result.margin - result.margin_ci95 > floor


def test_the_command_writes_a_whole_run(tmp_path, cli):
    result = cli("train", *flags(deals=200, snapshots=4, seed=3, rules="thai", out=tmp_path))
    assert (result.code, result.out) == (0, f"{tmp_path / 'final.safetensors'}\n")
    assert "±" in result.err
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        *("config.toml", "versions.json", "log.jsonl", "tensorboard", "curve.png", "snapshots"),
        *("final.safetensors", "best.safetensors", "latest.safetensors"),
        *("final.critic", "resume.state"),
    }
    snapshots = [read_metadata(path).made.deals for path in sorted(tmp_path.glob("snapshots/*"))]
    assert [deals // 50 for deals in snapshots] == [1, 2, 3, 4]
    metadata = read_metadata(tmp_path / "final.safetensors")
    assert (metadata.made.config["seed"], metadata.rules[0]["card_values"]["AS"]) == (3, 50)

    last = log_of(tmp_path)[-1]
    figures = {"policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "explained_variance"}
    assert figures | {"decisions_per_second"} <= last.keys()
    assert {"rollout", "update", "evaluation"} <= last["time"].keys()
    assert last["evaluation"]["against greedy, 2 players, thai"]["margin_ci95"] > 0
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert events.Scalars("entropy")[-1].value == pytest.approx(last["entropy"])

    before = contents(tmp_path)
    again = cli("train", *flags(deals=10, out=tmp_path))
    assert (again.code, "already holds an earlier run" in again.err) == (1, True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("width", [16, 32], ids=["torch", "fused"])
def test_the_seed_and_not_the_threads_decide_the_weights(tmp_path, width):
    one, two, other = (
        training.train(tiny(tmp_path / name, width=width, critic_width=width, **settings))
        for name, settings in (("a", {"threads": 1}), ("b", {"threads": 5}), ("c", {"seed": 1}))
    )
    assert same_weights(one, two)
    assert not same_weights(one, other)


def test_a_budget_in_seconds_ends_the_run(tmp_path):
    assert (
        read_metadata(training.train(tiny(tmp_path, deals=None, seconds=0.2))).made.seconds >= 0.2
    )


@pytest.mark.parametrize("reward", ["margin", "win", "par"])
def test_one_network_trains_on_many_tables_against_a_pool(tmp_path, reward):
    class Watcher(Fuse):
        met = set()  # noqa: RUF012

        def act(self, observations, action_masks):
            seen = views(observations)
            columns = (seen[name].tolist() for name in ("players", "optional_capture", "seat"))
            self.met.update(zip(*columns, strict=True))
            return super().act(observations, action_masks)

    settings = {"players": [2, 3], "rules": ["standard", "optional_capture"], "self_play": 0.25}
    config = tiny(tmp_path, opponents=["past", "greedy"], reward=reward, **settings)
    training.train(config, opponent=Watcher())
    assert Watcher.met == {(n, rule, seat) for n in (2, 3) for rule in (0, 1) for seat in range(n)}
    assert len(log_of(tmp_path)[-1]["evaluation"]) == 4


def test_a_run_starts_from_a_checkpoint(tmp_path):
    with pytest.warns(UserWarning, match="width ignored"):
        final = training.train(tiny(tmp_path, init="pretrained", learning_rate=1e-5))
    found, start = (training.load_agent(each).module.embed.weight for each in (final, "pretrained"))
    assert 0 < (found - start).abs().max() < 1e-3
    found, start = load_critic(tmp_path / "final.critic").head, released_critic(2).head
    assert 0 < (found.weight - start.weight).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--opponents", "gready"], "did you mean 'greedy'"),
        (["--network", "torch.nn:Linear"], "without arguments"),
        (["--network", "torch.nn:ReLU"], "no weights"),
        (["--init", "missing.safetensors"], "no checkpoint at"),
        (["--network", "json:JSONDecoder"], "torch.nn.Module"),
        (["--network", "torch.nn:PReLU"], "must return logits"),
        (["--players", "5"], "from 2 to 4"),
        (["--config", "missing.toml"], "missing.toml"),
    ],
)
def test_a_bad_start_leaves_no_folder(tmp_path, cli, arguments, message):
    result = cli("train", *arguments, "--out", tmp_path / "run")
    assert (result.code, message in result.err) == (1, True)
    assert not (tmp_path / "run").exists()


def test_runs_that_start_together_get_folders_of_their_own():
    assert len({with_files_resolved(training.TrainConfig()).out for _ in range(3)}) > 1


@pytest.mark.parametrize("name", ["versions.json", "final.critic"])
def test_no_file_is_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        training.train(tiny(tmp_path))


def test_an_opponents_illegal_action_names_the_position(tmp_path):
    class Cheat:
        def act(self, observations, action_masks):
            return action_masks.argmin(axis=1)

    with pytest.raises(ValueError, match=r"illegal action .* turn \d"):
        training.train(tiny(tmp_path), opponent=Cheat())


def test_a_users_network_trains_and_loads_when_its_class_is_named(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path(__file__).parents[3] / "examples")])
    monkeypatch.chdir(tmp_path)
    training.train(tiny("own"), network=importlib.import_module("own_network").CardNet)
    assert "--network" in cli("eval", "own", "--deals", 10).err
    named = ("--network", "own_network:CardNet", "--deals", 20, "--json")
    assert cli("eval", "own", *named).json()["games"] == 40
    assert cli("tournament", "own/final.safetensors", "greedy", *named).code == 0
    assert "--network" in cli("train", "--resume", "own", "--deals", 150).err
    assert cli("train", "--resume", "own", "--deals", 150, *named[:2]).code == 0


def test_the_optimizer_orthogonalises_matrices_and_is_adam_for_the_rest():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(20, 40), torch.randn(200, 20)
    weight, bias = layer.weight.detach().clone(), torch.nn.Parameter(layer.bias.detach().clone())
    ours = Optimizer(layer, Hardware(torch.device("cpu"), torch.float32))
    adam = torch.optim.Adam([bias], 0.1, (0.9, 0.99))
    for step in range(3):
        pull = torch.randn(200, 40)
        ours.step((layer(inputs) * pull).sum(), 0.1)
        bias.grad = pull.sum(0)
        adam.step()
        if step == 0:
            left, _, right = torch.linalg.svd(pull.T @ inputs, full_matrices=False)
            along = (left.T @ (weight - layer.weight.detach()) @ right.T / 0.13).numpy()
            np.testing.assert_allclose(along, np.eye(20), atol=0.35)
    torch.testing.assert_close(layer.bias, bias)
