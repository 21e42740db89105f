"""The critic, fused."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import as_int, inlined, kernel
from training.networks.addresses import Address, address
from training.networks.fused.lanes import (
    HALF,
    LANES,
    add_scaled,
    after,
    half_zeros,
    load,
    load_half,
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
    two_products,
)
from training.networks.outcomes import NUM_GROUPS

_Weights = tuple[Floats, Floats, Floats]
_BLOCK = 32  # tokens that pass a layer together, so that the CPU can overlap their work


class FusedCritic:
    """The critic's `group` MLP (three layers without biases, ReLUs between them) and its `head`."""

    def __init__(self, group: nn.Sequential, head: nn.Linear) -> None:
        self._matrices = [each.weight for each in group if isinstance(each, nn.Linear)]
        self._head = head

    def read(self, tokens: Tensor) -> Tensor:
        """`group(tokens)`, which autograd can differentiate."""
        outputs: Tensor = _Groups.apply(tokens.flatten(0, -2), *self._matrices)
        return outputs.unflatten(0, tokens.shape[:-1])

    def values(self, tokens: Floats, groups: NDArray[np.int32], base: Floats | None) -> Floats:
        """The values of K positions, each given by its `groups` [K, 9] of tokens. No gradient.

        A row of `base` is added to each sum that the head reads.
        """
        head, (weights, matrix, bias) = self._head, self._packed_weights
        read = _read(tokens, weights, _BLOCK, head.in_features)[0]
        base = np.zeros_like(read[:1]) if base is None else base
        values = np.empty((len(groups), head.out_features), np.float32)
        scratch = np.empty((3, _BLOCK, LANES), np.float32)
        _sum_and_value(read, groups, base, matrix, bias, scratch, values)
        return values

    @functools.cached_property
    def _packed_weights(self) -> tuple[Any, Floats, Floats]:
        """The weights as `values` first found them. When they change, make a new `FusedCritic`."""
        head = self._head
        return tuple(map(_packed, self._matrices)), _packed(head.weight), as_floats(head.bias)


def _packed(weight: Tensor) -> Floats:
    """A layer's matrix as [inputs, outputs], with zeros for more outputs up to whole lanes."""
    outputs, inputs = weight.shape
    matrix = np.zeros((inputs, outputs + -outputs % LANES), np.float32)
    matrix[:, :outputs] = as_floats(weight).T
    return matrix


def _read(tokens: Floats, weights: _Weights, kept: int, outputs: int) -> tuple[Floats, Floats]:
    hidden = np.empty((2, kept, len(weights[1])), np.float32)
    out = np.empty((len(tokens), outputs), np.float32)
    _forward(tokens, weights, hidden, out)
    return out, hidden


class _Groups(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, *parameters: Tensor) -> Tensor:
        weights: Any = tuple(map(_packed, parameters))
        out, hidden = _read(as_floats(tokens), weights, len(tokens), len(parameters[2]))
        context.kept = as_floats(tokens), weights, hidden
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, output_grads: Tensor) -> tuple[Tensor | None, ...]:
        tokens, weights, hidden = context.kept
        outputs = output_grads.shape[1]
        grads = np.zeros((len(tokens), weights[2].shape[1]), np.float32)
        grads[:, :outputs] = output_grads.numpy()
        weight_grads: Any = tuple(map(np.zeros_like, weights))
        transposed: Any = tuple(each.T.copy() for each in weights)
        scratch = np.empty((2, _BLOCK, hidden.shape[2]), np.float32)
        _backward(tokens, transposed, hidden, grads, scratch, weight_grads)
        first, second, third = (torch.from_numpy(each.T) for each in weight_grads)
        return None, first, second, third[:outputs]


@kernel
def _sum_and_value(
    read: Floats,
    groups: NDArray[np.int32],
    base: Floats,
    head: Floats,
    bias: Floats,
    scratch: Floats,
    values: Floats,
) -> None:
    pooled, mixed, out = address(scratch, (0,)), address(scratch, (1,)), address(scratch, (2,))
    size = read.shape[1]
    for start in range(0, len(groups), _BLOCK):
        rows = min(_BLOCK, len(groups) - start)
        for row in range(rows):
            added = address(base, (min(start + row, len(base) - 1),))
            for column in range(0, size, HALF):
                total = half_zeros()
                for group in range(NUM_GROUPS):
                    token = address(read, (groups[start + row, group],))
                    total = add_scaled(total, 1, load_half(token, column))
                store(pooled, row * size + column, total)
                total = add_scaled(total, 1, load_half(added, column))
                store(mixed, row * size + column, where_above(total, half_zeros(), total))
        _narrow(mixed, head, out, rows, as_int(HALF))
        for row in range(rows):
            for output in range(len(bias)):
                mix = out[row * HALF + output] + bias[output]
                values[start + row, output] = pooled[row * size + output] + mix


