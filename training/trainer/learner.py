"""Self-play PPO, with advantages along each seat's own decisions."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ten_chinese_env.agents import Agent
from ten_chinese_env.core.arrays import all_rows, observe_rows, step_rows
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.state import OVER
from ten_chinese_env.seeds import Stream, stream_key
from training.networks.features import POINTS_UNIT
from training.trainer.arena import Arena
from training.trainer.config import TrainConfig
from training.trainer.hardware import Hardware


class Learner:
    def __init__(
        self,
        config: TrainConfig,
        hardware: Hardware,
        module: Any,
        opponent: Agent | None,
        network: Any,
    ) -> None:
        self.config, self.hardware, self.network = config, hardware, module
        self.arena = Arena(config, hardware.rank, module, opponent, network)
        self.optimizer = torch.optim.Adam(module.parameters(), fused=True)

    def iterate(self, iteration: int, progress: float) -> tuple[int, int, dict[str, float]]:
        config, arena, started = self.config, self.arena, time.perf_counter()
        key = stream_key(config.seed, Stream.TRAINING, self.hardware.rank, iteration)
        torch.manual_seed(key)
        arena.begin(np.random.default_rng(key), progress)
        games, rows, deals, steps = arena.games, all_rows(arena.games), 0, []
        for _ in range(config.rollout_steps):
            observations, masks = observe_rows(games, rows)
            tokens, grades = self.network.encode(torch.from_numpy(observations))
            tokens, illegal = tokens.to(self.hardware.dtype), torch.from_numpy(masks == 0)
            with torch.no_grad(), self.hardware.autocast():
                heads = self.network.heads(tokens, grades)
            logp = heads.logits.masked_fill(illegal, -1e9).log_softmax(1)
            cumulative = logp.exp().cumsum(1)
            actions = (cumulative > torch.rand(len(rows), 1) * cumulative[:, -1:]).byte().argmax(1)
            mine, seats, before = (
                arena.learner_moves(),
                games["seat"].copy(),
                games["scores"].copy(),
            )
            for player, theirs in arena.opponent_moves(~mine):
                actions[theirs] = torch.from_numpy(player.choose(games, theirs))
            step_rows(games, rows, actions.numpy())
            gained = games["scores"] - before
            rewards = (
                (gained - gained.sum(1, keepdims=True) / games["players"][:, None])
                * POINTS_UNIT
                / games["total"][:, None]
            )
            done = games["phase"] == OVER
            deals += arena.redeal()
            taken = logp.gather(1, actions[:, None])[:, 0]
            steps.append(
                (tokens, grades, illegal, actions, taken, heads.value, mine, seats, rewards, done)
            )
        columns = list(zip(*steps, strict=True))
        tokens = torch.cat(columns[0], 1)
        grades, illegal, actions, old, values = map(torch.cat, columns[1:6])
        found = seat_advantages(
            values.view(len(steps), -1).numpy(), *map(np.stack, columns[6:]), config.gae_lambda
        )
        advantages = torch.from_numpy(found).flatten()
        usable = advantages.isfinite().nonzero()[:, 0]
        collected = time.perf_counter()

        self.optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - progress)
        bonus = config.entropy_start + progress * (config.entropy_end - config.entropy_start)
        for batch in usable[torch.randperm(len(usable))].tensor_split(config.minibatches):
            with self.hardware.autocast():
                heads = self.network.heads(tokens.index_select(1, batch), grades[batch])
            logp = heads.logits.masked_fill(illegal[batch], -1e9).log_softmax(1)
            ratio = (logp.gather(1, actions[batch, None])[:, 0] - old[batch]).exp()
            clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
            gain = torch.min(ratio * advantages[batch], clipped * advantages[batch]).mean()
            entropy = -(logp.exp() * logp).sum(1).mean()
            error = (heads.value - values[batch] - advantages[batch]).square().mean()
            self.optimizer.zero_grad()
            (0.5 * error - gain - bonus * entropy).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self.optimizer.step()
        times = {
            "time/rollout": collected - started,
            "time/update": time.perf_counter() - collected,
        }
        return deals, len(usable), {"entropy": entropy.item(), "value_loss": error.item()} | times

    def save(self) -> dict[str, torch.Tensor]:
        return dict(self.network.state_dict())

    def load(self, tensors: Mapping[str, torch.Tensor]) -> None:
        self.network.load_state_dict(tensors)


@kernel
def seat_advantages(
    values: NDArray[Any],
    mine: NDArray[Any],
    seats: NDArray[Any],
    rewards: NDArray[Any],
    done: NDArray[Any],
    lam: float,
) -> NDArray[np.float32]:
    """GAE from each decision to its seat's next. NaN where the rollout ends before that one."""
    advantages = np.full(values.shape, np.nan, np.float32)
    for row in range(values.shape[1]):
        ahead = np.full(4, np.nan)
        for step in range(len(values) - 1, -1, -1):
            if done[step, row]:
                ahead[:] = 0
            ahead += rewards[step, row]
            if mine[step, row]:
                seat = seats[step, row]
                advantage = advantages[step, row] = ahead[seat] - values[step, row]
                ahead[seat] = values[step, row] + (0 if np.isnan(advantage) else lam * advantage)
    return advantages
