"""Compiled code that computes the network's input features, and finds the cards that play alike.

`encoder.py` defines the same features in torch, and a test checks that the two agree.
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
    borrowed,
    fields,
    inlined,
    kernel,
    like_cards,
    lowest,
    marked_cards_shown,
    partner,
    read_set,
    without_lowest,
)
from training.networks.addresses import Address, address, after, copy
from training.networks.feature_names import DEAL, PAIR, POINTS_UNIT, RANK

RANK_FEATURES, PAIR_FEATURES, DEAL_FEATURES = len(RANK), len(PAIR), len(DEAL)
TOKEN_SIZE = 2 * RANK_FEATURES + PAIR_FEATURES + DEAL_FEATURES
DEAL_ROW, ROW_SIZE = NUM_RANKS, 32
MAX_OPTIONS = NUM_TURNS // 2  # the largest hand
_NOTE_SIZE = MAX_PLAYERS * NUM_RANKS  # the columns of one kind of note
_BEYOND_POINTS = 1 << 20  # more than any int16
_OPPONENT_HOLDS, _FLIPPED_NEXT = range(2)  # the rows of `probabilities`


def encode(observations: NDArray[np.int16]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Tokens [13, B, TOKEN_SIZE] and cheapness [B, 13, 4], as `encoder.encode` defines them."""
    features, cheapness = describe(observations)
    return _as_tokens(features).swapaxes(0, 1), cheapness


