"""From observations to the per-rank network's input: 13 tokens, one for each rank.

Suits matter only through their points, so a token speaks of the richest and the poorest card of
its rank. Each holds its own rank's numbers, its capture partner's, and the table's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import FIVE, NUM_RANKS, RED_FIVES, holds, partner
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import (
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    DISCARDED,
    FORGONE,
    MAX_PLAYERS,
    NUM_TURNS,
    PASSED,
)

RANK_FEATURES = 12
TOKEN_SIZE = 2 * RANK_FEATURES + 8
MAX_OPTIONS = NUM_TURNS // 2  # the largest hand
POINTS_UNIT = 21  # networks count in 21sts of the deck's points: tens, in the two-player game


@kernel
def encode(observations: NDArray[np.int16]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Tokens [13, B, TOKEN_SIZE], and grades [B, 13, 4]. Any numbers are safe to pass.

    A card's grade is 0 if it is the richest of its rank that could be named now, and 1 if it is
    the poorest.
    """
    tokens = np.empty((NUM_RANKS, len(observations), TOKEN_SIZE), np.float32)
    grades = np.zeros((len(observations), NUM_RANKS, 4), np.float32)
    ranks = np.empty((NUM_RANKS, RANK_FEATURES), np.float32)
    for index in range(len(observations)):
        row = observations[index]
        scale = POINTS_UNIT / max(deck_points(row), 1)
        for rank in range(NUM_RANKS):
            _describe_rank(row, rank, scale, ranks[rank])
            _grade(row, rank, grades[index, rank])
        for rank in range(NUM_RANKS):
            token = tokens[rank, index]
            for column in range(RANK_FEATURES):
                token[column] = ranks[rank, column]
                token[RANK_FEATURES + column] = ranks[partner(rank), column]
            _describe_table(row, rank, scale, token[2 * RANK_FEATURES :])
    return tokens, grades


@inlined
def deck_points(row: NDArray[Any]) -> int:
    total = 0
    for index in range(fields.VALUES, fields.VALUES + 4 * NUM_RANKS):
        total += row[index]
    return total


@kernel
def representatives(observations: NDArray[np.int16], masks: NDArray[np.int8]) -> NDArray[np.int8]:
    """For each legal card the lowest legal one that plays exactly like it, and else -1: [B, 52]."""
    first = np.full(masks.shape, -1, np.int8)
    for index in range(len(masks)):
        row = observations[index]
        for card in range(4 * NUM_RANKS):
            if masks[index, card]:
                other = card & ~3
                while not (masks[index, other] and _alike(row, card, other)):
                    other += 1
                first[index, card] = other
    return first


@kernel
def list_options(first: NDArray[np.int8]) -> NDArray[np.int8]:
    """The distinct actions among `representatives` of true masks: [B, 12], padded with -1."""
    options = np.full((len(first), MAX_OPTIONS + 1), -1, np.int8)
    for index in range(len(first)):
        size = 0
        for card in range(4 * NUM_RANKS):
            options[index, size] = card
            size = min(size + (first[index, card] == card), MAX_OPTIONS)
        options[index, size] = -1
    return options[:, :MAX_OPTIONS].copy()


@inlined
def plays_alike(values: NDArray[Any], red_fives_bonus: int, card: int, other: int) -> bool:
    """Whether it makes no difference to the game which of two cards of one rank is where."""
    same_bonus = red_fives_bonus == 0 or holds(RED_FIVES, card) == holds(RED_FIVES, other)
    return bool(values[card] == values[other] and same_bonus)


@inlined
def _alike(row: NDArray[Any], card: int, other: int) -> bool:
    alike = plays_alike(row[fields.VALUES :], row[fields.RED_FIVES_BONUS], card, other)
    return bool(alike and row[fields.PENDING + card] == row[fields.PENDING + other])


@inlined
def _choosing(row: NDArray[Any]) -> bool:
    return row[fields.PHASE] in (CHOOSE_FOR_PLAY, CHOOSE_FOR_FLIP)


@inlined
def _summary(row: NDArray[Any], start: int, rank: int) -> tuple[int, int, int, int]:
    """Of a set's cards of one rank: how many, and their total, highest and lowest points."""
    number, total, high, low = 0, 0, -fields.MAX_SCORE, fields.MAX_SCORE
    for card in range(4 * rank, 4 * rank + 4):
        if row[start + card]:
            value = row[fields.VALUES + card]
            number, total, high, low = number + 1, total + value, max(high, value), min(low, value)
    return (number, total, high, low) if number else (0, 0, 0, 0)


@inlined
def _note(row: NDArray[Any], kind: int, place: int, rank: int) -> int:
    return int(row[fields.NOTES + (kind * MAX_PLAYERS + place) * NUM_RANKS + rank])


@inlined
def _describe_rank(row: NDArray[Any], rank: int, scale: float, out: NDArray[np.float32]) -> None:
    held, _, held_high, held_low = _summary(row, fields.HAND, rank)
    lying, lying_total, lying_high, _ = _summary(row, fields.LAYOUT, rank)
    unseen, unseen_total, _, _ = _summary(row, fields.UNSEEN, rank)
    pending, pending_total, _, _ = _summary(row, fields.PENDING, rank)
    out[0], out[1], out[2] = held / 2, held_high * scale, held_low * scale
    out[3], out[4], out[5] = lying, lying_high * scale, (lying_total - lying_high) * scale
    out[6], out[7] = unseen / 2, unseen_total * scale / 2
    out[8] = pending * (1 + pending_total * scale)
    out[9] = min(_note(row, PASSED, 1, rank), 2) / 2
    out[10] = _note(row, FORGONE, 1, rank) * scale
    out[11] = _note(row, DISCARDED, 1, rank)


@inlined
def _describe_table(row: NDArray[Any], rank: int, scale: float, out: NDArray[np.float32]) -> None:
    out[0] = 1
    out[1] = partner(rank) == rank
    out[2] = row[fields.TURN] / (NUM_TURNS / 2) - 1
    out[3] = row[fields.PLAYERS] - 2
    out[4] = _choosing(row)
    out[5] = row[fields.TRIPLE] == rank + 1
    out[6] = row[fields.OPTIONAL_CAPTURE]
    out[7] = (rank == FIVE) * row[fields.RED_FIVES_BONUS] * scale


@inlined
def _grade(row: NDArray[Any], rank: int, out: NDArray[np.float32]) -> None:
    _, _, high, low = _summary(row, fields.LAYOUT if _choosing(row) else fields.HAND, rank)
    for suit in range(4):
        if high > low:
            out[suit] = (high - row[fields.VALUES + 4 * rank + suit]) / (high - low)
