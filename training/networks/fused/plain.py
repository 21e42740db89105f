"""Telling a `RankNet` that the kernels compute from one that a user has changed."""

import functools

import torch
from torch import nn

from training.networks.fused.layers import fits
from training.networks.rank_net import RankNet


def can_fuse(network: nn.Module) -> bool:
    """Whether this is a `RankNet` that `fits`, and that nobody has pruned, hooked or rebuilt."""
    if type(network) is not RankNet:
        return False
    if _layout(network) != _plain_layout(network.width, network.blocks):
        return False
    for part in network.modules():
        hooks = (
            part._forward_hooks,
            part._forward_pre_hooks,
            part._backward_hooks,
            part._backward_pre_hooks,
        )
        if (
            type(part) not in (RankNet, nn.ModuleList, nn.Linear)
            or any(hooks)
            or vars(part).keys() & {"forward", "heads", "encode"}
        ):
            return False
    return fits(network.width, network.embed.weight.device, network.embed.weight.dtype)


def _layout(network: RankNet) -> list[tuple[str, torch.Size, bool]]:
    return [
        (name, each.shape, bool(each._backward_hooks)) for name, each in network.named_parameters()
    ]


@functools.cache
def _plain_layout(width: int, blocks: int) -> list[tuple[str, torch.Size, bool]]:
    with torch.device("meta"):
        return _layout(RankNet(width, blocks))
