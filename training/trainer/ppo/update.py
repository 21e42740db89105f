"""The update: PPO (Schulman et al., 2017) for the policy, and regression for the critic.

It differs from the usual PPO in one way. The critic sees all hands and values every legal action,
so the clipped surrogate is an expectation over all of them, not an estimate from the one taken.
Only what the critic missed, the TD error, is known for that action alone.

Values and advantages are in 21sts of the deck's points, which is 10 points in the standard game and
keeps them near 1. They are not normalised again here.

On a CPU a `RankNet` gets the same gradient from the kernels in `fast_path.py`. Change both.
"""

import collections
import threading
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.networks.built_in import is_reader
from training.networks.critic import Critic
from training.networks.reader import Reader
from training.trainer.config import TrainConfig
from training.trainer.hardware import Hardware
from training.trainer.ppo.actor import Actor
from training.trainer.ppo.batch import Batch, make_batch
from training.trainer.ppo.beliefs import BELIEF_LEARNING_RATE, belief_gradient
from training.trainer.ppo.fast_path import FastPath
from training.trainer.ppo.minibatches import Minibatch, minibatches
from training.trainer.ppo.optimizer import Gradient, Optimizer, gradient_of
from training.trainer.ppo.own_loss import OwnLoss
from training.trainer.ppo.rollout import Rollout

VALUE_WEIGHT = 0.1  # a network's value heads serve hints and search; they must not crowd out play
_WARM_UP = 0.1  # of the budget, with `init`: the policy waits for the critic to fit it
_MASKED_LOGIT, _TINY = -1e9, 1e-12

Statistics = dict[str, float]
# One step's statistics. They stay tensors until the update ends, as reading one waits for a GPU.
Report = dict[str, Any]


class Terms(NamedTuple):
    """The parts of PPO's objective."""

    unclipped: Tensor  # [B, 52] the surrogate, action by action
    clipped: Tensor  # [B, 52]
    entropy: Tensor  # [B]
    log_probabilities: Tensor  # [B, 52]


def ppo_terms(logits: Tensor, batch: Batch) -> Terms:
    logits = logits.masked_fill(~batch.action_masks, _MASKED_LOGIT)
    # Not `log_probabilities.exp()`, which is many times slower on the masked entries.
    probabilities, log_probabilities = logits.softmax(1), logits.log_softmax(1)
    ratios = probabilities / batch.probabilities.clamp(min=_TINY)
    # Each advantage is weighted by its action's old probability. The action taken also gets its TD
    # error, unweighted: it was drawn with that probability.
    weights = (batch.probabilities * batch.advantages).scatter_add(
        1, batch.actions[:, None], batch.td_errors[:, None]
    )
    return Terms(
        unclipped=ratios * weights,
        clipped=ratios.clamp(1 - batch.clip, 1 + batch.clip) * weights,
        entropy=-(probabilities * log_probabilities).sum(1),
        log_probabilities=log_probabilities,
    )


def ppo_loss(logits: Tensor, batch: Batch) -> Tensor:
    """The policy's loss, a scalar, from logits [B, 52] that are not yet masked."""
    terms = ppo_terms(logits, batch)
    surrogate = torch.minimum(terms.unclipped, terms.clipped).sum(1)
    return -(surrogate + batch.entropy_bonus * terms.entropy).mean()


def value_head_loss(value: Tensor, advantages: Tensor, batch: Batch) -> Tensor:
    """A built-in network also learns to predict the returns and the critic's advantages."""
    advantage_errors = (advantages - batch.advantages) * batch.action_masks
    return ((value - batch.returns).square() + advantage_errors.square().sum(1)).mean()


