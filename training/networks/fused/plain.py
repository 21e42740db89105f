"""Telling a plain `RankNet`, which the kernels compute, from one that a user has changed."""

import functools

import torch
from torch import nn

from training.networks.rank_net import RankNet

# torch has no public way to list hooks.
_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_TENSOR_HOOKS = ("_backward_hooks",)


def is_plain(network: RankNet) -> bool:
    """Whether nobody has subclassed, pruned, hooked or rebuilt it."""
    for part in network.modules():
        if (
            type(part) not in (RankNet, nn.ModuleList, nn.Linear)
            or _may_be_hooked(part, _MODULE_HOOKS)
            or vars(part).keys() & {"forward", "heads", "encode"}
        ):
            return False
    if any(_may_be_hooked(each, _TENSOR_HOOKS) for each in network.parameters()):
        return False
    return _shapes(network) == _plain_shapes(network.width, network.blocks)


def _may_be_hooked(owner: object, names: tuple[str, ...]) -> bool:
    """True also if a later torch keeps its hooks elsewhere, which then costs only speed."""
    return any(getattr(owner, name, True) for name in names)


def _shapes(network: RankNet) -> list[tuple[str, torch.Size]]:
    return [(name, each.shape) for name, each in network.named_parameters()]


@functools.cache
def _plain_shapes(width: int, blocks: int) -> list[tuple[str, torch.Size]]:
    with torch.device("meta"):
        return _shapes(RankNet(width, blocks))
