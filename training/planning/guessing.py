"""Valuing actions where there are too many hidden hands to list: by a weighted sample of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.worlds import draw_worlds
from training.networks.critic import Critic
from training.solver.policies import Policy
from training.solver.ranges import Beliefs, posterior

_WORLDS = 512  # They are drawn for each position. Once weighed, they count as 20 to 30 equal ones.
_POSITIONS = 16  # This many are valued at a time.
_LEAST_WEIGHT = 0.01  # A world with less than this share of the likeliest one's weight is dropped.


def guessed_values(
    seen: NDArray[np.int16],
    histories: NDArray[Any],
    options: NDArray[np.int8],
    opponents: Policy,
    critic: Critic,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The critic's margins for the `options`, [B, 12], over the hands that the others may hold.

    Also returns each position's likelihood, as `posterior` does. Every position draws from the same
    stream, so its results do not depend on the rest of the batch.
    """
    values, likelihood = np.empty(options.shape), np.empty(len(options))
    for start in range(0, len(seen), _POSITIONS):
        rows = np.arange(start, min(start + _POSITIONS, len(seen)))
        drawn = [
            draw_worlds(seen[each], histories[each], 0) for each in rows[:, None].repeat(_WORLDS, 1)
        ]
        worlds = np.concatenate(drawn, dtype=drawn[0].dtype)
        alike = Beliefs(worlds, (rows - start).repeat(_WORLDS), np.full(len(worlds), 1 / _WORLDS))
        (worlds, positions, weights), likelihood[rows] = posterior(alike, opponents, _LEAST_WEIGHT)
        found = critic.option_values(worlds, options[start + positions]) * weights[:, None]
        values[rows] = np.add.reduceat(found, np.flatnonzero(np.diff(positions, prepend=-1)))
    return values, likelihood
