"""`RankNet.heads`, fused."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ten_chinese_env.core import NUM_CARDS, NUM_RANKS, as_int, inlined, kernel, rank_of
from training.networks import features
from training.networks.addresses import Address, address, after
from training.networks.built_in import BuiltIn
from training.networks.fused.lanes import LANES, add_scaled, load, store, where_above, zeros
from training.networks.fused.layers import (
    ALL_ROWS,
    Floats,
    add_row,
    add_weight_grads,
    multiply,
    one_output,
    packed,
    pool_ranks,
    residual_block,
    zero_unless_positive,
)
from training.networks.reader import Reader

_GAMES = 4  # rows of a batch that pass the layers together
_HEAD_SIZE = 5
_LOGIT, _CHEAP_LOGIT, _ADVANTAGE, _CHEAP_ADVANTAGE, _VALUE = map(as_int, range(_HEAD_SIZE))
_ALL_CARDS = np.arange(NUM_CARDS, dtype=np.int8)

Cards = NDArray[np.int8]
Outputs = tuple[Floats, Floats, Floats]  # as in `Heads`, but with a column for each of the cards


class FusedRankNet:
    """A packed copy of a `RankNet`'s weights, and the kernels that use it. Threads may share it.

    The other methods take the two results of `describe`, and the `cards` [B, K] whose logits
    and advantages are wanted. None stands for all 52, and a card of -1 gets zeros.
    """

    def __init__(self, network: BuiltIn) -> None:
        *layers, head = self.parameters(network)
        self._weights, self._token_size = packed(*layers, head.T), layers[0].shape[1]
        self._hidden_shape = network.blocks + 1, _GAMES * (NUM_RANKS + 1), network.width

    @staticmethod
    def parameters(network: BuiltIn) -> list[torch.Tensor]:
        """The policy's weights, in the order in which they are rows of the packed matrix."""
        policy = network.policy if isinstance(network, Reader) else network
        weights: list[Any] = [policy.embed.weight]
        for own, shared in zip(policy.own, policy.shared, strict=True):
            weights += [own.weight, shared.weight, shared.bias]
        return [*weights, policy.head.weight]

    def describe(
        self, observations: NDArray[np.int16], *more: NDArray[Any]
    ) -> tuple[Floats, Floats]:
        """The features and the cheapness. A reader's kernels need the histories too."""
        return features.describe(observations)

    def new_activations(self, rows: int) -> Floats:
        return np.empty((math.ceil(rows / _GAMES), *self._hidden_shape), np.float32)

    def forward(
        self,
        described: Floats,
        cheapness: Floats,
        cards: Cards | None = None,
        activations: Floats | None = None,
    ) -> Outputs:
        """The heads. It fills any `new_activations`, which `backward` needs."""
        cards = _or_all(cards, len(described))
        return self._forward(described, cheapness, cards, True, activations)

    def logits(self, described: Floats, cheapness: Floats, cards: Cards) -> Floats:
        """The logits alone, which need the last block only for the ranks of the cards."""
        return self._forward(described, cheapness, cards, False, None)[0]

    def backward(
        self,
        described: Floats,
        cheapness: Floats,
        cards: Cards | None,
        activations: Floats,
        output_grads: Outputs,
    ) -> Floats:
        """The gradient of the packed weights, given the gradient of the heads."""
        inputs = described, self._token_scratch(), cheapness, _or_all(cards, len(described))
        scratch = np.empty((3, *self._hidden_shape[1:]), np.float32)
        grads = np.zeros(self._weights.shape, np.float32)
        weights = self._weights, self._transposed
        _backward(*inputs, *weights, activations, scratch, *output_grads, grads)
        return grads

    def by_parameter(self, gradients: Sequence[Floats]) -> list[torch.Tensor]:
        """The sum of some gradients, in the order and the shapes of `parameters`."""
        *layers, head = self._split(np.sum(gradients, 0))
        return [torch.from_numpy(each) for each in (*(rows.T.squeeze() for rows in layers), head)]

    @functools.cached_property
    def _transposed(self) -> Floats:
        """Each block's two matrices, transposed: [2 * blocks, width, width]."""
        return np.array([rows.T for rows in self._split(self._weights)[1:-1] if len(rows) > 1])

    def _forward(
        self,
        described: Floats,
        cheapness: Floats,
        cards: Cards,
        with_value: bool,
        activations: Floats | None,
    ) -> Outputs:
        logits, advantages = np.zeros(cards.shape, np.float32), np.zeros(cards.shape, np.float32)
        values = np.zeros(len(cards), np.float32)
        activations = self.new_activations(1) if activations is None else activations
        inputs = described, self._token_scratch(), cheapness, cards, with_value
        _forward(*inputs, self._weights, activations, logits, values, advantages)
        return logits, values, advantages

    def _token_scratch(self) -> Floats:
        """Room to put a group's tokens together from their features."""
        return np.empty((_GAMES, NUM_RANKS, features.TOKEN_SIZE), np.float32)

    def _split(self, matrix: Floats) -> list[Floats]:
        layers, _, width = self._hidden_shape
        return np.split(matrix, np.cumsum([self._token_size, *[width, width, 1] * (layers - 1)]))


