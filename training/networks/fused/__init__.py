"""The networks as compiled CPU code, with the results and gradients of their torch modules.

They are too small for torch to be quick: most of its time goes on moving activations through
memory, and on multiplying by zero. These kernels take a few rows through all the layers while they
are in the cache, and skip the zeros, which are most of the inputs.

This module alone decides when the kernels stand in for torch. Import nothing else from the folder.
"""

import weakref

import torch
from torch import nn

from training.networks.built_in import BuiltIn, built_in_weights
from training.networks.fused.groups import FusedCritic
from training.networks.fused.hands import FusedReader
from training.networks.fused.lanes import LANES
from training.networks.fused.ranks import FusedRankNet
from training.networks.reader import Reader

__all__ = ["FusedCritic", "FusedRankNet", "FusedReader", "fuse_critic", "fuse_policy"]

_WIDTHS = (LANES, 2 * LANES)  # at a width of 128, torch is about as quick
# For each network, its latest kernels and the bytes of the weights that they were made from. Only
# a comparison of those finds every change, as torch does not see one that is made through NumPy.
_LATEST = weakref.WeakKeyDictionary[nn.Module, tuple[list[bytes], FusedRankNet]]()


def fuse_policy(network: nn.Module) -> FusedRankNet | None:
    """Kernels with the network's present weights, or None if only torch can compute it."""
    if not isinstance(network, BuiltIn) or network.width not in _WIDTHS:
        return None
    weights = built_in_weights(network)
    if not weights or not all(each.is_cpu and each.dtype is torch.float32 for each in weights):
        return None
    now, latest = [each.numpy(force=True).tobytes() for each in weights], _LATEST.get(network)
    if latest is None or latest[0] != now:
        fused = FusedReader(network) if isinstance(network, Reader) else FusedRankNet(network)
        latest = _LATEST[network] = now, fused
    return latest[1]


def fuse_critic(group: nn.Sequential, head: nn.Linear, dtype: torch.dtype) -> FusedCritic | None:
    """Kernels for a critic's layers, or None if only torch can compute them in `dtype`."""
    fits = len(next(group.parameters())) in _WIDTHS and head.weight.is_cpu
    return FusedCritic(group, head) if fits and dtype == torch.float32 else None
