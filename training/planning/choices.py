"""The choices of a two-player ending in which it matters that the hands are hidden.

Only the hand cards of four turns are choices: a seat's last card is forced, and no capture is
better than the richest. An information set is *plain* if one of its actions is best in all of its
worlds, and only plain sets follow it. Most are, and a search with open hands finds their actions.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import Rows, kernel
from training.planning.beliefs import MAX_TURNS
from training.planning.lookahead import TOLERANCE
from training.planning.policies import distinct
from training.planning.transitions import EVERY_CARD, HIDDEN, MEMBERS, Transitions

CHOOSING_TURNS = 2 * (MAX_TURNS - 1)


class Turn(NamedTuple):
    """One turn's sets that are not plain, and their *nodes*: one for each world of a set."""

    names: Rows  # by set
    firsts: Rows  # a node of each set
    sets: Rows  # by node
    lines: Rows  # by node: the flat index into the last turn's `gains` that leads to it
    gains: NDArray[np.float64]  # [nodes, actions]: seat 0's up to the next node, times their chance


def set_numbers(shown: Rows, hands: Rows) -> Rows:
    """From the cards shown in the ending, as `then_shown` numbers them, and the mover's hand."""
    return shown << HIDDEN | hands


def then_shown(shown: Rows, cards: Rows) -> Rows:
    """One number for a series of cards, from that of the series without its last, or 0."""
    return shown * (HIDDEN + 1) + cards + 1


def list_choices(transitions: Transitions, hands: Rows) -> list[Turn]:
    """The turns of the ending in which the two seats' `hands`, [worlds, 2], are equally likely."""
    names, gains = _grow(transitions, hands)
    kept: list[NDArray[np.bool_]] = [np.zeros(len(each), np.bool_) for each in names]
    deep = kept[-1]
    for turn in reversed(range(CHOOSING_TURNS)):
        sign = 1 - 2 * (turn % 2)
        best, kept[turn] = _judge(*_group(names[turn]), sign * gains[turn], deep)
        if turn:  # a plain node is worth its best action to the action before it
            settled = np.where(kept[turn], 0, sign * best)
            gains[turn - 1] += settled.reshape(*gains[turn - 1].shape, -1).mean(axis=2)
            below = kept[turn].reshape(len(names[turn - 1]), -1)
            deep = np.asarray(below.any(axis=1))
    turns, chance = [], 1 / len(hands)
    for turn in range(CHOOSING_TURNS):
        nodes = lines = np.flatnonzero(kept[turn])
        if turn:
            flips = len(names[turn]) // gains[turn - 1].size
            chance /= flips
            lines = np.flatnonzero(kept[turn].reshape(len(names[turn - 1]), -1)[kept[turn - 1]])
            lines //= flips
        firsts, sets = _group(names[turn][nodes])
        turns.append(
            Turn(names[turn][nodes[firsts]], firsts, sets, lines, chance * gains[turn][nodes])
        )
    return turns


def _grow(transitions: Transitions, hands: Rows) -> tuple[list[Rows], list[NDArray[np.float64]]]:
    """For every node of each turn, its set's name, and what seat 0 expects from each action's turn.

    A node's children are in the order of its actions, and then of the flips.
    """
    mover, other = hands.T
    stock = EVERY_CARD ^ mover ^ other
    positions = shown = np.zeros(len(hands), np.int64)
    names, gains = [], []
    for turn in range(CHOOSING_TURNS):
        names.append(set_numbers(shown, mover))
        cards = MEMBERS[mover, : MAX_TURNS - turn // 2]
        positions, gained = transitions.show(positions[:, None], cards)
        if turn == CHOOSING_TURNS - 1:
            gains.append(gained + transitions.rest(positions, MEMBERS[other, :1], cards[:, ::-1]))
            break
        flips = MEMBERS[stock, None, : 2 * MAX_TURNS - turn]
        positions, flipped = transitions.show(positions[:, :, None], flips)
        gains.append(gained + flipped.mean(axis=2))
        shown = then_shown(then_shown(shown[:, None], cards)[:, :, None], flips)
        left = (mover[:, None] ^ 1 << cards)[:, :, None]
        children = other[:, None, None], left, stock[:, None, None] ^ 1 << flips, positions, shown
        mover, other, stock, positions, shown = map(np.ravel, np.broadcast_arrays(*children))
    return names, gains


def _group(names: Rows) -> tuple[Rows, Rows]:
    return distinct(names[:, None].view(np.uint32))


@kernel
def _judge(
    firsts: Rows, sets: Rows, values: NDArray[np.float64], deep: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each node's best value, and whether its set is kept. A `deep` node leads to one that is."""
    size, width = values.shape
    best, doubted = np.full(size, -np.inf), np.zeros(len(firsts), np.int8)
    for node in range(size):
        for action in range(width):
            best[node] = max(best[node], values[node, action])
        for action in range(width):
            beaten = values[node, action] < best[node] - TOLERANCE
            doubted[sets[node]] |= (beaten | deep[node]) << action
    return best, doubted[sets] == (1 << width) - 1
