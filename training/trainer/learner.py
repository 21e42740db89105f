"""One worker's learning: play a rollout, have the critic judge it, and update both networks."""

import collections
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ten_chinese_env.agents import Agent
from ten_chinese_env.core.arrays import all_rows, observe_rows
from ten_chinese_env.core.results import MARGIN, REWARDS
from ten_chinese_env.seeds import Stream, stream_key
from training.agents.network_agent import NetworkAgent
from training.networks.critic import Critic
from training.trainer.arena import Arena
from training.trainer.config import TrainConfig
from training.trainer.hardware import Hardware
from training.trainer.losses import Report, critic_loss, policy_loss
from training.trainer.optimizer import Optimizer, diverged
from training.trainer.policy import ROW_BLOCK, Policy
from training.trainer.rollout import Judged, Step, assemble, keep_what_happened, play_step

_WARM_UP = 0.1  # of the budget: given weights wait for the critic to fit them


class Learner:
    """An iteration depends on the saved state, the seed and its number alone.

    The critic works beside the policy where there is a second thread, with the same result.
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
        self.network.load_state_dict(hardware.from_leader(_on_cpu(module.state_dict())))
        self._policy = Policy(module, hardware)
        self._arena = Arena(config, hardware, module, opponent, network)
        self._openings = observe_rows(self._arena.games, all_rows(self._arena.games[:ROW_BLOCK]))
        self._policy_optimizer = Optimizer(self.network, hardware)
        self._critic_optimizer = Optimizer(self.critic, hardware)

    def iterate(self, iteration: int, progress: float) -> tuple[int, int, dict[str, float]]:
        """Returns the deals finished, the decisions learned from, and statistics for the log."""
        config, hardware, started = self._config, self._hardware, time.perf_counter()
        key = stream_key(config.seed, Stream.TRAINING, hardware.rank, iteration)
        generator = np.random.default_rng(key)
        torch.manual_seed(key)  # for a user's dropout
        self._arena.begin(generator, progress)

        steps, judging, deals = [], [], 0
        for _ in range(config.rollout_steps):
            steps.append(play_step(self._arena, self._policy, generator))
            judging.append(hardware.submit(self._judge, steps[-1]))
            deals += self._arena.redeal()
        judged = [each.result() for each in judging]
        played = time.perf_counter()
        decisions, positions = assemble(steps, judged, config.gae_lambda)
        assembled = time.perf_counter()

        rate = config.learning_rate * (1 - progress)
        bonus = config.entropy_start + progress * (config.entropy_end - config.entropy_start)
        reads_standing = self._reward != MARGIN
        critic_report = hardware.submit(
            self._fit,
            lambda batch: critic_loss(self.critic, batch, hardware, reads_standing=reads_standing),
            self._critic_optimizer,
            self._minibatches(positions, generator.spawn(1)[0]),
            rate,
        )
        statistics = self._fit(
            lambda batch: policy_loss(self._policy, batch, config.clip, bonus),
            self._policy_optimizer,
            self._minibatches(decisions, generator),
            rate * min(progress / _WARM_UP, 1) if config.init else rate,
        )
        statistics |= critic_report.result() | {
            "learning_rate": rate,
            "time/rollout": played - started,
            "time/advantages": assembled - played,
            "time/update": time.perf_counter() - assembled,
        }
        try:  # no loss has yet been taken of the last step's weights, which may be saved next
            NetworkAgent(self.network).act(*self._openings)
        except ValueError as error:
            raise diverged(str(error)) from error
        return deals, len(decisions.picks), statistics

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

    def _judge(self, step: Step) -> Judged:
        taken = (step.options, step.probabilities, step.actions)
        return keep_what_happened(
            self.critic.judge(step.games, *taken, self._reward, self._hardware.dtype)
        )

    def _minibatches(self, data: Any, generator: np.random.Generator) -> Iterator[Any]:
        """Always equally many, since the workers step together; None for an empty one."""
        config, total = self._config, len(data[-1])
        size = total // config.minibatches
        size -= size % ROW_BLOCK if size > 8 * ROW_BLOCK else 0
        for _ in range(config.epochs):
            order = torch.from_numpy(generator.permutation(total)).to(self._hardware.device)
            for number in range(config.minibatches):
                rows = order[number * size : (number + 1) * size]
                rest = (each.index_select(0, rows) for each in data[1:])
                yield type(data)(data.tokens.index_select(1, rows), *rest) if size else None

    def _fit(
        self,
        objective: Callable[[Any], tuple[Tensor, Report]],
        optimizer: Optimizer,
        batches: Iterator[Any],
        rate: float,
    ) -> dict[str, float]:
        reports = collections.defaultdict(list)
        for batch in batches:
            loss, report = (None, {}) if batch is None else objective(batch)
            optimizer.step(loss, rate, self._config.weight_decay)
            for name, value in report.items():
                reports[name].append(value)
        return {name: torch.stack(values).mean().item() for name, values in reports.items()}


def _on_cpu(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.cpu() for name, tensor in tensors.items()}
