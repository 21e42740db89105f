"""Cards that the solver does not tell apart, and the events and keys that are made of them.

An event is named by the lowest card of its kind, or is `DECLINE`.
"""

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    NO_CARD,
    NUM_CARDS,
    Game,
    Games,
    Rows,
    as_int,
    information_key,
    inlined,
    kernel,
    lowest,
    only,
)

Kinds = NDArray[np.int64]  # For each of the 52 cards, the set of the cards of its kind.

CARDS_APART: Kinds = 1 << np.arange(NUM_CARDS, dtype=np.int64)
DECLINE = NUM_CARDS  # The event of leaving a card on the layout, although it could capture.
NUM_EVENTS = NUM_CARDS + 1


@inlined
def waiting_card(game: Game) -> int:
    """The card that waits for a capture choice, as a set, which is empty if there is none."""
    return 0 if game.pending == NO_CARD else only(game.pending)


@inlined
def event_of(game: Game, card: int, kinds: Kinds) -> int:
    """The event that naming or flipping `card` makes."""
    return DECLINE if card == game.pending else int(lowest(kinds[card]))


@inlined
def cards_of(game: Game, event: int, kinds: Kinds) -> int:
    """The set of all the cards that would make `event`, whether or not they are legal."""
    return waiting_card(game) if event == DECLINE else int(kinds[event] & ~waiting_card(game))


@kernel
def information_keys(games: Games, rows: Rows, kinds: Kinds) -> NDArray[np.uint64]:
    """For each row, a hash of all that the seat to move knows, up to cards of one kind."""
    keys = np.empty(len(rows), np.uint64)
    for index, row in enumerate(rows):
        keys[index] = information_key(games[row], as_int(games[row].seat), kinds)
    return keys
