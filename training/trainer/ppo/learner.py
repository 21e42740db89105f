"""One worker's learning: play a rollout, have the critic judge it, and update both networks."""

import collections
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.core import MARGIN, REWARDS, Rows, all_rows, observe_rows
from ten_chinese_env.support.seeds import Stream, stream_key
from training.agents.network_agent import NetworkAgent
from training.networks.critic import Critic
from training.networks.fused.layers import fits
from training.trainer.config import TrainConfig
from training.trainer.hardware import Hardware
from training.trainer.ppo.actor import new_policy
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.fast_path import REPORTED, Objective
from training.trainer.ppo.minibatches import Run, minibatches
from training.trainer.ppo.optimizer import Gradient, Optimizer, diverged, gradient_of
from training.trainer.ppo.rollout import Judged, Step, assemble, keep_what_happened, play_step
from training.trainer.ppo.update import critic_loss
from training.trainer.tasks import results

_WARM_UP = 0.1  # of the budget: given weights wait for the critic to fit them

Report = dict[str, float]


class Learner:
    """An iteration depends on the saved state, the seed and its number alone.

    A second thread shares the work, with the same result.
    """

    def __init__(
        self,
        config: TrainConfig,
        hardware: Hardware,
        module: nn.Module,
        critic: Critic,
        opponent: Agent | None,
        network: Any,
    ) -> None:
        self._config, self._hardware = config, hardware
        self._reward = REWARDS.index(config.reward)
        self.network = module.to(hardware.device).train()
        self.critic = critic.to(hardware.device)
        fused = hardware.may_fuse and fits(critic.width, hardware.device, torch.float32)
        self._critic_dtype = torch.float32 if fused else hardware.dtype
        self.network.load_state_dict(hardware.from_leader(_on_cpu(module.state_dict())))
        self._policy = new_policy(module, hardware)
        self._arena = Arena(config, hardware, module, opponent, network)
        self._openings = observe_rows(self._arena.games, all_rows(self._arena.games[:16]))
        self._policy_optimizer = Optimizer(self.network, hardware)
        self._critic_optimizer = Optimizer(self.critic, hardware)

    def iterate(self, iteration: int, progress: float) -> tuple[int, int, dict[str, float]]:
        """Returns the deals finished, the decisions learned from, and statistics for the log."""
        config, hardware, started = self._config, self._hardware, time.perf_counter()
        key = stream_key(config.seed, Stream.TRAINING, hardware.rank, iteration)
        generator = np.random.default_rng(key)
        torch.manual_seed(key)  # for a user's dropout
        self._arena.begin(generator, progress)

        steps, judging, deals, size = [], [], 0, len(self._arena.games)
        wanted = max(config.critic_share * size, config.minibatches / config.rollout_steps)
        kept, decide = min(math.ceil(wanted), size), self._policy.decider()
        for _ in range(config.rollout_steps):
            steps.append(play_step(self._arena, decide, generator))
            judging.append(
                hardware.submit(self._judge, steps[-1], generator.permutation(size)[:kept])
            )
            deals += self._arena.redeal()
        judged = results(judging)
        played = time.perf_counter()
        decisions, positions = assemble(steps, judged, config.gae_lambda)
        assembled = time.perf_counter()

        rate = config.learning_rate * (1 - progress)
        bonus = config.entropy_start + progress * (config.entropy_end - config.entropy_start)
        objective, inputs = Objective(decisions, config.clip, bonus), [s.inputs for s in steps]

        def for_policy(runs: list[Run]) -> tuple[Gradient, Report]:
            gradient, sums = self._policy.gradient(inputs, runs, objective)
            return gradient, dict(zip(REPORTED, sums.tolist(), strict=True))

        def for_critic(runs: list[Run]) -> tuple[Gradient, Report]:
            loss, report = critic_loss(
                self.critic,
                positions,
                runs,
                self._critic_dtype,
                reads_standing=self._reward != MARGIN,
            )
            return gradient_of(loss, self.critic), report

        batches, failed = minibatches([kept] * len(steps), config, generator.spawn(1)[0]), False
        batches = itertools.takewhile(lambda _: not failed, batches)
        critic_report = hardware.submit(
            self._fit, for_critic, self._critic_optimizer, batches, rate
        )
        try:
            statistics = self._fit(
                for_policy,
                self._policy_optimizer,
                minibatches([len(each[1]) for each in inputs], config, generator),
                rate * min(progress / _WARM_UP, 1) if config.init else rate,
            )
            statistics |= critic_report.result()
        except BaseException:
            failed = True  # or the helper would first finish the critic's update
            raise
        statistics |= {
            "learning_rate": rate,
            "time/rollout": played - started,
            "time/advantages": assembled - played,
            "time/update": time.perf_counter() - assembled,
        }
        try:  # no loss has yet been taken of the last step's weights, which may be saved next
            NetworkAgent(self.network).act(*self._openings)
        except ValueError as error:
            raise diverged(str(error)) from error
        return deals, len(decisions), statistics

    def save(self) -> dict[str, Tensor]:
        """All that the next iteration needs. Every worker must call this together."""
        parts = {
            "network": self.network.state_dict(),
            "critic": self.critic.state_dict(),
            "policy_optimizer": self._policy_optimizer.state,
            "critic_optimizer": self._critic_optimizer.state,
            "pool": self._arena.save_pool(),
        }
        for rank, games in enumerate(self._hardware.from_all(self._arena.save_games())):
            parts[f"games_{rank}"] = games
        return {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = collections.defaultdict(dict)
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        self.network.load_state_dict(parts["network"])
        self.critic.load_state_dict(parts["critic"])
        self._policy_optimizer.load(parts["policy_optimizer"])
        self._critic_optimizer.load(parts["critic_optimizer"])
        self._arena.load_pool(parts["pool"])
        self._arena.load_games(parts[f"games_{self._hardware.rank}"])

    def _judge(self, step: Step, kept: Rows) -> Judged:
        taken = (step.options, step.probabilities, step.actions)
        return keep_what_happened(
            self.critic.judge(step.games, *taken, self._reward, self._critic_dtype), kept
        )

    def _fit(
        self,
        learn: Callable[[list[Run]], tuple[Gradient, Report]],
        optimizer: Optimizer,
        batches: Iterator[list[Run]],
        rate: float,
    ) -> Report:
        reports = collections.defaultdict(list)
        for runs in batches:
            gradient, report = learn(runs) if runs else ({}, {})
            optimizer.step(gradient, rate, self._config.weight_decay)
            for name, value in report.items():
                reports[name].append(value)
        return {name: sum(values) / len(values) for name, values in reports.items()}


def _on_cpu(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.cpu() for name, tensor in tensors.items()}
