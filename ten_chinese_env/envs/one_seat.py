"""The Gymnasium view: one seat against opponents."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.display.rendering import RENDER_FPS, RENDER_MODES, Renderer
from ten_chinese_env.envs.aec import card_index
from ten_chinese_env.envs.opponents import Opponent
from ten_chinese_env.envs.seats import Seats, row_of
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table

METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}


class OneSeatEnv(gymnasium.Env[Any, Any]):
    """One deal an episode, from one seat. Made by `gymnasium.make("ChineseTen-v0")`.

    A step's reward is all that the seat earned until its next decision. The mask is in the
    observation, in `info["action_mask"]` and in `action_masks()`; once the deal is over it allows
    everything. Infos also hold `seat`, `scores` by seat, and `forfeited`.

    Args:
        opponent: a baseline's name, an agent, or a list of those from which each other seat is
            drawn at each deal.
        seat: the learner's seat; None draws one at each deal.
        flat: observe the vector alone, as a Box, in place of a Dict of vector and mask.
        on_illegal: "forfeit" the deal and warn once, or "raise" a ValueError and change nothing.

    The other arguments are those of `ten_chinese_env.env`.
    """

    metadata = METADATA

    def __init__(
        self,
        num_players: int = 2,
        rules: RulesLike = None,
        *,
        opponent: Opponent = "greedy",
        seat: int | None = None,
        flat: bool = False,
        reward: str = "margin",
        dense: bool = False,
        capture: str = "choose",
        on_illegal: str = "forfeit",
        render_mode: str | None = None,
    ) -> None:
        table = Table(
            num_players, rules, reward=reward, dense=dense, capture=capture, on_illegal=on_illegal
        )
        self._seats = Seats(1, table, opponent, seat, flat)
        self._renderer, self.render_mode = Renderer(render_mode), render_mode
        self.observation_space = self._seats.observation_space()
        self.action_space = spaces.Discrete(NUM_CARDS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Deal the next deal of the seed's sequence, or the one in `options["deal"]`."""
        seed = None if seed is None else checks.whole_number("seed", seed, 0)
        self._seats.reset(self._seats.rows, seed, options)
        super().reset(seed=seed)
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seats = self._seats
        seats.require_reset("step()")
        if seats.over()[0]:
            raise RuntimeError("the episode is over; call reset() before step()")
        seats.step(seats.rows, np.array([card_index(action)], np.int64))
        observation, info = self._observe()
        return observation, seats.rewards().item(), seats.over().item(), False, info

    def action_masks(self) -> NDArray[np.bool_]:
        return np.asarray(self._seats.masks()[0])

    def set_opponent(self, opponent: Opponent) -> None:
        """Play against `opponent` from the next deal on."""
        self._seats.set_opponent(opponent)

    def history(self) -> NDArray[np.int8]:
        """The plays so far, which every seat has seen: [48, 6], padded with -1."""
        self._seats.require_reset("history()")
        return np.asarray(arrays.histories(self._seats.games, self._seats.rows)[0])

    @property
    def scores(self) -> list[int]:
        """Points so far, by seat."""
        return list(self._seats.games["scores"][0, : self._seats.table.num_players].tolist())

    def render(self) -> Any:
        """The table as the learner sees it."""
        self._seats.require_reset("render()")
        return self._renderer.render(self._seats.games[0], self._seats.seat_of(0))

    def close(self) -> None:
        self._renderer.close()

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        observations, infos = self._seats.observe(self._seats.rows)
        return row_of(observations, 0), row_of(infos, 0)
