"""`Player`, through which all our code asks an agent about games and checks its answers."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import (
    PLAYER_GENERATOR,
    Agent,
    agent_generator,
    checked_actions,
)
from ten_chinese_env.core.arrays import Rows, first_illegal, histories, observe_rows
from ten_chinese_env.core.bits import NUM_CARDS, holds
from ten_chinese_env.core.fields import STANDINGS
from ten_chinese_env.core.game import legal
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.state import Games
from ten_chinese_env.table import describe_illegal, describe_position

AddStandings = Callable[[NDArray[np.float32], Rows], None]  # writes a match into some observations
_SUM_TOLERANCE = 1e-2  # half-precision probabilities do not quite sum to one


class BadAnswer(ValueError):
    """An agent's answer cannot be used. `what` is the message without the name and the position."""

    def __init__(self, message: str, what: str = "") -> None:
        super().__init__(message)
        self.what = what


@dataclasses.dataclass(frozen=True)
class Player:
    """An agent with a name. It is shown only what the seat to move may know.

    A `BadAnswer` gives the position. So does the RuntimeError that stands for an exception from
    the agent's own code, unless `wraps_errors` is false.

    With a `generator`, our agents draw from it, and not from their own, whenever this player asks.
    """

    name: str
    agent: Agent
    wraps_errors: bool = True
    generator: np.random.Generator | None = None

    def seeded(self, seed: int) -> "Player":
        """A player whose agent draws as if it had just been built with `seed`."""
        return dataclasses.replace(self, generator=agent_generator(seed))

    def has(self, method: str) -> bool:
        """Whether the agent has one of the optional methods."""
        return callable(getattr(self.agent, method, None))

    def promises(self, trait: str) -> bool:
        """Whether the agent's own class sets one of these flags.

        A subclass may change the behaviour, so it does not inherit the promise.

        - `skips_forced_moves`: it need not be asked where there is one legal action.
        - `thread_safe`: several threads may call `probabilities` at once.
        - `acts_by_probabilities`: `act` only draws from `probabilities`, so its caller may do so.
        """
        return trait in vars(type(self.agent)) and bool(getattr(self.agent, trait))

    @property
    def wants_history(self) -> bool:
        return bool(getattr(self.agent, "wants_history", False))

    def choose(
        self, games: Games, rows: Rows, add_standings: AddStandings | None = None
    ) -> NDArray[np.int64]:
        """A legal action for the seat to move in each of `rows`."""
        answer = self._ask("act", games, rows, add_standings)
        try:
            actions = checked_actions(answer, len(rows))
        except (ValueError, TypeError, RuntimeError) as error:
            what = f"gave an answer that cannot be played: {error}"
            raise BadAnswer(self._blame(what, games, rows), what) from error
        if (index := first_illegal(games, rows, actions)) >= 0:
            what = "chose the " + describe_illegal(games[rows[index]], actions[index])
            raise BadAnswer(self._blame(what, games, rows[index : index + 1]), what)
        return actions

    def probabilities(
        self,
        games: Games,
        rows: Rows,
        add_standings: AddStandings | None = None,
        *,
        method: str | None = "probabilities",
    ) -> NDArray[np.float64]:
        """A distribution over the legal actions of each row, [len(rows), 52].

        It comes from the agent's `method`. Without one, all weight is on the action that it takes.
        """
        if method is None or not self.has(method):
            probabilities = np.zeros((len(rows), NUM_CARDS))
            probabilities[np.arange(len(rows)), self.choose(games, rows, add_standings)] = 1
            return probabilities
        probabilities = self._by_action(method, games, rows, add_standings)
        if (index := _normalise(games, rows, probabilities)) >= 0:
            what = (
                "gave probabilities that are not a distribution over its legal actions "
                "(probabilities must be finite, and sum to one)"
            )
            raise BadAnswer(self._blame(what, games, rows[index : index + 1]), what)
        return probabilities

    def values(
        self, games: Games, rows: Rows, add_standings: AddStandings | None = None
    ) -> NDArray[np.float64]:
        """The agent's `values`, [len(rows), 52], with 0 for an action that is not legal."""
        values = self._by_action("values", games, rows, add_standings)
        values = np.where(observe_rows(games, rows)[1], values, 0)
        if len(wrong := rows[~np.isfinite(values).all(axis=1)]):
            what = "gave values that are not finite for every legal action"
            raise BadAnswer(self._blame(what, games, wrong[:1]), what)
        return values

    def _by_action(
        self, method: str, games: Games, rows: Rows, add_standings: AddStandings | None
    ) -> NDArray[np.float64]:
        answer = self._ask(method, games, rows, add_standings)
        try:
            numbers = np.array(answer, np.float64, order="C")
        except (ValueError, TypeError, RuntimeError) as error:
            what = f"gave {method} that are not numbers: {error}"
            raise BadAnswer(self._blame(what, games, rows), what) from error
        if (given := list(numbers.shape)) != (shape := [len(rows), NUM_CARDS]):
            what = f"gave {method} of shape {given}, but {method} must have shape {shape}"
            raise BadAnswer(self._blame(what, games, rows), what)
        return numbers

    def _ask(
        self, method: str, games: Games, rows: Rows, add_standings: AddStandings | None
    ) -> Any:
        def ask(some: Rows) -> Any:
            return getattr(self.agent, method)(
                *agent_inputs(self.agent, games, some, add_standings)
            )

        outer = PLAYER_GENERATOR.set(self.generator or PLAYER_GENERATOR.get())
        try:
            return ask(rows)
        except (Exception, SystemExit) as error:
            if not self.wraps_errors:
                raise
            culprits, cause = _narrow(ask, rows, error)
            where = "" if method == "act" else f" in `{method}`"
            what = f"raised {type(cause).__name__}{where}: {' '.join(str(cause).split())}"
            raise RuntimeError(self._blame(what, games, culprits)) from cause
        finally:
            PLAYER_GENERATOR.reset(outer)

    def _blame(self, what: str, games: Games, rows: Rows) -> str:
        where = "the position" if len(rows) == 1 else f"the first of its {len(rows)} positions"
        return f"agent {self.name} {what}; {where}: {describe_position(games[rows[0]])}"


