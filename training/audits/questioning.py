"""Any agent as a `Policy`, with its answers checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import agent_inputs
from ten_chinese_env.core import NUM_CARDS, Games, Rows, observe_rows
from ten_chinese_env.table import describe_illegal
from training.evaluation.players import Player
from training.planning.policies import Policy, merging

_SLACK = 1e-2  # half-precision probabilities do not quite sum to one


def has_probabilities(player: Player) -> bool:
    return callable(getattr(player.agent, "probabilities", None))


def stated_policy(player: Player) -> Policy:
    """What the agent's `probabilities` say."""
    agent: Any = player.agent

    def policy(games: Games, rows: Rows) -> NDArray[np.float64]:
        inputs = agent_inputs(agent, games, rows)
        legal = inputs[1] != 0
        try:
            chances = np.asarray(agent.probabilities(*inputs), np.float64)
        except (Exception, SystemExit) as error:
            what = f"raised {type(error).__name__} in `probabilities`: {error}"
            raise RuntimeError(player.blame(what, games, rows)) from error
        if chances.shape != legal.shape:
            what = f"gave probabilities of shape {list(chances.shape)}, not {list(legal.shape)}"
            raise ValueError(player.blame(what, games, rows))
        allowed = np.where(legal, chances, 0)
        totals = allowed.sum(axis=1)
        sound = (chances >= 0).all(axis=1) & (abs(chances.sum(axis=1) - 1) < _SLACK)
        if len(wrong := rows[~(sound & (abs(totals - 1) < _SLACK))]):
            what = "gave probabilities that are not a distribution over its legal actions"
            raise ValueError(player.blame(what, games, wrong[:1]))
        return allowed / totals[:, None]

    return merging(policy, by_history=getattr(agent, "wants_history", False))


def observed_policy(player: Player) -> Policy:
    """All the weight on the action that the agent takes when it is asked."""

    def policy(games: Games, rows: Rows) -> NDArray[np.float64]:
        actions = player.choose(games, rows)
        chances = (actions[:, None] == np.arange(NUM_CARDS)) * observe_rows(games, rows)[1]
        if len(wrong := np.flatnonzero(~chances.any(axis=1))):
            what = "chose " + describe_illegal(games[rows[wrong[0]]], actions[wrong[0]])
            raise ValueError(player.blame(what, games, rows[wrong[:1]]))
        return chances.astype(np.float64)

    return merging(policy, by_history=getattr(player.agent, "wants_history", False))
