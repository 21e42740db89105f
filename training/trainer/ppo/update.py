"""The gradient steps that follow a rollout: for the policy, the critic, and a reader's beliefs."""

import collections
import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ten_chinese_env.core import all_rows, histories, observe_rows
from training.networks.built_in import is_reader
from training.networks.calling import to_device
from training.networks.critic import Critic
from training.trainer.config import TrainConfig
from training.trainer.hardware import Hardware
from training.trainer.ppo import losses
from training.trainer.ppo.actor import Actor, for_cards
from training.trainer.ppo.batch import Minibatch, by_card, make_batch, minibatches, rows_of
from training.trainer.ppo.losses import Statistics, UserLoss
from training.trainer.ppo.optimizer import Optimizer
from training.trainer.ppo.rollout import Positions, Rollout

# In a run with `init`, the policy's learning rate rises from zero over this share of the budget.
# That gives the critic time to fit the policy.
_WARM_UP = 0.1
# Beliefs are learned from labels, so they need no smaller rate when the policy is only fine-tuned.
_BELIEF_LEARNING_RATE = 0.015
# Beliefs learn from only one decision in this many, because nearby decisions have similar labels.
_BELIEF_STRIDE = 4


class Update:
    """The optimisers, and the loss that each of them descends."""

    def __init__(
        self,
        config: TrainConfig,
        hardware: Hardware,
        actor: Actor,
        critic: Critic,
        user_loss: UserLoss | None = None,
    ) -> None:
        self._config, self._hardware, self._actor, self._critic = config, hardware, actor, critic
        self._user_loss = user_loss
        self._reader = actor.network if is_reader(actor.network) else None
        policy = self._reader.policy if self._reader else actor.network
        loss = f"the loss {user_loss.name}" if user_loss else "the loss"
        blamed = f"{loss} for the network {type(actor.network).__name__}"
        self.optimizers = {
            "policy": Optimizer(policy, hardware, blamed),
            "critic": Optimizer(critic, hardware, "the critic's loss"),
        }
        if self._reader:
            self.optimizers["belief"] = Optimizer(self._reader.hands, hardware, "the belief loss")
        # The float32 kernels are quicker than torch's lower precision.
        has_kernels = not hardware.dtype_required and critic.fused(torch.float32)
        self.critic_dtype = torch.float32 if has_kernels else hardware.dtype

    def __call__(
        self, rollout: Rollout, progress: float, generator: np.random.Generator
    ) -> dict[str, float]:
        """Returns the means of the steps' statistics. `progress` is the budget's spent share."""
        config = self._config
        learning_rate = config.learning_rate * (1 - progress)
        warm_up = min(progress / _WARM_UP, 1) if config.init else 1
        bonus = config.entropy_start + progress * (config.entropy_end - config.entropy_start)

        def descend(
            name: str,
            loss_of: Callable[[Minibatch], tuple[Tensor, Statistics]],
            rate: float,
            sizes: Sequence[int] = rollout.sizes,
            generator: np.random.Generator = generator,
        ) -> list[Statistics]:
            steps = []
            for minibatch in minibatches(sizes, config, generator):
                # A worker with an empty minibatch still takes the step that the others take.
                loss, statistics = loss_of(minibatch) if minibatch else (None, {})
                self.optimizers[name].step(loss, rate, config.weight_decay)
                steps.append(statistics)
            return steps

        policy_loss = functools.partial(self.policy_loss, rollout, bonus)
        belief_loss = functools.partial(self._belief_loss, rollout)
        critic_loss = functools.partial(self._critic_loss, rollout.positions)
        positions = [tokens.shape[1] for tokens in rollout.positions.tokens]
        # The networks share no weights, so another thread can update the critic meanwhile.
        critic_task = self._hardware.submit(
            descend, "critic", critic_loss, learning_rate, positions, generator.spawn(1)[0]
        )
        steps = descend("policy", policy_loss, learning_rate * warm_up)
        if self._reader:
            steps += descend("belief", belief_loss, _BELIEF_LEARNING_RATE * (1 - progress))
        steps += critic_task.result()
        for optimizer in self.optimizers.values():
            optimizer.require_finite()
        return _means(steps) | {"learning_rate": learning_rate}

    def policy_loss(
        self, rollout: Rollout, entropy_bonus: float, minibatch: Minibatch
    ) -> tuple[Tensor, Statistics]:
        """PPO's loss or the user's, plus the loss of a built-in network's value heads."""
        device = self._hardware.device
        batch, cards = make_batch(rollout, minibatch, self._config.clip, entropy_bonus, device)
        # A user's loss needs the logits of all cards, and PPO's only those of the options.
        wanted = None if self._user_loss else cards
        outputs = self._actor.outputs(rollout, minibatch, batch, wanted)
        logits, *value_heads = for_cards(outputs, cards) if self._user_loss else outputs
        terms = losses.ppo_terms(logits, batch)
        loss, statistics = terms.loss, losses.ppo_statistics(terms, batch)
        if self._user_loss:
            loss = self._user_loss(outputs[0], by_card(batch, cards))
            statistics["loss"] = loss.detach()
        if value_heads:
            value, advantages = value_heads
            loss = loss + losses.value_head_loss(value, advantages, batch)
        return loss, statistics

    def _critic_loss(self, positions: Positions, minibatch: Minibatch) -> tuple[Tensor, Statistics]:
        spans = [positions.tokens[span.step][:, span.first : span.end] for span in minibatch]
        rows = rows_of(minibatch)
        arrays = np.concatenate(spans, 1), *(each[rows] for each in positions[1:])
        tokens, banked, targets, weights = (to_device(a, self._hardware.device) for a in arrays)
        # The margin still to come does not depend on the points already won. The chance of a win,
        # or of reaching par, does.
        points = None if self._config.reward == "margin" else banked
        values = self._critic.before_and_after_flip(tokens.to(self.critic_dtype), points)
        return losses.critic_loss(values, targets, weights)

    def _belief_loss(self, rollout: Rollout, minibatch: Minibatch) -> tuple[Tensor, Statistics]:
        assert self._reader
        parts = [
            rollout.games[span.step][
                rollout.rows[span.step][span.first : span.end : _BELIEF_STRIDE]
            ]
            for span in minibatch
        ]
        games = np.concatenate(parts, dtype=parts[0].dtype)
        rows = all_rows(games)
        arrays = observe_rows(games, rows)[0], histories(games, rows), losses.true_places(games)
        *inputs, places = (to_device(each, self._hardware.device) for each in arrays)
        return losses.belief_loss(self._reader.beliefs(*inputs), places)


def _means(steps: list[Statistics]) -> dict[str, float]:
    values = collections.defaultdict(list)
    for statistics in steps:
        for name, value in statistics.items():
            values[name].append(float(value))
    return {name: sum(each) / len(each) for name, each in values.items()}
