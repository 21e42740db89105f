"""What a layer does to one row of at most 64 numbers. Matrices are [inputs, outputs]."""

import numpy as np
import torch
from numpy.typing import NDArray

from ten_chinese_env.core import inlined, lowest
from training.networks.addresses import Address
from training.networks.fused.lanes import (
    Lanes,
    add_scaled,
    drop_lowest,
    load,
    nonzero_of_16,
    store,
    where_above,
    zeros,
)

Floats = NDArray[np.float32]


def as_floats(tensor: torch.Tensor) -> Floats:
    return np.ascontiguousarray(tensor.numpy(force=True))


@inlined
def relu(lanes: Lanes) -> Lanes:
    return where_above(lanes, zeros(), lanes)


@inlined
def nonzero(row: Address, size: int) -> int:
    """A set of bits: which numbers of a row are not zero. `size` is a multiple of 16."""
    found = 0
    for offset in range(0, 64, 16):
        if offset < size:
            found |= nonzero_of_16(row, offset) << offset
    return found


@inlined
def add_product(total: Lanes, row: Address, inputs: int, columns: Address, stride: int) -> Lanes:
    """`total + row @ columns`, over a set of `inputs`. The matrix has `stride` outputs in all."""
    while inputs:
        index, inputs = lowest(inputs), drop_lowest(inputs)
        total = add_scaled(total, row[index], load(columns, index * stride))
    return total


@inlined
def two_products(
    one: Address, two: Address, size: int, columns: Address, stride: int
) -> tuple[Lanes, Lanes]:
    """Two whole rows times `columns`: quicker than `add_product` unless most inputs are zero."""
    first, second = zeros(), zeros()
    for index in range(size):
        lanes = load(columns, index * stride)
        first, second = add_scaled(first, one[index], lanes), add_scaled(second, two[index], lanes)
    return first, second


@inlined
def add_outer(lanes: Lanes, row: Address, inputs: int, columns: Address, stride: int) -> None:
    """`columns += outer(row, lanes)`, over a set of `inputs`."""
    while inputs:
        index, inputs = lowest(inputs), drop_lowest(inputs)
        store(columns, index * stride, add_scaled(load(columns, index * stride), row[index], lanes))
