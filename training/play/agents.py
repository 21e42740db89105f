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
    reader: "TableAgent | None" = None  # gives the beliefs, for an adviser that has none
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def choose(self, games: Games, rows: Rows, add_standings: AddStandings) -> NDArray[np.int64]:
        with self._lock:
            try:
                return self.player.choose(games, rows, add_standings)
            except (ValueError, RuntimeError) as error:
                raise AgentError(str(error)) from error

    def hint(self, table: Table, games: Games, add_standings: AddStandings) -> Hint:
        with self._lock:
            opinion = ask(self.player.agent, games, add_standings=add_standings)
            beliefs = ask_beliefs((self.reader or self).player.agent, games)[0]
        return Hint(opinion.moves(games[0], 0), self._with_caveats(opinion.method, table), beliefs)

    def review(self, record: Record, seat: int) -> Review:
        from training.networks.critic import released_critic  # baselines play without torch

        critic = released_critic(record.num_players)
        with self._lock:
            reader = (self.reader or self).player.agent
            found = review(record, seat, self.player.agent, critic, reader)
        return dataclasses.replace(found, method=self._with_caveats(found.method, record.table))

    def _with_caveats(self, method: Method, table: Table) -> Method:
        return dataclasses.replace(
            method,
            unfamiliar=self.training.lacks(table),
            reader=self.reader.player.name if self.reader else None,
            reader_unfamiliar=self.reader.training.lacks(table) if self.reader else (),
        )
