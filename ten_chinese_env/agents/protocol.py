"""What an agent is."""

import contextvars
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.jit import kernel
from ten_chinese_env.support.seeds import Stream, stream_key

# The generator of the `Player` whose agent is being asked on this thread, if it has one.
PLAYER_GENERATOR: contextvars.ContextVar[np.random.Generator | None] = contextvars.ContextVar(
    "player_generator", default=None
)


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
    """A base for our agents that make random choices, all of them from `generator`.

    While a seeded `Player` asks an agent, `generator` is the player's. So the seed of an
    evaluation, an env or a run covers the agent's draws, even if it is wrapped in a user's agent,
    and the agent's own stream is left as it was.
    """

    _generator: np.random.Generator | None = None
    _keeps_own_stream = False

    def __init__(self, seed: int | None = None) -> None:
        if seed is not None:
            self._generator = agent_generator(seed)
            # Another agent is building this one in order to choose a move, and relies on the seed.
            self._keeps_own_stream = PLAYER_GENERATOR.get() is not None

    @property
    def generator(self) -> np.random.Generator:
        """Without a seed it is made at first use, so that copies taken before then differ."""
        if (lent := PLAYER_GENERATOR.get()) is not None and not self._keeps_own_stream:
            return lent
        if self._generator is None:
            self._generator = agent_generator(None)
        return self._generator

    @generator.setter
    def generator(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def draw(self, probabilities: NDArray[Any]) -> NDArray[np.int64]:
        """Draw one column from each row of `probabilities`."""
        return quantiles(probabilities, self.generator.random(len(probabilities)))


def agent_generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(stream_key(seed, Stream.AGENT))


def quantiles(weights: NDArray[Any], fractions: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each row, the column at which its running sum passes a fraction of its total.

    A single row of weights serves any number of fractions.
    """
    if len(weights) not in (1, len(fractions)):
        raise ValueError(f"{len(fractions)} rows of weights are needed, not {len(weights)}")
    return _quantiles(np.ascontiguousarray(weights, np.float64), fractions)


@kernel
def _quantiles(weights: NDArray[np.float64], fractions: NDArray[np.float64]) -> NDArray[np.int64]:
    """NumPy's `cumsum` along rows this short would take a tenth of a network's time."""
    columns = np.empty(len(fractions), np.int64)
    for index, fraction in enumerate(fractions):
        row = min(index, len(weights) - 1)
        total, running, column = 0.0, weights[row, 0], 0
        for each in range(weights.shape[1]):
            total += weights[row, each]
        while total > 0 and running <= fraction * total and column + 1 < weights.shape[1]:
            column += 1
            running += weights[row, column]
        columns[index] = column
    return columns


def checked_actions(actions: Any, size: int) -> NDArray[np.int64]:
    """`size` integers as the array that kernels read. Their legality is for the core to say."""
    array = np.asarray(actions)
    if array.shape != (size,):
        raise ValueError(f"actions must have shape [{size}], not {list(array.shape)}")
    if size and array.dtype.kind not in "iu":
        raise ValueError(f"actions must be integers, not {array.dtype}")
    return np.ascontiguousarray(array, np.int64)
