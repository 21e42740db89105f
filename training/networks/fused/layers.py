"""Layers over a few rows, which stay in the cache. Nothing checks bounds.

Rows are contiguous, matrices are [inputs, outputs], and `outputs` is a multiple of `LANES`.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ten_chinese_env.core import NUM_RANKS, as_int, inlined, kernel
from training.networks.addresses import Address
from training.networks.fused.lanes import (
    LANES,
    Lanes,
    add_scaled,
    after,
    dot,
    load,
    store,
    where_above,
    zeros,
)

Floats = NDArray[np.float32]


def as_floats(tensor: torch.Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True))


def packed(*weights: torch.Tensor) -> Floats:
    """Layers' weights and biases as the rows of one matrix, with zeros up to whole lanes."""
    rows = np.vstack([each.numpy(force=True).T for each in weights])
    matrix = np.zeros((len(rows), rows.shape[1] + -rows.shape[1] % LANES), np.float32)
    matrix[:, : rows.shape[1]] = rows
    return matrix


@inlined
def multiply(
    target: Address, source: Address, matrix: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`target = source @ matrix`."""
    _product(target, source, matrix, (rows, inputs, outputs), (inputs, as_int(1)), np.False_)


@inlined
def add_product(
    target: Address, source: Address, matrix: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`target += source @ matrix`."""
    _product(target, source, matrix, (rows, inputs, outputs), (inputs, as_int(1)), np.True_)


@inlined
def add_weight_grads(
    matrix: Address, source: Address, grads: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`matrix += source.T @ grads`."""
    _product(matrix, source, grads, (inputs, rows, outputs), (as_int(1), inputs), np.True_)


@kernel
def _product(
    target: Address,
    left: Address,
    right: Address,
    shape: tuple[int, int, int],
    strides: tuple[int, int],
    adds: np.bool_,
) -> None:
    """Multiply [M, K] by [K, N], where `shape` is (M, K, N) and `strides` are those of `left`.

    Four rows at a time keep the CPU's multipliers busy. The last row is repeated to make up four.
    """
    (rows, inner, outputs), (down, across) = shape, strides
    for column in range(0, outputs, LANES):
        sums = after(target, column)
        for a in range(0, rows, 4):
            b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
            for_a = for_b = for_c = for_d = zeros()
            if adds:
                for_a, for_b = load(sums, a * outputs), load(sums, b * outputs)
                for_c, for_d = load(sums, c * outputs), load(sums, d * outputs)
            for index in range(inner):
                lanes, factors = load(right, index * outputs + column), after(left, index * across)
                for_a = add_scaled(for_a, factors[a * down], lanes)
                for_b = add_scaled(for_b, factors[b * down], lanes)
                for_c = add_scaled(for_c, factors[c * down], lanes)
                for_d = add_scaled(for_d, factors[d * down], lanes)
            store(sums, a * outputs, for_a)
            store(sums, b * outputs, for_b)
            store(sums, c * outputs, for_c)
            store(sums, d * outputs, for_d)


@inlined
def add_row(target: Address, scale: Any, row: Address, width: int) -> None:
    for column in range(0, width, LANES):
        store(target, column, add_scaled(load(target, column), scale, load(row, column)))


@inlined
def relu(lanes: Lanes) -> Lanes:
    return where_above(lanes, zeros(), lanes)


@inlined
def zero_unless_positive(numbers: Address, tested: Address, size: int) -> None:
    """A ReLU in place, if `tested` is `numbers`. If it is a ReLU's output, its backward pass."""
    for start in range(0, size, LANES):
        store(numbers, start, where_above(load(tested, start), zeros(), load(numbers, start)))


@inlined
def one_output(row: Address, weights: Address, width: int) -> np.float32:
    total = np.float32(0)
    for column in range(0, width, LANES):
        total += dot(load(row, column), load(weights, column))
    return total


@kernel
def pool_ranks(hidden: Address, games: int, width: int, scale: float) -> None:
    """After the 13 rows of each of `games`, write a row for each game: `scale` times their sum."""
    for game in range(games):
        for column in range(0, width, LANES):
            total = zeros()
            for row in range(game * NUM_RANKS, (game + 1) * NUM_RANKS):
                total = add_scaled(total, scale, load(hidden, row * width + column))
            store(hidden, (games * NUM_RANKS + game) * width + column, total)


@kernel
def residual_block(
    target: Address, hidden: Address, weights: Address, games: int, width: int
) -> None:
    """`target = hidden + relu(own(hidden) + shared(the mean over a game's ranks))`.

    `weights` is `own`'s matrix, `shared`'s and its bias. Both arrays need room for `pool_ranks`.
    """
    rows, shared = games * NUM_RANKS, after(weights, width * width)
    means, common = after(hidden, rows * width), after(target, rows * width)
    pool_ranks(hidden, games, width, 1 / NUM_RANKS)
    multiply(target, hidden, weights, rows, width, width)
    multiply(common, means, shared, games, width, width)
    for game in range(games):
        for column in range(0, width, LANES):
            bias = load(shared, width * width + column)
            added = add_scaled(bias, 1, load(common, game * width + column))
            for row in range(game * NUM_RANKS, (game + 1) * NUM_RANKS):
                at = row * width + column
                lanes = relu(add_scaled(added, 1, load(target, at)))
                store(target, at, add_scaled(lanes, 1, load(hidden, at)))
