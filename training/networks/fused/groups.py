"""The critic, fused."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ten_chinese_env.core import as_int, kernel
from training.networks.addresses import address
from training.networks.fused.lanes import LANES, add_scaled, load, store, zeros
from training.networks.fused.layers import (
    Floats,
    add_weight_grads,
    aligned_zeros,
    as_floats,
    multiply,
    packed,
    relu,
    zero_unless_positive,
)
from training.networks.outcomes import NUM_GROUPS

_Weights = tuple[Floats, Floats, Floats]
_BLOCK = 32  # tokens that pass the layers together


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
        weights, head, bias = self._packed_weights
        read, added = (
            _read(tokens, weights),
            np.zeros((1 if base is None else len(base), LANES), np.float32),
        )
        if base is not None:
            added[:, : base.shape[1]] = base
        values = np.empty((len(groups), len(bias)), np.float32)
        scratch = np.empty((3, _BLOCK, LANES), np.float32)
        _sum_and_value(read, groups, added, head, bias, scratch, values)
        return values

    @functools.cached_property
    def _packed_weights(self) -> tuple[Any, Floats, Floats]:
        """The weights as `values` first found them. When they change, make a new `FusedCritic`."""
        head = functional.pad(self._head.weight, (0, LANES - self._head.in_features))
        return tuple(map(packed, self._matrices)), packed(head), as_floats(self._head.bias)


def _read(tokens: Floats, weights: _Weights) -> Floats:
    """The MLP's outputs, with zeros up to whole lanes: [len(tokens), LANES]."""
    out = np.empty((len(tokens), LANES), np.float32)
    _forward(tokens, weights, np.empty((2, _BLOCK, len(weights[1])), np.float32), out)
    return out


class _Groups(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, *parameters: Tensor) -> Tensor:
        context.kept = as_floats(tokens), tuple(map(packed, parameters))
        return torch.from_numpy(_read(*context.kept)[:, : len(parameters[2])])

    @staticmethod
    def backward(context: Any, output_grads: Tensor) -> tuple[Tensor | None, ...]:
        tokens, weights = context.kept
        outputs = output_grads.shape[1]
        grads = np.zeros((len(tokens), LANES), np.float32)
        grads[:, :outputs] = output_grads.numpy()
        weight_grads: Any = tuple(aligned_zeros(*each.shape) for each in weights)
        transposed: Any = tuple(each.T.copy() for each in weights)
        scratch = np.empty((4, _BLOCK, len(weights[1])), np.float32)
        _backward(tokens, weights, transposed, grads, scratch, weight_grads)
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
    for start in range(0, len(groups), _BLOCK):
        rows = min(_BLOCK, len(groups) - start)
        for row in range(rows):
            total = zeros()
            for group in range(NUM_GROUPS):
                total = add_scaled(total, 1, load(address(read, (groups[start + row, group],)), 0))
            store(pooled, row * LANES, total)
            added = load(address(base, (min(start + row, len(base) - 1),)), 0)
            store(mixed, row * LANES, relu(add_scaled(total, 1, added)))
        multiply(out, mixed, address(head, (0,)), rows, as_int(LANES), as_int(LANES))
        for row in range(rows):
            for output in range(len(bias)):
                at = row * LANES + output
                values[start + row, output] = pooled[at] + (out[at] + bias[output])


@kernel
def _activate(tokens: Floats, start: int, rows: int, weights: _Weights, hidden: Floats) -> None:
    """Write the two hidden layers of some tokens to `hidden[0]` and `hidden[1]`."""
    source = address(tokens, (start,))
    for layer in range(2):
        target, (inputs, outputs) = address(hidden, (layer,)), weights[layer].shape
        multiply(target, source, address(weights[layer], (0,)), rows, inputs, outputs)
        zero_unless_positive(target, target, rows * outputs)
        source = target


@kernel
def _forward(tokens: Floats, weights: _Weights, hidden: Floats, out: Floats) -> None:
    last, (width, outputs) = address(weights[2], (0,)), weights[2].shape
    for start in range(0, len(tokens), _BLOCK):
        rows = min(_BLOCK, len(tokens) - start)
        _activate(tokens, start, rows, weights, hidden)
        multiply(address(out, (start,)), address(hidden, (1,)), last, rows, width, outputs)


@kernel
def _backward(
    tokens: Floats,
    weights: _Weights,
    transposed: _Weights,
    output_grads: Floats,
    scratch: Floats,
    weight_grads: _Weights,
) -> None:
    """Add to `weight_grads`. `scratch` takes the two hidden layers, and then their gradients."""
    for start in range(0, len(tokens), _BLOCK):
        rows, grads = min(_BLOCK, len(tokens) - start), address(output_grads, (start,))
        _activate(tokens, start, rows, weights, scratch)
        for layer in range(2, -1, -1):
            inputs, outputs = weights[layer].shape
            source = address(scratch, (layer - 1,)) if layer else address(tokens, (start,))
            add_weight_grads(
                address(weight_grads[layer], (0,)), source, grads, rows, inputs, outputs
            )
            if layer:
                target = address(scratch, (layer + 1,))
                multiply(target, grads, address(transposed[layer], (0,)), rows, outputs, inputs)
                zero_unless_positive(target, source, rows * inputs)
                grads = target
