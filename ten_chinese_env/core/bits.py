"""Card sets as bitboards: card `4 * rank + suit` is one bit of an int64, so a rank is a nibble."""

import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.intrinsics import count, find_cards, lowest
from ten_chinese_env.core.jit import inlined

NUM_CARDS = 52
NUM_RANKS = 13
NO_CARD = -1
ALL_CARDS = (1 << NUM_CARDS) - 1
FIVE, TEN = 4, 9  # ranks
RED_FIVES = 0b0110 << 4 * FIVE
MAX_VALUE = 100  # bounds a card's points, of either sign, and a payment between players

# numba compiles a function again for each width of integer that it is given, and for each Python
# constant. A kernel passes these through `as_int` where that would slow the first start.
as_int: Any = np.int64


@inlined
def only(card: int) -> int:
    return 1 << card


@inlined
def holds(cards: int, card: int) -> bool:
    return (cards >> card) & 1 != 0


@inlined
def without_lowest(cards: int) -> int:
    return cards & (cards - 1)


@inlined
def rank_of(card: int) -> int:
    return card >> 2


@inlined
def whole_rank(rank: int) -> int:
    return 0b1111 << 4 * rank


@inlined
def partner(rank: int) -> int:
    """Return the rank that this one captures.

    From ace to nine, it is the rank that adds up to ten with it. 10, J, Q and K capture their own.
    """
    return 8 - rank if rank < TEN else rank


# For Python, where a call would have to compile the function first.
PARTNERS = tuple(map(inspect.unwrap(partner), range(NUM_RANKS)))


@inlined
def matches(card: int, layout: int) -> int:
    """The layout cards that `card` can capture."""
    return layout & whole_rank(partner(rank_of(card)))


@inlined
def nth(cards: int, index: int) -> int:
    """The card with `index` lower ones in the set, by a binary search without branches."""
    card = 0
    for halving in range(6):
        step = 32 >> halving
        card += step * (count(cards & (only(card + step) - 1)) <= index)
    return card


@inlined
def several(cards: int) -> bool:
    return count(cards) > 1


@inlined
def points(cards: int, values: NDArray[Any]) -> int:
    total = 0
    while cards:
        total += values[lowest(cards)]
        cards = without_lowest(cards)
    return total


@inlined
def richest(cards: int, values: NDArray[Any]) -> int:
    """The card worth most in a set that is not empty; the lowest of equals."""
    best: int = lowest(cards)
    cards = without_lowest(cards)
    while cards:
        card = lowest(cards)
        best = card if values[card] > values[best] else best
        cards = without_lowest(cards)
    return best


@inlined
def read_set(row: NDArray[Any], start: int) -> int:
    """The set whose cards are not zero in the 52 numbers from `row[start]` on."""
    return ALL_CARDS & ~find_cards(row, start, 0)
