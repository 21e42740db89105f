"""Games in progress as plain arrays: their decks, and the actions taken so far.

Restoring replays the actions under the rules. So the format does not depend on how the core lays
out a game, and a damaged file cannot put it in an impossible state.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.replay import first_bad_deck, replay_actions
from ten_chinese_env.core.results import MARGIN, pay
from ten_chinese_env.core.state import MAX_ACTIONS, MAX_PLAYERS, NUM_TURNS, OVER, Games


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
    decks, actions = (
        np.where((array >= NO_CARD) & (array < NUM_CARDS), array, NUM_CARDS).astype(np.int8, "C")
        for array in (np.asarray(saved["decks"]), np.asarray(saved["actions"]))
    )
    blank["deck"] = decks
    strays = (decks != NO_CARD).sum(axis=1) != np.bitwise_count(blank["cards"])
    if strays.any() or first_bad_deck(blank) >= 0:
        raise ValueError("a saved deck does not hold every card once, or is one to be dealt again")
    replay_actions(blank, actions, np.full(len(blank), NUM_TURNS, np.int64))
    if len(
        wrong := np.flatnonzero((blank["actions"] != actions).any(1) | (blank["phase"] == OVER))
    ):
        raise ValueError(f"the saved actions of row {wrong[0]} are not a legal game in progress")
    _note_rewards_paid(blank, reward)
    return blank


@kernel
def _note_rewards_paid(games: Games, reward: int) -> None:
    owed = np.empty(MAX_PLAYERS)
    for row in range(len(games)):
        pay(games[row], reward, owed)
