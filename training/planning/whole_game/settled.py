"""Where the result is *settled*: given both hands, no choice to come changes what seat 0 expects.

Most late choices are like that. The tree ends there, and no agent is asked about them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import FLIP, NUM_TURNS, OVER, PLAY, kernel
from training.planning.lookahead import TOLERANCE
from training.planning.positions import NO_POSITION, Kinds, PositionGraph
from training.planning.whole_game.deck import NO_HAND, Hands


class Settled(NamedTuple):
    """For a position p and the seats' hands, `values[bases[p] + strides[p] * first + second]` is
    what seat 0 expects to add to its margin, or NaN if that is not settled.
    """

    bases: NDArray[np.int64]
    strides: NDArray[np.int64]
    values: NDArray[np.float64]
    hidden: NDArray[np.int64]  # [positions, kinds]: how many cards of each kind are hidden
    sizes: NDArray[np.int64]  # [positions, 3]: the cards in each seat's hand, and in the stock
    # [positions, 2]: how many pairs of hands are not settled, and how many of the mover's hands
    # they have among them. At the start, all count.
    unsettled: NDArray[np.int64]


def find_settled(positions: PositionGraph, hands: Hands, kinds: Kinds) -> Settled:
    hidden = np.bitwise_count(positions.hidden[:, None] & kinds).astype(np.int64)
    begun = positions.turns + np.isin(positions.phases, (PLAY, OVER), invert=True)
    held = (NUM_TURNS - begun[:, None] + np.arange(2)) // 2
    sizes = np.c_[held, hidden.sum(axis=1) - held.sum(axis=1)]
    firsts, widths = hands.firsts[held], np.diff(hands.firsts)[held]
    ends, strides = widths.prod(axis=1).cumsum(), widths[:, 1].copy()
    bases = ends - widths.prod(axis=1) - strides * firsts[:, 0] - firsts[:, 1]
    settled = Settled(bases, strides, np.empty(ends[-1]), hidden, sizes, np.zeros_like(held))
    _work_backwards(positions, hands, settled, positions.in_order()[::-1].copy())
    return settled


@kernel
def fitting_hands(hands: Hands, size: int, hidden: NDArray[np.int64]) -> list[int]:
    """The hands of `size` cards that can be taken from these counts of each kind."""
    found = []
    for hand in range(hands.firsts[size], hands.firsts[size + 1]):
        fits = True
        for kind in range(len(hidden)):
            fits &= hands.counts[hand, kind] <= hidden[kind]
        if fits:
            found.append(hand)
    return found


@kernel
def _work_backwards(
    positions: PositionGraph, hands: Hands, settled: Settled, order: NDArray[np.int64]
) -> None:
    bases, strides, values, hidden, sizes, unsettled = settled
    children, gains, counts, without = positions.children, positions.gains, *hands[:2]
    counted_at = np.full(len(counts), NO_POSITION)  # by the mover's hand
    for position in order:
        phase, seat = positions.phases[position], positions.turns[position] % 2
        for first in fitting_hands(hands, sizes[position, 0], hidden[position]):
            left = hidden[position] - counts[first]
            for second in fitting_hands(hands, sizes[position, 1], left):
                value, tried = 0.0, False
                for event in range(children.shape[1]):
                    child = children[position, event]
                    if child == NO_POSITION:
                        continue
                    chance, next_first, next_second = 1.0, first, second
                    if phase == FLIP:
                        chance = (left[event] - counts[second, event]) / sizes[position, 2]
                    elif phase == PLAY and seat == 0:
                        next_first = without[first, event]
                    elif phase == PLAY:
                        next_second = without[second, event]
                    if chance == 0 or next_first == NO_HAND or next_second == NO_HAND:
                        continue
                    after = values[bases[child] + strides[child] * next_first + next_second]
                    after += gains[position, event]
                    if phase == FLIP:
                        value += chance * after
                    else:
                        value = math.nan if tried and not abs(after - value) <= TOLERANCE else after
                    tried = True
                    if math.isnan(value):
                        break
                values[bases[position] + strides[position] * first + second] = value
                if math.isnan(value) or position == 0:
                    own = second if seat else first
                    unsettled[position, 0] += 1
                    unsettled[position, 1] += counted_at[own] != position
                    counted_at[own] = position
