"""The policy network in training, run by torch: a `RankNet`, or a user's own module."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import NUM_CARDS, Games, Rows, histories
from training.agents.network_agent import logits_of, not_finite, reads_history
from training.networks.checkpoints import plain_module
from training.networks.rank_net import RankNet
from training.trainer.hardware import Hardware
from training.trainer.ppo.optimizer import diverged

_ROW_BLOCK = 16  # torch compiles a bfloat16 product anew for each shape, so batches are multiples

Inputs = tuple[NDArray[np.generic], ...]  # what the fast path keeps of a step, a row a decision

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
        """Logits [B, 52], not masked. A `RankNet` also gives the rest of its `Heads`."""
        size = len(inputs[0])
        if padding := -size % _ROW_BLOCK:
            inputs = tuple(torch.cat([each, each[torch.arange(padding) % size]]) for each in inputs)
        outputs: tuple[Tensor, ...]
        with self._hardware.autocast():
            if type(self.network) is RankNet:
                outputs = self.network.heads(*self.network.encode(inputs[0]))
            else:
                outputs = (logits_of(self._module, *inputs).float(),)
        return tuple(each[:size] for each in outputs)

    @torch.no_grad()
    def decide(
        self, games: Games, observations: NDArray[np.int16], options: NDArray[np.int8], rows: Rows
    ) -> tuple[Inputs, NDArray[np.float32]]:
        if not len(rows):
            return (), np.empty((0, NUM_CARDS), np.float32)
        inputs = [observations[rows], *([histories(games, rows)] if self.reads_history else [])]
        logits = self(*map(torch.from_numpy, inputs))[0].contiguous().cpu().numpy()
        cards = options[rows]
        if not np.isfinite(np.take_along_axis(logits, cards, 1)[cards >= 0]).all():
            raise diverged(str(not_finite(self.network)))
        return (), logits
