"""Agents that play the solver's strategies for a small deck, and `training.solve`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.observation import checked_batch
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.table import Table, differing_options
from ten_chinese_env.worlds import draw_worlds
from training.solver.policies import distinct, policy_of
from training.solver.small_games import OpeningKey, SmallGame
from training.solver.store import StrategyStore
from training.solver.subgame import Response, Strategy

# These count information sets. CFR passes over all of them hundreds of times, and holds those of
# one opening at a time.
_MAX_SIZE, _MAX_OPENING = 5e8, 5e6
_TOLERANCE = 0.0005  # The exploitability, in points, at which CFR stops.
_SAME_MARGIN = 1e-4  # A network's rounding changes an opening's margin by less than this.


def solve(rules: RulesLike, *, capture: str = "choose", seed: int | None = None) -> "Equilibrium":
    """An equilibrium of the two-player game under a small deck's rules, by predictive CFR+.

    The agent is exploitable by under 0.001 points, and its `value` is seat 0's expected margin. It
    solves each opening layout when it first meets it, and keeps at most a gigabyte of solutions.

    Args:
        capture: as for `ten_chinese_env.env`. Published figures use "best".
        seed: fixes the agent's random choices.
    """
    game = SmallGame(
        Table(2, rules, capture=capture), "merged", "solve", _MAX_SIZE, max_opening=_MAX_OPENING
    )
    return Equilibrium(game, seed)


class SolvedAgent(Randomised):
    """An agent for a small deck that plays a table of strategies, one for each opening layout.

    It reads the history. Where its table has no entry, because no action is better than another or
    because its own moves never lead there, it draws evenly among the legal actions.
    """

    wants_history = reads_int16 = True
    thread_safe = False

    def __init__(self, game: SmallGame, seed: int | None = None) -> None:
        super().__init__(seed)
        self._game, self._store = game, StrategyStore()

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        return self.draw(self.probabilities(observations, action_masks, histories))

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.float64]:
        """How likely `act` is to take each action, [B, 52]."""
        seen, masks = checked_batch(observations, action_masks)
        games = draw_worlds(seen, histories, 0)
        if differing := differing_options(games, self._game.blank[0]):
            raise ValueError(f"the agent is for a game that differs in: {', '.join(differing)}")
        names = self._game.opening_names(games)
        firsts, groups = distinct(names.astype(np.uint32))
        openings = [tuple(name) for name in names[firsts].tolist()]
        for first, opening in zip(firsts, openings, strict=True):
            if opening not in self._game.openings:
                raise ValueError(f"row {first}: its opening is one that the rules deal again")
        found = self._store.probabilities(
            games, groups, openings, lambda group: self._work_out(openings[group]), self.thread_safe
        )[0]
        found *= masks
        found = np.where(found.any(axis=1, keepdims=True), found, masks)
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def _work_out(self, opening: OpeningKey) -> Strategy:
        raise NotImplementedError


class Equilibrium(SolvedAgent):
    """The result of `solve`. It mixes its moves, and draws evenly among like cards."""

    thread_safe = True

    def __init__(self, game: SmallGame, seed: int | None) -> None:
        super().__init__(game, seed)
        self._values: dict[OpeningKey, float] = {}

    @property
    def value(self) -> float:
        """Seat 0's expected margin. Asking for it solves every opening that has not been met."""
        openings = self._game.openings
        unsolved = [key for key in openings if key not in self._values]
        for _ in self._store.strategies(
            unsolved, lambda index: self._work_out(unsolved[index]), True
        ):
            pass
        return sum(each.probability * self._values[key] for key, each in openings.items())

    def _work_out(self, opening: OpeningKey) -> Strategy:
        strategy, margins = self._game.subgame(self._game.openings[opening]).equilibrium(_TOLERANCE)
        self._values[opening] = float(margins[0])
        return strategy


class BestResponse(SolvedAgent):
    """The best response to an audited agent, for either seat.

    Args:
        audited: for each audited opening, the response's margin in each seat, and its strategy if
            that was kept. Any other strategy is worked out when its opening is first met.
    """

    def __init__(
        self,
        game: SmallGame,
        opponent: Player,
        audited: dict[OpeningKey, tuple[list[float], Strategy | None]],
    ) -> None:
        super().__init__(game)
        self._margins = {key: margins for key, (margins, _) in audited.items()}
        self._strategies = {key: kept for key, (_, kept) in audited.items() if kept}
        self._opponent = opponent if len(self._strategies) < len(game.openings) else None

    def _work_out(self, opening: OpeningKey) -> Strategy:
        if opening in self._strategies:
            return self._strategies[opening]
        if opening not in self._margins:  # Only an audited opening can show a change.
            self._respond(next(reversed(self._margins)))
        return self._respond(opening).strategy()

    def _respond(self, opening: OpeningKey) -> Response:
        assert self._opponent
        subgame = self._game.subgame(self._game.openings[opening])
        found = subgame.best_response(policy_of(self._opponent))
        margins = [found.margins[seat][0] for seat in (0, 1)]
        if not np.allclose(margins, self._margins.get(opening, margins), rtol=0, atol=_SAME_MARGIN):
            raise ValueError(
                f"agent {self._opponent.name} has changed since its audit, so the response to "
                "it cannot be worked out. Audit a copy of an agent that goes on learning"
            )
        return found
