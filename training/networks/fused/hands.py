"""`Reader.encode`, fused. It has no backward pass, as no gradient goes through that method."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    MAX_PLAYERS,
    NUM_CARDS,
    NUM_RANKS,
    NUM_TURNS,
    PLAY,
    as_int,
    borrowed,
    count,
    fields,
    inlined,
    kernel,
    lowest,
    only,
    partner,
    rank_of,
    read_set,
    whole_rank,
    without_lowest,
)
from training.networks import features
from training.networks.addresses import Address, address, after, copy
from training.networks.feature_names import BELIEF, POINTS_UNIT, RANK
from training.networks.features import RANK_FEATURES, TOKEN_SIZE
from training.networks.fused.lanes import LANES, add_scaled, load, store, zeros
from training.networks.fused.layers import (
    ALL_ROWS,
    Floats,
    add_row,
    multiply,
    one_output,
    packed,
    relu,
    residual_block,
    zero_unless_positive,
)
from training.networks.fused.ranks import FusedRankNet
from training.networks.hand_reader import (
    CARD,
    EVIDENCE_WIDTH,
    HEAD_WIDTH,
    MAX_LOG_ODDS,
    MOVE_FEATURES,
    SEAT,
    SINKHORN_ROUNDS,
    TINY,
    TOOK,
    TURN_FEATURES,
)
from training.networks.reader import READER_TOKEN_SIZE, Reader

_STOCK = MAX_PLAYERS - 1  # its row among the places where an unseen card can be
_PADDED = 2 * LANES  # the length of a row of cards, with zeros up to whole lanes
_BELIEFS = len(BELIEF)
_INPUTS = 2 * EVIDENCE_WIDTH + TOKEN_SIZE
_Weights = tuple[Floats, ...]
# The matrices in `_Weights`. A bias is the row after its layer's.
_RANK, _APPEAL, _MOVE, _MADE, _EMBED, _BLOCK, _HEAD = range(7)
# The rows of the scratch array. `_FIRST` and `_SECOND` take the outputs of successive layers.
_POINTS, _ODDS, _EVIDENCE, _LAYER_INPUT, _FIRST, _SECOND, _SCALES, _SIZES, _INVERSES = range(9)
# The columns of `Turns.ranks`. Each of the first six is followed by the same for the partner.
_PLAYED, _HELD, _LAYOUT, _LAYOUT_POINTS, _HIDDEN, _HIDDEN_POINTS = range(0, 12, 2)
_IS_OWN_PARTNER, _BIAS, _TURNS_LEFT, _NEAR_END = range(12, TURN_FEATURES)


class FusedReader(FusedRankNet):
    """Its `describe` gives whole tokens, since they would be slow to compute again."""

    def __init__(self, network: Reader) -> None:
        super().__init__(network)
        hands: Any = network.hands
        self._hands = (
            packed(hands.rank.weight),
            packed(hands.appeal.weight),
            packed(hands.move[0].weight, hands.move[0].bias),
            packed(hands.move[2].weight, hands.move[2].bias),
            packed(hands.evidence.weight, hands.present.weight, hands.place.T),
            packed(hands.own.weight, hands.shared.weight, hands.shared.bias),
            packed(hands.head.weight.T),
        )

    def describe(
        self, observations: NDArray[np.int16], *more: NDArray[Any]
    ) -> tuple[Floats, Floats]:
        return self.read(observations, *more)[:2]

    def read(
        self, observations: NDArray[np.int16], histories: NDArray[Any]
    ) -> tuple[Floats, Floats, Floats]:
        """Tokens, cheapness and `Reader.beliefs`, for possible observations and any histories."""
        plain, cheapness = features.describe(observations)
        tokens = np.empty((len(plain), NUM_RANKS, READER_TOKEN_SIZE), np.float32)
        beliefs = np.empty((len(tokens), MAX_PLAYERS, NUM_CARDS), np.float32)
        scratch = np.empty((_INVERSES + 1, (NUM_RANKS + 1) * _INPUTS), np.float32)
        histories = np.ascontiguousarray(histories, np.int8)
        _read(observations, histories, plain, self._hands, scratch, tokens, beliefs)
        return tokens, cheapness, beliefs

    def _token_scratch(self) -> Floats:
        return np.empty((0, 0, 0), np.float32)


@kernel
def _read(
    observations: NDArray[np.int16],
    histories: NDArray[np.int8],
    plain: Floats,
    weights: _Weights,
    scratch: Floats,
    tokens: Floats,
    beliefs: Floats,
) -> None:
    """Fill `tokens` and `beliefs`."""
    observations, histories = borrowed(observations), borrowed(histories)
    tokens, beliefs, scratch = borrowed(tokens), borrowed(beliefs), borrowed(scratch)
    points, odds = address(scratch, (_POINTS,)), address(scratch, (_ODDS,))
    for index in range(len(observations)):
        row, total = observations[index], 0
        for card in range(NUM_CARDS):
            total += row[fields.VALUES + card]
        for card in range(NUM_CARDS):
            points[card] = row[fields.VALUES + card] * np.float32(POINTS_UNIT / total)
        for rank in range(NUM_RANKS):
            features.write_token(plain, index, rank, address(tokens, (index, rank)))
        for start in range(0, MAX_PLAYERS * _PADDED, LANES):
            store(odds, start, zeros())
        for place in range(1, row[fields.PLAYERS]):
            _sum_evidence(row, histories[index], place, points, weights, scratch)
            of_place = after(odds, (place - 1) * _PADDED)
            _write_odds(row, tokens[index], place, points, weights, scratch, of_place)
        _locate(row, odds, scratch, beliefs[index])
        _write_belief_features(read_set(row, fields.UNSEEN), points, beliefs[index], tokens[index])


@inlined
def _as_set(card: int) -> int:
    return only(min(card, NUM_CARDS - 1)) if card >= 0 else 0


@inlined
def _taken(history: NDArray[np.int8], play: int) -> int:
    cards = 0
    for column in range(TOOK, history.shape[1]):
        cards |= _as_set(history[play, column])
    return cards


@inlined
def _linear(target: Address, source: Address, matrix: Floats, rows: int, inputs: int) -> None:
    multiply(target, source, address(matrix, (0,)), as_int(rows), as_int(inputs), matrix.shape[1])


@kernel
def _sum_evidence(
    row: NDArray[np.int16],
    history: NDArray[np.int8],
    place: int,
    points: Address,
    weights: _Weights,
    scratch: Floats,
) -> None:
    """Write half of `HandReader._evidence` of one opponent to `scratch`, as [13, LANES]."""
    evidence, ranks = address(scratch, (_EVIDENCE,)), address(scratch, (_LAYER_INPUT,))
    first, second = address(scratch, (_FIRST,)), address(scratch, (_SECOND,))
    move, made = after(ranks, NUM_RANKS * TURN_FEATURES), after(second, NUM_RANKS * LANES)
    for rank in range(NUM_RANKS):
        store(evidence, rank * LANES, zeros())
    # Going back through the turns, each one's cards become hidden again and its captures return.
    hidden = read_set(row, fields.UNSEEN) | read_set(row, fields.HAND)
    hidden |= read_set(row, fields.PEEKED)
    untaken, held = read_set(row, fields.LAYOUT), 0
    seat = (row[fields.SEAT] + place) % row[fields.PLAYERS]
    for turn in range(NUM_TURNS - 1, -1, -1):
        if history[2 * turn, CARD] < 0:
            continue
        played, taken = _as_set(history[2 * turn, CARD]), _taken(history, 2 * turn)
        hidden |= played | _as_set(history[2 * turn + 1, CARD])
        untaken |= taken | _taken(history, 2 * turn + 1)
        if history[2 * turn, SEAT] != seat:
            continue
        _describe_turn((played, held, untaken & ~hidden, hidden), turn, points, ranks)
        held |= played
        store(move, 0, zeros())  # a product skips these zeros, so they need no weights
        copy(move, after(ranks, rank_of(lowest(played)) * TURN_FEATURES), TURN_FEATURES)
        move[TURN_FEATURES], move[TURN_FEATURES + 1] = points[lowest(played)], count(taken)
        move[TURN_FEATURES + 2] = _worth(taken, partner(rank_of(lowest(played))), points)
        move[TURN_FEATURES + 3] = row[fields.PLAYERS] - 2
        move[MOVE_FEATURES] = 1  # for the bias

        width = weights[_MOVE].shape[1]
        _linear(first, move, weights[_MOVE], 1, LANES)
        zero_unless_positive(first, first, width)
        _linear(made, first, weights[_MADE], 1, width)
        against = add_scaled(load(made, 0), 1, load(address(weights[_MADE], (width,)), 0))
        _linear(first, ranks, weights[_RANK], NUM_RANKS, TURN_FEATURES)
        zero_unless_positive(first, first, NUM_RANKS * len(weights[_APPEAL]))
        _linear(second, first, weights[_APPEAL], NUM_RANKS, len(weights[_APPEAL]))
        for at in range(0, NUM_RANKS * LANES, LANES):
            lanes = relu(add_scaled(load(second, at), -1, against))
            store(evidence, at, add_scaled(load(evidence, at), 0.5, lanes))


@inlined
def _describe_turn(
    sets: tuple[int, int, int, int], turn: int, points: Address, out: Address
) -> None:
    """One turn of `Turns.ranks`."""
    played, held, layout, hidden = sets
    for rank in range(NUM_RANKS):
        own, other = after(out, rank * TURN_FEATURES), after(out, partner(rank) * TURN_FEATURES)
        own[_PLAYED] = other[_PLAYED + 1] = count(played & whole_rank(rank))
        own[_HELD] = other[_HELD + 1] = count(held & whole_rank(rank))
        own[_LAYOUT] = other[_LAYOUT + 1] = count(layout & whole_rank(rank))
        own[_LAYOUT_POINTS] = other[_LAYOUT_POINTS + 1] = _worth(layout, rank, points)
        own[_HIDDEN] = other[_HIDDEN + 1] = count(hidden & whole_rank(rank))
        own[_HIDDEN_POINTS] = other[_HIDDEN_POINTS + 1] = _worth(hidden, rank, points)
        own[_IS_OWN_PARTNER], own[_BIAS] = partner(rank) == rank, 1
        own[_TURNS_LEFT], own[_NEAR_END] = 1 - turn / (NUM_TURNS / 2), 4 / (NUM_TURNS - turn + 2)


@inlined
def _worth(cards: int, rank: int, points: Address) -> np.float32:
    """The points of those of `cards` that have this rank."""
    total = np.float32(0)
    for suit in range(4):
        total += points[4 * rank + suit] * np.float32(cards >> (4 * rank + suit) & 1)
    return total


@kernel
def _write_odds(
    row: NDArray[np.int16],
    tokens: Floats,
    place: int,
    points: Address,
    weights: _Weights,
    scratch: Floats,
    odds: Address,
) -> None:
    """From `_sum_evidence`'s result, the odds that the opponent has each unseen card."""
    evidence, inputs = address(scratch, (_EVIDENCE,)), address(scratch, (_LAYER_INPUT,))
    hidden, last = address(scratch, (_FIRST,)), address(scratch, (_SECOND,))
    width = as_int(HEAD_WIDTH)
    for rank in range(NUM_RANKS):
        start = after(inputs, rank * _INPUTS)
        copy(start, after(evidence, rank * LANES), EVIDENCE_WIDTH)
        copy(after(start, EVIDENCE_WIDTH), after(evidence, partner(rank) * LANES), EVIDENCE_WIDTH)
        copy(after(start, 2 * EVIDENCE_WIDTH), address(tokens, (rank,)), TOKEN_SIZE)
    _linear(hidden, inputs, weights[_EMBED], NUM_RANKS, _INPUTS)
    of_place, head = address(weights[_EMBED], (_INPUTS + place - 1,)), address(weights[_HEAD], (0,))
    for rank in range(NUM_RANKS):
        add_row(after(hidden, rank * width), 1.0, of_place, width)
    zero_unless_positive(hidden, hidden, NUM_RANKS * width)
    residual_block(last, hidden, address(weights[_BLOCK], (0,)), as_int(1), width, ALL_ROWS)
    unseen = read_set(row, fields.UNSEEN)
    while unseen:
        card, unseen = lowest(unseen), without_lowest(unseen)
        start = after(last, rank_of(card) * width)
        log_odds = one_output(start, head, width)
        log_odds += one_output(start, after(head, width), width) * points[card]
        # This is tanh, by way of exp, which is several times as quick.
        tanh = 1 - 2 / (np.exp(log_odds * np.float32(2 / MAX_LOG_ODDS)) + 1)
        odds[card] = np.exp(np.float32(MAX_LOG_ODDS * tanh))


