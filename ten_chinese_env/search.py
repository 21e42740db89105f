"""The `search:N` baseline: greedy playouts of every action, in N guesses at the unseen cards."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from ten_chinese_env import checks
from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import (
    FIVE,
    NUM_CARDS,
    NUM_RANKS,
    RED_FIVES,
    holds,
    only,
    partner,
    points,
    rank_of,
    read_set,
    several,
    whole_rank,
    without_lowest,
)
from ten_chinese_env.core.chance import pick, seed_rng
from ten_chinese_env.core.game import best_capture, flip, legal, move
from ten_chinese_env.core.greedy import greedy_action
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.results import margin
from ten_chinese_env.core.state import FLIP, GAME, OVER, PLAY, Game, Games
from ten_chinese_env.core.worlds import deal_unseen, rebuild
from ten_chinese_env.observation import checked_batch, impossible
from ten_chinese_env.seeds import Stream, next_key, stream_key

MAX_WORLDS = 1 << 20
_WORLDS_PER_TASK = 1 << 13  # some milliseconds: threads stay balanced, and Ctrl-C is heard

# Greedy plays the hand card with the highest key. From the top, a key's bits are the card's worth,
# a random number that breaks ties, and the card. Keys are looked up by card and by the four layout
# bits of the rank that it captures, which spares the playout the branches of `core.greedy`.
_WORTH_BIT, _CARD_BITS = 48, 6
_ANY_CAPTURE = 10_000
_KEYS_SHAPE = (NUM_CARDS, 16)
_PARTNER_BIT = np.array([4 * partner.py_func(card // 4) for card in range(NUM_CARDS)], np.uint8)  # type: ignore[attr-defined]
_MULTIPLIER = np.uint64(6364136223846793005)  # Knuth's 64-bit linear congruential generator


class SearchAgent:
    """Tries each legal action in `worlds` random deals of the unseen cards, and lets `greedy`
    finish them. It takes the action with the best mean score; ties at random.

    Rows are shared out over `threads` (all cores by default), whose number changes no result.
    """

    reads_int16 = True

    def __init__(self, worlds: int, seed: int | None = None, *, threads: int | None = None) -> None:
        self.worlds = checks.whole_number("the N of search:N", worlds, 1, MAX_WORLDS)
        self.threads = None if threads is None else checks.whole_number("threads", threads, 1)
        self.generator = np.random.default_rng(stream_key(seed, Stream.AGENT))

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
            part, scratch = slice(first, first + size), np.zeros(2, GAME)
            arrays = seen[part], masks[part], actions[part], values[part]
            if (row := _search_rows(*arrays, self.worlds, skip_forced, key, first, scratch)) >= 0:
                raise impossible(first + row)

        firsts = range(0, len(masks), size)
        threads = min(self.threads or numba.config.NUMBA_NUM_THREADS, len(firsts))
        if threads <= 1:
            list(map(task, firsts))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(task, firsts))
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
    root = scratch[0]
    keys, totals = np.empty(_KEYS_SHAPE, np.int64), np.empty(NUM_CARDS, np.int64)
    for row in range(len(masks)):
        allowed = read_set(masks[row], 0)
        if not rebuild(observations[row], root) or allowed & ~legal(root):
            return row
        if observations[row, fields.SEAT] != root.seat:
            return row
        seed_rng(root, key, first + row)
        distinct = _one_of_each_kind(root, allowed)
        totals.fill(0)
        if several(distinct) or not skip_forced:
            unseen = read_set(observations[row], fields.UNSEEN)
            _try_actions(scratch, distinct, unseen, worlds, keys, totals, values[row])
        best = 0
        for card in range(NUM_CARDS):
            if holds(allowed, card):
                tried = lowest(distinct & _alike(root, card))
                totals[card], values[row, card] = totals[tried], values[row, tried]
                if not best or totals[card] > totals[lowest(best)]:
                    best = only(card)
                elif totals[card] == totals[lowest(best)]:
                    best |= only(card)
        actions[row] = pick(root, best)
    return -1


@kernel
def _try_actions(
    scratch: Games,
    actions: int,
    unseen: int,
    worlds: int,
    keys: NDArray[np.int64],
    totals: NDArray[np.int64],
    margins: NDArray[np.float64],
) -> None:
    """Add up the mover's score, and average its margin, after each action in `scratch[0]`."""
    root, game = scratch[0], scratch[1]
    _write_keys(root, keys)
    take_best = root.take_best or not _fives_need_a_choice(root)
    for card in range(NUM_CARDS):
        if holds(actions, card):
            margins[card] = 0
    for _ in range(worlds):
        deal_unseen(root, root.seat, unseen)
        waiting = actions
        while waiting:
            action, waiting = lowest(waiting), without_lowest(waiting)
            scratch[1] = scratch[0]
            seed_rng(game, np.int64(root.rng), action)
            game.take_best = take_best
            move(game, action)
            _finish_greedily(game, keys)
            totals[action] += game.scores[root.seat]
            margins[action] += margin(game.scores, game.players, root.seat) / worlds


