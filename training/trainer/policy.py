"""One face for the per-rank network and for a user's own, as the trainer calls them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core.arrays import Rows
from training.agents.network_agent import logits_of
from training.networks.rank_net import RankNet
from training.trainer.hardware import Hardware

ROW_BLOCK = 16  # torch compiles a bfloat16 product anew for each shape, so batches are multiples


class Policy:
    """Inputs are encoded once, at the decision, and kept for the update.

    They are a pair of tensors, with the batch in dimension 1 of the first and 0 of the second.
    """

    def __init__(self, module: nn.Module, hardware: Hardware) -> None:
        self.module, self._hardware = module, hardware

    def _encode(self, observations: NDArray[np.int16]) -> tuple[Tensor, Tensor]:
        rows = torch.from_numpy(observations)
        if type(self.module) is RankNet:
            tokens, grades = self.module.encode(rows)
            return tokens.to(self._hardware.dtype), grades
        return rows[None].to(self._hardware.device), torch.empty(
            len(rows), 0, device=self._hardware.device
        )

    def heads(self, tokens: Tensor, grades: Tensor) -> tuple[Tensor, Any, Any]:
        """Logits, and the value and advantages if the network has them."""
        with self._hardware.autocast():
            if type(self.module) is RankNet:
                return self.module.heads(tokens, grades)
            return logits_of(self.module, tokens[0]).float(), None, None

    @torch.no_grad()
    def decide(
        self, observations: NDArray[np.int16], rows: Rows
    ) -> tuple[tuple[Tensor, Tensor], NDArray[np.float32]]:
        """The inputs and the logits of some rows."""
        size = len(rows)
        padded = np.zeros(max(size + -size % ROW_BLOCK, ROW_BLOCK), np.int64)
        padded[:size] = rows
        tokens, grades = self._encode(observations[padded])
        logits = self.heads(tokens, grades)[0][:size].contiguous().cpu().numpy()
        return (tokens[:, :size], grades[:size]), logits
