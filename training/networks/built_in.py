"""The project's own networks, which a checkpoint can name without the user's giving a class."""

import functools
import operator
from typing import Any, NamedTuple, TypeGuard

import torch
from torch import Tensor, nn

from training.networks.rank_net import RankNet
from training.networks.reader import Reader

BuiltIn = RankNet | Reader
BUILT_IN: dict[str, type[BuiltIn]] = {"RankNet": RankNet, "Reader": Reader}

COMPILED = "_orig_mod"  # the attribute in which `torch.compile`'s wrapper keeps its module
# torch has no public way to list a module's hooks.
_hooks_in = operator.itemgetter(*(name for name in vars(nn.Module()) if name.endswith("_hooks")))


class _Template(NamedTuple):
    """What an untouched module consists of."""

    kind: type
    attributes: set[str]
    shapes: dict[str, torch.Size | None]  # of its own weights; None for a bias that it lacks
    parts: list[tuple[str, "_Template"]]


def is_built_in(module: nn.Module) -> TypeGuard[BuiltIn]:
    """Whether this is a `RankNet` or a `Reader` in which only the weights' values have changed.

    A subclass, a swapped layer, a parametrisation, a hook or a replaced method makes it a user's
    own network, which must be run through its `forward` and cannot be rebuilt from its size. The
    check is quick, so ask again on each use: a hook may be added at any time.
    """
    return bool(built_in_weights(module))


def built_in_weights(module: nn.Module) -> list[Tensor]:
    """All the weights of a module that `is_built_in`, and none of any other."""
    if not isinstance(module, BuiltIn) or type(module) not in BUILT_IN.values():
        return []
    template, found = (
        _template(type(module).__name__, module.width, module.blocks),
        dict[int, Tensor](),
    )
    return list(found.values()) if _matches(module, template, found) else []


def is_reader(module: nn.Module) -> TypeGuard[Reader]:
    return type(module) is Reader and is_built_in(module)


@functools.cache
def _template(name: str, width: int, blocks: int) -> _Template:
    def of(module: Any) -> _Template:
        shapes = {key: getattr(each, "shape", None) for key, each in module._parameters.items()}
        parts = [(key, of(part)) for key, part in module.named_children()]
        return _Template(type(module), set(vars(module)), shapes, parts)

    with torch.device("meta"):
        return of(BUILT_IN[name](width, blocks))


def _matches(module: Any, template: _Template, seen: dict[int, Tensor]) -> bool:
    """Compare a module and all its parts. `seen` collects the weights, to find tied ones."""
    kind, attributes, shapes, expected_parts = template
    if module is None or any(_hooks_in(state := vars(module))):
        return False
    weights, parts = state["_parameters"], state["_modules"]
    if type(module) is not kind:
        return COMPILED in parts and _matches(parts[COMPILED], template, seen)
    if state["_buffers"] or len(weights) != len(shapes) or len(parts) != len(expected_parts):
        return False
    if not attributes.issuperset(state) and any(
        callable(getattr(kind, name, None)) for name in state
    ):
        return False  # a method has been replaced
    for name, shape in shapes.items():
        weight = weights.get(name)
        if weight is None:
            if shape is not None:
                return False
        elif weight.shape != shape or weight._backward_hooks or id(weight) in seen:
            return False
        else:
            seen[id(weight)] = weight
    for name, (expected_name, expected) in zip(parts, expected_parts, strict=True):
        if name != expected_name or not _matches(parts[name], expected, seen):
            return False
    return True
