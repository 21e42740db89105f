"""The agents at the table. All games share them, so each answers one question at a time."""

import dataclasses
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import AddStandings, Player
from ten_chinese_env.core import Games, Rows
from ten_chinese_env.records.record import Record
from ten_chinese_env.table import Table
from training.advice.familiarity import Training
from training.advice.opinion import Beliefs, Method, Move, ask, ask_beliefs
from training.advice.review import Review, review


class AgentError(RuntimeError):
    """An agent failed. The message describes its position, hidden hand included."""


class Hint(NamedTuple):
    moves: tuple[Move, ...]
    method: Method
    beliefs: Beliefs


@dataclasses.dataclass(frozen=True)
class TableAgent:
    player: Player
    training: Training
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def choose(self, games: Games, rows: Rows, add_standings: AddStandings) -> NDArray[np.int64]:
        with self._lock:
            try:
                return self.player.choose(games, rows, add_standings)
            except (ValueError, RuntimeError) as error:
                raise AgentError(str(error)) from error

    def hint(self, table: Table, games: Games, add_standings: AddStandings) -> Hint:
        agent, strange = self.player.agent, self.training.lacks(table)
        with self._lock:
            opinion = ask(agent, games, add_standings=add_standings, unfamiliar=strange)
            return Hint(opinion.moves(games[0], 0), opinion.method, ask_beliefs(agent, games)[0])

    def review(self, record: Record, seat: int) -> Review:
        from training.networks.critic import released_critic  # baselines play without torch

        critic = released_critic(record.num_players)
        strange = self.training.lacks(record.table)
        with self._lock:
            return review(record, seat, self.player.agent, critic, strange)