def policy_gradient(
    actor: Actor,
    batch: Batch,
    own_loss: OwnLoss | None = None,
    encoded: tuple[Tensor, Tensor] | None = None,
) -> tuple[Gradient, Report]:
    """`encoded` is what the network's `encode` gave for the batch, if the rollout kept that."""
    if encoded:
        logits, *value_heads = actor.heads(*encoded)
    else:
        histories = [batch.histories] if actor.reads_history else []
        logits, *value_heads = actor(batch.observations, *histories)
    statistics = _policy_statistics(logits.detach(), batch)
    loss = (own_loss or ppo_loss)(logits, batch)
    if own_loss:
        statistics["loss"] = loss.detach()
    if value_heads:
        value, advantages = value_heads
        loss = loss + VALUE_WEIGHT * value_head_loss(value, advantages, batch)
    return gradient_of(loss, actor.network), statistics


def critic_gradient(
    critic: Critic, tokens: Tensor, banked: Tensor | None, targets: Tensor, weights: Tensor
) -> tuple[Gradient, Report]:
    """Weighted squared error of each seat's value, before and after each flip.

    `tokens` are the positions as the critic reads them, and `banked` each seat's points so far.
    `targets` and `weights` are [positions, before and after, seats].
    """
    values = critic.before_and_after_flip(tokens, banked)
    total = weights.sum().clamp(min=_TINY)
    loss = ((values - targets).square() * weights).sum() / total

    mean = (targets * weights).sum() / total
    variance = (((targets - mean).square() * weights).sum() / total).clamp(min=_TINY)
    statistics = {"value_loss": loss.detach(), "explained_variance": 1 - loss.detach() / variance}
    return gradient_of(loss, critic), statistics


