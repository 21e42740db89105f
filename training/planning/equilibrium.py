"""A two-player ending as one game for both seats, in which neither sees the other's hand.

Its worlds are the pairs of hands that an onlooker thinks possible. Since it is solved for all of
them at once, a seat may bluff, hide its hand, or wait to learn the other's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import Rows
from training.planning.beliefs import MAX_TURNS
from training.planning.choices import Turn
from training.planning.regrets import Payoffs, Sets, solve

_SLACK = 0.002  # points that a best response may still win
_WHOLE = 255  # chances are kept in this many parts


class Strategy(NamedTuple):
    """Both seats' play in the sets that are not plain, and that their own play leads to."""

    names: Rows  # in order
    shares: NDArray[np.uint8]  # [sets, 3], by the hand's cards in order

    def chances(self, names: Rows) -> NDArray[np.float64]:
        """[len(names), 3], with zeros for a set that it does not have."""
        chances = np.zeros((len(names), MAX_TURNS))
        places = self.names.searchsorted(names)
        known = self.names.searchsorted(names, "right") > places
        shares = self.shares[places[known]]
        chances[known] = shares / shares.sum(axis=1, keepdims=True)
        return chances


def find_equilibrium(turns: list[Turn]) -> Strategy:
    actions, parents, payoffs = _sequence_form(turns)
    by_turn = [
        np.stack([own[:, 0], own[:, -1] + 1, before])
        for own, before in zip(actions, parents, strict=True)
    ]
    plan = solve([Sets(*np.hstack(by_turn[seat::2])) for seat in (0, 1)], payoffs, _SLACK)
    reached = np.arange(len(plan)) == 0
    names, shares = [], []
    for turn, own, before in zip(turns, actions, parents, strict=True):
        kept = own[reached[before]]
        parts = (_WHOLE * plan[kept] / plan[kept].sum(axis=1, keepdims=True)).round()
        names.append(turn.names[reached[before]])
        shares.append(np.pad(parts, ((0, 0), (0, MAX_TURNS - own.shape[1]))).astype(np.uint8))
        reached[kept] = parts > 0
    order = np.concatenate(names).argsort()
    return Strategy(np.concatenate(names)[order], np.concatenate(shares)[order])


def _sequence_form(turns: list[Turn]) -> tuple[list[Rows], list[Rows], Payoffs]:
    """By turn, the sequences of each set's actions and the one before each set; and the payoffs."""
    actions: list[Rows] = []
    parents, pairs, size = [], [], 1
    # The last sequences of the seat to move and of the other, by node and then by line.
    last = np.zeros((2, len(turns[0].sets)), np.int64)
    for index, turn in enumerate(turns):
        width = turn.gains.shape[1]
        if index:
            last = last[::-1, turn.lines]
        actions.append(size + np.arange(len(turn.names) * width).reshape(-1, width))
        size += actions[-1].size
        parents.append(last[0, turn.firsts])
        last = np.stack([actions[-1][turn.sets].ravel(), last[1].repeat(width)])
        pairs.append(last[::-1] if index % 2 else last)
    margins = np.concatenate([turn.gains.ravel() for turn in turns])
    return actions, parents, Payoffs(size, np.hstack(pairs), margins)
