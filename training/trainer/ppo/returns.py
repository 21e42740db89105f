"""Lambda-returns and TD errors, from the critic's values for a rollout.

Each step has a decision and perhaps a flip. The critic has valued every outcome of both, so the
return uses their means, and adds only what it got wrong later on, scaled by lambda at each step.
This is GAE with the luck of the flips and of the sampled actions taken out: at lambda 1 it is
unbiased whatever the critic is. Values are vectors over the seats, and a decision is credited with
its own seat's entry, so it makes no difference who acts next or how many play.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Returns(NamedTuple):
    """All but `td_errors` are by seat, [T, B, 4]."""

    after_action: NDArray[np.float32]  # the target for the position before the flip
    after_step: NDArray[np.float32]  # the target for the position where the next step starts
    td_errors: NDArray[np.float32]  # [T, B]: the mover's `after_action` less the critic's value


def compute_returns(
    values: NDArray[Any],
    seats: NDArray[Any],
    flipped: NDArray[np.bool_],
    done: NDArray[np.bool_],
    gae_lambda: float,
) -> Returns:
    """Arrays are [T, B]. Where a rollout ends within a deal, it bootstraps from the critic."""
    flipped, done = flipped[..., None], done[..., None]
    taken = values["action_taken"]
    reached = np.where(flipped, values["flip_drawn"], taken)
    luck = np.where(flipped, values["flip_drawn"] - values["flip_mean"], 0)
    after_action, after_step = np.empty_like(taken), np.empty_like(taken)
    next_return = reached[-1]
    for step in reversed(range(len(values))):
        after_step[step] = np.where(done[step], reached[step], next_return)
        after_action[step] = after_step[step] - luck[step]
        next_return = values["action_mean"][step] + gae_lambda * (after_action[step] - taken[step])
    td_errors = np.take_along_axis(after_action - taken, seats[..., None], axis=2)[..., 0]
    return Returns(after_action, after_step, td_errors)