def _or_all(cards: Cards | None, size: int) -> Cards:
    return np.tile(_ALL_CARDS, (size, 1)) if cards is None else cards


@inlined
def _block(weights: Floats, blocks: int, block: int) -> Address:
    """Where a block's rows start in the packed matrix. The head's follow the last block's."""
    size = 2 * weights.shape[1] + 1
    return address(weights, (len(weights) - _HEAD_SIZE - (blocks - block) * size,))


@inlined
def _tokens(described: Floats, first: int, games: int, scratch: Floats) -> tuple[Address, int]:
    """Some games' tokens, and their size. `scratch` is empty if they are `described` whole."""
    if len(scratch) == 0:
        return address(described, (first,)), described.shape[2]
    for game in range(games):
        for rank in range(NUM_RANKS):
            features.write_token(described, first + game, rank, address(scratch, (game, rank)))
    return address(scratch, (0,)), features.TOKEN_SIZE


@inlined
def _activate(
    tokens: Address, token_size: int, games: int, weights: Floats, hidden: Floats, wanted: int
) -> None:
    """Fill `hidden` with each layer's output: a row for each rank, then one for each game.

    Of the last layer, only the set of rows that is `wanted` is computed.
    """
    blocks, width = len(hidden) - 1, hidden.shape[2]
    rows, embedded = games * NUM_RANKS, address(hidden, (0,))
    multiply(embedded, tokens, address(weights, (0,)), rows, token_size, width)
    zero_unless_positive(embedded, embedded, rows * width)
    for block in range(blocks):
        source, target = address(hidden, (block,)), address(hidden, (block + 1,))
        some = wanted if block == blocks - 1 else ALL_ROWS
        residual_block(target, source, _block(weights, blocks, block), games, width, some)
    if wanted == ALL_ROWS:
        pool_ranks(address(hidden, (blocks,)), games, width, 1.0)


