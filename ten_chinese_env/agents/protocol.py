"""What a player is, and how the project asks one for its moves."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.arrays import Rows, histories, observe_rows
from ten_chinese_env.core.state import Games


@runtime_checkable
class Agent(Protocol):
    """A player. It keeps no state for a game, so one object can play any number of them.

    Only `act` is required. These are used where an agent has them:

    - `probabilities(observations, action_masks)`: [B, 52], how likely `act` is to take each action.
    - `values(observations, action_masks)`: [B, 52], the final margin in points that it expects
      after each legal action.
    - `wants_history = True`: every method gets the games' histories, [B, 48, 6], as a third
      argument.
    """

    def act(self, observations: NDArray[Any], action_masks: NDArray[Any], /) -> NDArray[Any]:
        """One legal action for each row: [B, D] and [B, 52] to [B]."""
        ...


def agent_inputs(agent: Agent, games: Games, rows: Rows) -> tuple[NDArray[Any], ...]:
    """The arguments for the agent's methods, for the seats to move in `rows`.

    Observations are float32, as the AEC env gives them, unless the agent `reads_int16`.
    """
    observations, masks = observe_rows(games, rows)
    seen = observations if getattr(agent, "reads_int16", False) else observations.astype(np.float32)
    if getattr(agent, "wants_history", False):
        return seen, masks, histories(games, rows)
    return seen, masks


def checked_actions(actions: Any, size: int) -> NDArray[np.int64]:
    """`size` integers as the array that kernels read. Their legality is for the core to say."""
    array = np.asarray(actions)
    if array.shape != (size,):
        raise ValueError(f"actions must have shape [{size}], not {list(array.shape)}")
    if array.dtype.kind not in "iu":
        raise ValueError(f"actions must be integers, not {array.dtype}")
    return np.ascontiguousarray(array, np.int64)
