"""Layers over a few rows, which stay in the cache. Nothing checks bounds.

Rows are contiguous, matrices are [inputs, outputs], and `outputs` is 32 or 64. A set of rows is one
integer, with a bit for each. Most of a layer's inputs are zero, so the products skip zeros.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ten_chinese_env.core import NUM_RANKS, as_int, inlined, kernel, lowest
from training.networks.addresses import Address, after
from training.networks.fused.lanes import (
    LANES,
    Lanes,
    add_scaled,
    dot,
    drop_lowest,
    load,
    nonzero_of_16,
    store,
    unequal_of_16,
    where_above,
    zeros,
)

Floats = NDArray[np.float32]
ALL_ROWS = as_int(-1)  # as a set
# How many rows of sums fit in the CPU's vector registers. It changes no result. The kernel
# cache does not know it, so each kernel passes its own value on to the helpers that it calls.
_GROUP_SIZE = as_int(4 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 2)


def as_floats(tensor: torch.Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True))


def packed(*weights: torch.Tensor) -> Floats:
    """Layers' weights and biases as the rows of one matrix, with zeros up to whole lanes.

    torch starts an array on a cache line, and NumPy does not. That makes products quicker.
    """
    rows = np.vstack([each.numpy(force=True).T for each in weights])
    shape = len(rows), rows.shape[1] + -rows.shape[1] % LANES
    matrix = torch.zeros(shape, dtype=torch.float32, device="cpu").numpy()
    matrix[:, : rows.shape[1]] = rows
    return matrix


@inlined
def multiply(
    target: Address, source: Address, matrix: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`target = source @ matrix`, for at most 63 rows. `inputs` is a multiple of 16."""
    _multiply_rows(target, source, matrix, (1 << rows) - 1, inputs, outputs)


@inlined
def _multiply_rows(
    target: Address, source: Address, matrix: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`multiply` for a set of rows. A narrow row alone would leave the CPU's multipliers idle."""
    if outputs == LANES:
        _multiply_narrow(target, source, matrix, rows, inputs)
    else:
        _multiply_wide(target, source, matrix, rows, inputs)


@kernel
def _multiply_wide(
    target: Address, source: Address, matrix: Address, rows: int, inputs: int
) -> None:
    """64 outputs, a row at a time. The ranks that a small deck lacks have equal rows."""
    previous, first, second = -1, zeros(), zeros()
    while rows:
        row, rows = lowest(rows), drop_lowest(rows)
        numbers = after(source, row * inputs)
        if previous < 0 or _differ(numbers, after(source, previous * inputs), inputs):
            previous, first, second = row, zeros(), zeros()
            for start in range(0, inputs, 64):
                indices = _nonzero(after(numbers, start), inputs - start)
                while indices:
                    index, indices = start + lowest(indices), drop_lowest(indices)
                    weights = after(matrix, 2 * index * LANES)
                    first = add_scaled(first, numbers[index], load(weights, 0))
                    second = add_scaled(second, numbers[index], load(weights, LANES))
        store(target, 2 * row * LANES, first)
        store(target, (2 * row + 1) * LANES, second)


@kernel
def _multiply_narrow(
    target: Address, source: Address, matrix: Address, rows: int, inputs: int
) -> None:
    """32 outputs, for several rows at a time. It skips an input that is zero in all of them."""
    while rows:
        a, b, c, d, rows = _next_group(rows, _GROUP_SIZE)
        row_a, row_b = after(source, a * inputs), after(source, b * inputs)
        row_c, row_d = after(source, c * inputs), after(source, d * inputs)
        for_a = for_b = for_c = for_d = zeros()
        for start in range(0, inputs, 64):
            indices = 0
            for row in (row_a, row_b, row_c, row_d):
                indices |= _nonzero(after(row, start), inputs - start)
            while indices:
                index, indices = start + lowest(indices), drop_lowest(indices)
                lanes = load(matrix, index * LANES)
                for_a = add_scaled(for_a, row_a[index], lanes)
                for_b = add_scaled(for_b, row_b[index], lanes)
                for_c = add_scaled(for_c, row_c[index], lanes)
                for_d = add_scaled(for_d, row_d[index], lanes)
        _store_group(target, (a, b, c, d), as_int(LANES), (for_a, for_b, for_c, for_d), _GROUP_SIZE)


@kernel
def add_weight_grads(
    matrix: Address, source: Address, grads: Address, rows: int, inputs: int, outputs: int
) -> None:
    """`matrix += source.T @ grads`. It skips an input that is zero in all of the rows."""
    for start in range(0, inputs, 64):
        used = 0
        for row in range(rows):
            used |= _nonzero(after(source, row * inputs + start), inputs - start)
        while used:
            a, b, c, d, used = _next_group(used, _GROUP_SIZE)
            for column in range(0, outputs, LANES):
                sums = after(matrix, start * outputs + column)
                for_a, for_b = load(sums, a * outputs), load(sums, b * outputs)
                for_c, for_d = load(sums, c * outputs), load(sums, d * outputs)
                for row in range(rows):
                    lanes = load(grads, row * outputs + column)
                    numbers = after(source, row * inputs + start)
                    for_a = add_scaled(for_a, numbers[a], lanes)
                    for_b = add_scaled(for_b, numbers[b], lanes)
                    for_c = add_scaled(for_c, numbers[c], lanes)
                    for_d = add_scaled(for_d, numbers[d], lanes)
                _store_group(sums, (a, b, c, d), outputs, (for_a, for_b, for_c, for_d), _GROUP_SIZE)


@inlined
def _next_group(members: int, size: int) -> tuple[int, int, int, int, int]:
    """Take 2 or 4 members from a set, and the rest. The first fills any empty place."""
    a, members = lowest(members), drop_lowest(members)
    b, members = lowest(members) if members else a, drop_lowest(members)
    if size == 2:
        return a, b, a, a, members
    c, members = lowest(members) if members else a, drop_lowest(members)
    return a, b, c, lowest(members) if members else a, drop_lowest(members)


@inlined
def _store_group(target: Address, rows: Any, stride: int, sums: Any, size: int) -> None:
    for member in range(size):  # the compiler drops the work on sums that are not stored
        store(target, rows[member] * stride, sums[member])


@inlined
def _differ(one: Address, two: Address, size: int) -> bool:
    start = 0
    while start < size and not unequal_of_16(one, two, start):
        start += 16
    return start < size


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
    Only the set of rows that is `wanted` gets its result.
    """
    rows, shared = games * NUM_RANKS, after(weights, width * width)
    means, common = after(hidden, rows * width), after(target, rows * width)
    pool_ranks(hidden, games, width, 1 / NUM_RANKS)
    multiply(common, means, shared, games, width, width)
    for game in range(games):
        add_row(after(common, game * width), 1.0, after(shared, width * width), width)
    wanted &= (1 << rows) - 1
    _multiply_rows(target, hidden, weights, wanted, width, width)
    while wanted:
        row, wanted = lowest(wanted), drop_lowest(wanted)
        for column in range(0, width, LANES):
            at, added = row * width + column, load(common, row // NUM_RANKS * width + column)
            lanes = relu(add_scaled(added, 1, load(target, at)))
            store(target, at, add_scaled(lanes, 1, load(hidden, at)))
