"""`RankNet.heads`, fused."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ten_chinese_env.core import (
    NUM_CARDS,
    NUM_RANKS,
    as_int,
    inlined,
    kernel,
    lowest,
    partner,
    rank_of,
    without_lowest,
)
from training.networks.addresses import Address, address
from training.networks.features import (
    DEAL_FEATURES,
    DEAL_ROW,
    PAIR_FEATURES,
    RANK_FEATURES,
    ROW_SIZE,
)
from training.networks.fused.lanes import (
    LANES,
    add_scaled,
    after,
    dot,
    load,
    prefetch,
    store,
    where_above,
    zeros,
)
from training.networks.fused.layers import (
    Floats,
    add_outer,
    add_product,
    as_floats,
    nonzero,
    relu,
)
from training.networks.rank_net import RankNet

_MEAN = NUM_RANKS  # the row, after the ranks' own, that holds their mean
_ALL_RANKS = (1 << NUM_RANKS) - 1
_LOGIT, _CHEAP_LOGIT, _ADVANTAGE, _CHEAP_ADVANTAGE, _VALUE = map(as_int, range(5))

# All weights are rows of one matrix: first those that embed a rank's row of features, its
# partner's and the deal's, then the head, and then each block's two matrices and bias.
_DEAL = 2 * ROW_SIZE
_HEAD = _DEAL + DEAL_FEATURES
_BLOCKS = _HEAD + _VALUE + 1
_EMBED = np.r_[  # in the order of a token's columns
    :RANK_FEATURES,
    ROW_SIZE : ROW_SIZE + RANK_FEATURES,
    RANK_FEATURES : RANK_FEATURES + PAIR_FEATURES,
    _DEAL:_HEAD,
]

_ALL_CARDS = np.arange(NUM_CARDS, dtype=np.int8)

Cards = NDArray[np.int8]
Outputs = tuple[Floats, Floats, Floats]  # as in `Heads`, but with a column for each of the cards


class FusedRankNet:
    """A packed copy of a `RankNet`'s weights, and the kernels that use it. Threads may share it.

    The methods take the `features` and `cheapness` that `describe` gives, and the `cards` [B, K]
    whose logits and advantages are wanted. None stands for all 52, and a card of -1 gets zeros.
    """

    def __init__(self, network: RankNet) -> None:
        self._blocks, self._width = network.blocks, network.width
        self.pack(network)

    def pack(self, network: RankNet) -> None:
        """Copy the network's weights, as they are now."""
        weights = np.zeros((_block_start(self._blocks, self._width), self._width), np.float32)
        layers: list[Any] = [layer.weight for layer in network.own]
        for layer in network.shared:
            layers += [layer.weight, layer.bias]
        weights[_EMBED] = as_floats(network.embed.weight).T
        weights[_HEAD:_BLOCKS] = as_floats(network.head.weight)
        for rows, layer in zip(self._layer_rows(), layers, strict=True):
            weights[rows] = as_floats(layer).T
        self._weights = weights
        vars(self).pop("_transposed", None)

    @functools.cached_property
    def _transposed(self) -> Floats:
        """The weights with each block's matrices transposed, which only `backward` needs."""
        transposed = self._weights.copy()
        for rows in self._layer_rows():
            transposed[rows] = self._weights[rows].T
        return transposed

    def new_activations(self, rows: int) -> Floats:
        return np.empty((rows, self._blocks + 1, _MEAN + 1, self._width), np.float32)

    def forward(
        self,
        features: Floats,
        cheapness: Floats,
        cards: Cards | None = None,
        hidden: Floats | None = None,
    ) -> Outputs:
        """The heads. It fills any `hidden`, from `new_activations`, which `backward` needs."""
        return self._forward(features, cheapness, _or_all(cards, len(features)), True, hidden)

    def logits(self, features: Floats, cheapness: Floats, cards: Cards) -> Floats:
        """The logits alone, which need the last block only for the ranks of the cards."""
        return self._forward(features, cheapness, cards, False, None)[0]

    def backward(
        self,
        features: Floats,
        cheapness: Floats,
        cards: Cards | None,
        hidden: Floats,
        output_grads: Outputs,
    ) -> Floats:
        """The gradient of the packed weights, given the gradient of the heads."""
        weight_grads = np.zeros(self._weights.shape, np.float32)
        scratch = np.empty(_DEAL, np.float32), np.empty((2, *hidden.shape[2:]), np.float32)
        inputs = features, cheapness, _or_all(cards, len(features))
        _backward(*inputs, self._transposed, hidden, *output_grads, *scratch, weight_grads)
        return weight_grads

    def by_parameter(self, gradients: Sequence[Floats]) -> list[torch.Tensor]:
        """The sum of some gradients, in the order and the shapes of the network's parameters."""
        total = np.sum(gradients, 0)
        layers = (total[rows].T for rows in self._layer_rows())
        return list(map(torch.from_numpy, (total[_EMBED].T, *layers, total[_HEAD:_BLOCKS])))

    def _forward(
        self,
        features: Floats,
        cheapness: Floats,
        cards: Cards,
        with_value: bool,
        hidden: Floats | None,
    ) -> Outputs:
        size, hidden = len(features), self.new_activations(1) if hidden is None else hidden
        logits, advantages = np.empty((2, *cards.shape), np.float32)
        outputs = logits, np.empty(size, np.float32), advantages
        scratch = np.empty(_DEAL, np.float32)
        _forward(features, cheapness, cards, with_value, self._weights, hidden, scratch, *outputs)
        return outputs

    def _layer_rows(self) -> list[slice | int]:
        """Where the parameters between the first and the last lie."""
        width = self._width
        starts = [_block_start(block, width) for block in range(self._blocks)]
        rows: list[slice | int] = [slice(start, start + width) for start in starts]
        for start in starts:
            rows += [slice(start + width, start + 2 * width), start + 2 * width]
        return rows