@kernel
def _forward(tokens: Floats, weights: _Weights, hidden: Floats, out: Floats) -> None:
    """`hidden` holds the activations of all the tokens, or of one block at a time."""
    for start in range(0, len(tokens), _BLOCK):
        rows, kept = min(_BLOCK, len(tokens) - start), start % hidden.shape[1]
        one, two = address(hidden, (0, kept)), address(hidden, (1, kept))
        _embed(address(tokens, (start,)), weights[0], one, rows)
        _multiply(one, weights[1], two, rows, np.True_)
        _narrow(two, weights[2], address(out, (start,)), rows, out.shape[1])


@kernel
def _backward(
    tokens: Floats,
    transposed: _Weights,
    hidden: Floats,
    grads: Floats,
    scratch: Floats,
    weight_grads: _Weights,
) -> None:
    """Add the gradient of the weights to `weight_grads`, given that of the outputs."""
    grad_one, grad_two = address(scratch, (0,)), address(scratch, (1,))
    for start in range(0, len(tokens), _BLOCK):
        rows, grad_out = min(_BLOCK, len(tokens) - start), address(grads, (start,))
        one, two = address(hidden, (0, start)), address(hidden, (1, start))
        _add_outers(two, grad_out, weight_grads[2], rows)
        _multiply(grad_out, transposed[2], grad_two, rows, np.False_)
        _relu_backward(two, grad_two, rows * hidden.shape[2])
        _add_outers(one, grad_two, weight_grads[1], rows)
        _multiply(grad_two, transposed[1], grad_one, rows, np.False_)
        _relu_backward(one, grad_one, rows * hidden.shape[2])
        _add_outers(address(tokens, (start,)), grad_one, weight_grads[0], rows)


@kernel
def _embed(source: Address, matrix: Floats, target: Address, rows: int) -> None:
    inputs, outputs = matrix.shape
    for column in range(0, outputs, LANES):
        columns = address(matrix, (0, column))
        for index in range(rows):
            row = after(source, index * inputs)
            lanes = add_product(zeros(), row, nonzero(row, inputs), columns, outputs)
            store(target, index * outputs + column, relu(lanes))


@kernel
def _multiply(source: Address, matrix: Floats, target: Address, rows: int, rectify: Any) -> None:
    inputs, outputs = matrix.shape
    for column in range(0, outputs, LANES):
        columns = address(matrix, (0, column))
        for one in range(0, rows, 2):
            two = min(one + 1, rows - 1)
            pair = after(source, one * inputs), after(source, two * inputs)
            first, second = two_products(pair[0], pair[1], inputs, columns, outputs)
            store(target, one * outputs + column, relu(first) if rectify else first)
            store(target, two * outputs + column, relu(second) if rectify else second)


@kernel
def _narrow(source: Address, matrix: Floats, target: Address, rows: int, outputs: int) -> None:
    """`_multiply` for the first few `outputs`: half as many lanes, and twice as many rows."""
    inputs, last = len(matrix), rows - 1
    for column in range(0, outputs, HALF):
        for a in range(0, rows, 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            for_a = for_b = for_c = for_d = half_zeros()
            for index in range(inputs):
                lanes = load_half(address(matrix, (index,)), column)
                for_a = add_scaled(for_a, source[a * inputs + index], lanes)
                for_b = add_scaled(for_b, source[b * inputs + index], lanes)
                for_c = add_scaled(for_c, source[c * inputs + index], lanes)
                for_d = add_scaled(for_d, source[d * inputs + index], lanes)
            store(target, a * outputs + column, for_a)
            store(target, b * outputs + column, for_b)
            store(target, c * outputs + column, for_c)
            store(target, d * outputs + column, for_d)


@kernel
def _add_outers(source: Address, grads: Address, matrix: Floats, rows: int) -> None:
    inputs, outputs = matrix.shape
    for column in range(0, outputs, LANES):
        columns = address(matrix, (0, column))
        for index in range(rows):
            row, lanes = after(source, index * inputs), load(grads, index * outputs + column)
            add_outer(lanes, row, nonzero(row, inputs), columns, outputs)


@inlined
def _relu_backward(results: Address, grads: Address, size: int) -> None:
    for start in range(0, size, LANES):
        store(grads, start, where_above(load(results, start), zeros(), load(grads, start)))