def agent_inputs(
    agent: Agent, games: Games, rows: Rows, add_standings: AddStandings | None = None
) -> tuple[NDArray[Any], ...]:
    """The arguments of the agent's methods, for the seats to move in `rows`."""
    compact, masks = observe_rows(games, rows)
    observations: NDArray[Any] = compact
    reads_int16 = getattr(agent, "reads_int16", False)
    if add_standings or not reads_int16:
        observations = compact.astype(np.float32)
    if add_standings:
        add_standings(observations, rows)
        match = observations[:, STANDINGS:]
        compact[:, STANDINGS:] = match.clip(-(1 << 15), (1 << 15) - 1)
        if reads_int16 and (compact[:, STANDINGS:] == match).all():
            observations = compact
    if getattr(agent, "wants_history", False):
        return observations, masks, histories(games, rows)
    return observations, masks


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


@kernel
def _normalise(games: Games, rows: Rows, probabilities: NDArray[np.float64]) -> int:
    """Make each row sum to one over its legal actions; or return the first that is far from it."""
    for index, row in enumerate(rows):
        allowed, total, legal_total, negative = legal(games[row]), 0.0, 0.0, False
        for card in range(NUM_CARDS):
            negative |= probabilities[index, card] < 0
            total += probabilities[index, card]
            probabilities[index, card] *= holds(allowed, card)
            legal_total += probabilities[index, card]
        sums_to_one = abs(total - 1) < _SUM_TOLERANCE and abs(legal_total - 1) < _SUM_TOLERANCE
        if negative or not sums_to_one:
            return index
        for card in range(NUM_CARDS):
            probabilities[index, card] /= legal_total
    return -1
