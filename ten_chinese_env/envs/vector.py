"""The native Gymnasium vector env: one seat in each of many games, with no loop over them."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import checked_actions
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.display.rendering import Renderer
from ten_chinese_env.envs.batch import MAX_ENVS
from ten_chinese_env.envs.one_seat import METADATA
from ten_chinese_env.envs.opponents import Opponent
from ten_chinese_env.envs.seats import Seats, checked_options, row_of
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table

Infos = dict[str, Any]


class OneSeatVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` of `OneSeatEnv`, with its arguments. Made by `gymnasium.make_vec`.

    An opponent is asked once for all the games that wait for it. Every call returns fresh arrays.

    Args:
        autoreset_mode: an `AutoresetMode`, or its value: "NextStep", "SameStep" or "Disabled".
        render_mode: None, "ansi" or "rgb_array".
        max_episode_steps: truncate an episode after so many of the learner's steps.
        threads: as for `BatchEnv`. An opponent that is an agent object is asked on one thread.
    """

    def __init__(
        self,
        num_envs: int = 1,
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
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        threads: int = 1,
    ) -> None:
        table = Table(
            num_players, rules, reward=reward, dense=dense, capture=capture, on_illegal=on_illegal
        )
        self.num_envs = checks.whole_number("num_envs", num_envs, 1, MAX_ENVS)
        self._seats = Seats(self.num_envs, table, opponent, seat, flat, threads)
        if max_episode_steps is not None:
            max_episode_steps = checks.whole_number("max_episode_steps", max_episode_steps, 1)
        self.max_episode_steps, self._steps = max_episode_steps, np.zeros(self.num_envs, np.int64)
        if not isinstance(autoreset_mode, AutoresetMode):
            checks.one_of("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        modes = [mode for mode in METADATA["render_modes"] if mode != "human"]
        self.metadata = METADATA | {"render_modes": modes, "autoreset_mode": self.autoreset_mode}
        self.render_mode = checks.one_of("render_mode", render_mode, (None, *modes))
        self._renderer = Renderer(render_mode)
        self.single_observation_space = self._seats.observation_space()
        self.single_action_space = spaces.Discrete(NUM_CARDS)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Infos]:
        """Deal every env, or those in `options["reset_mask"]`.

        Under one seed, each env has deals of its own, which no other seed shares. Under a list,
        each env plays as a single env would with its seed.
        """
        options, rows = checked_options(options), self._seats.rows
        if "reset_mask" in options:
            chosen = np.asarray(options.pop("reset_mask"))
            if chosen.shape != rows.shape or chosen.dtype != np.bool_:
                raise ValueError(
                    f"reset_mask must be booleans of shape [{self.num_envs}], "
                    f"not {chosen.dtype} of shape {list(chosen.shape)}"
                )
            rows = rows[chosen]
        self._seats.reset(rows, seed, options)
        self._steps[rows] = 0
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        return self._observe()

    def step(self, actions: Any) -> tuple[Any, NDArray[Any], NDArray[Any], NDArray[Any], Infos]:
        """Act in every env. Under on_illegal="raise", one illegal action refuses the whole step."""
        seats = self._seats
        seats.require_reset("step()")
        cards, over = checked_actions(actions, self.num_envs), seats.over() | self._truncated()
        if self.autoreset_mode == AutoresetMode.DISABLED and over.any():
            raise RuntimeError(
                f"the episode of row {over.argmax()} is over; "
                "call reset(options={'reset_mask': terminations}) before step()"
            )
        seats.step(seats.rows[~over], cards[~over])
        seats.deal(seats.rows[over])
        self._steps = (self._steps + 1) * ~over
        rewards, terminations, truncations = seats.rewards(), seats.over(), self._truncated()
        ended, final = terminations | truncations, {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and ended.any():
            final = self._final_infos(ended)
            seats.deal(seats.rows[ended])
            self._steps[ended] = 0
        observations, infos = self._observe()
        return observations, rewards, terminations, truncations, infos | final

    def action_masks(self) -> NDArray[np.bool_]:
        return self._seats.masks()

    def set_opponent(self, opponent: Opponent) -> None:
        """Play against `opponent` from each env's next deal on."""
        self._seats.set_opponent(opponent)

    def history(self) -> NDArray[np.int8]:
        """The plays so far in each game: [B, 48, 6], padded with -1."""
        self._seats.require_reset("history()")
        return arrays.histories(self._seats.games, self._seats.rows)

    def render(self) -> tuple[Any, ...]:
        """Each table as its learner sees it."""
        seats = self._seats
        seats.require_reset("render()")
        return tuple(
            self._renderer.render(game, seats.seat_of(row)) for row, game in enumerate(seats.games)
        )

    def _truncated(self) -> NDArray[np.bool_]:
        return self._steps >= (self.max_episode_steps or np.inf)

    def _observe(self) -> tuple[Any, Infos]:
        observations, infos = self._seats.observe(self._seats.rows)
        return observations, _marked(infos, np.ones(self.num_envs, np.bool_))

    def _final_infos(self, ended: NDArray[np.bool_]) -> Infos:
        rows = self._seats.rows[ended]
        observations, infos = self._seats.observe(rows)
        final_obs = np.full(self.num_envs, None, object)
        for index, row in enumerate(rows.tolist()):
            final_obs[row] = row_of(observations, index)
        final_info = {}
        for name, part in infos.items():
            final_info[name] = np.zeros((self.num_envs, *part.shape[1:]), part.dtype)
            final_info[name][rows] = part
        return _marked({"final_obs": final_obs, "final_info": _marked(final_info, ended)}, ended)


def _marked(infos: Infos, present: NDArray[np.bool_]) -> Infos:
    """Add Gymnasium's `_name` entries, which say which envs have each `name`."""
    return infos | {f"_{name}": present.copy() for name in infos}
