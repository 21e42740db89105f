"""One face for the per-rank network, fused or not, and for a user's own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import Rows
from training.agents.network_agent import logits_of
from training.networks.features import describe
from training.networks.fused.layers import Floats
from training.networks.fused.plain import can_fuse
from training.networks.fused.ranks import FusedRanks
from training.networks.rank_net import RankNet
from training.trainer.hardware import Hardware
from training.trainer.ppo.fast_path import Objective
from training.trainer.ppo.minibatches import Run, rows_of
from training.trainer.ppo.optimizer import Gradient, gradient_of
from training.trainer.tasks import results

_ROW_BLOCK = 16  # torch compiles a bfloat16 product anew for each shape, so batches are multiples

Inputs = tuple[Any, Any]  # of a step: its tokens or features, and its grades

# The inputs and the logits of some rows of observations. Only their options' logits are of use.
Decide = Callable[[NDArray[np.int16], NDArray[np.int8], Rows], tuple[Inputs, Floats]]


class Policy:
    """Inputs are encoded once, at the decision, and kept for the update."""

    def __init__(self, module: nn.Module, hardware: Hardware) -> None:
        self.module, self._hardware = module, hardware

    def decider(self) -> Decide:
        """It serves until the weights next change."""
        return self._decide

    def gradient(
        self, inputs: Sequence[Inputs], runs: list[Run], objective: Objective
    ) -> tuple[Gradient, NDArray[np.float64]]:
        """The loss's gradient on a batch, and the sums that the objective reports."""
        rows = rows_of(runs)
        parts = [(inputs[run.step], slice(run.first, run.end)) for run in runs]
        tokens = torch.cat([tokens[:, part] for (tokens, _), part in parts], 1)
        grades = torch.cat([grades[part] for (_, grades), part in parts])
        if self._hardware.dtype == torch.bfloat16:
            padded = _padded(np.arange(len(rows)))
            tokens, grades = tokens[:, padded], grades[padded]
        heads = [each[: len(rows)] for each in self._heads(tokens, grades)]
        outputs = [each.detach().contiguous().cpu().numpy() for each in heads]
        slopes, sums = objective.slopes(rows, len(rows), *outputs)
        products = (
            (head * torch.from_numpy(slope).to(head.device)).sum()
            for head, slope in zip(heads, slopes, strict=False)
        )
        return gradient_of(torch.stack(list(products)).sum(), self.module), sums

    @torch.no_grad()
    def _decide(
        self, observations: NDArray[np.int16], options: NDArray[np.int8], rows: Rows
    ) -> tuple[Inputs, Floats]:
        size = len(rows)
        tokens, grades = self._encode(observations[_padded(rows)])
        logits = self._heads(tokens, grades)[0][:size].contiguous().cpu().numpy()
        return (tokens[:, :size], grades[:size]), logits

    def _encode(self, observations: NDArray[np.int16]) -> tuple[Tensor, Tensor]:
        rows, device = torch.from_numpy(observations), self._hardware.device
        if type(self.module) is RankNet:
            tokens, grades = self.module.encode(rows)
            return tokens.to(self._hardware.dtype), grades
        return rows[None].to(device), torch.empty(len(rows), 0, device=device)

    def _heads(self, tokens: Tensor, grades: Tensor) -> tuple[Tensor, ...]:
        """Logits, and the value and advantages if the network has them."""
        with self._hardware.autocast():
            if type(self.module) is RankNet:
                return self.module.heads(tokens, grades)
            return (logits_of(self.module, tokens[0]).float(),)


class FusedPolicy(Policy):
    module: RankNet

    def decider(self) -> Decide:
        network = FusedRanks(self.module)

        def decide(
            observations: NDArray[np.int16], options: NDArray[np.int8], rows: Rows
        ) -> tuple[Inputs, Floats]:
            inputs = describe(observations.take(rows, 0))
            return inputs, network.logits(*inputs, options.take(rows, 0))

        return decide

    def gradient(
        self, inputs: Sequence[Inputs], runs: list[Run], objective: Objective
    ) -> tuple[Gradient, NDArray[np.float64]]:
        """A run at a time, to stay in the cache, and each with its own sums, for two threads."""
        network, size = FusedRanks(self.module), sum(each.end - each.first for each in runs)

        def work(run: Run) -> tuple[Floats, NDArray[np.float64]]:
            features, grades = (each[run.first : run.end] for each in inputs[run.step])
            outputs, hidden = network.forward(features, grades, keep=True)
            slopes, sums = objective.slopes(run.rows, size, *outputs)
            return network.backward(features, grades, hidden, slopes), sums

        parts = results([self._hardware.submit(work, run) for run in runs])
        gradient = network.by_parameter([found for found, _ in parts])
        by_weight: Gradient = dict(zip(self.module.parameters(), gradient, strict=True))
        return by_weight, np.sum([sums for _, sums in parts], 0)


def _padded(rows: Rows) -> Rows:
    """Repeated to fill whole blocks, of which there is at least one."""
    return np.resize(rows, max(len(rows) + -len(rows) % _ROW_BLOCK, _ROW_BLOCK))


def new_policy(module: nn.Module, hardware: Hardware) -> Policy:
    fused = hardware.may_fuse and can_fuse(module)
    return (FusedPolicy if fused else Policy)(module, hardware)
