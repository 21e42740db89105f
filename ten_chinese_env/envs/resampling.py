"""`resample`: one world that agrees with an observation, as an AEC env."""

from typing import Any

from numpy.typing import ArrayLike

from ten_chinese_env.core.state import FLIP, OVER
from ten_chinese_env.envs.aec import ChineseTenEnv
from ten_chinese_env.table import rules_of
from ten_chinese_env.worlds import Seed, draw_world, resampling_key


def resample(
    observation: Any,
    history: ArrayLike | None = None,
    *,
    seed: Seed = None,
    reward: str = "margin",
    dense: bool = False,
    on_illegal: str = "raise",
    render_mode: str | None = None,
) -> ChineseTenEnv:
    """An AEC env at the observed position, with the unseen cards dealt uniformly at random.

    It is ready to step, and its rewards add up to the payoffs of the whole deal. Of a match, it
    is the current deal alone.

    Args:
        observation: any seat's, as a dict or a vector. It holds the player count and the rules,
            but for `redeal`, which only a later `reset` of the new env would notice.
        history: the env's `history()`. Without it, the world's own history starts here.
        seed: a number, or a generator to draw one world after another from.

    The other arguments are those of `ten_chinese_env.env`.
    """
    world = draw_world(observation, history, resampling_key(seed))
    game = world[0]
    if game["phase"] == OVER:
        raise ValueError("the observed deal is over, so there is nothing left to play")
    if game["phase"] == FLIP:
        raise ValueError("the observation waits for a flip, so no seat is to move")
    env = ChineseTenEnv(
        int(game["players"]),
        rules_of(game),
        reward=reward,
        dense=dense,
        capture="best" if game["take_best"] else "choose",
        on_illegal=on_illegal,
        render_mode=render_mode,
    )
    env._games = world
    env._begin(int(game["seat"]))
    return env
