"""The project's own networks, which a checkpoint can name without the user's giving a class."""

from typing import TypeGuard

from torch import nn

from training.networks.rank_net import RankNet
from training.networks.reader import Reader

BuiltIn = RankNet | Reader
BUILT_IN: dict[str, type[BuiltIn]] = {"RankNet": RankNet, "Reader": Reader}


def is_built_in(module: nn.Module) -> TypeGuard[BuiltIn]:
    """A subclass may change anything, so it counts as a user's own."""
    return type(module) in BUILT_IN.values()


def samples_by_default(module: nn.Module) -> bool:
    """Whether a run's agent draws from its policy. A reader does, which makes it harder to read."""
    return type(module) is Reader
