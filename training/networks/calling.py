"""Calling a policy network, ours or a user's, and checking what it returns."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ten_chinese_env.core import (
    MAX_PLAYERS,
    NUM_CARDS,
    all_rows,
    deal_numbered,
    fields,
    histories,
    observe_rows,
)
from ten_chinese_env.rules import Rules
from ten_chinese_env.table import Table
from training.networks.built_in import BuiltIn, is_built_in
from training.networks.checkpoints import plain_module
from training.networks.fused import FusedRankNet, fuse_policy
from training.networks.rank_net import Heads
from training.networks.tensor_files import check_storable, first_not_finite

_MODE_LOCK = threading.RLock()  # held while a module that is in training plays in eval mode

if hasattr(os, "register_at_fork"):
    # A forked process would wait for ever for the threads of its parent's OpenMP pool.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def heads_function(network: BuiltIn) -> Callable[..., Heads]:
    """The quickest function from observations, and a reader's histories, to `Heads`.

    It keeps no gradients. Several threads may call it, until the weights next change.
    """
    if fused := fuse_policy(network):
        return lambda *seen: Heads(*map(torch.from_numpy, fused.forward(*fused.describe(*seen))))

    @torch.no_grad()
    def heads(*inputs: NDArray[Any]) -> Heads:
        return network.heads(*network.encode(*map(torch.tensor, inputs)))

    return heads


@contextlib.contextmanager
def playing(
    module: nn.Module, capture: str | None = None, fused: FusedRankNet | None = None
) -> Iterator[Callable[..., NDArray[np.float32]]]:
    """A function from observations, cards and any histories to logits, without gradients.

    Only the logits of the cards, which are padded with -1, are sure to be set. The function may
    overwrite the observations. `capture` is the option that a user's module is to be shown.
    A caller that knows the weights to be unchanged may pass the kernels that it has for them.
    """
    if fused := fused or fuse_policy(module):
        yield lambda rows, cards, *more: fused.logits(*fused.describe(rows, *more), cards)
        return
    if is_built_in(module):
        heads = heads_function(module)
        yield lambda rows, _, *history: heads(rows, *history).logits.numpy(force=True)
        return

    def forward(rows: NDArray[np.int16], _: Any, *history: NDArray[Any]) -> NDArray[np.float32]:
        rows[:, fields.STANDINGS :] = 0  # no network trains on a match
        if capture is not None:
            rows[:, fields.TAKE_BEST] = capture == "best"
        return logits_of(module, *map(torch.from_numpy, (rows, *history))).float().numpy(force=True)

    with torch.no_grad(), contextlib.ExitStack() as stack:
        stack.enter_context(_MODE_LOCK)
        if in_training := [each for each in module.modules() if each.training]:
            for each in in_training:
                stack.callback(setattr, each, "training", True)
            module.eval()  # no dropout, and batch norm neither mixes rows nor learns from them
        else:
            stack.close()  # no mode changes, so other threads need not wait
        yield forward


def logits_of(module: nn.Module, observations: Tensor, histories: Tensor | None = None) -> Tensor:
    """Call a user's module on its own device and in its own precision, and check the result."""
    weight = next(module.parameters(), observations)
    # Our networks work out their features before they round them.
    in_own_precision = weight.is_floating_point() and not isinstance(module, BuiltIn)
    inputs = [observations.to(weight.device, weight.dtype if in_own_precision else torch.float32)]
    if histories is not None:
        inputs.append(histories.to(weight.device, torch.int64))
    output = module(*inputs)
    logits = output[0] if isinstance(output, tuple) else output
    if not isinstance(logits, Tensor) or logits.shape != (len(observations), NUM_CARDS):
        given = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(
            f"{name_of(module)} must return logits of shape "
            f"[{len(observations)}, {NUM_CARDS}], alone or first in a tuple, not {given}"
        )
    return logits


def try_network(module: nn.Module, rules: Rules) -> None:
    """Call a module on a few openings, to refuse early one that cannot play or be saved.

    It changes nothing, except that lazy layers get their weights.
    """
    module, games = plain_module(module), tables_of(rules)[0].new_games(3)
    rows = all_rows(games)
    deal_numbered(games, rows, 0, rows)
    observations, masks = observe_rows(games, rows)
    cards = np.where(masks, np.arange(NUM_CARDS), -1).astype(np.int8)
    history = [histories(games, rows)] if reads_history(module) else []
    with torch.random.fork_rng(devices=[]), playing(module) as forward:
        logits = forward(observations, cards, *history)
    if unused := [name for name, each in module.state_dict().items() if is_lazy(each)]:
        raise ValueError(f"{name_of(module)} never calls the lazy layer that holds {unused[0]!r}")
    check_storable(module)
    if name := first_not_finite(module, module.state_dict()):
        raise ValueError(f"{name_of(module)}'s {name!r} holds numbers that are not finite")
    if not np.isfinite(np.where(masks, logits, -np.inf).max(axis=1)).all():
        raise not_finite(module)


def tables_of(rules: Rules) -> list[Table]:
    """A table for each player count that the rules allow."""
    tables = []
    for players in range(2, MAX_PLAYERS + 1):
        with contextlib.suppress(ValueError):  # some card values do not suit every player count
            tables.append(Table(players, rules))
    return tables


def reads_history(module: nn.Module) -> bool:
    return bool(getattr(module, "wants_history", False))


def name_of(module: nn.Module) -> str:
    return type(plain_module(module)).__name__


def not_finite(module: nn.Module) -> ValueError:
    return ValueError(f"the network {name_of(module)} gave logits that are not finite")


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Move an array to a device without waiting for a GPU's queue, which needs pinned memory."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