def _or_all(cards: Cards | None, size: int) -> Cards:
    return np.tile(_ALL_CARDS, (size, 1)) if cards is None else cards


@inlined
def _block_start(block: int, width: int) -> int:
    return _BLOCKS + block * (2 * width + 1)


@inlined
def _fetch(features: Floats, index: int, rank: int, token: Address) -> int:
    """Copy a rank's row of features and its partner's side by side. Returns the set of inputs."""
    own, other = address(features, (index, rank)), address(features, (index, partner(rank)))
    store(token, 0, load(own, 0))
    store(token, ROW_SIZE, load(other, 0))
    of_other = nonzero(other, ROW_SIZE) & (1 << RANK_FEATURES) - 1
    return nonzero(own, ROW_SIZE) | of_other << ROW_SIZE


@inlined
def _prefetch_next_row(
    features: Floats, index: int, hidden: Floats, kept: int, rank: int, column: int
) -> None:
    """A minibatch's features and activations do not fit in the cache, so ask for them early."""
    prefetch(address(features, (index + 1, rank)), 0)
    prefetch(address(hidden, (kept + 1, 0, rank)), column)
    prefetch(address(hidden, (kept + 1, hidden.shape[1] - 1, rank)), column)


@kernel
def _forward(
    features: Floats,
    cheapness: Floats,
    cards: Cards,
    with_value: bool,
    weights: Floats,
    hidden: Floats,
    scratch: Floats,
    logits: Floats,
    values: Floats,
    advantages: Floats,
) -> None:
    blocks, width, token = hidden.shape[1] - 1, hidden.shape[3], address(scratch, (0,))
    for index in range(len(values)):
        kept, wanted = min(index, len(hidden) - 1), _ALL_RANKS if with_value else 0
        for place in range(0 if with_value else cards.shape[1]):
            wanted |= (cards[index, place] >= 0) << rank_of(max(cards[index, place], 0))
        for column in range(0, width, LANES):
            embed, row = address(weights, (_DEAL, column)), address(features, (index, DEAL_ROW))
            common = add_product(zeros(), row, nonzero(row, ROW_SIZE), embed, width)
            embed, mean = address(weights, (0, column)), zeros()
            for rank in range(NUM_RANKS):
                inputs = _fetch(features, index, rank, token)
                _prefetch_next_row(features, index, hidden, kept, rank, column)
                lanes = relu(add_product(common, token, inputs, embed, width))
                store(address(hidden, (kept, 0, rank)), column, lanes)
                mean = add_scaled(mean, 1 / NUM_RANKS, lanes)
            store(address(hidden, (kept, 0, _MEAN)), column, mean)

        for block in range(blocks):
            for column in range(0, width, LANES):
                own, mean = address(weights, (_block_start(block, width), column)), zeros()
                row, shared = address(hidden, (kept, block, _MEAN)), after(own, width * width)
                bias = load(shared, width * width)
                common = add_product(bias, row, nonzero(row, width), shared, width)
                ranks = wanted if block == blocks - 1 else _ALL_RANKS
                while ranks:
                    rank, ranks = lowest(ranks), without_lowest(ranks)
                    row = address(hidden, (kept, block, rank))
                    lanes = relu(add_product(common, row, nonzero(row, width), own, width))
                    lanes = add_scaled(lanes, 1, load(row, column))
                    store(address(hidden, (kept, block + 1, rank)), column, lanes)
                    mean = add_scaled(mean, 1 / NUM_RANKS, lanes)
                store(address(hidden, (kept, block + 1, _MEAN)), column, mean)

        head, row = address(weights, (_HEAD,)), address(hidden, (kept, blocks, _MEAN))
        values[index] = NUM_RANKS * _output(row, head, _VALUE, width)
        for place in range(cards.shape[1]):
            card, logit, advantage = cards[index, place], np.float32(0), np.float32(0)
            if card >= 0:
                row = address(hidden, (kept, blocks, rank_of(card)))
                logit = _output(row, head, _LOGIT, width)
                advantage = _output(row, head, _ADVANTAGE, width)
                cheap = cheapness[index, rank_of(card), card % 4]
                if cheap:
                    logit += cheap * _output(row, head, _CHEAP_LOGIT, width)
                    advantage += cheap * _output(row, head, _CHEAP_ADVANTAGE, width)
            logits[index, place], advantages[index, place] = logit, advantage


