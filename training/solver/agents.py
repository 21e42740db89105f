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
from training.solver.subgame import Strategy

_MAX_SIZE = 5e6  # CFR passes over all information sets hundreds of times.
_TOLERANCE = 0.0005  # The exploitability, in points, at which CFR stops.
_SAME_MARGIN = 1e-4  # A network's rounding changes an opening's margin by less than this.


def solve(rules: RulesLike, *, capture: str = "choose", seed: int | None = None) -> "Equilibrium":
    """An equilibrium of the two-player game under a small deck's rules, by predictive CFR+.

    The agent is exploitable by under 0.001 points, and its `value` is seat 0's expected margin.

    Args:
        capture: as for `ten_chinese_env.env`. Published figures use "best".
        seed: fixes the agent's random choices.
    """
    return Equilibrium(
        SmallGame(Table(2, rules, capture=capture), "merged", "solve", _MAX_SIZE), seed
    )


class SolvedAgent(Randomised):
    """An agent for a small deck that plays a table of strategies, one for each opening layout.

    It reads the history. Where its table has no entry, because no action is better than another or
    because its own moves never lead there, it draws evenly among the legal actions.
    """

    wants_history = reads_int16 = True

    def __init__(self, game: SmallGame, seed: int | None = None) -> None:
        super().__init__(seed)
        self._game = game
        self._strategies: dict[OpeningKey, Strategy] = {}

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        return self.draw(self.probabilities(observations, action_masks, histories))

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.float64]:
        """How likely `act` is to take each action, [B, 52]."""
        seen, masks = checked_batch(observations, action_masks)
        games, found = draw_worlds(seen, histories, 0), np.zeros(masks.shape)
        if differing := differing_options(games, self._game.blank[0]):
            raise ValueError(f"the agent is for a game that differs in: {', '.join(differing)}")
        names = self._game.opening_names(games)
        firsts, groups = distinct(names.astype(np.uint32))
        for group, first in enumerate(firsts):
            if (opening := tuple(names[first].tolist())) not in self._game.openings:
                raise ValueError(f"row {first}: its opening is one that the rules deal again")
            rows = np.flatnonzero(groups == group)
            found[rows] = self._strategy(opening).probabilities(games, rows)
        found *= masks
        found = np.where(found.any(axis=1, keepdims=True), found, masks)
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def _strategy(self, opening: OpeningKey) -> Strategy:
        return self._strategies[opening]


class Equilibrium(SolvedAgent):
    """The result of `solve`. It mixes its moves, and draws evenly among like cards."""

    thread_safe = True

    def __init__(self, game: SmallGame, seed: int | None) -> None:
        super().__init__(game, seed)
        self.value = 0.0
        for key, opening in game.openings.items():
            self._strategies[key], margins = game.subgame(opening).equilibrium(_TOLERANCE)
            self.value += opening.probability * float(margins[0])


class BestResponse(SolvedAgent):
    """The best response to an audited agent, for either seat.

    Args:
        audited: for each opening, the response's margin in each seat, and its strategy if that was
            kept. A strategy that was not is worked out again when its opening is first met.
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
        self._opponent = opponent if len(self._strategies) < len(audited) else None

    def _strategy(self, opening: OpeningKey) -> Strategy:
        if self._opponent and opening not in self._strategies:
            subgame = self._game.subgame(self._game.openings[opening])
            found = subgame.best_response(policy_of(self._opponent))
            margins = [found.margins[seat][0] for seat in (0, 1)]
            if not np.allclose(margins, self._margins[opening], rtol=0, atol=_SAME_MARGIN):
                raise ValueError(
                    f"agent {self._opponent.name} has changed since its audit, so the response to "
                    "it cannot be worked out. Audit a copy of an agent that goes on learning"
                )
            self._strategies[opening] = found.strategy()
        return self._strategies[opening]