class Update:
    """The networks' optimisers, and the gradient steps that follow a rollout."""

    def __init__(
        self,
        config: TrainConfig,
        hardware: Hardware,
        actor: Actor,
        critic: Critic,
        own_loss: OwnLoss | None = None,
    ) -> None:
        self._config, self._hardware, self._actor, self._critic = config, hardware, actor, critic
        self._own_loss = own_loss
        loss = f"the loss {own_loss.name}" if own_loss else "the loss"
        blamed = f"{loss} for the network {type(actor.network).__name__}"
        self._reader = actor.network if is_reader(actor.network) else None
        policy = self._reader.policy if self._reader else actor.network
        self.optimizers = {
            "policy": Optimizer(policy, hardware, blamed),
            "critic": Optimizer(critic, hardware, "the critic's loss"),
        }
        if self._reader:
            self.optimizers["belief"] = Optimizer(self._reader.hands, hardware, "the belief loss")
        self.fast_path = FastPath.of(actor.network, hardware)
        self.critic_dtype = (
            hardware.dtype if hardware.dtype_required else critic.quickest_dtype(hardware.dtype)
        )

    def __call__(
        self, rollout: Rollout, progress: float, generator: np.random.Generator
    ) -> Statistics:
        """`progress` is the share of the run's budget that is spent."""
        config, cancelled = self._config, threading.Event()
        learning_rate = config.learning_rate * (1 - progress)
        warm_up = min(progress / _WARM_UP, 1) if config.init else 1
        bonus = config.entropy_start + progress * (config.entropy_end - config.entropy_start)

        # The networks share no weights, so another thread can update the critic meanwhile.
        critic_task = self._hardware.submit(
            self._update_critic, rollout, learning_rate, generator.spawn(1)[0], cancelled
        )
        try:
            reports = self._update_policy(rollout, learning_rate * warm_up, bonus, generator)
            if self._reader:
                rate = BELIEF_LEARNING_RATE * (1 - progress)
                reports += self._update_beliefs(self._reader, rollout, rate, generator)
            reports += critic_task.result()
        finally:
            cancelled.set()  # after an error, nobody should wait for the critic's remaining steps
        for optimizer in self.optimizers.values():
            optimizer.require_finite()
        return _means(reports) | {"learning_rate": learning_rate}

    def update_running_statistics(self, rollout: Rollout, generator: np.random.Generator) -> None:
        """Between updates, a layer such as batch norm learns from the last rollout."""
        sizes, device = [len(rows) for rows in rollout.rows], self._hardware.device
        parts = filter(None, minibatches(sizes, self._config, generator))
        batches = (make_batch(rollout, part, 0, 0, device) for part in parts)
        self._actor.update_running_statistics(
            [each.observations, each.histories][: 1 + self._actor.reads_history] for each in batches
        )

    def _update_policy(
        self,
        rollout: Rollout,
        learning_rate: float,
        entropy_bonus: float,
        generator: np.random.Generator,
    ) -> list[Report]:
        config, reports = self._config, []
        sizes = [len(rows) for rows in rollout.rows]
        for minibatch in minibatches(sizes, config, generator):  # for all the epochs
            gradient: Gradient
            statistics: Report
            if not minibatch:  # under torchrun, this worker still takes the step that the others do
                gradient, statistics = {}, {}
            else:
                gradient, statistics = self._gradient_for(rollout, minibatch, entropy_bonus)
            self.optimizers["policy"].step(gradient, learning_rate, config.weight_decay)
            reports.append(statistics)
        return reports

    def _gradient_for(
        self, rollout: Rollout, minibatch: Minibatch, entropy_bonus: float
    ) -> tuple[Gradient, Report]:
        """The policy's gradient, by autograd or, where they serve the network, by kernels."""
        own_loss, data = self._own_loss, (rollout, minibatch, self._config.clip, entropy_bonus)
        if not self.fast_path:
            kept = is_reader(self._actor.network) and self._hardware.device.type == "cpu"
            encoded = rollout.reader_inputs(minibatch) if kept else None
            batch = make_batch(*data, self._hardware.device)
            return policy_gradient(self._actor, batch, own_loss, encoded)
        self.fast_path.refresh()  # the weights have changed since the last step
        if not own_loss:
            return self.fast_path.gradient(*data, VALUE_WEIGHT)
        batch = make_batch(*data, self._hardware.device)
        return self.fast_path.gradient(*data, VALUE_WEIGHT, lambda logits: own_loss(logits, batch))

    def _update_beliefs(
        self, reader: Reader, rollout: Rollout, learning_rate: float, generator: np.random.Generator
    ) -> list[Report]:
        config, reports = self._config, []
        for minibatch in minibatches([len(rows) for rows in rollout.rows], config, generator):
            gradient, statistics = belief_gradient(reader, rollout, minibatch)
            self.optimizers["belief"].step(gradient, learning_rate, config.weight_decay)
            reports.append(statistics)
        return reports

    def _update_critic(
        self,
        rollout: Rollout,
        learning_rate: float,
        generator: np.random.Generator,
        cancelled: threading.Event,
    ) -> list[Report]:
        config, positions, reports = self._config, rollout.positions, []
        sizes = [tokens.shape[1] for tokens in positions.tokens]
        for minibatch in minibatches(sizes, config, generator):
            if cancelled.is_set():
                break
            gradient: Gradient
            statistics: Report
            if not minibatch:
                gradient, statistics = {}, {}
            else:
                device = self._hardware.device
                tokens, banked, targets, weights = positions.tensors(minibatch, device)
                # The points so far matter only to a reward that is not their sum.
                points = None if config.reward == "margin" else banked
                tokens = tokens.to(self.critic_dtype)
                gradient, statistics = critic_gradient(
                    self._critic, tokens, points, targets, weights
                )
            self.optimizers["critic"].step(gradient, learning_rate, config.weight_decay)
            reports.append(statistics)
        return reports


def _policy_statistics(logits: Tensor, batch: Batch) -> Report:
    """`policy_loss` is the unclipped surrogate; `clip_fraction` the probability that is clipped."""
    unclipped, clipped, entropy, log_probabilities = ppo_terms(logits, batch)
    old = batch.probabilities
    return {
        "policy_loss": -unclipped.sum(1).mean(),
        "entropy": entropy.mean(),
        "kl": (old * (old.clamp(min=_TINY).log() - log_probabilities)).sum(1).mean(),
        "clip_fraction": (old * (clipped < unclipped)).sum(1).mean(),
    }


def _means(reports: list[Report]) -> Statistics:
    values = collections.defaultdict(list)
    for report in reports:
        for name, value in report.items():
            values[name].append(float(value))
    return {name: sum(each) / len(each) for name, each in values.items()}
