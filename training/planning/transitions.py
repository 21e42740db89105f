"""A two-player ending's public positions as tables, which are far quicker to walk than games.

The twelve hidden cards are numbered from 0, and a set of them is a number below 4096. The tables
hold for every way in which they may be dealt. Each capture takes the richest card.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FLIP,
    NUM_PLAYS,
    PLAY,
    RED_FIVES,
    STOCK_START,
    Games,
    Rows,
    flip,
    kernel,
    lowest,
    margin,
    marked_cards,
    move,
    only,
    without_lowest,
)
from training.planning.beliefs import MAX_TURNS
from training.planning.policies import distinct

HIDDEN = 4 * MAX_TURNS
EVERY_CARD = (1 << HIDDEN) - 1

# For each set, its cards in order, and then the others.
MEMBERS = (~np.arange(1 << HIDDEN)[:, None] >> np.arange(HIDDEN) & 1).argsort(stable=True)

_UNCHOSEN = 5  # plays after the last choice: three flips, with each seat's last card between them
_ORDERS = np.array(list(itertools.permutations(range(_UNCHOSEN))))


class Transitions(NamedTuple):
    """Tables by play, position and card. The first play has one position."""

    follows: list[Rows]  # the position at the next play
    gains: list[NDArray[np.float64]]  # to seat 0's margin
    rest: NDArray[np.float64]  # after the last choice, by position and by each seat's last card

    def show(self, play: int, positions: Rows, cards: Rows) -> tuple[Rows, NDArray[np.float64]]:
        """`follows` and `gains` at a play, for positions and cards that broadcast."""
        places = positions * HIDDEN + cards
        return self.follows[play].take(places), self.gains[play].take(places)


def tabulate(root: Games, cards: Rows) -> Transitions:
    """The tables for one game at the start of its ending, whose hidden cards are `cards`."""
    scratch = root.copy()
    scratch["take_best"] = True
    # A position: the hidden cards, the layout, and the red fives in each seat's pile if they pay.
    positions = np.array([[EVERY_CARD, root["layout"][0], *root["piles"][0, :2] & RED_FIVES]])
    hidden, follows, gains = [], [], []
    for play in range(NUM_PLAYS - HIDDEN, NUM_PLAYS):
        hidden.append(positions[:, 0].copy())
        after, gained = _show_each(scratch, root["triple"][0], positions, cards, play)
        possible = after[:, :, 0] >= 0
        after = after[possible]
        firsts, groups = distinct(after.view(np.uint32))
        follows.append(np.zeros(possible.shape, np.int64))
        follows[-1][possible] = groups
        gains.append(gained)
        positions = after[firsts]
    last = slice(-_UNCHOSEN, None)
    left = MEMBERS[hidden[-_UNCHOSEN]]
    return Transitions(follows, gains, _rest(left, tuple(follows[last]), tuple(gains[last])))


@kernel
def _show_each(
    scratch: Games, triple: int, positions: NDArray[np.int64], cards: Rows, play: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The position after each card, or -1s if it is not hidden, and what seat 0 gains by it."""
    after, gains = np.full((len(positions), HIDDEN, 4), -1), np.zeros((len(positions), HIDDEN))
    game, turn = scratch[0], play // 2
    at_stake = marked_cards(game)
    for index in range(len(positions)):
        hidden = left = positions[index, 0]
        while left:
            number, left = lowest(left), without_lowest(left)
            game.turn, game.seat, game.triple = turn, turn % 2, triple
            game.layout = positions[index, 1]
            for seat in range(2):
                game.piles[seat], game.scores[seat] = positions[index, 2 + seat], 0
            if play % 2:
                game.phase, game.deck[STOCK_START + turn] = FLIP, cards[number]
                flip(game)
            else:
                game.phase = PLAY
                move(game, cards[number])
            after[index, number, 0], after[index, number, 1] = hidden & ~only(number), game.layout
            for seat in range(2):
                after[index, number, 2 + seat] = game.piles[seat] & at_stake
            gains[index, number] = margin(game.scores, 2, 0)
    return after, gains


@kernel
def _rest(
    left: Rows, follows: tuple[Rows, ...], gains: tuple[NDArray[np.float64], ...]
) -> NDArray[np.float64]:
    rest = np.zeros((len(left), HIDDEN, HIDDEN))
    for start in range(len(left)):
        for order in _ORDERS:
            position, total = start, 0.0
            for play in range(_UNCHOSEN):
                card = left[start, order[play]]
                total += gains[play][position, card]
                position = follows[play][position, card]
            rest[start, left[start, order[1]], left[start, order[3]]] += total
    return rest / 6  # the orders of the three flips