@inlined
def _finish_greedily(game: Game, keys: NDArray[np.int64]) -> None:
    while game.phase != OVER:
        if game.phase == PLAY:
            move(game, _greedy_card(game, keys))
        if game.phase == FLIP:
            flip(game)
        elif game.phase != PLAY and game.phase != OVER:
            _choose_greedily(game)


@kernel
def _choose_greedily(game: Game) -> None:
    move(game, greedy_action(game, legal(game)))


@inlined
def _greedy_card(game: Game, keys: NDArray[np.int64]) -> int:
    hand, layout, random = game.hands[game.seat], game.layout, game.rng
    best = -1 << 62
    while hand:
        card, hand = np.uint64(lowest(hand)), without_lowest(hand)
        random = random * _MULTIPLIER + np.uint64(1)
        tie_break = np.int64(random >> np.uint64(64 - _WORTH_BIT + _CARD_BITS)) << _CARD_BITS
        best = max(best, keys[card, layout >> _PARTNER_BIT[card] & 15] | tie_break)
    game.rng = random
    return best & (1 << _CARD_BITS) - 1


@kernel
def _write_keys(game: Game, keys: NDArray[np.int64]) -> None:
    layout = game.layout
    for rank in range(NUM_RANKS):
        for suits in range(16):
            game.layout = suits << 4 * partner(rank)
            gain = _ANY_CAPTURE + points(best_capture(game, 4 * rank), game.values)
            for card in range(4 * rank, 4 * rank + 4):
                value = np.int64(game.values[card])
                keys[card, suits] = (gain + value if suits else -value) << _WORTH_BIT | card
    game.layout = layout


@inlined
def _alike(game: Game, card: int) -> int:
    """The cards that no rule tells from this one."""
    cards = whole_rank(rank_of(card))
    if game.red_fives_bonus and rank_of(card) == FIVE:
        return only(card)
    if game.phase != PLAY:  # leaving the pending card is not like capturing its twin
        cards = only(card) if card == game.pending else cards & ~only(game.pending)
    for other in range(4 * rank_of(card), 4 * rank_of(card) + 4):
        if game.values[other] != game.values[card]:
            cards &= ~only(other)
    return cards


@inlined
def _one_of_each_kind(game: Game, cards: int) -> int:
    distinct = 0
    while cards:
        distinct |= only(lowest(cards))
        cards &= ~_alike(game, lowest(cards))
    return distinct


@inlined
def _fives_need_a_choice(game: Game) -> bool:
    """Whether it can matter which of two equally rich cards is captured: a red or a black five."""
    for red in range(4 * FIVE, 4 * FIVE + 4):
        for black in range(4 * FIVE, 4 * FIVE + 4):
            differ = holds(RED_FIVES, red) and not holds(RED_FIVES, black)
            if differ and game.red_fives_bonus and game.values[red] == game.values[black]:
                return True
    return False
