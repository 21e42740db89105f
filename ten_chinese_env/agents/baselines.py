"""The baseline players. Their definitions are fixed: published figures are measured on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import Agent, Randomised
from ten_chinese_env.agents.search import SearchAgent
from ten_chinese_env.core.bits import NUM_CARDS, read_set
from ten_chinese_env.core.chance import pick, seed_rng
from ten_chinese_env.core.greedy import greedy_actions
from ten_chinese_env.core.intrinsics import borrowed, store_sets
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.state import GAME, Games
from ten_chinese_env.core.worlds import rebuild
from ten_chinese_env.observation import checked_batch, checked_masks, compact, impossible
from ten_chinese_env.support import checks
from ten_chinese_env.support.seeds import next_key


class RandomAgent(Randomised):
    """A uniformly random legal action."""

    reads_int16 = skips_forced_moves = thread_safe = True

    def act(self, observations: NDArray[Any], action_masks: NDArray[Any]) -> NDArray[np.int64]:
        candidates = self._candidates(observations, action_masks)
        return pick_actions(candidates, next_key(self.generator), np.zeros(1, GAME))

    def probabilities(self, observations: NDArray[Any], action_masks: NDArray[Any]) -> NDArray[Any]:
        candidates = self._candidates(observations, action_masks)
        return np.asarray(candidates / candidates.sum(axis=1, keepdims=True))

    def _candidates(self, observations: NDArray[Any], masks: NDArray[Any]) -> NDArray[np.int8]:
        """The actions that it draws from, as a mask."""
        return checked_masks(masks, len(compact(observations)))


class GreedyAgent(RandomAgent):
    """The capture worth most, or else the hand card worth least; ties at random."""

    skips_forced_moves = thread_safe = True

    def _candidates(self, observations: NDArray[Any], masks: NDArray[Any]) -> NDArray[np.int8]:
        observations, masks = checked_batch(observations, masks)
        best = np.empty((len(masks), NUM_CARDS), np.int8)
        if (row := _mark_greedy(observations, masks, np.zeros(1, GAME), best)) >= 0:
            raise impossible(row)
        return best


# A new baseline is one entry here. `:N` stands for a whole number, which comes before the seed.
BASELINES: dict[str, Callable[..., Agent]] = {
    "random": RandomAgent,
    "greedy": GreedyAgent,
    "search:N": SearchAgent,
}


def is_baseline(name: str) -> bool:
    """Whether a name is meant for `baseline`, which may still refuse its number."""
    return name in BASELINES or f"{name.partition(':')[0]}:N" in BASELINES


def baseline(name: str, seed: int | None = None) -> Agent:
    """A baseline player by name: `random`, `greedy`, or `search:N` as in `search:256`."""
    if not isinstance(name, str) or not is_baseline(name):
        raise checks.unknown("baseline", name, BASELINES)
    kind, _, number = name.partition(":")
    if kind in BASELINES:
        return BASELINES[kind](seed)
    if not number.isdecimal():
        raise ValueError(f"{kind} needs a whole number, as in {kind}:256, not {name!r:.40}")
    return BASELINES[f"{kind}:N"](int(number), seed)


@kernel
def pick_actions(masks: NDArray[np.int8], key: int, scratch: Games) -> NDArray[np.int64]:
    """A uniformly drawn action of each mask. No mask may be empty."""
    seed_rng(scratch[0], key, 0)
    actions, masks = np.empty(len(masks), np.int64), borrowed(masks)
    for row in range(len(masks)):
        actions[row] = pick(scratch[0], read_set(masks[row], 0))
    return actions


@kernel
def _mark_greedy(
    observations: NDArray[np.int16], masks: NDArray[np.int8], scratch: Games, best: NDArray[np.int8]
) -> int:
    observations, masks, best = borrowed(observations), borrowed(masks), borrowed(best)
    for row in range(len(masks)):
        if not rebuild(observations[row], scratch[0]):
            return row
        store_sets(best[row], 0, (greedy_actions(scratch[0], read_set(masks[row], 0)),))
    return -1
