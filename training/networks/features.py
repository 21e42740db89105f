"""From observations to the per-rank network's input: 13 tokens, one for each rank.

Suits matter only through their points, so a token speaks of the richest and the poorest card of
its rank. Each holds its own rank's numbers, its capture partner's, and the table's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    DISCARDED,
    FIVE,
    FORGONE,
    MAX_PLAYERS,
    NUM_RANKS,
    NUM_TURNS,
    PASSED,
    PLAYED,
    fields,
    inlined,
    kernel,
    partner,
    plays_alike,
)

# A rank's features. The first few have names because the features of a pairing are built on them.
_HELD, _HELD_HIGH, _HELD_LOW, _LYING, _LYING_HIGH, _UNSEEN_MEAN, _AT_LARGE, _FLIPS = range(8)
RANK_FEATURES, PAIR_FEATURES, TABLE_FEATURES = 23, 8, 10
TOKEN_SIZE = 2 * RANK_FEATURES + PAIR_FEATURES + TABLE_FEATURES
TABLE_ROW, ROW_SIZE = NUM_RANKS, 32
MAX_OPTIONS = NUM_TURNS // 2  # the largest hand
_FAR = 1 << 20
POINTS_UNIT = 21  # networks count in 21sts of the deck's points: tens, in the two-player game


def encode(observations: NDArray[np.int16]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Tokens [13, B, TOKEN_SIZE], and grades [B, 13, 4]."""
    features, grades = describe(observations)
    return _as_tokens(features), grades


