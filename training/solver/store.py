"""Strategies that are worked out when they are first needed, and kept in bounded memory."""

import collections
import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import NUM_CARDS, Games, Rows
from ten_chinese_env.support.tasks import available_threads, map_in_threads
from training.solver.subgame import Strategy

_MOST_THREADS = 4  # Each holds a whole tree while it solves, so this bounds the memory.
_MOST_BYTES = 1 << 30  # This holds an equilibrium for every opening of `medium`.
_ENTRY_BYTES = 1000  # An entry takes about so much besides its table.


class StrategyStore:
    """A strategy for each of many subgames. Those that have gone unused the longest are dropped.

    Threads may share it. At worst, two of them work out the same strategy. A copy starts empty.
    """

    def __init__(self) -> None:
        self._kept = collections.OrderedDict[Hashable, Strategy | None]()
        self._bytes, self._lock = 0, threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return StrategyStore, ()

    def probabilities(
        self,
        games: Games,
        groups: Rows,
        names: Sequence[Hashable],
        work_out: Callable[[int], Strategy | None],
        thread_safe: bool,
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Look up each game in the strategy of its subgame, and say whether that has one.

        A row without an answer is all zero.

        Args:
            groups: for each game, the index of its subgame in `names`.
            work_out: makes the strategy for such an index, or None if that subgame has none.
            thread_safe: whether several threads may call `work_out` at once.
        """
        found, solved = np.zeros((len(games), NUM_CARDS)), np.zeros(len(games), np.bool_)
        for group, strategy in self.strategies(names, work_out, thread_safe):
            if strategy:
                rows = np.flatnonzero(groups == group)
                found[rows], solved[rows] = strategy.probabilities(games, rows), True
        return found, solved

    def strategies(
        self,
        names: Sequence[Hashable],
        work_out: Callable[[int], Strategy | None],
        thread_safe: bool,
    ) -> Iterator[tuple[int, Strategy | None]]:
        """Yield each index of `names` with its strategy. Those that are kept already come first."""
        with self._lock:
            kept = {
                group: self._kept[name] for group, name in enumerate(names) if name in self._kept
            }
            for group in kept:
                self._kept.move_to_end(names[group])
        missing = [group for group in range(len(names)) if group not in kept]
        while kept:
            yield kept.popitem()
        threads = min(available_threads(), _MOST_THREADS, len(missing)) if thread_safe else 1
        with contextlib.closing(map_in_threads(work_out, missing, threads)) as made:
            for group, strategy in zip(missing, made, strict=True):
                self._keep(names[group], strategy)
                yield group, strategy

    def _keep(self, name: Hashable, strategy: Strategy | None) -> None:
        with self._lock:
            self._bytes += _size(strategy) * (name not in self._kept)
            self._kept[name] = strategy
            while self._bytes > _MOST_BYTES and len(self._kept) > 1:
                self._bytes -= _size(self._kept.popitem(last=False)[1])


def _size(strategy: Strategy | None) -> int:
    return _ENTRY_BYTES + (strategy.nbytes if strategy else 0)
