"""The `search:N` baseline: greedy playouts of every action, in N guesses at the unseen cards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.playouts import (
    LOOKUP_RULES,
    LOOKUP_SHAPE,
    MAX_CHOICES,
    play_by_lookup,
    play_by_rules,
    tabulate,
)
from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import NUM_CARDS, holds, read_set
from ten_chinese_env.core.branches import alike_among
from ten_chinese_env.core.chance import pick, seed_rng
from ten_chinese_env.core.game import legal
from ten_chinese_env.core.house_rules import uses_only
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.results import margin
from ten_chinese_env.core.state import GAME, MAX_PLAYERS, Game, Games
from ten_chinese_env.core.worlds import rebuild
from ten_chinese_env.observation import checked_batch, impossible
from ten_chinese_env.support import checks
from ten_chinese_env.support.seeds import next_key
from ten_chinese_env.support.tasks import available_threads, is_sharing, map_in_threads, share

MAX_WORLDS = 1 << 20
_WORLDS_PER_TASK = 1 << 11  # a millisecond or two: threads stay balanced, and Ctrl-C is heard


class SearchAgent(Randomised):
    """Tries each legal action in `worlds` random deals of the unseen cards, and lets `greedy`
    finish them. It takes the action with the best mean score; ties at random.

    Rows are shared out over `threads` (all cores by default), whose number changes no result.
    """

    reads_int16 = skips_forced_moves = True

    def __init__(self, worlds: int, seed: int | None = None, *, threads: int | None = None) -> None:
        self.worlds = checks.whole_number("the N of search:N", worlds, 1, MAX_WORLDS)
        self.threads = None if threads is None else checks.whole_number("threads", threads, 1)
        super().__init__(seed)

    def act(self, observations: NDArray[Any], action_masks: NDArray[Any]) -> NDArray[np.int64]:
        return self._search(observations, action_masks, skip_forced=True)[0]

    def values(self, observations: NDArray[Any], action_masks: NDArray[Any]) -> NDArray[np.float64]:
        """The mean margin of each action's playouts, and NaN where it is not legal."""
        return self._search(observations, action_masks, skip_forced=False)[1]

    def _search(
        self, observations: NDArray[Any], action_masks: NDArray[Any], *, skip_forced: bool
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        seen, masks = checked_batch(observations, action_masks)
        actions, values = np.empty(len(masks), np.int64), np.full(masks.shape, np.nan)
        key, size = next_key(self.generator), max(_WORLDS_PER_TASK // self.worlds, 1)

        def task(first: int) -> None:
            part, scratch = slice(first, first + size), np.zeros(3, GAME)
            arrays = seen[part], masks[part], actions[part], values[part]
            if (row := _search_rows(*arrays, self.worlds, skip_forced, key, first, scratch)) >= 0:
                raise impossible(first + row)

        firsts = range(0, len(masks), size)
        if self.threads is None and is_sharing():
            share(task, firsts)  # on threads that have already started
        else:
            list(
                map_in_threads(task, firsts, min(self.threads or available_threads(), len(firsts)))
            )
        return actions, values


@kernel
def _search_rows(
    observations: NDArray[np.int16],
    masks: NDArray[np.int8],
    actions: NDArray[np.int64],
    values: NDArray[np.float64],
    worlds: int,
    skip_forced: bool,
    key: int,
    first: int,
    scratch: Games,
) -> int:
    """Fill `actions` and `values`, and return -1 or the first row that no game could give."""
    root, tabulated = scratch[0], scratch[2]
    lookup, totals = (
        np.empty(LOOKUP_SHAPE, np.int64),
        np.empty((MAX_CHOICES, MAX_PLAYERS), np.int64),
    )
    tried, twins = np.empty(MAX_CHOICES, np.int64), np.empty(MAX_CHOICES, np.int64)
    for row in range(len(masks)):
        allowed = read_set(masks[row], 0)
        if not rebuild(observations[row], root) or allowed & ~legal(root):
            return row
        if observations[row, fields.SEAT] != root.seat:
            return row
        seed_rng(root, key, first + row)
        size = 0
        while allowed:
            tried[size] = lowest(allowed)
            twins[size] = alike_among(root, tried[size], allowed)
            allowed &= ~twins[size]
            size += 1
        totals.fill(0)
        if size > 1 or not skip_forced:
            unseen = read_set(observations[row], fields.UNSEEN)
            if not uses_only(root, LOOKUP_RULES):
                play_by_rules(scratch, tried[:size], unseen, worlds, totals)
            else:
                if root.triple != tabulated.triple or not _same_values(root, tabulated):
                    tabulate(scratch, lookup)
                    scratch[2] = scratch[0]
                play_by_lookup(scratch, tried[:size], unseen, worlds, totals, lookup)
        best, highest = 0, totals[:size, root.seat].max()
        for index in range(size):
            best |= twins[index] if totals[index, root.seat] == highest else 0
            for card in range(tried[index], NUM_CARDS):
                if holds(twins[index], card):
                    values[row, card] = margin(totals[index], root.players, root.seat) / worlds
        actions[row] = pick(root, best)
    return -1


@inlined
def _same_values(game: Game, other: Game) -> bool:
    differences = 0
    for card in range(NUM_CARDS):
        differences += game.values[card] != other.values[card]
    return differences == 0
