"""An agent at the table: it has a name, and a failure of its own is reported with the position."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import Agent, agent_inputs, checked_actions
from ten_chinese_env.cards import CARD_NAMES, cards_in
from ten_chinese_env.core import NO_CARD, Game, Games, Rows
from training.agents.loading import AgentLike, load_agent

AddStandings = Callable[[NDArray[np.float32], Rows], None]  # fills these rows' observations


@dataclasses.dataclass(frozen=True)
class Player:
    name: str
    agent: Agent

    @property
    def is_ours(self) -> bool:
        """Our own agents are spared forced moves. A user's may fail there, and is always asked."""
        return type(self.agent).__module__.startswith(("ten_chinese_env.", "training.agents."))

    def choose(
        self, games: Games, rows: Rows, add_standings: AddStandings | None = None
    ) -> NDArray[np.int64]:
        """An integer for each row. Whether it is legal is for the caller to check."""

        def ask(some: Rows) -> Any:
            inputs = agent_inputs(self.agent, games, some)
            if add_standings and inputs[0].dtype == np.float32:  # int16 cannot hold them
                add_standings(inputs[0], some)
            return self.agent.act(*inputs)

        try:
            answer = ask(rows)
        except (Exception, SystemExit) as error:
            culprits, cause = _narrow(ask, rows, error)
            what = f"raised {type(cause).__name__}: {' '.join(str(cause).split())}"
            raise RuntimeError(self.blame(what, games, culprits)) from cause
        try:
            return checked_actions(answer, len(rows))
        except (ValueError, TypeError, RuntimeError) as error:
            what = f"gave an answer that cannot be played: {error}"
            raise ValueError(self.blame(what, games, rows)) from error

    def blame(self, what: str, games: Games, rows: Rows) -> str:
        where = "the position" if len(rows) == 1 else f"the first of its {len(rows)} positions"
        return f"agent {self.name} {what}; {where}: {_describe(games[rows[0]])}"


def load_player(
    spec: AgentLike | Player, num_players: int, seed: int, sample: bool = False, network: Any = None
) -> Player:
    if isinstance(spec, Player):
        return spec
    agent = load_agent(spec, num_players, seed, sample=sample, network=network)
    return Player(str(spec) if isinstance(spec, str | os.PathLike) else type(agent).__name__, agent)


def _narrow(
    ask: Callable[[Rows], Any], rows: Rows, error: BaseException
) -> tuple[Rows, BaseException]:
    """Halve a batch that raised, for as long as one of its halves raises the same kind of error."""
    for half in np.array_split(rows, 2) if len(rows) > 1 else ():
        try:
            ask(half)
        except (Exception, SystemExit) as again:
            if type(again) is type(error):
                return _narrow(ask, half, again)
    return rows, error


def _describe(game: Game) -> str:
    def names(cards: int) -> str:
        return " ".join(CARD_NAMES[card] for card in cards_in(cards)) or "empty"

    seat, pending = game["seat"], game["pending"]
    choice = "" if pending == NO_CARD else f", choosing a capture for {CARD_NAMES[pending]}"
    return (
        f"turn {game['turn'] + 1}, seat {seat}, hand {names(game['hands'][seat])}, "
        f"layout {names(game['layout'])}{choice}"
    )
