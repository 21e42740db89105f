"""The AEC env behind PettingZoo's Parallel API.

PettingZoo's own turn-based conversion writes an agent's name into the infos, and not at reset,
which frameworks that batch their infos cannot take.
"""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from pettingzoo import ParallelEnv

from ten_chinese_env.envs.aec import ChineseTenEnv, Observation
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks

Infos = dict[str, dict[str, Any]]


class ChineseTenParallelEnv(ParallelEnv[str, Observation, Any]):
    """One decision a step. Takes the arguments of `ten_chinese_env.env`.

    Every agent is observed and paid at every step. Only the action of the agent to move counts:
    the others' masks are empty, and their actions may be anything or left out. Each info holds
    `action_mask` and `to_move`.

    Args:
        simultaneous: for libraries that draw an action for every agent, such as TorchRL. The mask
            of an agent that is not to move allows everything, and the infos hold only `to_move`.
    """

    def __init__(
        self,
        num_players: int = 2,
        rules: RulesLike = None,
        *,
        simultaneous: bool = False,
        **options: Any,
    ) -> None:
        self._simultaneous = checks.flag("simultaneous", simultaneous)
        self._aec = ChineseTenEnv(num_players, rules, **options)
        self.metadata = dict(self._aec.metadata)
        self.render_mode = self._aec.render_mode
        self.possible_agents = self._aec.possible_agents
        self.observation_spaces = self._aec.observation_spaces
        self.action_spaces = self._aec.action_spaces
        self.state_space = self._aec.state_space
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self._aec.observation_space(agent)

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._aec.action_space(agent)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        self._aec.reset(seed, options)
        self.agents = self.possible_agents[:]
        return self._observe()

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            raise RuntimeError("no episode is in progress; call reset() before step()")
        aec = self._aec
        if not isinstance(actions, Mapping) or aec.agent_selection not in actions:
            raise ValueError(f"actions must be a dict with one for {aec.agent_selection}, to move")
        aec.step(actions[aec.agent_selection])
        observations, infos = self._observe()
        self.agents = [agent for agent in self.agents if not aec.terminations[agent]]
        return observations, dict(aec.rewards), dict(aec.terminations), dict(aec.truncations), infos

    def state(self) -> Any:
        """The mover's observation, the other hands and the stock: for a critic, never a player."""
        return self._aec.state()

    def history(self) -> Any:
        """This deal's plays so far, which every seat has seen: [48, 6], padded with -1."""
        return self._aec.history()

    @property
    def scores(self) -> list[int]:
        """Points so far, by seat."""
        return self._aec.scores

    @property
    def seats(self) -> dict[str, int]:
        """Where each agent sits in this deal."""
        return self._aec.seats

    @property
    def standings(self) -> dict[str, float]:
        """Each agent's points or deals won in the finished deals of the match; 0 without one."""
        return self._aec.standings

    def render(self) -> Any:
        return self._aec.render()

    def close(self) -> None:
        self._aec.close()

    def _observe(self) -> tuple[dict[str, Observation], Infos]:
        observations = {agent: self._aec.observe(agent) for agent in self.agents}
        infos: Infos = {}
        for agent, seen in observations.items():
            mask = seen["action_mask"]
            to_move = bool(mask.any())
            if self._simultaneous:
                infos[agent] = {"to_move": to_move}
                mask |= not to_move
            else:
                infos[agent] = {"action_mask": mask.copy(), "to_move": to_move}
        return observations, infos


parallel_env = ChineseTenParallelEnv