@kernel
def describe(observations: NDArray[np.int16]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each feature once, [B, 14, ROW_SIZE], and grades [B, 13, 4]. Any numbers are safe to pass.

    A rank's row has its own features and then its pairing's, and the last row the table's. A card's
    grade is 0 if it is the richest of its rank that could be named now, and 1 if it is the poorest.
    """
    features = np.zeros((len(observations), TABLE_ROW + 1, ROW_SIZE), np.float32)
    grades = np.empty((len(observations), NUM_RANKS, 4), np.float32)
    odds = np.empty((2, 5), np.float32)
    for index in range(len(observations)):
        row, ranks = observations[index], features[index]
        scale = np.float32(POINTS_UNIT / max(_total(row, fields.VALUES), 1))
        _describe_table(row, scale, ranks[TABLE_ROW])
        _work_out_odds(row, odds)
        for rank in range(NUM_RANKS):
            _describe_rank(row, rank, scale, odds, ranks[rank])
            _grade(row, rank, grades[index, rank])
        for rank in range(NUM_RANKS):
            own, other = ranks[rank], ranks[partner(rank)]
            _describe_pair(row, rank, scale, own, other, own[RANK_FEATURES:])
    return features, grades


@kernel
def _as_tokens(features: NDArray[np.float32]) -> NDArray[np.float32]:
    tokens = np.empty((NUM_RANKS, len(features), TOKEN_SIZE), np.float32)
    for index in range(len(features)):
        for rank in range(NUM_RANKS):
            token, ranks = tokens[rank, index], features[index]
            for column in range(RANK_FEATURES):
                token[column] = ranks[rank, column]
                token[RANK_FEATURES + column] = ranks[partner(rank), column]
            for column in range(PAIR_FEATURES):
                token[2 * RANK_FEATURES + column] = ranks[rank, RANK_FEATURES + column]
            for column in range(TABLE_FEATURES):
                token[TOKEN_SIZE - TABLE_FEATURES + column] = ranks[TABLE_ROW, column]
    return tokens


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
def _alike(row: NDArray[Any], card: int, other: int) -> bool:
    alike = plays_alike(row[fields.VALUES :], row[fields.RED_FIVES_BONUS], card, other)
    return bool(alike and row[fields.PENDING + card] == row[fields.PENDING + other])


@inlined
def _choosing(row: NDArray[Any]) -> bool:
    return row[fields.PHASE] in (CHOOSE_FOR_PLAY, CHOOSE_FOR_FLIP)


@inlined
def _total(row: NDArray[Any], start: int) -> int:
    total = 0
    for card in range(4 * NUM_RANKS):
        total += row[start + card]
    return total


@inlined
def _summary(row: NDArray[Any], start: int, rank: int) -> tuple[int, int, int, int]:
    """Of a set's cards of one rank: how many, and their total, highest and lowest points."""
    number, total, high, low = 0, 0, -_FAR, _FAR
    for suit in range(4):  # arithmetic in place of branches, which could not be predicted
        present, value = row[start + 4 * rank + suit] != 0, row[fields.VALUES + 4 * rank + suit]
        number, total = number + present, total + present * value
        high, low = max(high, value - (1 - present) * _FAR), min(low, value + (1 - present) * _FAR)
    return number, total, high * (number > 0), low * (number > 0)


@inlined
def _note(row: NDArray[Any], kind: int, place: int, rank: int) -> int:
    return int(row[fields.NOTES + (kind * MAX_PLAYERS + place) * NUM_RANKS + rank])


@inlined
def _work_out_odds(row: NDArray[Any], odds: NDArray[np.float32]) -> None:
    """For k unseen cards of a rank, the chances that an opponent holds one, and of flipping one."""
    unseen = max(_total(row, fields.UNSEEN), 1)
    in_stock, missing = min(max(NUM_TURNS - row[fields.TURN], 0), unseen), 1.0
    for number in range(5):
        odds[0, number], odds[1, number] = 1 - missing, min(number / unseen, 1)
        missing *= max(in_stock - number, 0) / max(unseen - number, 1)


@inlined
def _describe_rank(
    row: NDArray[Any], rank: int, scale: Any, odds: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    held, _, held_high, held_low = _summary(row, fields.HAND, rank)
    lying, lying_total, lying_high, _ = _summary(row, fields.LAYOUT, rank)
    unseen, unseen_total, unseen_high, _ = _summary(row, fields.UNSEEN, rank)
    pending, pending_total, _, _ = _summary(row, fields.PENDING, rank)
    peeked, peeked_total, _, _ = _summary(row, fields.PEEKED, rank)
    out[_HELD], out[_HELD_HIGH], out[_HELD_LOW] = held > 0, held_high * scale, held_low * scale
    out[_LYING], out[_LYING_HIGH] = lying > 0, lying_high * scale
    out[_UNSEEN_MEAN] = unseen_total * scale / np.float32(max(unseen, 1))
    out[_AT_LARGE], out[_FLIPS] = odds[0, unseen], 4 * odds[1, unseen]
    out[8], out[9] = max(held - 1, 0), max(lying - 1, 0)
    out[10] = (lying_total - lying_high) * scale
    out[11], out[12], out[13] = unseen / 2, unseen_total * scale / 2, unseen_high * scale
    out[14] = pending + pending_total * scale - peeked - peeked_total * scale
    # What the next seat has shown of its hand, then the other opponents, then the observer.
    out[15], out[16] = _note(row, PASSED, 1, rank) > 0, min(_note(row, PASSED, 1, rank), 6) / 4
    out[17], out[18] = _note(row, FORGONE, 1, rank) * scale, _note(row, DISCARDED, 1, rank)
    out[19] = _note(row, PLAYED, 1, rank) - _note(row, DISCARDED, 1, rank)
    out[20] = (_note(row, FORGONE, 2, rank) > 0) / 2 + (_note(row, FORGONE, 3, rank) > 0) / 2
    out[20] += (_note(row, PASSED, 2, rank) > 0) / 2 + (_note(row, PASSED, 3, rank) > 0) / 2
    out[21] = _note(row, DISCARDED, 2, rank) + _note(row, DISCARDED, 3, rank)
    out[22] = _note(row, DISCARDED, 0, rank)


@inlined
def _describe_pair(
    row: NDArray[Any],
    rank: int,
    scale: Any,
    own: NDArray[np.float32],
    other: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    """What playing this rank would win or put at risk."""
    captures, discards = own[_HELD] * other[_LYING], own[_HELD] * (1 - other[_LYING])
    out[0], out[1] = captures, captures * (own[_HELD_HIGH] + other[_LYING_HIGH])
    out[2] = captures * own[_AT_LARGE] * (other[_LYING_HIGH] + own[_UNSEEN_MEAN])  # if it waits
    out[3] = discards * other[_AT_LARGE] * (own[_HELD_LOW] + other[_UNSEEN_MEAN])
    out[4] = discards * other[_HELD]
    out[5] = partner(rank) == rank
    out[6] = row[fields.TRIPLE] == rank + 1
    out[7] = (rank == FIVE) * row[fields.RED_FIVES_BONUS] * scale


@inlined
def _describe_table(row: NDArray[Any], scale: Any, out: NDArray[np.float32]) -> None:
    players, left = row[fields.PLAYERS], max(NUM_TURNS - row[fields.TURN], 0)
    best_other = row[fields.SCORES + 1]
    for place in range(2, min(players, MAX_PLAYERS)):
        best_other = max(best_other, row[fields.SCORES + place])
    out[0], out[1], out[2] = 1, left / (NUM_TURNS / 2) - 1, 4 / (left + 2)
    out[3], out[4] = players == 3, players == 4
    out[5] = row[fields.SEAT] / max(players - 1, 1) - 0.5
    out[6], out[7] = _choosing(row), row[fields.OPTIONAL_CAPTURE]
    out[8], out[9] = row[fields.SCORES] * scale / 16, best_other * scale / 16


@inlined
def _grade(row: NDArray[Any], rank: int, out: NDArray[np.float32]) -> None:
    _, _, high, low = _summary(row, fields.LAYOUT if _choosing(row) else fields.HAND, rank)
    step = np.float32((high > low) / max(high - low, 1))
    for suit in range(4):
        out[suit] = (high - row[fields.VALUES + 4 * rank + suit]) * step
