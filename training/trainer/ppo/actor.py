"""The policy network in training, run by torch: a `RankNet`, or a user's own module."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import NUM_CARDS, Rows
from training.agents.network_agent import logits_of
from training.networks.checkpoints import plain_module
from training.networks.rank_net import RankNet
from training.trainer.hardware import Hardware

_ROW_BLOCK = 16  # torch compiles a bfloat16 product anew for each shape, so batches are multiples

Inputs = tuple[NDArray[np.generic], ...]  # what the update needs of a step, a row for each decision

# From a step's observations, its options and the rows that have a choice, to those rows' inputs and
# logits [rows, 52]. Only the logits of the options need be set.
Decide = Callable[[NDArray[np.int16], NDArray[np.int8], Rows], tuple[Inputs, NDArray[np.float32]]]


class Actor:
    def __init__(self, module: nn.Module, hardware: Hardware) -> None:
        """`module` may come from `torch.compile`; `network` is then the module inside it."""
        self.network = plain_module(module)
        self._module, self._hardware = module, hardware

    def __call__(self, observations: Tensor) -> tuple[Tensor, ...]:
        """Logits [B, 52], not masked. A `RankNet` also gives the rest of its `Heads`."""
        size = len(observations)
        if padding := -size % _ROW_BLOCK:
            observations = torch.cat([observations, observations[torch.arange(padding) % size]])
        outputs: tuple[Tensor, ...]
        with self._hardware.autocast():
            if type(self.network) is RankNet:
                outputs = self.network.heads(*self.network.encode(observations))
            else:
                outputs = (logits_of(self._module, observations).float(),)
        return tuple(each[:size] for each in outputs)

    @torch.no_grad()
    def decide(
        self, observations: NDArray[np.int16], options: NDArray[np.int8], rows: Rows
    ) -> tuple[Inputs, NDArray[np.float32]]:
        seen = observations[rows]
        if not len(rows):
            return (seen,), np.empty((0, NUM_CARDS), np.float32)
        return (seen,), self(torch.from_numpy(seen))[0].contiguous().cpu().numpy()
