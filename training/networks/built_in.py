"""The project's own networks, which a checkpoint can name without the user's giving a class."""

import functools
from typing import TypeGuard

import torch
from torch import nn

from training.networks.rank_net import RankNet
from training.networks.reader import Reader

BuiltIn = RankNet | Reader
BUILT_IN: dict[str, type[BuiltIn]] = {"RankNet": RankNet, "Reader": Reader}

COMPILED = "_orig_mod"  # the attribute in which `torch.compile`'s wrapper keeps its module
# torch has no public way to list a module's hooks.
_HOOKS = tuple(name for name in vars(nn.Module()) if name.endswith("_hooks"))


def is_built_in(module: nn.Module) -> TypeGuard[BuiltIn]:
    """Whether this is a `RankNet` or a `Reader` in which only the weights' values have changed.

    A subclass, a swapped layer, a parametrisation, a hook or a replaced method makes it a user's
    own network, which must be run through its `forward` and cannot be rebuilt from its size. The
    check is quick, so ask again on each use: a hook may be added at any time.
    """
    if not isinstance(module, BuiltIn) or type(module) not in BUILT_IN.values():
        return False
    return _matches(module, _template(type(module).__name__, module.width, module.blocks), set())


def is_reader(module: nn.Module) -> TypeGuard[Reader]:
    return type(module) is Reader and is_built_in(module)


@functools.cache
def _template(name: str, width: int, blocks: int) -> nn.Module:
    with torch.device("meta"):
        return BUILT_IN[name](width, blocks)


def _matches(module: nn.Module | None, template: nn.Module | None, seen: set[int]) -> bool:
    """Compare two modules and all their parts. `seen` collects weights, to find tied ones."""
    if (
        module is not None
        and COMPILED in module._modules
        and not any(map(vars(module).get, _HOOKS))
    ):
        module = module._modules[COMPILED]
    if module is None or template is None or type(module) is not type(template):
        return False
    state = vars(module)
    if (
        any(map(state.get, _HOOKS))
        or any(callable(getattr(template, name, None)) for name in state.keys() - vars(template))
        or module._buffers
        or module._parameters.keys() != template._parameters.keys()
        or list(module._modules) != list(template._modules)
    ):
        return False
    for name, expected in template._parameters.items():
        weight = module._parameters[name]
        if weight is None or expected is None:
            if weight is not expected:
                return False
        elif weight.shape != expected.shape or weight._backward_hooks or id(weight) in seen:
            return False
        seen.add(id(weight))
    parts = template._modules.items()
    return all(_matches(module._modules[name], part, seen) for name, part in parts)
