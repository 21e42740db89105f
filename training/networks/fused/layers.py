"""Layers over a few rows, which stay in the cache. Nothing checks bounds.

Rows are contiguous, matrices are [inputs, outputs], and `outputs` is 32 or 64. Most inputs of a
layer are zero, so products skip those.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ten_chinese_env.core import NUM_RANKS, inlined, kernel, lowest
from training.networks.addresses import Address
from training.networks.fused.lanes import (
    LANES,
    Lanes,
    add_scaled,
    after,
    dot,
    drop_lowest,
    load,
    nonzero_of_16,
    store,
    where_above,
    zeros,
)

Floats = NDArray[np.float32]
ALL_ROWS = np.int64(-1)  # as a set of bits


def as_floats(tensor: torch.Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True))


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line. A vector that lies across two takes twice as long to load."""
    memory = np.zeros(math.prod(shape) + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start - 16].reshape(shape)


def packed(*weights: torch.Tensor) -> Floats:
    """Layers' weights and biases as the rows of one matrix, with zeros up to whole lanes."""
    rows = np.vstack([each.numpy(force=True).T for each in weights])
    matrix = aligned_zeros(len(rows), rows.shape[1] + -rows.shape[1] % LANES)
    matrix[:, : rows.shape[1]] = rows
    return matrix


@kernel
def multiply(
    target: Address, source: Address, matrix: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`target = source @ matrix`."""
    for row in range(rows):
        out = after(target, row * outputs)
        first, second = row_product(after(source, row * inputs), matrix, inputs, outputs)
        store(out, 0, first)
        if outputs > LANES:
            store(out, LANES, second)


@inlined
def row_product(row: Address, matrix: Address, inputs: int, outputs: int) -> tuple[Lanes, Lanes]:
    """The first 32 numbers of `row @ matrix`, and any others."""
    first = second = zeros()
    for start in range(0, inputs, 64):
        indices = _nonzero(after(row, start), inputs - start)
        while indices:
            index, indices = start + lowest(indices), drop_lowest(indices)
            first = add_scaled(first, row[index], load(matrix, index * outputs))
            if outputs > LANES:
                second = add_scaled(second, row[index], load(matrix, index * outputs + LANES))
    return first, second


@kernel
def add_weight_grads(
    matrix: Address, source: Address, grads: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`matrix += source.T @ grads`, for at most 64 rows."""
    nonzero = np.zeros(inputs, np.int64)  # for each input, a set of rows
    for row in range(rows):
        for index in range(inputs):
            nonzero[index] |= (source[row * inputs + index] != 0) << row
    for index in range(inputs):
        sums, waiting = after(matrix, index * outputs), nonzero[index]
        first, second = load(sums, 0), load(sums, outputs - LANES)
        while waiting:
            row, waiting = lowest(waiting), drop_lowest(waiting)
            number = source[row * inputs + index]
            first = add_scaled(first, number, load(grads, row * outputs))
            if outputs > LANES:
                second = add_scaled(second, number, load(grads, row * outputs + LANES))
        store(sums, 0, first)
        if outputs > LANES:
            store(sums, LANES, second)


@inlined
def _nonzero(row: Address, size: int) -> int:
    """A set of bits: which of a row's first 64 numbers are not zero. `size` is a multiple of 16."""
    found = 0
    for offset in range(0, 64, 16):
        if offset < size:
            found |= nonzero_of_16(row, offset) << offset
    return found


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
    target: Address, hidden: Address, weights: Address, games: int, width: int, wanted: int
) -> None:
    """`target = hidden + relu(own(hidden) + shared(the mean over a game's ranks))`.

    `weights` is `own`'s matrix, `shared`'s and its bias. Both arrays need room for `pool_ranks`.
    Only the rows in the set of bits `wanted` are written.
    """
    rows, shared = games * NUM_RANKS, after(weights, width * width)
    means, common = after(hidden, rows * width), after(target, rows * width)
    pool_ranks(hidden, games, width, 1 / NUM_RANKS)
    multiply(common, means, shared, games, width, width)
    for game in range(games):
        add_row(after(common, game * width), 1.0, after(shared, width * width), width)
    wanted &= (1 << rows) - 1
    while wanted:
        row, wanted = lowest(wanted), drop_lowest(wanted)
        source, added = after(hidden, row * width), after(common, row // NUM_RANKS * width)
        first, second = row_product(source, weights, width, width)
        for column in range(0, width, LANES):
            lanes = relu(add_scaled(second if column else first, 1, load(added, column)))
            store(target, row * width + column, add_scaled(lanes, 1, load(source, column)))
