"""What the critic minimises."""

import numpy as np
import torch
from torch import Tensor

from training.networks.critic import Critic
from training.trainer.ppo.minibatches import Run, rows_of
from training.trainer.ppo.rollout import Positions

_TINY = 1e-12


def critic_loss(
    critic: Critic,
    positions: Positions,
    runs: list[Run],
    dtype: torch.dtype,
    *,
    reads_standing: bool,
) -> tuple[Tensor, dict[str, float]]:
    """The squared error of a batch's positions before and after each flip, and a report."""
    parts, rows = (
        [positions.tokens[each.step][:, each.first : each.end] for each in runs],
        rows_of(runs),
    )
    tokens = torch.from_numpy(np.concatenate(parts, 1)).to(critic.head.weight.device, dtype)
    banked, targets, weights = (
        torch.from_numpy(each[rows]).to(tokens.device) for each in positions[1:]
    )
    before, shared, after = critic.read(tokens).split([1, len(tokens) - 2, 1])
    pooled = shared.sum(0) + torch.cat([before, after])  # [2, M, ...]
    both = critic(pooled.transpose(0, 1), banked if reads_standing else None)
    guess = both.diagonal(0, 1, 2).transpose(1, 2)  # each position's own phase: [M, 2, 4]
    total = weights.sum().clamp(min=_TINY)
    loss = ((guess - targets).square() * weights).sum() / total

    mean = (targets * weights).sum() / total
    variance = max((((targets - mean).square() * weights).sum() / total).item(), _TINY)
    return loss, {"value_loss": loss.item(), "explained_variance": 1 - loss.item() / variance}
