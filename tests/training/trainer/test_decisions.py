"""A budget in simulated decisions."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import training
from training.networks.checkpoints import read_metadata
from training.networks.critic import Critic

SMALL = {"num_envs": 32, "rollout_steps": 8, "eval_deals": 2, "snapshots": 0, "threads": 1}


def test_every_action_that_the_critic_tries_counts(tmp_path, monkeypatch):
    tried, evaluate_step = [], Critic.evaluate_step

    def counting(self, games, options, *rest, **more):
        if count := int((options >= 0).sum()):  # An evaluation asks about no action.
            tried.append(count)
        return evaluate_step(self, games, options, *rest, **more)

    monkeypatch.setattr(Critic, "evaluate_step", counting)
    config = training.TrainConfig(decisions=5000, opponents="random", out=tmp_path, **SMALL)
    made = read_metadata(training.train(config)).made
    assert sum(tried[:-8]) < 5000 <= made.decisions == sum(tried)
    last = json.loads((tmp_path / "log.jsonl").read_text().splitlines()[-1])
    assert last["simulated_decisions"] == made.decisions > 2 * 32 * len(tried)


def test_a_resumed_run_ends_with_the_same_weights_and_can_be_extended(tmp_path):
    settings = SMALL | {"decisions": 8000, "eval_every": 1}
    whole = training.train(training.TrainConfig(out=tmp_path / "whole", **settings))
    with training.Trainer(training.TrainConfig(out=tmp_path / "parts", **settings)) as trainer:
        assert next(trainer)["progress"] < 1
    one, other = map(safetensors.torch.load_file, (whole, training.resume(tmp_path / "parts")))
    assert all(torch.equal(one[name], other[name]) for name in one)
    longer = training.resume(tmp_path / "parts", decisions=12_000)
    assert read_metadata(longer).made.decisions >= 12_000


def test_a_run_from_before_the_count_never_claims_one(tmp_path):
    old = Path(__file__).parents[2] / "data" / "release_0.1.0" / "reader_run"
    run = shutil.copytree(old, tmp_path / "run")
    assert read_metadata(training.resume(run, deals=200)).made.decisions is None


def test_only_one_budget_is_taken():
    with pytest.raises(ValueError, match="deals or decisions as the budget, not both"):
        training.TrainConfig(deals=5, decisions=5)
