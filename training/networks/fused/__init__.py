"""The networks as compiled CPU code, with the results and gradients of their torch modules.

They are too small for torch to be quick: most of its time goes on moving activations through
memory, and on multiplying by zero. These kernels take a few rows through all the layers while they
are in the cache, and skip the zeros, which are most of the inputs.

This module alone decides when the kernels stand in for torch. Import nothing else from the folder.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from training.networks.built_in import BuiltIn, built_in_weights
from training.networks.fused.groups import FusedCritic
from training.networks.fused.hands import FusedReader
from training.networks.fused.lanes import LANES
from training.networks.fused.ranks import FusedRankNet
from training.networks.reader import Reader

__all__ = ["FusedCritic", "FusedRankNet", "FusedReader", "fuse_critic", "fuse_policy"]

Fused = TypeVar("Fused")

_WIDTHS = (LANES, 2 * LANES)  # at a width of 128, torch is about as quick
# For each network, its latest kernels and the bytes of the weights that they were made from. Only
# a comparison of those finds every change, as torch does not see one that is made through NumPy.
_LATEST = weakref.WeakKeyDictionary[nn.Module, tuple[list[bytes], Any]]()


def fuse_policy(network: nn.Module) -> FusedRankNet | None:
    """Kernels with the network's present weights, or None if only torch can compute it."""
    if not isinstance(network, BuiltIn) or network.width not in _WIDTHS:
        return None
    weights = built_in_weights(network)
    kind: Any = FusedReader if isinstance(network, Reader) else FusedRankNet
    return _latest(network, weights, lambda: kind(network)) if weights else None


def fuse_critic(group: nn.Sequential, head: nn.Linear, dtype: torch.dtype) -> FusedCritic | None:
    """Kernels with a critic's present weights, or None if only torch can compute in `dtype`."""
    weights = [*group.parameters(), head.weight, head.bias]
    if len(weights[0]) not in _WIDTHS or dtype != torch.float32:
        return None
    return _latest(head, weights, lambda: FusedCritic(weights))


def _latest(owner: nn.Module, weights: Sequence[Tensor], pack: Callable[[], Fused]) -> Fused | None:
    """The result of `pack`, which is called again only if the weights have changed."""
    if not all(each.is_cpu and each.dtype is torch.float32 for each in weights):
        return None
    now, latest = [each.numpy(force=True).tobytes() for each in weights], _LATEST.get(owner)
    if latest is None or latest[0] != now:
        latest = _LATEST[owner] = now, pack()
    fused: Fused = latest[1]
    return fused
