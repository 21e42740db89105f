"""A two-player ending's graph of positions, in the form that the planner's search indexes.

The twelve hidden cards are numbered from 0, and a set of them is a number below 4096. Each capture
takes the richest card.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import Games, Rows, kernel
from training.planning.beliefs import MAX_TURNS
from training.planning.positions import list_positions

HIDDEN = 4 * MAX_TURNS
EVERY_CARD = (1 << HIDDEN) - 1
# For each set, its cards in order, and then the others.
MEMBERS = (~np.arange(1 << HIDDEN)[:, None] >> np.arange(HIDDEN) & 1).argsort(stable=True)

_UNCHOSEN = 5  # plays after the last choice: three flips, with each seat's last card between them
_ORDERS = np.array(list(itertools.permutations(range(_UNCHOSEN))))


class Transitions(NamedTuple):
    children: Rows  # as in `PositionGraph`, with the hidden cards as the events
    gains: NDArray[np.float64]
    rests: NDArray[np.float64]  # for `rest`, from position `first_rest` on
    first_rest: int

    def show(self, positions: Rows, cards: Rows) -> tuple[Rows, NDArray[np.float64]]:
        """The next positions and seat 0's gains, for positions and cards that broadcast."""
        places = positions * self.children.shape[1] + cards
        return self.children.take(places), self.gains.take(places)

    def rest(self, positions: Rows, first: Rows, second: Rows) -> NDArray[np.float64]:
        """What seat 0 expects to gain after the last choice, given each seat's last card."""
        return np.asarray(self.rests[positions - self.first_rest, first, second])


def tabulate(root: Games, cards: Rows) -> Transitions:
    """For one game at the start of its ending, whose hidden cards are `cards`."""
    richest = root.copy()
    richest["take_best"] = True
    hidden, _, _, children, gains = list_positions(richest, int((1 << cards).sum()), 1 << cards)
    last = np.flatnonzero(np.bitwise_count(hidden) == _UNCHOSEN)
    left = np.nonzero(hidden[last, None] >> cards & 1)[1].reshape(len(last), _UNCHOSEN).copy()
    return Transitions(children, gains, _rests(last, left, children, gains), int(last[0]))


@kernel
def _rests(
    positions: Rows, left: Rows, children: Rows, gains: NDArray[np.float64]
) -> NDArray[np.float64]:
    rests = np.zeros((len(left), HIDDEN, HIDDEN))
    for index in range(len(left)):
        for order in _ORDERS:
            position, total = positions[index], 0.0
            for play in range(_UNCHOSEN):
                card = left[index, order[play]]
                total += gains[position, card]
                position = children[position, card]
            rests[index, left[index, order[1]], left[index, order[3]]] += total
    return rests / 6  # the orders of the three flips
