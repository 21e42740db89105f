"""Games in progress as plain arrays: their decks, and the actions taken so far.

Restoring replays the actions under the rules. So the format does not depend on how the core lays
out a game, and a damaged file cannot put it in an impossible state.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS
from ten_chinese_env.core.game import is_legal, start
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.play import step
from ten_chinese_env.core.results import MARGIN, pay
from ten_chinese_env.core.state import MAX_ACTIONS, MAX_PLAYERS, OVER, Games


def save_games(games: Games) -> dict[str, NDArray[Any]]:
    return {"decks": games["deck"].copy(), "actions": games["actions"].copy()}


def restore_games(blank: Games, saved: Mapping[str, NDArray[Any]], reward: int = MARGIN) -> Games:
    """Play `saved` into `blank`, games with the right rules, and return them."""
    for name, width in (("decks", NUM_CARDS), ("actions", MAX_ACTIONS)):
        array = np.asarray(saved.get(name))
        if array.shape != (len(blank), width) or array.dtype.kind not in "iu":
            raise ValueError(
                f"saved games need {name!r}: integers of shape [{len(blank)}, {width}]"
            )
    if (np.sort(saved["decks"], axis=1) != np.arange(NUM_CARDS)).any():
        raise ValueError("a saved deck does not hold every card once")
    blank["deck"] = saved["decks"]
    if (row := _replay(blank, np.array(saved["actions"], np.int64), reward)) >= 0:
        raise ValueError(f"the saved actions of row {row} are not a legal game in progress")
    return blank


@kernel
def _replay(games: Games, actions: NDArray[np.int64], reward: int) -> int:
    owed = np.empty(MAX_PLAYERS)
    for row in range(len(games)):
        game = games[row]
        start(game)
        for action in actions[row]:
            if action == NO_CARD:
                break
            if not is_legal(game, action):
                return row
            mover = game.seat
            step(game, action)
            pay(game, reward, mover, owed)
        if game.phase == OVER:
            return row
    return -1
