"""The two networks as compiled CPU code, with the results and gradients of their torch modules.

They are too small for torch to be quick: most of its time goes on moving activations through
memory, and on multiplying by zero. These kernels take a few rows through all the layers while they
are in the cache, and skip the zeros, which are most of the inputs.

This module alone decides when the kernels stand in for torch. Import nothing else from the folder.
"""

import torch
from torch import nn

from training.networks.built_in import is_built_in
from training.networks.fused.groups import FusedCritic
from training.networks.fused.lanes import LANES
from training.networks.fused.ranks import FusedRankNet
from training.networks.rank_net import RankNet

__all__ = ["FusedCritic", "FusedRankNet", "fuse_critic", "fuse_rank_net"]

_WIDTHS = (LANES, 2 * LANES)  # at a width of 128, torch is as quick


def fuse_rank_net(network: nn.Module) -> FusedRankNet | None:
    """Kernels with the network's present weights, or None if only torch can compute it."""
    if not isinstance(network, RankNet) or not bool(is_built_in(network)):
        return None
    if any(next(iter(layer._parameters)) != "weight" for layer in network.shared):
        # `torch.nn.utils.prune.remove` registers a weight again, after its bias. The kernels return
        # gradients in the original order of the parameters, so they would no longer match.
        return None
    weight = network.embed.weight
    return FusedRankNet(network) if _fits(network.width, weight.device, weight.dtype) else None


def fuse_critic(group: nn.Sequential, head: nn.Linear, dtype: torch.dtype) -> FusedCritic | None:
    """Kernels for a critic's layers, or None if only torch can compute them in `dtype`."""
    width = len(next(group.parameters()))
    return FusedCritic(group, head) if _fits(width, head.weight.device, dtype) else None


def _fits(width: int, device: torch.device, dtype: torch.dtype) -> bool:
    return width in _WIDTHS and device.type == "cpu" and dtype == torch.float32
