"""An agent that plays a network's moves, and works out the last three turns for itself."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.arrays import Rows, observe_rows
from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.core.play import HISTORY_SHAPE
from ten_chinese_env.core.state import Games
from ten_chinese_env.observation import checked_batch
from ten_chinese_env.resampling import draw_worlds
from training.planning.beliefs import MAX_TURNS, Beliefs, first_turn, possible_worlds, weigh
from training.planning.lookahead import TOLERANCE, new_scratch, open_hand_values
from training.planning.policies import distinct, merging

_FIRST_TURN = first_turn(MAX_TURNS)
_BATCH_WORLDS = 8192  # at a time, roughly

# How often the opponent is taken to play at random, and not by the network: before the ending,
# and in it, where an opponent that also plans departs from the network.
_STRAY, _STRAY_IN_ENDING = 0.05, 0.2
_LEAST_WEIGHT = 0.003  # of the likeliest hand's

_RULE_COLUMNS = np.r_[
    fields.VALUES : fields.VALUES + NUM_CARDS, fields.PLAYERS : fields.RED_FIVES_BONUS + 1
]


class Network(Protocol):
    """What the planner needs of a `NetworkAgent`."""

    def act(self, observations: NDArray[Any], masks: NDArray[Any], /) -> NDArray[Any]: ...

    def policy(self, observations: NDArray[Any], masks: NDArray[Any], /) -> NDArray[Any]: ...


class Planner:
    """A two-player agent that sees only its observation and the history. docs/planner.md has more.

    In the ending it lists every hand that the opponent could hold, weighs each by how likely the
    network would have been to make the opponent's moves with it, solves each over every flip, and
    takes the action with the best weighted mean. `network` must take its best action, not sample.
    """

    wants_history = True
    reads_int16 = True

    def __init__(self, network: Network) -> None:
        if not callable(getattr(network, "policy", None)) or getattr(network, "sample", False):
            raise ValueError("the planner needs a network agent that takes its best action")
        self.network = network

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        seen, masks = checked_batch(observations, action_masks)
        if (seen[:, fields.PLAYERS] != 2).any():
            raise ValueError("the planner plays two-player games only")
        if np.shape(histories) != (shape := (len(seen), *HISTORY_SHAPE)):
            raise ValueError(
                f"histories must have shape {list(shape)}, not {list(np.shape(histories))}"
            )
        allowed = masks.copy()
        rows = np.flatnonzero((seen[:, fields.TURN] >= _FIRST_TURN) & (masks.sum(axis=1) > 1))
        if len(rows):
            games = draw_worlds(seen[rows], np.asarray(histories)[rows], 0)
            if (observe_rows(games, np.arange(len(rows)))[1] != masks[rows]).any():
                raise ValueError("the action masks are not those of the observations")
            tables = distinct(seen[rows][:, _RULE_COLUMNS].astype(np.uint32, order="C"))[1]
            for part in _batches(games):
                best = self._best_actions(games.take(part), tables[part], masks[rows[part]] != 0)
                allowed[rows[part]] = best
        return np.asarray(self.network.act(seen, allowed))  # it also settles the ending's ties

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.float32]:
        """All the weight on the action that `act` takes: [B, 52]."""
        return np.eye(NUM_CARDS, dtype=np.float32)[self.act(observations, action_masks, histories)]

    def _best_actions(self, games: Games, tables: Rows, legal: NDArray[np.bool_]) -> NDArray[Any]:
        """Weighing hands is the dear part, so first look for actions that are best against all."""
        scratch = new_scratch()

        def values(beliefs: Beliefs, rows: Rows) -> tuple[NDArray[np.float64], Rows]:
            """Each world's action values, and the first world of each position."""
            owners = rows[beliefs.positions]
            found = open_hand_values(beliefs.worlds, tables[owners], *scratch)
            starts = np.flatnonzero(np.diff(beliefs.positions, prepend=-1))
            return np.where(legal[owners], found, -np.inf), starts

        best = np.zeros(legal.shape, np.bool_)
        # At the first turn of the ending it is cheaper to drop the unlikely hands first.
        if len(rows := np.flatnonzero(games["turn"] > _FIRST_TURN)):
            found, starts = values(possible_worlds(games.take(rows)), rows)
            best[rows] = np.logical_and.reduceat(_is_best(found), starts)
        if len(rows := np.flatnonzero(~best.any(axis=1))):
            worlds = possible_worlds(games.take(rows))
            beliefs = weigh(worlds, merging(self._opponent), _LEAST_WEIGHT)[0]
            found, starts = values(beliefs, rows)
            best[rows] = _is_best(np.add.reduceat(found * beliefs.weights[:, None], starts))
        return best

    def _opponent(self, games: Games, rows: Rows) -> NDArray[Any]:
        seen, masks = observe_rows(games, rows)
        stray = np.where(games["turn"][rows] < _FIRST_TURN, _STRAY, _STRAY_IN_ENDING)[:, None]
        at_random = masks / masks.sum(axis=1, keepdims=True)
        return np.asarray((1 - stray) * self.network.policy(seen, masks) + stray * at_random)


def _is_best(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(values >= values.max(axis=1, keepdims=True) - TOLERANCE)


def _batches(games: Games) -> list[Rows]:
    """Runs of rows whose worlds fit in memory. Each turn leaves about a third of the hands."""
    worlds = 84 * 3.0 ** (_FIRST_TURN - games["turn"]) + 2
    batches = worlds.cumsum() // _BATCH_WORLDS
    return np.split(np.arange(len(games)), np.flatnonzero(np.diff(batches)) + 1)
