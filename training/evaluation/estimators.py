"""The three estimators of a margin, and which of them is the default at a table."""

from typing import Any

from ten_chinese_env.agents.baselines import baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.rules import Rules
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table
from training.evaluation.contest import Contest
from training.evaluation.games import LuckMeter

ESTIMATORS = ("plain", "duplicate", "corrected")

_TRIAL_DEALS = 200
_MAX_VARIANCE_LEFT = 0.8  # the share that the correction may leave, and still be worth its time


def choose_estimator(estimator: str | None, table: Table) -> tuple[str, Any]:
    """The estimator to use, and its value network if it has one."""
    if estimator is not None and checks.one_of("estimator", estimator, ESTIMATORS) != "corrected":
        return estimator, None
    from training.networks.critic import released_critic  # only this estimator needs torch

    critic = released_critic(table.num_players)
    if estimator or table.rules == Rules() or correction_helps(critic, table):
        return "corrected", critic
    return "duplicate", None


def correction_helps(critic: LuckMeter, table: Table) -> bool:
    """Try it on fixed deals between `greedy` players, which have no bearing on any result."""
    players = [Player("greedy", baseline("greedy", seed)) for seed in range(2)]
    chunk = Contest(table, players, key=0, critic=critic).play(0, _TRIAL_DEALS)
    corrected, duplicate = (chunk.margins - chunk.luck).mean(axis=1), chunk.margins.mean(axis=1)
    return bool(corrected.var() < _MAX_VARIANCE_LEFT * duplicate.var())
