"""The policy network in training, run by torch: a built-in one, or a user's own module."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import NUM_CARDS, Games, Rows, histories
from training.networks.built_in import is_built_in, is_reader
from training.networks.calling import logits_of, not_finite, reads_history, to_device
from training.networks.checkpoints import plain_module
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
        with self._hardware.autocast(built_in=False):
            return (logits_of(self._module, *map(_padded, inputs)).float()[: len(inputs[0])],)

    def heads(self, tokens: Tensor, cheapness: Tensor) -> tuple[Tensor, ...]:
        """For a built-in network, from what its `encode` gave."""
        assert is_built_in(self.network)
        dtype = next(self.network.parameters()).dtype
        with self._hardware.autocast():
            heads = self.network.heads(
                _padded(tokens.to(dtype), dim=1), _padded(cheapness.to(dtype))
            )
        return tuple(each[: len(cheapness)].float() for each in heads)

    @contextlib.contextmanager
    def eval_mode(self) -> Iterator[None]:
        """Switch off dropout and hold running statistics still, for a rollout and its update.

        PPO compares the update's probabilities with the rollout's, so only a gradient step may
        change them.
        """
        with contextlib.ExitStack() as stack:
            stack.callback(self.network.train)
            for layer in self.network.eval().modules():
                if isinstance(layer, nn.RNNBase):  # cuDNN has its gradient only in training mode
                    stack.callback(setattr, layer, "dropout", layer.dropout)
                    layer.train().dropout = 0.0
            yield

    @torch.no_grad()
    def update_running_statistics(self, batches: Iterable[list[Tensor]]) -> None:
        """Show inputs to the layers that keep buffers, such as batch norm, in training mode."""
        if not list(self.network.buffers()):
            return
        for layer in self.network.train().modules():
            layer.training &= any(True for _ in layer.buffers(recurse=False))
        for inputs in batches:
            self(*inputs)
        self.network.train()
        if self._hardware.workers > 1:  # only the leader's are saved
            leaders = self._hardware.from_leader([each.cpu() for each in self.network.buffers()])
            for mine, theirs in zip(self.network.buffers(), leaders, strict=True):
                mine.copy_(theirs)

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
        if is_reader(self.network) and inputs[0].is_cpu:
            tokens, cheapness = self.network.encode(*inputs)
            kept = tokens.float().numpy().swapaxes(0, 1), cheapness.float().numpy()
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
