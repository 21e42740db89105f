"""The native vector env as a Stable-Baselines3 `VecEnv`. Needs the `sb3` extra."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from ten_chinese_env.envs.seats import row_of
from ten_chinese_env.envs.vector import OneSeatVectorEnv
from ten_chinese_env.support.checks import require

require("stable_baselines3", "sb3")

from stable_baselines3.common import vec_env  # noqa: E402

__all__ = ["VecEnv"]

_BY_ENV = ("action_masks", "history", "render")  # methods whose result has a row for each env


class VecEnv(vec_env.VecEnv):
    """Takes the arguments of `gymnasium.make_vec("ChineseTen-v0")`, but for `autoreset_mode`.

    The envs share their attributes and opponents, so those are set for all of them or for none.
    """

    def __init__(self, num_envs: int = 1, num_players: int = 2, **options: Any) -> None:
        self._envs = envs = OneSeatVectorEnv(
            num_envs, num_players, autoreset_mode=AutoresetMode.SAME_STEP, **options
        )
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata["render_fps"] = envs.metadata["render_fps"]
        self._actions: NDArray[Any] | None = None

    def reset(self) -> Any:
        seed = self._seeds[0]  # not seed + row, under which neighbouring seeds share their deals
        observations, infos = self._envs.reset(seed=seed)
        for row, options in enumerate(self._options):
            if options:
                chosen = {"reset_mask": np.arange(self.num_envs) == row}
                observations, infos = self._envs.reset(options=options | chosen)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _split(infos)
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, NDArray[np.float32], NDArray[np.bool_], list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, batch = self._envs.step(self._actions)
        done = terminated | truncated
        ends, last = _unmarked(batch.pop("final_info", {})), batch.pop("final_obs", None)
        infos = _split(batch)
        for row in np.flatnonzero(done).tolist():
            self.reset_infos[row] = infos[row]
            infos[row] = row_of(ends, row) | {"terminal_observation": last[row]}
        for info, cut_short in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_short
        return observations, rewards.astype(np.float32), done, infos

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions in each env, as booleans [B, 52]."""
        return self._envs.action_masks()

    def set_opponent(self, opponent: Any) -> None:
        """Play against `opponent` from each env's next deal on."""
        self._envs.set_opponent(opponent)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        single = attr_name in ("observation_space", "action_space")
        value = getattr(self._envs, f"single_{attr_name}" if single else attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._require_all(attr_name, indices)
        setattr(self._envs, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        if method_name not in _BY_ENV:
            self._require_all(method_name, indices)
        result = getattr(self._envs, method_name)(*args, **kwargs)
        rows = self._get_indices(indices)
        return [result[row] if method_name in _BY_ENV else result for row in rows]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> list[Any]:
        drawn = self.render_mode == "rgb_array"
        return list(self._envs.render()) if drawn else [None] * self.num_envs

    def close(self) -> None:
        self._envs.close()

    def _require_all(self, name: str, indices: Any) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"the envs share {name!r}, so it cannot be used on only some of them")


def _unmarked(infos: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in infos.items() if not name.startswith("_")}


def _split(infos: dict[str, Any]) -> list[dict[str, Any]]:
    parts = _unmarked(infos)
    return [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]
