"""The example of PSRO with learned responses."""

import json

import pytest

import training
from examples import neural_psro
from ten_chinese_env import Rules
from ten_chinese_env.rules import num_turns
from training.networks.checkpoints import read_metadata


def test_it_learns_tiny_and_counts_both_training_and_payoffs(tmp_path):
    budgets = {"decisions": 120_000, "member_decisions": 40_000}
    config = neural_psro.Config(rules="tiny", out=str(tmp_path), **budgets)
    path = neural_psro.train(config)
    weights = json.loads(path.read_text())
    assert len(weights) == 3 and sum(weights.values()) == pytest.approx(1)
    trained = sum(
        read_metadata(tmp_path / name / "final.safetensors").made.decisions for name in weights
    )
    assert int(path.stem) == trained + 24_000 < 135_000
    found = training.exploitability(neural_psro.load(path), rules="tiny", capture="best")
    assert found.exploitability < 0.8  # `random` has 1.59


def test_a_deal_has_as_many_decisions_as_turns():
    for rules, decisions in neural_psro.DECISIONS_IN_A_DEAL.items():
        assert num_turns(Rules.load(rules)) == decisions
