"""The games that one worker plays, and who sits where."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.core import OVER, Rows, all_rows, deal_numbered
from ten_chinese_env.envs.saves import restore_games, save_games
from ten_chinese_env.support.seeds import Stream, stream_key
from training.agents.loading import load_agent
from training.agents.network_agent import NetworkAgent
from training.networks.checkpoints import plain_weights, weights_for
from training.trainer.config import OWN_PAST, TrainConfig
from training.trainer.hardware import Hardware

POOL_SIZE = 16  # past weights are taken at this many even steps of the budget
_SELF_PLAY = -1


class _PastAgent(NetworkAgent):
    """It draws from its policy, except that a share of its moves are random."""

    def __init__(self, module: nn.Module, noise: float) -> None:
        super().__init__(module, sample=True)
        self._noise = np.float32(noise)

    def policy(self, *inputs: Any) -> NDArray[Any]:
        masks = inputs[1] != 0
        uniform = masks / masks.sum(1, keepdims=True, dtype=np.float32)
        return np.asarray((1 - self._noise) * super().policy(*inputs) + self._noise * uniform)


class Arena:
    """Each row keeps one `Table` and one opponent. The learner's seat moves on with each deal."""

    def __init__(
        self,
        config: TrainConfig,
        hardware: Hardware,
        module: nn.Module,
        opponent: Agent | None,
        network: Any,
    ) -> None:
        tables, size = config.tables(), config._envs_per_worker(hardware.workers)
        self.games = np.concatenate(
            [table.new_games(1) for table in tables], dtype=tables[0].new_games(0).dtype
        )[np.arange(size) % len(tables)]
        self._blank = self.games.copy()
        self._key = stream_key(config.seed, Stream.TRAINING, hardware.rank)
        self._dealt = np.zeros(size, np.int64)
        self._module = module
        self._past: nn.Module | None = None
        self._pool: dict[int, dict[str, torch.Tensor]] = {}

        names: list[Any] = [*config.opponents, *([] if opponent is None else [opponent])]
        if size < len(names) * len(tables):
            raise ValueError("num_envs is too small for so many players, rules and opponents")
        self_play_rows = round(size * config.self_play) if names else size
        self_play_rows = min(self_play_rows, size - len(names) * len(tables))
        self._opponent_of_row = np.full(size, _SELF_PLAY)
        self._players: list[Player] = []
        for name, rows in zip(
            names, np.array_split(np.arange(self_play_rows, size), len(names) or 1), strict=False
        ):
            if isinstance(name, str) and name in OWN_PAST:
                self._past = copy.deepcopy(module).eval() if self._past is None else self._past
                name = _PastAgent(self._past, OWN_PAST[name])
            for players in sorted(set(config.players)):
                self._opponent_of_row[rows[self.games["players"][rows] == players]] = len(
                    self._players
                )
                label = name if isinstance(name, str) else "the opponent"
                self._players.append(Player(label, load_agent(name, players, network=network)))
        self.deal_finished()

    def begin(self, generator: np.random.Generator, progress: float) -> None:
        """Start an iteration. All chance comes from `generator`, so no stream needs saving."""
        if self._past is not None:
            if (stage := int(progress * POOL_SIZE)) not in self._pool:
                self._pool[stage] = copy.deepcopy(plain_weights(self._module.state_dict()))
            weights = self._pool[generator.choice(sorted(self._pool))]
            self._past.load_state_dict(weights_for(self._past, weights))
        self._players = [dataclasses.replace(each, generator=generator) for each in self._players]

    def deal_finished(self) -> int:
        """Deal again where a game is over, and return how many were."""
        rows = np.flatnonzero(self.games["phase"] == OVER)
        if len(rows):
            deal_numbered(self.games, rows, self._key, self._dealt[rows] * len(self.games) + rows)
            self._dealt[rows] += 1
        return len(rows)

    def learner_moves(self) -> NDArray[np.bool_]:
        """The rows in which the seat to move is the learner's."""
        if not self._players:
            return np.ones(len(self.games), np.bool_)
        seats = (all_rows(self.games) + self._dealt) % self.games["players"]
        return np.asarray((self._opponent_of_row == _SELF_PLAY) | (self.games["seat"] == seats))

    def opponent_moves(self, waiting: NDArray[np.bool_]) -> Iterator[tuple[Player, Rows]]:
        for index, player in enumerate(self._players):
            if len(rows := np.flatnonzero(waiting & (self._opponent_of_row == index))):
                yield player, rows

    def save_games(self) -> dict[str, torch.Tensor]:
        arrays = save_games(self.games) | {"dealt": self._dealt.copy()}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def load_games(self, tensors: Mapping[str, torch.Tensor]) -> None:
        self.games = restore_games(self._blank.copy(), {k: v.numpy() for k, v in tensors.items()})
        self._dealt[:] = tensors["dealt"].numpy()

    def save_pool(self) -> dict[str, torch.Tensor]:
        return {
            f"{stage}/{name}": tensor
            for stage, weights in self._pool.items()
            for name, tensor in weights.items()
        }

    def load_pool(self, tensors: Mapping[str, torch.Tensor]) -> None:
        for key, tensor in tensors.items():
            stage, _, name = key.partition("/")
            self._pool.setdefault(int(stage), {}).update(plain_weights({name: tensor}))
