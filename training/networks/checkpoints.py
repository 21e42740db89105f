"""Checkpoints: a policy's weights, what network they belong to, and how they were made."""

import contextlib
import copy
import importlib.metadata
import platform
from collections.abc import Mapping
from typing import Any

import pydantic
import torch
from torch import Tensor, nn

from ten_chinese_env.rules import Rules
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.table import ENV_VERSION
from training.networks.built_in import BUILT_IN, COMPILED, is_built_in
from training.networks.rank_net import MAX_BLOCKS, MAX_WIDTH
from training.networks.tensor_files import (
    FileHeader,
    assign_weights,
    check_weights,
    read_header,
    read_tensors,
    write_tensors,
)


class Architecture(pydantic.BaseModel):
    """A built-in network's size. A user's is named for messages only, and never imported."""

    name: str = pydantic.Field(max_length=200)
    width: int | None = pydantic.Field(default=None, ge=1, le=MAX_WIDTH)
    blocks: int | None = pydantic.Field(default=None, ge=1, le=MAX_BLOCKS)

    @classmethod
    def of(cls, module: nn.Module) -> "Architecture":
        if is_built_in(module):
            return cls(name=type(module).__name__, width=module.width, blocks=module.blocks)
        return cls(name=f"{type(module).__module__}:{type(module).__qualname__}")


class Made(pydantic.BaseModel):
    """How far which run had come.

    From `save_checkpoint`, `config` has at most a `seed`, a `group` and a `capture`.
    """

    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    config: dict[str, Any]
    deals: int = pydantic.Field(ge=0)
    decisions: int | None = pydantic.Field(default=None, ge=0)  # simulated; None if not counted
    seconds: float = pydantic.Field(ge=0)
    cpu_seconds: float = pydantic.Field(ge=0)
    versions: dict[str, str]

    @property
    def group(self) -> str | None:
        return str(self.config["group"]) if self.config.get("group") else None


class Metadata(FileHeader):
    format: str = "chinese-ten checkpoint"
    format_version: int = 1
    env_version: int = pydantic.Field(ge=0)
    architecture: Architecture
    rules: list[dict[str, Any]] = pydantic.Field(min_length=1)  # all that it was trained under
    made: Made
    sample: bool = False  # whether it is meant to draw from its policy

    @pydantic.field_validator("rules")
    @classmethod
    def _check_rules(cls, rules: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [Rules.load(settings).to_dict() for settings in rules]


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("ten-chinese-env", "torch", "numpy", "numba"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found


def plain_module(module: nn.Module) -> nn.Module:
    """The module that was given to `torch.compile`, or else `module` itself."""
    inner = dict(module.named_children()).get(COMPILED)
    return module if inner is None else plain_module(inner)


def plain_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A `state_dict` under the names that it would have if no part of its module were compiled."""
    return {_plain_name(name): tensor for name, tensor in weights.items()}


def weights_for(module: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A `state_dict` under the names that `module` uses, whichever parts of either are compiled."""
    names = {_plain_name(name): name for name in module.state_dict()}
    return {names.get(name, name): tensor for name, tensor in plain_weights(weights).items()}


def load_weights(path: StrPath, module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Check a file's tensors against `module`, and copy them into it.

    Of weights that are tied in the module, the file need hold only one, as `save_model` leaves it.
    """
    weights, wanted = weights_for(module, tensors), module.state_dict(keep_vars=True)
    stored = {id(each): weights[name] for name, each in wanted.items() if name in weights}
    weights = {
        name: stored[id(each)] for name, each in wanted.items() if id(each) in stored
    } | weights
    check_weights(path, module, weights)
    module.load_state_dict(weights)


def _plain_name(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != COMPILED)


def write_checkpoint(
    path: StrPath, module: nn.Module, rules: list[Rules], made: Made, sample: bool = False
) -> None:
    metadata = Metadata(
        env_version=ENV_VERSION,
        architecture=Architecture.of(plain_module(module)),
        rules=[each.to_dict() for each in rules],
        made=made,
        sample=sample,
    )
    write_tensors(path, plain_weights(module.state_dict()), metadata)


def read_metadata(path: StrPath) -> Metadata:
    metadata = read_header(path, Metadata)
    if metadata.env_version > ENV_VERSION:
        raise ValueError(
            f"{path} is from a newer release: it plays environment version "
            f"{metadata.env_version}, and this release has up to {ENV_VERSION}"
        )
    return metadata


def build_network(network: Any) -> nn.Module:
    """A new network of a user's own: a copy of a module, or what its class gives."""
    if isinstance(network, nn.Module):
        return copy.deepcopy(network)
    try:
        module = network()
    except TypeError as error:
        raise ValueError(f"cannot build {network!r:.60} without arguments: {error}") from error
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must be a torch.nn.Module, not {module!r:.60}")
    return module


def load_network(path: StrPath, network: Any = None) -> nn.Module:
    """A checkpoint's network. `network` is for `build_network`, where it is a user's own."""
    architecture, tensors = read_metadata(path).architecture, plain_weights(read_tensors(path))
    module: nn.Module
    if architecture.name in BUILT_IN:
        if architecture.width is None or architecture.blocks is None:
            raise ValueError(f"{path} has damaged metadata: the network's size is missing")
        with torch.device("meta"):  # nothing is allocated for a size that the file only claims
            module = BUILT_IN[architecture.name](architecture.width, architecture.blocks)
        # Earlier releases wrote a built-in network's name even if its layers had been changed.
        if network is None or tensors.keys() == module.state_dict().keys():
            assign_weights(path, module, tensors)
            return module.eval()
    if network is None:
        raise ValueError(
            f"{path} holds a network of your own ({architecture.name}); "
            "name its class with --network module:Class, or network= in Python"
        )
    with torch.random.fork_rng(devices=[]):
        module = build_network(network)
    load_weights(path, module, tensors)
    return module.eval()