def describe(observations: NDArray[np.int16]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each feature once, [B, 14, ROW_SIZE], and cheapness [B, 13, 4]. Any numbers are safe to pass.

    A rank's row has its own features and then its pair's. The last row has the deal's.
    """
    features = np.zeros((len(observations), DEAL_ROW + 1, ROW_SIZE), np.float32)
    cheapness = np.zeros((len(observations), NUM_RANKS, 4), np.float32)
    _describe_rows(observations, features, cheapness, np.empty((2, 5), np.float32))
    return features, cheapness


@kernel
def _describe_rows(
    observations: NDArray[np.int16],
    features: NDArray[np.float32],
    cheapness: NDArray[np.float32],
    probabilities: NDArray[np.float32],
) -> None:
    observations, features = borrowed(observations), borrowed(features)
    cheapness, probabilities = borrowed(cheapness), borrowed(probabilities)
    for index in range(len(observations)):
        row, ranks = observations[index], features[index]
        scale = np.float32(POINTS_UNIT / max(_total(row, fields.VALUES), 1))
        _describe_deal(row, scale, ranks[DEAL_ROW])
        _write_chances(row, probabilities)
        for rank in range(NUM_RANKS):
            _describe_past(row, rank, scale, ranks[rank])
            if _is_in_play(row, rank):  # or these are all zero, as for most of a small deck's ranks
                _describe_cards(row, rank, scale, probabilities, ranks[rank])
                _write_cheapness(row, rank, cheapness[index, rank])
        for rank in range(NUM_RANKS):
            own, other = ranks[rank], ranks[partner(rank)]
            _describe_pair(row, rank, scale, own, other, own[RANK_FEATURES:])


@kernel
def _as_tokens(features: NDArray[np.float32]) -> NDArray[np.float32]:
    tokens = np.empty((len(features), NUM_RANKS, TOKEN_SIZE), np.float32)
    for index in range(len(features)):
        for rank in range(NUM_RANKS):
            write_token(features, index, rank, address(tokens, (index, rank)))
    return tokens


@inlined
def write_token(features: NDArray[np.float32], index: int, rank: int, token: Address) -> None:
    """Put a rank's token together from the result of `describe`, which takes half the memory."""
    pair, deal = after(token, 2 * RANK_FEATURES), after(token, TOKEN_SIZE - DEAL_FEATURES)
    copy(token, address(features, (index, rank)), RANK_FEATURES)
    copy(after(token, RANK_FEATURES), address(features, (index, partner(rank))), RANK_FEATURES)
    copy(pair, address(features, (index, rank, RANK_FEATURES)), PAIR_FEATURES)
    copy(deal, address(features, (index, DEAL_ROW)), DEAL_FEATURES)


def representatives(observations: NDArray[np.int16], masks: NDArray[np.int8]) -> NDArray[np.int8]:
    """For each legal card the lowest legal one that plays exactly like it, and else -1: [B, 52]."""
    first = np.full(masks.shape, -1, np.int8)
    _write_representatives(observations, masks, first)
    return first


@kernel
def _write_representatives(
    observations: NDArray[np.int16], masks: NDArray[np.int8], first: NDArray[np.int8]
) -> None:
    observations, masks = borrowed(observations), borrowed(masks)
    for index in range(len(masks)):
        row, allowed = observations[index], read_set(masks[index], 0)
        values, marked = row[fields.VALUES :], marked_cards_shown(row)
        pending = lowest(read_set(row, fields.PENDING))
        cards = allowed
        while cards:
            card, cards = lowest(cards), without_lowest(cards)
            first[index, card] = lowest(like_cards(values, marked, pending, card, allowed))


@kernel
def list_options(first: NDArray[np.int8]) -> NDArray[np.int8]:
    """The distinct actions among `representatives` of true masks: [B, 12], padded with -1."""
    options = np.empty((len(first), MAX_OPTIONS), np.int8)
    for index in range(len(first)):
        cards = 0
        for card in range(4 * NUM_RANKS):
            cards |= (first[index, card] == card) << card
        for option in range(MAX_OPTIONS):
            options[index, option] = lowest(cards) if cards else -1
            cards = without_lowest(cards)
    return options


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
def _is_in_play(row: NDArray[Any], rank: int) -> bool:
    found = 0
    for start in (fields.HAND, fields.LAYOUT, fields.UNSEEN, fields.PENDING, fields.PEEKED):
        for suit in range(4):
            found |= row[start + 4 * rank + suit]
    return found != 0


@inlined
def _summary(row: NDArray[Any], start: int, rank: int) -> tuple[int, int, int, int]:
    """Of a set's cards of one rank: how many, and their total, highest and lowest points."""
    number, total, high, low = 0, 0, -_BEYOND_POINTS, _BEYOND_POINTS
    for suit in range(4):  # arithmetic in place of branches, which could not be predicted
        present, value = row[start + 4 * rank + suit] != 0, row[fields.VALUES + 4 * rank + suit]
        number, total = number + present, total + present * value
        penalty = (1 - present) * _BEYOND_POINTS
        high, low = max(high, value - penalty), min(low, value + penalty)
    return number, total, high * (number > 0), low * (number > 0)


@inlined
def _write_chances(row: NDArray[Any], probabilities: NDArray[np.float32]) -> None:
    """Fill in two probabilities for a rank that has n unseen cards, for each n from 0 to 4.

    One is that some opponent holds at least one of them. The other is that the next flip is one.
    """
    unseen = max(_total(row, fields.UNSEEN), 1)
    in_stock, all_in_stock = min(max(NUM_TURNS - row[fields.TURN], 0), unseen), 1.0
    for number in range(5):
        probabilities[_OPPONENT_HOLDS, number] = 1 - all_in_stock
        probabilities[_FLIPPED_NEXT, number] = min(number / unseen, 1)
        all_in_stock *= max(in_stock - number, 0) / max(unseen - number, 1)


@inlined
def _describe_cards(
    row: NDArray[Any],
    rank: int,
    scale: Any,
    probabilities: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    hand, _, hand_high, hand_low = _summary(row, fields.HAND, rank)
    layout, layout_total, layout_high, _ = _summary(row, fields.LAYOUT, rank)
    unseen, unseen_total, unseen_high, _ = _summary(row, fields.UNSEEN, rank)
    pending, pending_total, _, _ = _summary(row, fields.PENDING, rank)
    peeked, peeked_total, _, _ = _summary(row, fields.PEEKED, rank)
    out[RANK.in_hand] = hand > 0
    out[RANK.hand_high] = hand_high * scale
    out[RANK.hand_low] = hand_low * scale
    out[RANK.on_layout] = layout > 0
    out[RANK.layout_high] = layout_high * scale
    out[RANK.unseen_mean] = unseen_total * scale / np.float32(max(unseen, 1))
    out[RANK.opponent_chance] = probabilities[_OPPONENT_HOLDS, unseen]
    out[RANK.flip_chance] = 4 * probabilities[_FLIPPED_NEXT, unseen]
    out[RANK.hand_extra_count] = max(hand - 1, 0)
    out[RANK.layout_extra_count] = max(layout - 1, 0)
    out[RANK.layout_extra_points] = (layout_total - layout_high) * scale
    out[RANK.unseen_count] = unseen / 2
    out[RANK.unseen_points] = unseen_total * scale / 2
    out[RANK.unseen_high] = unseen_high * scale
    out[RANK.pending_or_peeked] = pending + pending_total * scale - peeked - peeked_total * scale


@inlined
def _describe_past(row: NDArray[Any], rank: int, scale: Any, out: NDArray[np.float32]) -> None:
    notes = fields.NOTES + rank  # each name below is the column of the observer's own note
    played, discarded = notes + PLAYED * _NOTE_SIZE, notes + DISCARDED * _NOTE_SIZE
    passed, forgone = notes + PASSED * _NOTE_SIZE, notes + FORGONE * _NOTE_SIZE
    second, third, fourth = NUM_RANKS, 2 * NUM_RANKS, 3 * NUM_RANKS  # offsets of the other places
    out[RANK.next_has_passed] = row[passed + second] > 0
    out[RANK.next_passed] = min(row[passed + second], 6) / 4
    out[RANK.next_forgone] = row[forgone + second] * scale
    out[RANK.next_discarded] = row[discarded + second]
    out[RANK.next_captured_with] = row[played + second] - row[discarded + second]
    others_forgone = (row[forgone + third] > 0) + (row[forgone + fourth] > 0)
    others_passed = (row[passed + third] > 0) + (row[passed + fourth] > 0)
    out[RANK.others_passed] = (others_forgone + others_passed) / 2
    out[RANK.others_discarded] = row[discarded + third] + row[discarded + fourth]
    out[RANK.own_discarded] = row[discarded]


@inlined
def _describe_pair(
    row: NDArray[Any],
    rank: int,
    scale: Any,
    own: NDArray[np.float32],
    other: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    captures = own[RANK.in_hand] * other[RANK.on_layout]
    discards = own[RANK.in_hand] * (1 - other[RANK.on_layout])
    chances = own[RANK.opponent_chance], other[RANK.opponent_chance]
    out[PAIR.can_capture] = captures
    out[PAIR.capture_points] = captures * (own[RANK.hand_high] + other[RANK.layout_high])
    out[PAIR.waiting_risk], out[PAIR.discard_risk] = risks(own, other, chances[0], chances[1])
    out[PAIR.can_recapture] = discards * other[RANK.in_hand]
    out[PAIR.is_own_partner] = partner(rank) == rank
    out[PAIR.is_triple] = row[fields.TRIPLE] == rank + 1
    out[PAIR.red_fives_bonus] = (rank == FIVE) * row[fields.RED_FIVES_BONUS] * scale


@inlined
def risks(own: Any, other: Any, own_chance: Any, other_chance: Any) -> tuple[Any, Any]:
    """`encoder.risks`, from the features of one rank and of its partner."""
    captures = own[RANK.in_hand] * other[RANK.on_layout]
    discards = own[RANK.in_hand] - captures
    return (
        captures * own_chance * (other[RANK.layout_high] + own[RANK.unseen_mean]),
        discards * other_chance * (own[RANK.hand_low] + other[RANK.unseen_mean]),
    )


@inlined
def _describe_deal(row: NDArray[Any], scale: Any, out: NDArray[np.float32]) -> None:
    players, left = row[fields.PLAYERS], max(NUM_TURNS - row[fields.TURN], 0)
    best_other = row[fields.SCORES + 1]
    for place in range(2, min(players, MAX_PLAYERS)):
        best_other = max(best_other, row[fields.SCORES + place])
    out[DEAL.bias] = 1
    out[DEAL.turns_left] = left / (NUM_TURNS / 2) - 1
    out[DEAL.near_end] = 4 / (left + 2)
    out[DEAL.three_players] = players == 3
    out[DEAL.four_players] = players == 4
    out[DEAL.seat] = row[fields.SEAT] / max(players - 1, 1) - 0.5
    out[DEAL.choosing] = _choosing(row)
    out[DEAL.optional_capture] = row[fields.OPTIONAL_CAPTURE]
    out[DEAL.own_score] = row[fields.SCORES] * scale / 16
    out[DEAL.best_other_score] = best_other * scale / 16


@inlined
def _write_cheapness(row: NDArray[Any], rank: int, out: NDArray[np.float32]) -> None:
    _, _, high, low = _summary(row, fields.LAYOUT if _choosing(row) else fields.HAND, rank)
    step = np.float32((high > low) / max(high - low, 1))
    for suit in range(4):
        out[suit] = (high - row[fields.VALUES + 4 * rank + suit]) * step
