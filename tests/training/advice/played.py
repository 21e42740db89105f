"""Real positions, for tests of advice."""

import numpy as np

from ten_chinese_env import baseline
from ten_chinese_env.agents.player import agent_inputs
from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import arrays
from ten_chinese_env.core.state import CHOOSE_FOR_FLIP, CHOOSE_FOR_PLAY, OVER
from ten_chinese_env.records.record import Record


def dealt(table, size, key=0):
    games = table.new_games(size)
    arrays.deal_numbered(games, arrays.all_rows(games), key, arrays.all_rows(games))
    return games


def play(games, agent):
    """Finish the games, and return every position in which there was a move to make."""
    positions = []
    while len(rows := np.flatnonzero(games["phase"] != OVER)):
        positions.append(games[rows])
        assert arrays.step_rows(games, rows, agent.act(*agent_inputs(agent, games, rows))) < 0
    return np.concatenate(positions, dtype=games.dtype)


def recorded(table, agent="random", key=0):
    games = dealt(table, 1, key)
    play(games, baseline(agent, 0))
    return Record(table, games)


def describe(game, known_piles=0):
    """What the seat to move would type."""
    players, seat, phase = int(game["players"]), int(game["seat"]), game["phase"]
    piles = [game["piles"][(seat + place) % players] for place in range(known_piles)]
    return {
        "hand": card_names(cards_in(game["hands"][seat])),
        "layout": card_names(cards_in(game["layout"])),
        "piles": [card_names(cards_in(pile)) for pile in piles],
        "played": CARD_NAMES[game["pending"]] if phase == CHOOSE_FOR_PLAY else None,
        "flipped": CARD_NAMES[game["pending"]] if phase == CHOOSE_FOR_FLIP else None,
    }
