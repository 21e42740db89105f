"""The pool that a learner's opponents are drawn from."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.baselines import baseline, is_baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.support.seeds import Stream, stream_key

Opponent = str | Agent | Sequence[str | Agent]

# An opponent is known by a code. These two play inside the kernel; an object's code is 0 or more.
RANDOM, GREEDY = -1, -2
_COMPILED = {"random": RANDOM, "greedy": GREEDY}


class Pool:
    """The opponents for the deals to come, and those that are still finishing a deal."""

    def __init__(self, opponent: Opponent, num_players: int) -> None:
        self._num_players = num_players
        self.agents: dict[int, Agent] = {}
        self._names: dict[int, str] = {}  # of the agents that were built here, and are seeded here
        self._seed: int | None = None
        self._generator: np.random.Generator | None = None  # for agents given as objects
        self.replace(opponent, playing=np.zeros(0, np.int64))

    def replace(self, opponent: Opponent, playing: NDArray[np.int64]) -> None:
        """Draw from `opponent` from now on, and forget all others but the codes in `playing`."""
        members = list(opponent) if isinstance(opponent, list | tuple) else [opponent]
        if not members:
            raise ValueError("the pool of opponents is empty")
        agents = [_as_agent(member, self._num_players, self._seed) for member in members]
        kept = self.agents.keys() & set(np.unique(playing).tolist())
        self.agents = {code: self.agents[code] for code in kept}
        self._names = {code: name for code, name in self._names.items() if code in kept}
        codes = []
        for member, agent in zip(members, agents, strict=True):
            code = max(self.agents, default=-1) + 1
            if isinstance(member, str) and member in _COMPILED:
                code = _COMPILED[member]
            else:
                self.agents[code] = agent
                if isinstance(member, str):
                    self._names[code] = member
            codes.append(code)
        self.codes = np.array(codes, np.int64)

    def seed(self, seed: int | None) -> None:
        """Restart the baselines that were given by name, and the stream that objects draw from."""
        self._seed = seed
        self._generator = np.random.default_rng(stream_key(seed, Stream.ENVIRONMENT, 1))
        self.agents.update({code: baseline(name, seed) for code, name in self._names.items()})

    def player(self, code: int) -> Player:
        agent, generator = self.agents[code], None if code in self._names else self._generator
        return Player(type(agent).__name__, agent, wraps_errors=False, generator=generator)


def _as_agent(member: Any, num_players: int, seed: int | None) -> Agent:
    if isinstance(member, os.PathLike):
        raise ValueError(f"an opponent cannot be a path. {_how_to_load(member, num_players)}")
    if not isinstance(member, str):
        if isinstance(member, type) or not callable(getattr(member, "act", None)):
            raise ValueError(
                "an opponent is a baseline's name, an object with act(observations, action_masks), "
                f"or a list of those, not {member!r:.60}"
            )
        agent: Agent = member
        return agent
    try:
        return baseline(member, seed)
    except ValueError as error:
        if is_baseline(member):
            raise
        raise ValueError(f"{error}\n{_how_to_load(member, num_players)}") from None


def _how_to_load(name: str | os.PathLike[str], num_players: int) -> str:
    """This package never imports torch, so it cannot load a trained agent itself."""
    call = f"training.load_agent({os.fspath(name)!r}, num_players={num_players})"
    return f"For a trained agent, import training and pass:\n    opponent={call}"
