"""What the policy and the critic minimise."""

import torch
from torch import Tensor

from training.networks.critic import Critic
from training.trainer.hardware import Hardware
from training.trainer.policy import Policy
from training.trainer.rollout import Decisions, Positions

Report = dict[str, Tensor]

_VALUE_WEIGHT = 0.1  # the policy's own values serve hints and search, and must not crowd it out
_TINY = 1e-12


def policy_loss(
    policy: Policy, batch: Decisions, clip: float, entropy_bonus: float
) -> tuple[Tensor, Report]:
    """PPO's clipped objective, as an expectation over all the options and not one sample of them.

    The critic's advantage weighs every option. What the critic missed is known only for the option
    taken, and enters as in plain PPO.
    """
    logits, value, advantages = policy.heads(batch.tokens, batch.grades)
    legal, cards, old = batch.options >= 0, batch.options.clamp(min=0), batch.probabilities
    log_new = logits.gather(1, cards).masked_fill(~legal, -1e4).log_softmax(1)
    new = log_new.clamp(min=-30).exp()  # smaller numbers are slow to compute with

    weights = (old * batch.advantages).scatter_add(1, batch.picks, batch.surprise)
    ratio = new / old.clamp(min=_TINY)
    clipped = torch.where(weights > 0, ratio > 1 + clip, ratio < 1 - clip)
    gain = (torch.where(clipped, ratio.detach(), ratio) * weights).sum(1).mean()
    entropy = -(new * log_new * legal).sum(1).mean()
    loss = -gain - entropy_bonus * entropy
    if value is not None:
        errors = ((advantages.gather(1, cards) - batch.advantages) * legal).square().sum(1)
        loss = loss + _VALUE_WEIGHT * (errors + (value - batch.value).square()).mean()

    with torch.no_grad():
        return loss, {
            "policy_loss": -gain,
            "entropy": entropy.detach(),
            "kl": (old * (old.clamp(min=_TINY).log() - log_new)).sum(1).mean(),
            "clip_fraction": (old * clipped).sum(1).mean(),
        }


def critic_loss(
    critic: Critic, batch: Positions, hardware: Hardware, *, reads_standing: bool
) -> tuple[Tensor, Report]:
    """The squared error of the positions before and after each flip."""
    with hardware.autocast():
        before, shared, after = critic.group(batch.tokens).split([1, len(batch.tokens) - 2, 1])
    pooled = shared.sum(0, dtype=torch.float32) + torch.cat([before, after])  # [2, M, ...]
    both = critic(pooled.transpose(0, 1), batch.banked if reads_standing else None)
    guess = both.diagonal(0, 1, 2).transpose(1, 2)  # each position's own phase: [M, 2, 4]
    total = batch.weights.sum().clamp(min=_TINY)
    loss = ((guess - batch.targets).square() * batch.weights).sum() / total

    with torch.no_grad():
        mean = (batch.targets * batch.weights).sum() / total
        variance = ((batch.targets - mean).square() * batch.weights).sum() / total
        explained = 1 - loss / variance.clamp(min=_TINY)
        return loss, {"value_loss": loss.detach(), "explained_variance": explained}