@inlined
def _output(row: Address, head: Address, output: int, width: int) -> np.float32:
    total = np.float32(0)
    for column in range(0, width, LANES):
        total += dot(load(row, column), load(head, output * width + column))
    return total


@kernel
def _backward(
    features: Floats,
    cheapness: Floats,
    cards: Cards,
    transposed: Floats,
    hidden: Floats,
    logits: Floats,
    values: Floats,
    advantages: Floats,
    scratch: Floats,
    grads: Floats,
    weight_grads: Floats,
) -> None:
    """Add to `weight_grads`. `logits`, `values` and `advantages` are the gradients of those heads.

    `grads` is scratch: [0] for a block's output, and [1] for its sums before the ReLU.
    """
    blocks, width, token = hidden.shape[1] - 1, hidden.shape[3], address(scratch, (0,))
    for index in range(len(values)):
        for column in range(0, width, LANES):
            weights, head_grads = (
                address(transposed, (_HEAD, column)),
                address(weight_grads, (_HEAD, column)),
            )
            common = add_scaled(zeros(), values[index], load(weights, _VALUE * width))
            mean = load(address(hidden, (index, blocks, _MEAN)), column)
            total = add_scaled(load(head_grads, _VALUE * width), NUM_RANKS * values[index], mean)
            store(head_grads, _VALUE * width, total)
            for rank in range(NUM_RANKS):
                store(address(grads, (0, rank)), column, common)
            for place in range(cards.shape[1]):
                card = cards[index, place]
                if card < 0:
                    continue
                rank, logit, advantage = (
                    rank_of(card),
                    logits[index, place],
                    advantages[index, place],
                )
                cheap, target = cheapness[index, rank, card % 4], address(grads, (0, rank))
                last, lanes = (
                    load(address(hidden, (index, blocks, rank)), column),
                    load(target, column),
                )
                for output, grad in enumerate((logit, cheap * logit, advantage, cheap * advantage)):
                    if grad:
                        offset = output * width
                        lanes = add_scaled(lanes, grad, load(weights, offset))
                        store(head_grads, offset, add_scaled(load(head_grads, offset), grad, last))
                store(target, column, lanes)

        for block in range(blocks - 1, -1, -1):
            for column in range(0, width, LANES):
                own, total = address(weight_grads, (_block_start(block, width), column)), zeros()
                for rank in range(NUM_RANKS):
                    row = address(hidden, (index, block, rank))
                    result = load(address(hidden, (index, block + 1, rank)), column)
                    lanes = load(address(grads, (0, rank)), column)
                    lanes = where_above(result, load(row, column), lanes)
                    store(address(grads, (1, rank)), column, lanes)
                    add_outer(lanes, row, nonzero(row, width), own, width)
                    total = add_scaled(total, 1, lanes)
                store(address(grads, (1, _MEAN)), column, total)
                row, shared = address(hidden, (index, block, _MEAN)), after(own, width * width)
                add_outer(total, row, nonzero(row, width), shared, width)
                store(shared, width * width, add_scaled(total, 1, load(shared, width * width)))
            for column in range(0, width, LANES):
                own = address(transposed, (_block_start(block, width), column))
                row, shared = address(grads, (1, _MEAN)), after(own, width * width)
                common = add_product(zeros(), row, nonzero(row, width), shared, width)
                for rank in range(NUM_RANKS):
                    row, target = address(grads, (1, rank)), address(grads, (0, rank))
                    lanes = add_scaled(load(target, column), 1 / NUM_RANKS, common)
                    store(target, column, add_product(lanes, row, nonzero(row, width), own, width))

        for column in range(0, width, LANES):
            embed, total = address(weight_grads, (0, column)), zeros()
            for rank in range(NUM_RANKS):
                inputs = _fetch(features, index, rank, token)
                _prefetch_next_row(features, index, hidden, index, rank, column)
                result = load(address(hidden, (index, 0, rank)), column)
                lanes = where_above(result, zeros(), load(address(grads, (0, rank)), column))
                add_outer(lanes, token, inputs, embed, width)
                total = add_scaled(total, 1, lanes)
            embed, row = (
                address(weight_grads, (_DEAL, column)),
                address(features, (index, DEAL_ROW)),
            )
            add_outer(total, row, nonzero(row, ROW_SIZE), embed, width)
