"""Games part of the way through, for the tests of the networks."""

import numpy as np

from ten_chinese_env import baseline
from ten_chinese_env.core.arrays import all_rows, deal_numbered, observe_rows, step_rows
from ten_chinese_env.table import Table


def random_positions(players=2, rules=None, size=60, seed=0):
    """Row k has had k % 23 random actions, so no game is over."""
    games = Table(players, rules).new_games(size)
    deal_numbered(games, all_rows(games), seed, all_rows(games))
    agent = baseline("random", seed)
    for step in range(22):
        rows = np.flatnonzero(all_rows(games) % 23 > step)
        step_rows(games, rows, agent.act(*observe_rows(games, rows)))
    return games


def observed(games):
    return observe_rows(games, all_rows(games))
