"""Strategies that are worked out when they are first needed, and kept in bounded memory."""

import collections
import contextlib
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import NUM_CARDS, Games, Rows
from ten_chinese_env.support.tasks import map_in_threads
from training.solver.subgame import Strategy

MOST_SOLVING = 4  # So many threads may solve at once. Each holds a tree, so this bounds the memory.
_MOST_BYTES = 1 << 30  # This holds an equilibrium for every opening of `medium`.
_ENTRY_BYTES = 1000  # An entry takes about so much besides its table.


class StrategyStore:
    """A strategy for each of many subgames. Those that have gone unused the longest are dropped.

    Threads may share it. At worst, two of them work out the same strategy.
    """

    def __init__(self) -> None:
        self._kept = collections.OrderedDict[Hashable, Strategy | None]()

    def probabilities(
        self,
        games: Games,
        groups: Rows,
        names: Sequence[Hashable],
        work_out: Callable[[int], Strategy | None],
        threads: int = 1,
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Look up each game in the strategy of its subgame, and say whether that has one.

        A row without an answer is all zero.

        Args:
            groups: for each game, the index of its subgame in `names`.
            work_out: makes the strategy for such an index, or None if that subgame has none.
        """
        found, solved = np.zeros((len(games), NUM_CARDS)), np.zeros(len(games), np.bool_)
        missing = []

        def look_up(group: int, strategy: Strategy | None) -> None:
            if strategy:
                rows = np.flatnonzero(groups == group)
                found[rows], solved[rows] = strategy.probabilities(games, rows), True

        # Kept strategies go first, as new ones could push them out.
        for group, name in enumerate(names):
            try:
                self._kept.move_to_end(name)
                look_up(group, self._kept[name])
            except KeyError:
                missing.append(group)
        made = map_in_threads(work_out, missing, min(threads, len(missing)))
        with contextlib.closing(made):
            for group, strategy in zip(missing, made, strict=True):
                self.keep(names[group], strategy)
                look_up(group, strategy)
        return found, solved

    def keep(self, name: Hashable, strategy: Strategy | None) -> None:
        self._kept[name] = strategy
        excess = sum(map(_size, list(self._kept.values()))) - _MOST_BYTES
        while excess > 0 and len(self._kept) > 1:
            excess -= _size(self._kept.popitem(last=False)[1])


def _size(strategy: Strategy | None) -> int:
    return _ENTRY_BYTES + (strategy.nbytes if strategy else 0)
