"""The critic, fused."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ten_chinese_env.core import as_int, inlined, kernel
from training.networks.addresses import Address, address, copy
from training.networks.fused.lanes import LANES, add_scaled, load, store, zeros
from training.networks.fused.layers import (
    Floats,
    add_weight_grads,
    as_floats,
    multiply,
    packed,
    relu,
    zero_unless_positive,
)
from training.networks.outcomes import NUM_GROUPS

_BLOCK = 32  # tokens that pass the layers together


class FusedCritic:
    """A packed copy of the critic's weights, and the kernels that use it. Threads may share it.

    `weights` are the three matrices of its `group` MLP, then the matrix and the bias of its `head`.
    """

    def __init__(self, weights: Sequence[Tensor]) -> None:
        *matrices, head, bias = weights
        self._first, self._second, self._last = map(packed, matrices)
        self._head = packed(functional.pad(head, (0, LANES - head.shape[1])))
        self._bias = as_floats(bias).copy()

    def read(self, tokens: Tensor, group: nn.Sequential) -> Tensor:
        """`group(tokens)`, which autograd can differentiate."""
        first, second, last = group.parameters()
        hidden = _Hidden.apply(tokens.flatten(0, -2), self._first, self._second, first, second)
        return functional.linear(hidden, last).unflatten(0, tokens.shape[:-1])

    def values(self, tokens: Floats, groups: NDArray[np.int32], base: Floats | None) -> Floats:
        """The values of K positions, each given by its `groups` [K, 9] of tokens. No gradient.

        A row of `base` is added to each sum that the head reads.
        """
        added = np.zeros((1 if base is None else len(base), LANES), np.float32)
        if base is not None:
            added[:, : base.shape[1]] = base
        hidden = _hidden(tokens, self._first, self._second)
        values = np.empty((len(groups), len(self._bias)), np.float32)
        scratch = np.empty((3, _BLOCK, len(self._last)), np.float32)
        _sum_and_value(hidden, groups, added, self._last, self._head, self._bias, scratch, values)
        return values


def _hidden(tokens: Floats, first: Floats, second: Floats) -> Floats:
    """The second hidden layer, [len(tokens), width]."""
    out = np.empty((len(tokens), len(second)), np.float32)
    _forward(tokens, first, second, np.empty((_BLOCK, len(second)), np.float32), out)
    return out


class _Hidden(torch.autograd.Function):
    """It takes the two packed matrices, and then the parameters that get their gradients."""

    @staticmethod
    def forward(context: Any, tokens: Tensor, first: Floats, second: Floats, *_: Tensor) -> Tensor:
        inputs = as_floats(tokens), first, second
        context.kept = *inputs, _hidden(*inputs)
        return torch.from_numpy(context.kept[-1])

    @staticmethod
    def backward(context: Any, output_grads: Tensor) -> tuple[Tensor | None, ...]:
        tokens, first, second, out = context.kept
        weight_grads = np.zeros_like(first), np.zeros_like(second)
        scratch = np.empty((3, _BLOCK, len(second)), np.float32)
        _backward(
            tokens, first, second.T.copy(), out, as_floats(output_grads), scratch, *weight_grads
        )
        return None, None, None, *(torch.from_numpy(each.T) for each in weight_grads)


@kernel
def _sum_and_value(
    hidden: Floats,
    groups: NDArray[np.int32],
    base: Floats,
    last: Floats,
    head: Floats,
    bias: Floats,
    scratch: Floats,
    values: Floats,
) -> None:
    """The MLP's `last` layer is linear, so it is applied once, to the sum over the groups."""
    mixed, pooled, out = address(scratch, (0,)), address(scratch, (1,)), address(scratch, (2,))
    width, lanes = len(last), as_int(LANES)
    for start in range(0, len(groups), _BLOCK):
        rows = min(_BLOCK, len(groups) - start)
        for row in range(rows):
            for column in range(0, width, LANES):
                total = zeros()
                for group in range(NUM_GROUPS):
                    token = address(hidden, (groups[start + row, group],))
                    total = add_scaled(total, 1, load(token, column))
                store(mixed, row * width + column, total)
        multiply(pooled, mixed, address(last, (0,)), rows, width, lanes)
        for row in range(rows):
            added = load(address(base, (min(start + row, len(base) - 1),)), 0)
            store(mixed, row * LANES, relu(add_scaled(load(pooled, row * LANES), 1, added)))
        multiply(out, mixed, address(head, (0,)), rows, lanes, lanes)
        for row in range(rows):
            for output in range(len(bias)):
                at = row * LANES + output
                values[start + row, output] = pooled[at] + (out[at] + bias[output])


@inlined
def _relu_layer(target: Address, source: Address, matrix: Floats, rows: int) -> None:
    inputs, outputs = matrix.shape
    multiply(target, source, address(matrix, (0,)), rows, inputs, outputs)
    zero_unless_positive(target, target, rows * outputs)


@kernel
def _forward(tokens: Floats, first: Floats, second: Floats, scratch: Floats, out: Floats) -> None:
    for start in range(0, len(tokens), _BLOCK):
        rows = min(_BLOCK, len(tokens) - start)
        _relu_layer(address(scratch, (0,)), address(tokens, (start,)), first, rows)
        _relu_layer(address(out, (start,)), address(scratch, (0,)), second, rows)


@kernel
def _backward(
    tokens: Floats,
    first: Floats,
    second_transposed: Floats,
    out: Floats,
    output_grads: Floats,
    scratch: Floats,
    first_grads: Floats,
    second_grads: Floats,
) -> None:
    """Add to the two matrices' gradients. It computes the first layer's output again."""
    hidden, upper, lower = address(scratch, (0,)), address(scratch, (1,)), address(scratch, (2,))
    inputs, width = first.shape
    for start in range(0, len(tokens), _BLOCK):
        rows, source = min(_BLOCK, len(tokens) - start), address(tokens, (start,))
        _relu_layer(hidden, source, first, rows)
        copy(upper, address(output_grads, (start,)), rows * width)
        zero_unless_positive(upper, address(out, (start,)), rows * width)
        add_weight_grads(address(second_grads, (0,)), hidden, upper, rows, width, width)
        multiply(lower, upper, address(second_transposed, (0,)), rows, width, width)
        zero_unless_positive(lower, hidden, rows * width)
        add_weight_grads(address(first_grads, (0,)), source, lower, rows, inputs, width)
