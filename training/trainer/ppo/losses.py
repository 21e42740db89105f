"""The losses: PPO (Schulman et al., 2017) for the policy, and regression for the critic.

This PPO differs from the usual one in one way. The critic sees all hands and values every legal
action, so the clipped surrogate is an expectation over all of them, not an estimate from the one
that was taken. The action taken also gets a correction, which the code calls the TD error: its
lambda-return minus the critic's Q(s, a).

The unit of values and advantages is 1/21 of the deck's total points. That is 10 points in the
standard two-player game, and it keeps their size near 1. They are not normalised again here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ten_chinese_env.core import MAX_PLAYERS, NUM_CARDS, Games, all_rows
from training.trainer.names import code_name, settings_digest
from training.trainer.ppo.batch import Batch
from training.trainer.ppo.optimizer import diverged

Loss = Callable[[Tensor, Batch], Tensor]
Statistics = dict[str, Tensor]  # they stay tensors in an update, as reading one waits for a GPU

_VALUE_WEIGHT = 0.1  # the value heads serve hints and search, and must not crowd out the policy
_MASKED_LOGIT, _TINY = -1e9, 1e-12


class PPOTerms(NamedTuple):
    """PPO's loss and its parts, for B decisions and the A columns of their batch."""

    loss: Tensor
    unclipped: Tensor  # [B, A] the surrogate, action by action
    excess: Tensor  # [B, A] what clipping takes off it
    entropy: Tensor  # the mean
    log_probabilities: Tensor  # [B, A]


def ppo_terms(logits: Tensor, batch: Batch) -> PPOTerms:
    # On a CPU, a softmax over so few actions is 20 times as quick down columns as along rows.
    columns = logits.T.masked_fill(~batch.action_masks.T, _MASKED_LOGIT)
    probabilities, log_probabilities = columns.softmax(0).T, columns.log_softmax(0).T
    ratios = probabilities / batch.probabilities.clamp(min=_TINY)
    # Each advantage is weighted by its action's old probability. The action taken also gets its TD
    # error, with no weight, because it was drawn with that probability.
    weights = batch.probabilities * batch.advantages
    weights.scatter_add_(1, batch.actions[:, None], batch.td_errors[:, None])
    unclipped = ratios * weights
    clipped = ratios.detach().clamp(1 - batch.clip, 1 + batch.clip) * weights
    # `unclipped - excess` is PPO's minimum of the two, and has a much quicker backward pass.
    excess = (unclipped - clipped).relu()
    entropy = (probabilities * log_probabilities).sum() / -len(logits)
    loss = (excess.T - unclipped.T).sum() / len(logits) - batch.entropy_bonus * entropy
    return PPOTerms(loss, unclipped, excess, entropy, log_probabilities)


def ppo_loss(logits: Tensor, batch: Batch) -> Tensor:
    """The policy's loss, a scalar, from logits [B, 52] that are not yet masked.

    `batch` is what the trainer passes to a `loss=`; docs/own-method.md lists its fields.
    """
    return ppo_terms(logits, batch).loss


@torch.no_grad()
def ppo_statistics(terms: PPOTerms, batch: Batch) -> Statistics:
    """Return the figures for the log.

    `policy_loss` is minus the unclipped surrogate. `kl` is KL(old || new). `clip_fraction` is the
    old policy's total probability of the actions whose terms were clipped.
    """
    old = batch.probabilities
    return {
        "policy_loss": -terms.unclipped.sum() / len(old),
        "entropy": terms.entropy.detach(),
        "kl": (old * (old.clamp(min=_TINY).log() - terms.log_probabilities)).sum() / len(old),
        "clip_fraction": (old * terms.excess.sign()).sum() / len(old),
    }


def value_head_loss(value: Tensor, advantages: Tensor, batch: Batch) -> Tensor:
    """A built-in network also learns to predict the returns and the critic's advantages."""
    errors = ((batch.advantages - advantages) * batch.action_masks).T.flatten()
    errors = torch.cat([errors, value - batch.returns])
    return errors.dot(errors) * (_VALUE_WEIGHT / len(value))


def critic_loss(values: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Statistics]:
    """The weighted squared error. All three are [positions, before and after the flip, seats]."""
    total = weights.sum().clamp(min=_TINY)
    loss = ((values - targets).square() * weights).sum() / total
    mean = (targets * weights).sum() / total
    variance = (((targets - mean).square() * weights).sum() / total).clamp(min=_TINY)
    return loss, {"value_loss": loss.detach(), "explained_variance": 1 - loss.detach() / variance}


def belief_loss(beliefs: Tensor, places: Tensor) -> tuple[Tensor, Statistics]:
    """Return the cross-entropy, in nats, of a `Reader` network's guesses at the unseen cards.

    `beliefs` [B, 4, 52] gives each card's probability of being in each opponent's hand or in the
    stock. `places` [B, 52] says where it really is; see `true_places`.
    """
    unseen = beliefs.detach().sum(1)  # This is 1 for an unseen card, and 0 for any other.
    log_likelihood = beliefs.gather(1, places[:, None])[:, 0].clamp(min=1e-9).log()
    loss = -(log_likelihood * unseen).sum() / unseen.sum().clamp(min=1)
    return loss, {"belief_loss": loss.detach()}


def true_places(games: Games) -> NDArray[np.int64]:
    """The labels for `belief_loss`, [B, 52]. They are never an input of the network.

    A card is labelled 0 to 2 if the player 1 to 3 places after the mover holds it, and otherwise 3.
    """
    players, found = games["players"], np.full((len(games), NUM_CARDS), MAX_PLAYERS - 1)
    for place in range(1, MAX_PLAYERS):
        hands = games["hands"][all_rows(games), (games["seat"] + place) % players]
        found[((hands * (place < players))[:, None] >> np.arange(NUM_CARDS)) & 1 == 1] = place - 1
    return found


class UserLoss:
    """A user's loss function, with its name and with checks on what it returns."""

    def __init__(self, function: Any) -> None:
        if not callable(function) or isinstance(function, type):
            raise ValueError(f"loss must be a function of logits and a batch, not {function!r:.60}")
        self._function, self.name = function, code_name(function)

    def full_name(self) -> str:
        """Its name, with the digest of its present settings."""
        return self.name + settings_digest(self._function)

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        # It gets a copy, which it may mask in place.
        loss = self._function(logits.clone(), batch)
        if not isinstance(loss, Tensor) or loss.ndim:
            given = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ValueError(f"the loss {self.name} must return a scalar tensor, not {given}")
        if loss.is_cpu and not loss.isfinite():  # on a GPU the optimiser checks, without waiting
            if not logits[batch.action_masks].isfinite().all():
                raise diverged(f"the network gave the loss {self.name} logits that are not finite")
            advice = "Mask logits with -1e9 and not with -inf, and clamp probabilities before a log"
            raise diverged(f"the loss {self.name} is not finite", advice)
        if not loss.requires_grad:
            raise ValueError(f"the loss {self.name} has no gradient: is it made from the logits?")
        return loss
