"""One worker's iteration: play a rollout, work out its targets, and update both networks."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.core import NO_CARD, REWARDS, Rows, all_rows, histories, observe_rows
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.support.tasks import results
from training.agents.network_agent import NetworkAgent
from training.networks.checkpoints import plain_weights
from training.networks.critic import Critic
from training.networks.fused import FusedCritic
from training.trainer.config import TrainConfig
from training.trainer.hardware import Hardware
from training.trainer.ppo.actor import Actor
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.batch import make_batch, minibatches
from training.trainer.ppo.losses import UserLoss
from training.trainer.ppo.optimizer import diverged
from training.trainer.ppo.rollout import (
    EvaluatedStep,
    Step,
    assemble,
    keep_what_happened,
    play_step,
)
from training.trainer.ppo.update import Update


class Counts(NamedTuple):
    deals: int  # that ended
    decisions: int  # that the policy learned from
    simulated_decisions: int  # The critic tries every distinct action, and each try counts.


def part_of(tensors: Mapping[str, Tensor], part: str) -> dict[str, Tensor]:
    """The tensors of a resume state that lie under `part/`, by the rest of their names."""
    prefix = f"{part}/"
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}


class Learner:
    """Holds one worker's networks, optimisers and games, and runs PPO iterations on them.

    An iteration's result depends only on the saved state, the seed and the iteration's number. It
    does not depend on the number of threads.

    `module` is the policy to train. The argument `network` is the user's `network=`, which is
    needed here only to load opponents from checkpoints.
    """

    def __init__(
        self,
        config: TrainConfig,
        hardware: Hardware,
        module: nn.Module,
        critic: Critic,
        opponent: Agent | None,
        network: Any,
        loss: UserLoss | None = None,
    ) -> None:
        self._config, self._hardware = config, hardware
        self._actor = Actor(module.to(hardware.device).train(), hardware)
        self.network, self.critic = self._actor.network, critic.to(hardware.device)
        weights = {name: each.cpu() for name, each in self.network.state_dict().items()}
        self.network.load_state_dict(hardware.from_leader(weights))
        self._update = Update(config, hardware, self._actor, self.critic, loss)
        self._arena = Arena(config, hardware, self.network, opponent, network)
        some = self._arena.games, all_rows(self._arena.games[:16])
        self._openings = *observe_rows(*some), histories(*some)

    def iterate(self, iteration: int, progress: float) -> tuple[Counts, dict[str, float]]:
        """Returns how much was played, and the statistics.

        `progress` is the share of the run's budget that is spent.
        """
        config, started = self._config, time.perf_counter()
        key = stream_key(config.seed, Stream.TRAINING, self._hardware.rank, iteration)
        generator = np.random.default_rng(key)
        self._hardware.seed(key)  # for a user's loss or opponent
        self._arena.begin(generator, progress)

        with self._actor.iteration():
            steps, evaluated, deals = self._play(generator)
            played = time.perf_counter()
            rollout = assemble(steps, evaluated, config.gae_lambda)
            assembled = time.perf_counter()
            statistics = self._update(rollout, progress, generator)
        self._actor.update_running_statistics(
            make_batch(rollout, minibatch, config.clip, 0, self._hardware.device)[0]
            for minibatch in minibatches(rollout.sizes, config, generator)
            if minibatch
        )
        statistics |= {
            "time/rollout": played - started,
            "time/advantages": assembled - played,
            "time/update": time.perf_counter() - assembled,
        }
        try:  # the last gradient step may have ruined the weights, which may be saved next
            NetworkAgent(self.network).act(*self._openings)
        except ValueError as error:
            raise diverged(str(error)) from error
        simulated = sum(np.count_nonzero(step.options != NO_CARD) for step in steps)
        return Counts(deals, sum(rollout.sizes), int(simulated)), statistics

    def save(self) -> dict[str, Tensor]:
        """All that the next iteration needs. Every worker must call this together."""
        parts = {
            "network": plain_weights(self.network.state_dict()),
            "critic": self.critic.state_dict(),
            **{f"{name}_optimizer": each.state for name, each in self._update.optimizers.items()},
            "pool": self._arena.save_pool(),
        }
        for rank, games in enumerate(self._hardware.from_all(self._arena.save_games())):
            parts[f"games_{rank}"] = games
        return {
            f"{part}/{name}": tensor
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore what `save` gave, except for the network, which was loaded when it was built."""
        self.critic.load_state_dict(part_of(tensors, "critic"))
        for name, optimizer in self._update.optimizers.items():
            optimizer.load(part_of(tensors, f"{name}_optimizer"))
        self._arena.load_pool(part_of(tensors, "pool"))
        self._arena.load_games(part_of(tensors, f"games_{self._hardware.rank}"))

    def _play(self, generator: np.random.Generator) -> tuple[list[Step], list[EvaluatedStep], int]:
        """The steps of a rollout, the critic's values for each, and how many deals ended."""
        config, size = self._config, len(self._arena.games)
        # The critic learns from this many games of each step: enough to fill every minibatch.
        wanted = max(config.critic_share * size, config.minibatches / config.rollout_steps)
        kept = min(math.ceil(wanted), size)
        steps, tasks, deals, fused = [], [], 0, self.critic.fused(self._update.critic_dtype)
        for _ in range(config.rollout_steps):
            steps.append(play_step(self._arena, self._actor.decide, generator))
            rows = generator.permutation(size)[:kept]
            tasks.append(self._hardware.submit(self._evaluate, steps[-1], rows, fused))
            deals += self._arena.deal_finished()
        return steps, results(tasks), deals

    def _evaluate(self, step: Step, kept: Rows, fused: FusedCritic | None) -> EvaluatedStep:
        decisions = step.games, step.options, step.probabilities, step.actions
        reward, dtype = REWARDS.index(self._config.reward), self._update.critic_dtype
        return keep_what_happened(self.critic.evaluate_step(*decisions, reward, dtype, fused), kept)
