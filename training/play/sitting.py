"""One person's game against agents: a deal, or a match of several."""

import dataclasses
import threading
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from ten_chinese_env.agents.player import Player
from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import OVER, Games, Rows, legal, step_rows
from ten_chinese_env.matches import Match, Scoreboard
from ten_chinese_env.records.record import Record
from ten_chinese_env.table import Table
from training.advice.opinion import Adviser, Beliefs, Method, Move
from training.play.names import HUMAN, numbered, without_folders
from training.play.refusals import Refusal

_ONLY_ROW = np.zeros(1, np.int64)


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


class Terms(Strict):
    """The arguments of a `Match`, which checks them."""

    deals: int | None = None
    target: int | None = None
    by: str = "points"

    def match(self) -> Match:
        return Match(self.deals, target=self.target, by=self.by)


class Setup(Strict):
    """What the person chooses before a game. Agents and rules are names that a `Lobby` lists."""

    players: int
    opponents: list[str]  # in playing order after the person
    seat: int | None = None  # in the first deal; None draws for it
    rules: str = "standard"
    capture: str = "choose"
    match: Terms | None = None  # None is a single deal


class AgentError(RuntimeError):
    """An agent failed. The message describes its position, hidden hand included."""


@dataclasses.dataclass(frozen=True)
class Hint:
    moves: tuple[Move, ...]
    method: Method
    beliefs: Beliefs


@dataclasses.dataclass(frozen=True)
class Opponent:
    """All games share an opponent, so it answers one question at a time."""

    player: Player
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


class Sitting:
    """A game that waits for the person, or is between deals. A step that fails changes nothing.

    Args:
        players: by their seats in the first deal, with None for the person.
        deal: deals an array of one game.
        on_finish: is given each finished deal.
    """

    def __init__(
        self,
        setup: Setup,
        table: Table,
        players: Sequence[Opponent | None],
        adviser: Adviser,
        deal: Callable[[Games], None],
        on_finish: Callable[[Record], None],
    ) -> None:
        self.setup, self.table, self.players, self.adviser = setup, table, players, adviser
        self._deal, self._on_finish = deal, on_finish
        self.board = Scoreboard(setup.match.match() if setup.match else Match(1), len(players))
        self.records: list[Record] = []  # the finished deals
        self.games: Games
        self.version = 0  # rises with every change, so that a stale request can be refused
        self._start_deal()

    @property
    def deal_is_over(self) -> bool:
        return bool(self.games["phase"][0] == OVER)

    @property
    def is_over(self) -> bool:
        return bool(self.board.over[0])

    @property
    def seat(self) -> int:
        """The person's seat in the present deal."""
        return self.seating.index(self.players.index(None))

    @property
    def names(self) -> list[str]:
        """The names by seat. Opponents of one name are numbered, the same through a match."""
        return self._by_seat(numbered)

    def _by_seat(self, rename: Callable[[list[str]], list[str]]) -> list[str]:
        # The person is counted too, so that no opponent goes by the person's name in a record.
        names = rename([*(each.player.name for each in self.players if each), HUMAN])[:-1]
        names.insert(self.players.index(None), HUMAN)
        return [names[number] for number in self.seating]

    def record(self, number: int) -> Record:
        """A finished deal, counted from 1."""
        if not 1 <= number <= len(self.records):
            raise Refusal("not_finished", f"deal {number} has not been played to its end")
        return self.records[number - 1]

    def move(self, card: int) -> None:
        """Make the person's move, and play on until it is their turn again."""
        games = self.games.copy()
        if step_rows(games, _ONLY_ROW, np.array([card], np.int64)) >= 0:
            self._require_turn()
            allowed = " ".join(card_names(cards_in(legal(games[0]))))
            raise ValueError(f"{CARD_NAMES[card]} is not a legal move; choose from {allowed}")
        self._play_opponents(games, self.seating)
        self.games = games
        self.version += 1
        if self.deal_is_over:
            self.records.append(Record(self.table, games, self._by_seat(without_folders)))
            self.board.add(games["scores"], 0)
            self._on_finish(self.records[-1])

    def next_deal(self) -> None:
        if self.is_over or not self.deal_is_over:
            raise ValueError("the game is over" if self.is_over else "this deal is not over")
        self._start_deal()

    def hint(self) -> Hint:
        """The adviser's opinion of the person's position."""
        self._require_turn()
        opinion = self.adviser.opinion(self.games, add_standings=self._add_standings)
        return Hint(opinion.moves(self.games[0], 0), opinion.method, opinion.beliefs[0])

    def _start_deal(self) -> None:
        games = self.table.new_games(1)
        self._deal(games)
        seating = self.board.player_at(np.arange(len(self.players)), 0).tolist()
        self._play_opponents(games, seating)
        self.seating: list[int] = seating  # which of `players` has each seat in this deal
        self.standings_before: list[float] = self.board.standings[0, seating].tolist()
        self.games = games
        self.version += 1

    def _play_opponents(self, games: Games, seating: list[int]) -> None:
        while games["phase"][0] != OVER and (mover := self.players[seating[games["seat"][0]]]):
            try:
                with mover.lock:
                    actions = mover.player.choose(games, _ONLY_ROW, self._add_standings)
            except (ValueError, RuntimeError) as error:
                raise AgentError(str(error)) from error
            step_rows(games, _ONLY_ROW, actions)

    def _add_standings(self, observations: NDArray[np.float32], rows: Rows) -> None:
        if self.setup.match:
            self.board.fill(observations, rows)

    def _require_turn(self) -> None:
        if self.deal_is_over:
            raise Refusal("not_legal", "the deal is over")
