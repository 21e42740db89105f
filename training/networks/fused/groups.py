"""The critic, fused."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import inlined, kernel
from training.networks.fused.lanes import (
    HALF,
    LANES,
    Address,
    add_scaled,
    address,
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


def fused_groups(layers: nn.Sequential, tokens: Tensor) -> Tensor:
    """`layers(tokens)`, for three layers that `fit`, with no biases and ReLUs between them."""
    found: Tensor = _Groups.apply(tokens.flatten(0, -2), *_matrices(layers))
    return found.unflatten(0, tokens.shape[:-1])


def fused_values(
    layers: nn.Sequential,
    head: nn.Linear,
    tokens: Floats,
    groups: NDArray[np.int32],
    base: Floats | None,
) -> Floats:
    """What the critic makes of the sums of the `groups` [K, 9] of tokens, with no gradient.

    A row of `base` is added to each sum that the `head` reads.
    """
    weights: Any = tuple(map(_turned, _matrices(layers)))
    read = _read(tokens, weights, _BLOCK, head.in_features)[0]
    base = np.zeros_like(read[:1]) if base is None else base
    values, room = (
        np.empty((len(groups), head.out_features), np.float32),
        np.empty((3, _BLOCK, LANES), np.float32),
    )
    _sum_and_value(read, groups, base, _turned(head.weight), as_floats(head.bias), room, values)
    return values


def _matrices(layers: nn.Sequential) -> list[Tensor]:
    return [each.weight for each in layers if isinstance(each, nn.Linear)]


def _turned(weight: Tensor) -> Floats:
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
        weights: Any = tuple(map(_turned, parameters))
        out, hidden = _read(as_floats(tokens), weights, len(tokens), len(parameters[2]))
        context.kept = as_floats(tokens), weights, hidden
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, by_outputs: Tensor) -> tuple[Tensor | None, ...]:
        tokens, weights, hidden = context.kept
        outputs = by_outputs.shape[1]
        slopes = np.zeros((len(tokens), weights[2].shape[1]), np.float32)
        slopes[:, :outputs] = by_outputs.numpy()
        found: Any = tuple(map(np.zeros_like, weights))
        back: Any = tuple(each.T.copy() for each in weights)
        room = np.empty((2, _BLOCK, hidden.shape[2]), np.float32)
        _backward(tokens, back, hidden, slopes, room, found)
        first, second, third = (torch.from_numpy(each.T) for each in found)
        return None, first, second, third[:outputs]


@kernel
def _sum_and_value(
    read: Floats,
    groups: NDArray[np.int32],
    base: Floats,
    head: Floats,
    bias: Floats,
    room: Floats,
    values: Floats,
) -> None:
    pooled, mixed, out = address(room, (0,)), address(room, (1,)), address(room, (2,))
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
        _narrow(mixed, head, out, rows, HALF)
        for row in range(rows):
            for output in range(len(bias)):
                mix = out[row * HALF + output] + bias[output]
                values[start + row, output] = pooled[row * size + output] + mix


@kernel
def _forward(tokens: Floats, weights: _Weights, hidden: Floats, out: Floats) -> None:
    """`hidden` has room for all the tokens' activations, or for a block's at a time."""
    for start in range(0, len(tokens), _BLOCK):
        rows, kept = min(_BLOCK, len(tokens) - start), start % hidden.shape[1]
        one, two = address(hidden, (0, kept)), address(hidden, (1, kept))
        _embed(address(tokens, (start,)), weights[0], one, rows)
        _multiply(one, weights[1], two, rows, True)
        _narrow(two, weights[2], address(out, (start,)), rows, out.shape[1])


@kernel
def _backward(
    tokens: Floats, back: _Weights, hidden: Floats, slopes: Floats, room: Floats, found: _Weights
) -> None:
    """From the loss's `slopes` by the outputs, add those by the weights to `found`."""
    by_one, by_two = address(room, (0,)), address(room, (1,))
    for start in range(0, len(tokens), _BLOCK):
        rows, by_out = min(_BLOCK, len(tokens) - start), address(slopes, (start,))
        one, two = address(hidden, (0, start)), address(hidden, (1, start))
        _add_outers(two, by_out, found[2], rows)
        _multiply(by_out, back[2], by_two, rows, False)
        _undo_relu(two, by_two, rows * hidden.shape[2])
        _add_outers(one, by_two, found[1], rows)
        _multiply(by_two, back[1], by_one, rows, False)
        _undo_relu(one, by_one, rows * hidden.shape[2])
        _add_outers(address(tokens, (start,)), by_one, found[0], rows)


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
def _multiply(source: Address, matrix: Floats, target: Address, rows: int, rectify: bool) -> None:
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
def _add_outers(source: Address, slopes: Address, matrix: Floats, rows: int) -> None:
    inputs, outputs = matrix.shape
    for column in range(0, outputs, LANES):
        columns = address(matrix, (0, column))
        for index in range(rows):
            row, lanes = after(source, index * inputs), load(slopes, index * outputs + column)
            add_outer(lanes, row, nonzero(row, inputs), columns, outputs)


@inlined
def _undo_relu(results: Address, slopes: Address, size: int) -> None:
    for start in range(0, size, LANES):
        store(slopes, start, where_above(load(results, start), zeros(), load(slopes, start)))
