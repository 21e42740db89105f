"""A game as the sequence of moments that it has passed through."""

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FLIP,
    GAME,
    MAX_ACTIONS,
    NO_CARD,
    NUM_TURNS,
    Games,
    decide,
    flip,
    kernel,
    start,
)


def timeline(games: Games) -> tuple[Games, NDArray[np.int64]]:
    """The deal of a game, an array of one, and the position after each decision and each flip.

    Also returns the action that was taken at each moment: NO_CARD before a flip and at the last.
    A game that goes on only adds moments.
    """
    moments = np.zeros(1 + MAX_ACTIONS + NUM_TURNS, GAME)
    actions = np.full(len(moments), NO_CARD, np.int64)
    size = _retrace(games, moments, actions)
    moments[size - 1 : size] = games  # which differs after a forfeit
    return moments[:size], actions[:size]


@kernel
def _retrace(games: Games, moments: Games, actions: NDArray[np.int64]) -> int:
    moments[0] = games[0]
    start(moments[0])
    now = 0
    for index in range(games[0].num_actions):
        actions[now] = games[0].actions[index]
        moments[now + 1] = moments[now]
        decide(moments[now + 1], actions[now])
        now += 1
        if moments[now].phase == FLIP:
            moments[now + 1] = moments[now]
            flip(moments[now + 1])
            now += 1
    return now + 1
