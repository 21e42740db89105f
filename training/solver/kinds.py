"""Cards that the solver does not tell apart, and the events and keys that are made of them.

An event is named by the lowest card of its kind, or is `DECLINE`.
"""

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    NO_CARD,
    NUM_CARDS,
    NUM_PLAYS,
    Game,
    Games,
    Rows,
    captured,
    inlined,
    kernel,
    lowest,
    only,
    peeked,
    without_lowest,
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


@inlined
def lowest_alike(cards: int, kinds: Kinds, taken: int) -> int:
    """Replace each of `cards` with the lowest card of its kind that is not yet `taken`."""
    found = 0
    while cards:
        found |= only(lowest(kinds[lowest(cards)] & ~(taken | found)))
        cards = without_lowest(cards)
    return found


@kernel
def information_keys(games: Games, rows: Rows, kinds: Kinds) -> NDArray[np.uint64]:
    """For each row, a hash of all that the seat to move knows, up to cards of one kind."""
    keys = np.zeros(len(rows), np.uint64)
    for index, row in enumerate(rows):
        game, key = games[row], np.uint64(games[row].phase)
        for cards in (game.hands[game.seat], peeked(game, game.seat), game.layout, game.piles[1]):
            key = _mix(key, lowest_alike(cards, kinds, 0))
        for play in range(NUM_PLAYS):
            if game.shown[play] != NO_CARD:
                key = _mix(key, kinds[game.shown[play]])
                key = _mix(key, lowest_alike(captured(game, play), kinds, 0))
        keys[index] = key
    return keys


@inlined
def _mix(key: np.uint64, cards: int) -> np.uint64:
    key = (key + np.uint64(cards) + np.uint64(1)) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(29))
