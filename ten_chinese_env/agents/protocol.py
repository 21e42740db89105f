"""What an agent is."""

import functools
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.support.seeds import Stream, stream_key


@runtime_checkable
class Agent(Protocol):
    """A player. It keeps no state for a game, so one object can play any number of them.

    Only `act` is required. These are used where an agent has them:

    - `probabilities(observations, action_masks)`: [B, 52], how likely `act` is to take each action.
    - `values(observations, action_masks)`: [B, 52], the final margin in points that it expects
      after each legal action.
    - `wants_history = True`: every method gets the games' histories, [B, 48, 6], as a third
      argument.
    - `reads_int16 = True`: observations are int16 and not float32, which is quicker, unless they
      hold match standings that int16 cannot.
    """

    def act(self, observations: NDArray[Any], action_masks: NDArray[Any], /) -> NDArray[Any]:
        """One legal action for each row: [B, D] and [B, 52] to [B]."""
        ...


class Randomised:
    """A base for our agents that make random choices, all of them from `generator`."""

    def __init__(self, seed: int | None = None) -> None:
        if seed is not None:
            self.generator = np.random.default_rng(stream_key(seed, Stream.AGENT))

    @functools.cached_property
    def generator(self) -> np.random.Generator:
        """Without a seed it is made at first use, so that copies taken before then differ."""
        return np.random.default_rng(stream_key(None, Stream.AGENT))


def checked_actions(actions: Any, size: int) -> NDArray[np.int64]:
    """`size` integers as the array that kernels read. Their legality is for the core to say."""
    array = np.asarray(actions)
    if array.shape != (size,):
        raise ValueError(f"actions must have shape [{size}], not {list(array.shape)}")
    if array.dtype.kind not in "iu":
        raise ValueError(f"actions must be integers, not {array.dtype}")
    return np.ascontiguousarray(array, np.int64)
