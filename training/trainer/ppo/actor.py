"""The policy network in training, run by torch: a built-in one, or a user's own module."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import NUM_CARDS, Games, Rows, histories
from training.agents.network_agent import logits_of, not_finite, reads_history
from training.networks.built_in import is_built_in
from training.networks.checkpoints import plain_module
from training.networks.devices import to_device
from training.networks.reader import Reader
from training.trainer.hardware import Hardware
from training.trainer.ppo.optimizer import diverged

_ROW_BLOCK = 16  # torch compiles a bfloat16 product anew for each shape, so batches are multiples

Inputs = tuple[NDArray[np.generic], ...]  # a step's features, kept for the update; a row a decision

# From a step's games, observations, options and the rows that have a choice, to those rows' inputs
# and logits [rows, 52]. Only the logits of the options need be set.
Decide = Callable[
    [Games, NDArray[np.int16], NDArray[np.int8], Rows], tuple[Inputs, NDArray[np.float32]]
]


class Actor:
    def __init__(self, module: nn.Module, hardware: Hardware) -> None:
        """`module` may come from `torch.compile`; `network` is then the module inside it."""
        self.network = plain_module(module)
        self.reads_history = reads_history(self.network)
        self._module, self._hardware = module, hardware

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Logits [B, 52], not masked. A built-in network also gives the rest of its `Heads`."""
        if is_built_in(self.network):
            return self.heads(*self.network.encode(*inputs))
        with self._hardware.autocast():
            return (logits_of(self._module, *map(_padded, inputs)).float()[: len(inputs[0])],)

    def heads(self, tokens: Tensor, cheapness: Tensor) -> tuple[Tensor, ...]:
        """For a built-in network, from what its `encode` gave."""
        assert is_built_in(self.network)
        with self._hardware.autocast():
            heads = self.network.heads(_padded(tokens, dim=1), _padded(cheapness))
        return tuple(each[: len(cheapness)] for each in heads)

    @torch.no_grad()
    def decide(
        self, games: Games, observations: NDArray[np.int16], options: NDArray[np.int8], rows: Rows
    ) -> tuple[Inputs, NDArray[np.float32]]:
        if not len(rows):
            return (), np.empty((0, NUM_CARDS), np.float32)
        arrays: list[NDArray[Any]] = [observations[rows]]
        if self.reads_history:
            arrays.append(histories(games, rows))
        inputs = [to_device(each, self._hardware.device) for each in arrays]
        kept: Inputs = ()
        # A CPU reads the hands too slowly to do so again in the update.
        if type(self.network) is Reader and inputs[0].is_cpu:
            tokens, cheapness = self.network.encode(*inputs)
            kept = tokens.numpy().swapaxes(0, 1), cheapness.numpy()
            outputs = self.heads(tokens, cheapness)
        else:
            outputs = self(*inputs)
        logits, cards = outputs[0].contiguous().cpu().numpy(), options[rows]
        if not np.isfinite(np.take_along_axis(logits, cards, 1)[cards >= 0]).all():
            raise diverged(str(not_finite(self.network)))
        return kept, logits


def _padded(rows: Tensor, dim: int = 0) -> Tensor:
    size = rows.shape[dim]
    repeated = torch.arange(-size % _ROW_BLOCK, device=rows.device) % size
    return torch.cat([rows, rows.index_select(dim, repeated)], dim) if len(repeated) else rows
