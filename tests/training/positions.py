"""Games part of the way through, for the tests of the networks."""

import numpy as np

from ten_chinese_env import baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.core.arrays import all_rows, deal_numbered, observe_rows, step_rows
from ten_chinese_env.table import Table
from training import load_agent


def random_positions(players=2, rules=None, size=60, seed=0):
    """Row k has had k % 23 random actions, or fewer on a small deck, so no game is over."""
    games = Table(players, rules).new_games(size)
    deal_numbered(games, all_rows(games), seed, all_rows(games))
    agent = baseline("random", seed)
    for step in range(22):
        rows = np.flatnonzero((all_rows(games) % 23 > step) & (games["turn"] < 22))
        step_rows(games, rows, agent.act(*observe_rows(games, rows)))
    return games


def positions_against(opponent, agent, size, seed=0):
    """Two-player games with `agent` to move, in either seat and at any turn but its last."""
    games = Table(2).new_games(size)
    deal_numbered(games, all_rows(games), seed, all_rows(games))
    stop_at = all_rows(games) % 22
    players = Player("agent", agent), Player("opponent", load_agent(opponent, seed=seed))
    while (going := games["turn"] < stop_at).any():
        side = (games["seat"] + stop_at) % 2
        for index, player in enumerate(players):
            if len(rows := np.flatnonzero(going & (side == index))):
                step_rows(games, rows, player.choose(games, rows))
    return games


def observed(games):
    return observe_rows(games, all_rows(games))
