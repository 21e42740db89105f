"""A policy is a way of playing, as probabilities of actions. An agent can be made into one."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import NUM_CARDS, Games, Rows, histories, kernel, observe_rows

# It gives the probability of each action for the seat to move in some rows: [len(rows), 52].
Policy: TypeAlias = Callable[[Games, Rows], NDArray[Any]]

Records: TypeAlias = NDArray[Any]  # An array with a structured dtype.

TOLERANCE = 1e-9  # Values in points that differ by less than this differ only by rounding.
_MULTIPLIERS = np.random.default_rng(0).integers(1 << 32, size=1024, dtype=np.uint32) | np.uint32(1)


def policy_of(player: Player, *, stated: bool = True) -> Policy:
    """The agent's `probabilities`, if it has them and `stated` is true, or else its actions."""
    ask = functools.partial(player.probabilities, method="probabilities" if stated else None)
    return deduplicated(ask, by_history=player.wants_history)


def seated(*policies: Policy) -> Policy:
    """The policy that asks `policies[seat]` for each seat's moves."""

    def ask(games: Games, rows: Rows) -> NDArray[Any]:
        found = np.empty((len(rows), NUM_CARDS))
        for seat, policy in enumerate(policies):
            if (own := games["seat"][rows] == seat).any():
                found[own] = policy(games, rows[own])
        return found

    return ask


def straying(policy: Policy, probability: float) -> Policy:
    """The policy that makes a uniformly random move with this probability."""

    def ask(games: Games, rows: Rows) -> NDArray[Any]:
        masks = observe_rows(games, rows)[1]
        at_random = masks * (probability / masks.sum(axis=1, keepdims=True))
        return np.asarray((1 - probability) * policy(games, rows) + at_random)

    return ask


def deduplicated(policy: Policy, *, by_history: bool = False) -> Policy:
    """Ask `policy` once for all rows with one observation, and with one history if `by_history`."""

    def merged(games: Games, rows: Rows) -> NDArray[Any]:
        seen = observe_rows(games, rows)[0].view(np.uint32)
        if by_history:
            seen = np.hstack([seen, histories(games, rows).reshape(len(rows), -1).view(np.uint32)])
        firsts, groups = distinct(seen)
        return policy(games, rows[firsts])[groups]

    return merged


@kernel
def distinct(keys: NDArray[np.uint32]) -> tuple[Rows, Rows]:
    """The first of each group of equal rows, and the group of every row, in linear time."""
    size, width = keys.shape
    if width > len(_MULTIPLIERS):
        raise ValueError("the rows are too wide")
    slots = np.full(2 * size, -1, np.int64)  # This is an open-addressed hash table of groups.
    firsts, groups = np.empty(size, np.int64), np.empty(size, np.int64)
    found = 0
    for row in range(size):
        digest = np.uint64(0)
        for column in range(width):
            digest += np.uint64(keys[row, column]) * np.uint64(_MULTIPLIERS[column])
        slot = np.int64(digest % np.uint64(0x7FFFFFFF)) % len(slots)
        while slots[slot] >= 0 and _differ(keys, row, firsts[slots[slot]]):
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot], firsts[found] = found, row
            found += 1
        groups[row] = slots[slot]
    return firsts[:found], groups


@kernel
def _differ(keys: NDArray[np.uint32], row: int, other: int) -> bool:
    bits = 0
    for column in range(keys.shape[1]):  # Without an early exit, this loop is vectorised.
        bits |= keys[row, column] ^ keys[other, column]
    return bits != 0
