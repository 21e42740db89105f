"""The planner's search of one world of a two-player ending: expectiminimax with both hands open."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    FLIP,
    GAME,
    NUM_CARDS,
    NUM_TURNS,
    Game,
    Games,
    Rows,
    best_capture,
    count,
    decide,
    flip,
    house_rules,
    inlined,
    kernel,
    legal,
    lowest,
    margin,
    marked_cards,
    peeked,
    possible_flips,
    put_on_top,
    rule_set,
    stock,
    uses_only,
    without_lowest,
)

_STACK_SIZE = 25  # A line of six turns has at most 24 branchings.

# A branching that the search has not finished.
FRAME = np.dtype([("untried", np.int64), ("tried", np.int64), ("value", np.float64)])

# A position that was searched before, in a hash table where a new one replaces an older one.
MEMO = np.dtype([("key", np.int64, (5,)), ("to_come", np.float64)])
_MEMO_BITS = 15
_UNKNOWN = math.inf
# The house rules under which the other seat takes whatever a last capture leaves, for its value.
_RICHEST_IS_BEST_AT_THE_END = rule_set(house_rules.PEEK_BOTTOM)

Scratch: TypeAlias = tuple[Games, NDArray[Any], NDArray[Any]]


def new_scratch() -> Scratch:
    """The `stack`, `frames` and `memo` that a search works in."""
    return (
        np.empty(_STACK_SIZE, GAME),
        np.empty(_STACK_SIZE, FRAME),
        np.zeros(1 << _MEMO_BITS, MEMO),
    )


@kernel
def open_hand_values(
    worlds: Games, contexts: Rows, stack: Games, frames: NDArray[Any], memo: NDArray[Any]
) -> NDArray[np.float64]:
    """The mover's expected margin after each legal action, with the hands open; 0 elsewhere.

    Worlds that have the same number in `contexts` must have the same rules. They share their work.
    """
    values = np.zeros((len(worlds), NUM_CARDS))
    for row in range(len(worlds)):
        actions, sign = legal(worlds[row]), 1 - 2 * worlds[row].seat
        while actions:
            action, actions = lowest(actions), without_lowest(actions)
            stack[0] = worlds[row]
            _follow(stack[0], action)
            values[row, action] = sign * _search(stack, contexts[row], frames, memo)
    return values


@inlined
def _options(game: Game) -> int:
    """The cards that can come next: the flips, of which a peeked one is last, or the actions."""
    if game.phase == FLIP:
        return possible_flips(game)
    choosing = game.phase in (CHOOSE_FOR_PLAY, CHOOSE_FOR_FLIP)
    last_turn = game.turn >= NUM_TURNS - 2
    if choosing and last_turn and uses_only(game, _RICHEST_IS_BEST_AT_THE_END):
        return best_capture(game, game.pending)
    return legal(game)


@kernel
def _follow(game: Game, card: int) -> None:
    """Take one option, and play on for as long as there is only one."""
    while True:
        if game.phase == FLIP:
            put_on_top(game, card)
            flip(game)
        else:
            decide(game, card)
        cards = _options(game)
        if count(cards) != 1:
            return
        card = lowest(cards)


@inlined
def _search(stack: Games, context: int, frames: NDArray[Any], memo: NDArray[Any]) -> float:
    """Seat 0's expected margin from `stack[0]`, if both seats play their best.

    The depth-first search works in the rest of `stack`, because numba cannot cache a recursive
    function. Games that share a `context` must share their rules.
    """
    depth = 0
    while True:
        frame = frames[depth]
        frame.untried, frame.tried = _options(stack[depth]), 0
        to_come = _recall(stack[depth], context, memo) if frame.untried else 0.0
        result = _margin(stack[depth]) + to_come
        finished = to_come != _UNKNOWN
        while finished:
            if frame.tried:
                _remember(stack[depth], context, memo, result - _margin(stack[depth]))
            if depth == 0:
                return result
            depth -= 1
            frame = frames[depth]
            frame.tried += 1
            if frame.tried > 1:
                result = _combine(stack[depth], frame.value, result, frame.tried)
            frame.value = result
            finished = not frame.untried
        stack[depth + 1] = stack[depth]
        depth += 1
        _follow(stack[depth], lowest(frame.untried))
        frame.untried = without_lowest(frame.untried)


@inlined
def _combine(game: Game, so_far: float, latest: float, tried: int) -> float:
    """What a branching is worth, after one more of its options."""
    if game.phase == FLIP:
        return so_far + (latest - so_far) / tried
    return max(so_far, latest) if game.seat == 0 else min(so_far, latest)


@inlined
def _margin(game: Game) -> float:
    return margin(game.scores, 2, 0)


@inlined
def _key(game: Game, context: int) -> tuple[int, int, int, int, int]:
    """All that the points to come depend on. A set's unused high bits hold the small fields."""
    return (
        game.hands[0] | (2 * game.phase + (game.triple != 0)) << NUM_CARDS,
        game.hands[1] | (game.pending + 1) << NUM_CARDS,
        game.layout | count(game.piles[0] & marked_cards(game)) << NUM_CARDS,
        stock(game) | lowest(peeked(game, 1)) << NUM_CARDS,
        context,
    )


@inlined
def _slot(key: tuple[int, int, int, int, int]) -> int:
    digest = 0
    for word in key:
        digest = (digest + word) * 0x1E3779B97F4A7C15
        digest ^= digest >> 32
    return (digest * 0x1E3779B97F4A7C15 >> 64 - _MEMO_BITS) & (1 << _MEMO_BITS) - 1


@inlined
def _recall(game: Game, context: int, memo: NDArray[Any]) -> float:
    key = _key(game, context)
    entry = memo[_slot(key)]
    for index in range(len(key)):
        if entry.key[index] != key[index]:
            return _UNKNOWN
    return float(entry.to_come)


@inlined
def _remember(game: Game, context: int, memo: NDArray[Any], to_come: float) -> None:
    key = _key(game, context)
    entry = memo[_slot(key)]
    entry.to_come = to_come
    for index in range(len(key)):
        entry.key[index] = key[index]
