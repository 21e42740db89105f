"""Agents that play the solver's strategies for a small deck, and `training.solve`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.envs.resampling import draw_worlds
from ten_chinese_env.observation import checked_batch
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.table import Table, differing_options
from training.solver.policies import distinct
from training.solver.small_games import SmallGame
from training.solver.subgame import Strategy

_MAX_SIZE = 5e6  # CFR passes over all information sets hundreds of times.
_TOLERANCE = 0.0005  # The exploitability, in points, at which CFR stops.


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


class Equilibrium(Randomised):
    """An agent that mixes its moves, reads the history, and draws evenly among like cards."""

    wants_history = reads_int16 = thread_safe = True

    def __init__(self, game: SmallGame, seed: int | None) -> None:
        super().__init__(seed)
        self._game, self.value = game, 0.0
        self._strategies: dict[tuple[int, ...], Strategy] = {}
        for names, opening in game.openings.items():
            self._strategies[names], margins = game.subgame(opening).equilibrium(_TOLERANCE)
            self.value += opening.probability * float(margins[0])

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        return self.draw(self.probabilities(observations, action_masks, histories))

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.float64]:
        """How likely `act` is to take each action, [B, 52]. Where none is better, all are equal."""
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
            found[rows] = self._strategies[opening].probabilities(games, rows)
        found *= masks
        found = np.where(found.any(axis=1, keepdims=True), found, masks)
        return np.asarray(found / found.sum(axis=1, keepdims=True))
