"""The two networks as compiled CPU code, with the results and gradients of their torch modules.

They are too small for torch to be quick: most of its time goes on moving activations through
memory, and on multiplying by zero. These kernels take a few rows through all the layers while they
are in the cache, and skip the zeros, which are most of the inputs.

This module alone decides when the kernels stand in for torch. Import nothing else from the folder.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from training.networks.built_in import is_built_in
from training.networks.features import describe
from training.networks.fused.groups import FusedCritic
from training.networks.fused.lanes import LANES
from training.networks.fused.ranks import FusedRankNet
from training.networks.rank_net import Heads, RankNet

__all__ = [
    "FusedCritic",
    "FusedRankNet",
    "fuse_critic",
    "fuse_rank_net",
    "heads_function",
    "logits_function",
]

_WIDTHS = (LANES, 2 * LANES)  # at a width of 128, torch is as quick


def fuse_rank_net(network: nn.Module) -> FusedRankNet | None:
    """Kernels with the network's present weights, or None if only torch can compute it."""
    if not (is_built_in(network) and isinstance(network, RankNet)):
        return None
    if any(next(layer.parameters()) is not layer.weight for layer in network.shared):
        return None  # undoing a pruning puts the bias first, and the kernels go by the order
    weight = network.embed.weight
    return FusedRankNet(network) if _fits(network.width, weight.device, weight.dtype) else None


def fuse_critic(group: nn.Sequential, head: nn.Linear, dtype: torch.dtype) -> FusedCritic | None:
    """Kernels for a critic's layers, or None if only torch can compute them in `dtype`."""
    width = len(next(group.parameters()))
    return FusedCritic(group, head) if _fits(width, head.weight.device, dtype) else None


def heads_function(network: RankNet) -> Callable[[NDArray[np.int16]], Heads]:
    """The quickest way from observations to `Heads`, without gradients.

    The function may be called many times, and from several threads, until the weights next change.
    """
    fused = fuse_rank_net(network)

    def heads(observations: NDArray[np.int16]) -> Heads:
        if fused:
            return Heads(*map(torch.from_numpy, fused.forward(*describe(observations))[0]))
        with torch.no_grad():
            return network.heads(*network.encode(torch.tensor(observations)))

    return heads


def logits_function(network: RankNet) -> Callable[[NDArray[np.int16], NDArray[np.int8]], Tensor]:
    """As `heads_function`, for the logits of some cards, padded with -1. The others are unset."""
    if fused := fuse_rank_net(network):
        return lambda rows, cards: torch.from_numpy(fused.logits(*describe(rows), cards))
    heads = heads_function(network)
    return lambda rows, cards: heads(rows).logits


def _fits(width: int, device: torch.device, dtype: torch.dtype) -> bool:
    return width in _WIDTHS and device.type == "cpu" and dtype == torch.float32