@kernel
def _locate(row: NDArray[np.int16], odds: Address, scratch: Floats, beliefs: Floats) -> None:
    """Turn the hands' `odds` [4, _PADDED] into `beliefs`, as `hand_sizes` and `locate` do."""
    scales, sizes = address(scratch, (_SCALES,)), address(scratch, (_SIZES,))
    inverses = address(scratch, (_INVERSES,))
    players, has_played = row[fields.PLAYERS], row[fields.PHASE] != PLAY
    unseen, tiny = read_set(row, fields.UNSEEN), np.float32(TINY)
    in_stock = count(unseen)
    for place in range(1, MAX_PLAYERS):
        wait = (place - row[fields.TO_MOVE] - has_played) % players
        turns = NUM_TURNS - row[fields.TURN] - has_played - wait
        size = max((turns + players - 1) // players, 0) * (place < players)
        scales[place - 1] = sizes[place - 1] = size
        in_stock -= size
    scales[_STOCK] = sizes[_STOCK] = max(in_stock, 0)
    for card in range(NUM_CARDS):
        odds[_STOCK * _PADDED + card] = unseen >> card & 1
    for fitted in range(SINKHORN_ROUNDS + 1):
        for start in range(0, _PADDED, LANES):
            totals = zeros()
            for place in range(MAX_PLAYERS):
                totals = add_scaled(totals, scales[place], load(odds, place * _PADDED + start))
            store(inverses, start, totals)
        for card in range(_PADDED):
            inverses[card] = np.float32(1) / max(inverses[card], tiny)
        for place in range(MAX_PLAYERS if fitted < SINKHORN_ROUNDS else 0):
            shares = one_output(after(odds, place * _PADDED), inverses, as_int(_PADDED))
            scales[place] *= sizes[place] / max(scales[place] * shares, tiny)
    for place in range(MAX_PLAYERS):
        for card in range(NUM_CARDS):
            beliefs[place, card] = odds[place * _PADDED + card] * scales[place] * inverses[card]


@kernel
def _write_belief_features(unseen: int, points: Address, beliefs: Floats, tokens: Floats) -> None:
    """Fill in the columns that follow a `RankNet`'s in each token, as `_belief_features` does."""
    in_stock = 0.0
    for card in range(NUM_CARDS):
        in_stock += beliefs[_STOCK, card]
    for rank in range(NUM_RANKS):
        none_held = none_next = 1.0
        held_count = held_points = flip_count = flip_points = 0.0
        for card in range(4 * rank, 4 * rank + 4):
            held = (unseen >> card & 1) - beliefs[_STOCK, card]
            flipped = beliefs[_STOCK, card] * (1 / max(in_stock, 1))
            none_held, none_next = none_held * (1 - held), none_next * (1 - beliefs[0, card])
            held_count, held_points = held_count + held, held_points + held * points[card]
            flip_count, flip_points = flip_count + flipped, flip_points + flipped * points[card]
        own, out = address(tokens, (rank,)), address(tokens, (rank, TOKEN_SIZE))
        out[BELIEF.opponent_chance] = 2 * (1 - none_held - own[RANK.opponent_chance])
        out[BELIEF.next_chance] = 2 * (1 - none_next - own[RANK.opponent_chance])
        out[BELIEF.flip_chance] = 2 * (4 * flip_count - own[RANK.flip_chance])
        out[BELIEF.held_count], out[BELIEF.held_points] = held_count / 2, held_points / 2
        out[BELIEF.flip_points] = 4 * flip_points
    for rank in range(NUM_RANKS):
        own, out = address(tokens, (rank,)), address(tokens, (rank, TOKEN_SIZE))
        copy(after(out, _BELIEFS), address(tokens, (partner(rank), TOKEN_SIZE)), _BELIEFS)
        for number, chance in enumerate((BELIEF.opponent_chance, BELIEF.flip_chance)):
            waiting, discarding = features.risks(
                own, after(own, RANK_FEATURES), out[chance], out[_BELIEFS + chance]
            )
            out[2 * (_BELIEFS + number)], out[2 * (_BELIEFS + number) + 1] = waiting, discarding