@kernel
def _forward(
    described: Floats,
    token_scratch: Floats,
    cheapness: Floats,
    cards: Cards,
    with_value: bool,
    weights: Floats,
    activations: Floats,
    logits: Floats,
    values: Floats,
    advantages: Floats,
) -> None:
    """`activations` has room for all the games, or for one group of them at a time."""
    blocks, width = activations.shape[1] - 1, activations.shape[3]
    head = _block(weights, blocks, blocks)
    for first in range(0, len(described), _GAMES):
        games = min(_GAMES, len(described) - first)
        hidden = activations[min(first // _GAMES, len(activations) - 1)]
        wanted = ALL_ROWS if with_value else 0
        for game in range(0 if with_value else games):
            for place in range(cards.shape[1]):
                card = cards[first + game, place]
                wanted |= (card >= 0) << (game * NUM_RANKS + rank_of(max(card, 0)))
        tokens, token_size = _tokens(described, first, games, token_scratch)
        _activate(tokens, token_size, games, weights, hidden, wanted)
        for game, index in enumerate(range(first, first + games)):
            if with_value:
                row = address(hidden, (blocks, games * NUM_RANKS + game))
                values[index] = _output(row, head, _VALUE, width)
            for place in range(cards.shape[1]):
                card = cards[index, place]
                if card < 0:
                    continue
                row = address(hidden, (blocks, game * NUM_RANKS + rank_of(card)))
                logit = _output(row, head, _LOGIT, width)
                advantage = _output(row, head, _ADVANTAGE, width)
                cheap = cheapness[index, rank_of(card), card % 4]
                if cheap:
                    logit += cheap * _output(row, head, _CHEAP_LOGIT, width)
                    advantage += cheap * _output(row, head, _CHEAP_ADVANTAGE, width)
                logits[index, place], advantages[index, place] = logit, advantage


@inlined
def _output(row: Address, head: Address, output: int, width: int) -> np.float32:
    return one_output(row, after(head, output * width), width)


@kernel
def _backward(
    described: Floats,
    token_scratch: Floats,
    cheapness: Floats,
    cards: Cards,
    weights: Floats,
    transposed: Floats,
    activations: Floats,
    scratch: Floats,
    logits: Floats,
    values: Floats,
    advantages: Floats,
    weight_grads: Floats,
) -> None:
    """Add to `weight_grads`. `logits`, `values` and `advantages` are those heads' gradients."""
    blocks, width = activations.shape[1] - 1, activations.shape[3]
    head, head_grads = _block(weights, blocks, blocks), _block(weight_grads, blocks, blocks)
    grads = address(scratch, (0,))
    for first in range(0, len(described), _GAMES):
        games = min(_GAMES, len(described) - first)
        rows, hidden = games * NUM_RANKS, activations[first // _GAMES]
        tokens, token_size = _tokens(described, first, games, token_scratch)
        last = address(hidden, (blocks,))

        for game, index in enumerate(range(first, first + games)):
            for column in range(0, width, LANES):
                at, total = _VALUE * width + column, load(last, (rows + game) * width + column)
                store(head_grads, at, add_scaled(load(head_grads, at), values[index], total))
                lanes = add_scaled(zeros(), values[index], load(head, at))
                for row in range(game * NUM_RANKS, (game + 1) * NUM_RANKS):
                    store(grads, row * width + column, lanes)
            for place in range(cards.shape[1]):
                card = cards[index, place]
                if card < 0:
                    continue
                logit, advantage = logits[index, place], advantages[index, place]
                cheap = cheapness[index, rank_of(card), card % 4]
                start = (game * NUM_RANKS + rank_of(card)) * width
                for output, grad in enumerate((logit, cheap * logit, advantage, cheap * advantage)):
                    add_row(after(grads, start), grad, after(head, output * width), width)
                    add_row(after(head_grads, output * width), grad, after(last, start), width)

        for block in range(blocks - 1, -1, -1):
            block_grads = _block(weight_grads, blocks, block)
            _block_backward(hidden, block, games, transposed, scratch, block_grads)

        zero_unless_positive(grads, address(hidden, (0,)), rows * width)
        add_weight_grads(address(weight_grads, (0,)), tokens, grads, rows, token_size, width)


@inlined
def _block_backward(
    hidden: Floats, block: int, games: int, transposed: Floats, scratch: Floats, own_grads: Address
) -> None:
    """Turn `scratch[0]` from the gradient of a block's output into that of its input."""
    rows, width = games * NUM_RANKS, hidden.shape[2]
    source, result = address(hidden, (block,)), address(hidden, (block + 1,))
    grads, inner = address(scratch, (0,)), address(scratch, (1,))  # `inner` is before the ReLU
    for at in range(0, rows * width, LANES):
        store(inner, at, where_above(load(result, at), load(source, at), load(grads, at)))
    pool_ranks(inner, games, width, 1.0)
    totals, mean_grads = after(inner, rows * width), after(grads, rows * width)
    shared_grads = after(own_grads, width * width)
    add_weight_grads(own_grads, source, inner, rows, width, width)
    add_weight_grads(shared_grads, after(source, rows * width), totals, games, width, width)
    through_own = address(scratch, (2,))
    multiply(through_own, inner, address(transposed, (2 * block,)), rows, width, width)
    add_row(grads, 1.0, through_own, rows * width)
    multiply(mean_grads, totals, address(transposed, (2 * block + 1,)), games, width, width)
    for game in range(games):
        add_row(after(shared_grads, width * width), 1.0, after(totals, game * width), width)
        for row in range(game * NUM_RANKS, (game + 1) * NUM_RANKS):
            target = after(grads, row * width)
            add_row(target, 1 / NUM_RANKS, after(mean_grads, game * width), width)
