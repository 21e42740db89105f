"""Like cards, and the key that names a seat's information state.

`kinds` is an int64 array that gives, for each card, the set of the cards that count as the same.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import (
    NO_CARD,
    NUM_CARDS,
    as_int,
    holds,
    only,
    rank_of,
    without_lowest,
)
from ten_chinese_env.core.branches import like_cards, marked_cards
from ten_chinese_env.core.chance import mix
from ten_chinese_env.core.game import peeked
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.play import captured
from ten_chinese_env.core.state import MAX_PLAYERS, NUM_PLAYS, Game

_ODD_CONSTANT = np.uint64(0xD1B54A32D192ED03)  # keeps a run of zeros from hashing to zero


@kernel
def like_sets(game: Game) -> NDArray[np.int64]:
    """The `kinds` under a game's rules. A card that is not in the deck is alone."""
    kinds = np.empty(NUM_CARDS, np.int64)
    write_like_sets(game, kinds)
    return kinds


@kernel
def write_like_sets(game: Game, kinds: NDArray[np.int64]) -> None:
    marked = marked_cards(game)
    for card in range(NUM_CARDS):
        alike = like_cards(game.values, marked, as_int(NO_CARD), card, game.cards) | only(card)
        # capture="best" breaks a tie of values by suit, so an unlike card of the same value that
        # lies between two like ones tells them apart.
        if game.take_best:
            for other in range(lowest(alike) + 1, 4 * rank_of(card) + 3):
                is_between = not holds(alike, other) and alike >> other != 0
                if is_between and game.values[other] == game.values[card]:
                    alike = only(card)
                    break
        kinds[card] = alike


@inlined
def lowest_alike(cards: int, kinds: NDArray[np.int64], taken: int) -> int:
    """Replace each of `cards` by the lowest like card that is neither `taken` nor used already."""
    found = 0
    while cards:
        free = kinds[lowest(cards)] & ~(taken | found)
        found |= free & ~without_lowest(free)
        cards = without_lowest(cards)
    return found


@inlined
def information_key(game: Game, seat: int, kinds: NDArray[np.int64]) -> Any:
    """Hash all that `seat` has seen of a deal, with each card replaced by its kind, to a uint64.

    That is the plays in order, the opening layout, the seat's hand and a card that it peeked at.
    """
    key, opening = hash_in(np.uint64(seat), as_int(game.phase)), game.layout
    for other in range(MAX_PLAYERS):
        opening |= game.piles[other]
    for play in range(2 * game.first_turn, NUM_PLAYS):
        card = as_int(game.shown[play])
        if card == NO_CARD:
            break
        opening &= ~only(card)
        taken = lowest_alike(captured(game, play), kinds, as_int(0))
        key = hash_in(key, 64 * taken + lowest(kinds[card]))
    for cards in (opening, game.hands[seat], peeked(game, seat)):
        key = hash_in(key, lowest_alike(cards, kinds, as_int(0)))
    return key


@inlined
def hash_in(key: Any, number: int) -> Any:
    """Add one number to a running hash."""
    return mix((key ^ np.uint64(number)) + _ODD_CONSTANT)
