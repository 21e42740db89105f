"""An agent that plays a network's moves at first, and searches late in a deal."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.core import (
    HISTORY_SHAPE,
    NUM_CARDS,
    Games,
    Rows,
    all_rows,
    fields,
    histories,
    observe_rows,
    rows_using_only,
)
from ten_chinese_env.observation import checked_batch, require_possible
from ten_chinese_env.worlds import draw_worlds
from training.networks.critic import Critic
from training.networks.features import list_options, representatives
from training.planning.guessing import guessed_values
from training.solver.policies import TOLERANCE, deduplicated, distinct
from training.solver.ranges import ENDING_START, SOLVER_RULES, Beliefs, possible_worlds, posterior
from training.solver.subgame import open_hand_values

_FIRST_GUESS = 10  # the turn from which past moves tell enough of the hands to search
_BATCH_WORLDS = 8192  # About this many are weighed at a time.

# The opponent is assumed to make a random move, and not the model's, with this probability. It is
# higher in the endgame, where an opponent that also searches departs from the model more often.
_STRAY, _STRAY_IN_ENDING = 0.05, 0.2
_LEAST_WEIGHT = 0.003  # A hand is dropped if its weight is below this share of the largest weight.
# Against an opponent unlike the model, the network's beliefs are too sure by about half.
_TRUST_IN_BELIEFS = 0.5
_LEAST_PROBABILITY = 1e-5

# In points: how far below the network's action another may seem and still be looked at, and how
# far above it must then come out. The values are noisy, and the policy knows more than they do.
_CLOSE, _CLEARLY_BETTER = 1.5, 0.15


class Network(Protocol):
    """What the planner needs of a `NetworkAgent`."""

    def probabilities(self, seen: NDArray[Any], masks: NDArray[Any], past: Any, /) -> Any: ...

    def policy(self, seen: NDArray[Any], masks: NDArray[Any], /) -> NDArray[Any]: ...

    def values(self, seen: NDArray[Any], masks: NDArray[Any], past: Any, /) -> NDArray[Any]: ...


class Planner(Randomised):
    """An agent that sees only its observation and the history. docs/planner.md has more.

    It weighs the hands that the others could hold by how likely the `model` would have been to make
    their moves with them, and the `critic`, if there is one, values them. Where the model explains
    those moves badly, it goes by the network's `beliefs`, if it has any. In a two-player ending it
    solves each hand over every flip.

    `network` must take its best action, not sample. The model, by default that network, is asked
    about thousands of positions for each move, so it is given no history.
    """

    wants_history = True
    reads_int16 = True

    def __init__(
        self,
        network: Network,
        critic: Critic | None = None,
        seed: int | None = None,
        *,
        model: Network | None = None,
    ) -> None:
        if not callable(getattr(network, "policy", None)) or getattr(network, "sample", False):
            raise ValueError("the planner needs a network agent that takes its best action")
        self.network, self._critic, self._model = network, critic, model or network
        super().__init__(seed)

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        probabilities = self.probabilities(observations, action_masks, histories)
        return self.draw(probabilities)

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.float32]:
        """How likely `act` is to take each action, [B, 52]. It mixes only cards that play alike."""
        seen, masks = checked_batch(observations, action_masks)
        require_possible(seen)
        if np.shape(histories) != (shape := (len(seen), *HISTORY_SHAPE)):
            raise ValueError(
                f"histories must have shape {list(shape)}, not {list(np.shape(histories))}"
            )
        histories, turns, allowed = np.asarray(histories), seen[:, fields.TURN], masks.copy()
        rows = np.flatnonzero((turns >= _FIRST_GUESS) & (masks.sum(axis=1) > 1))
        games = draw_worlds(seen[rows], histories[rows], 0)
        if (observe_rows(games, np.arange(len(rows)))[1] != masks[rows]).any():
            raise ValueError("the action masks are not those of the observations")
        # Under a house rule that the search does not know, the network plays alone.
        known = np.flatnonzero(rows_using_only(games, SOLVER_RULES))
        rows, games = rows[known], games.take(known)
        ending = (games["players"] == 2) & (games["turn"] >= ENDING_START)
        if self._critic and len(middle := rows[~ending]):
            inputs = seen[middle], masks[middle], histories[middle]
            allowed[middle] = self._guess(self._critic, *inputs)
        if len(late := rows[ending]):
            games = games.take(np.flatnonzero(ending))
            tables = seen[late][:, np.r_[fields.TABLE_COLUMNS, fields.TAKE_BEST]]
            for part in _batches(games, distinct(tables.astype(np.uint32, order="C"))[1]):
                legal = masks[late[part]] != 0
                allowed[late[part]] = self._best_actions(games.take(part), legal)
        # The network also settles the search's ties.
        return np.asarray(self.network.probabilities(seen, allowed, histories), np.float32)

    def _guess(
        self,
        critic: Critic,
        seen: NDArray[np.int16],
        masks: NDArray[np.int8],
        histories: NDArray[Any],
    ) -> NDArray[np.bool_]:
        """Choose an action before the endgame, and return a mask of the cards that stand for it.

        If the network values another action almost as highly as its own, the critic values them
        over sampled hands, and the two estimates are averaged. The other action is chosen only if
        it is then clearly better, and the model explains the opponents' moves.
        """
        inputs, first = (seen, masks, histories), representatives(seen, masks)
        actions, options = self.network.probabilities(*inputs).argmax(axis=1), list_options(first)
        own = options == actions[:, None]
        values = np.take_along_axis(self.network.values(*inputs), options.astype(np.int64), 1)
        gains = np.where((options < 0) | own, -np.inf, values - values[own][:, None])
        rows = np.flatnonzero(gains.max(axis=1) > -_CLOSE)
        odds = deduplicated(self._odds_on_model)
        guessed, fit = guessed_values(seen[rows], histories[rows], options[rows], odds, critic)
        gains = (gains[rows] + guessed - guessed[own[rows]][:, None]) / 2
        better = (gains.max(axis=1) > _CLEARLY_BETTER) & (fit > 1)
        actions[rows[better]] = options[rows, gains.argmax(axis=1)][better]
        return np.asarray(first == actions[:, None])

    def _best_actions(self, games: Games, among: NDArray[np.bool_]) -> NDArray[Any]:
        """The actions in `among` with the best open-hand value, over the hands that may be held.

        Weighing those hands takes most of the time, so it is skipped where one action is the best
        against every hand.
        """

        def values(beliefs: Beliefs, rows: Rows) -> tuple[NDArray[np.float64], Rows]:
            """Each world's action values, and the first world of each position."""
            owners = rows[beliefs.positions]
            found = open_hand_values(beliefs.worlds)
            starts = np.flatnonzero(np.diff(beliefs.positions, prepend=-1))
            return np.where(among[owners], found, -np.inf), starts

        best = np.zeros(among.shape, np.bool_)
        # At the first turn of the ending it is cheaper to drop the unlikely hands first.
        if len(rows := np.flatnonzero(games["turn"] > ENDING_START)):
            found, starts = values(possible_worlds(games.take(rows)), rows)
            best[rows] = np.logical_and.reduceat(_is_best(found), starts)
        if len(rows := np.flatnonzero(~best.any(axis=1))):
            beliefs = self._read_hands(games.take(rows))
            found, starts = values(beliefs, rows)
            best[rows] = _is_best(np.add.reduceat(found * beliefs.weights[:, None], starts))
        return best

    def _read_hands(self, games: Games) -> Beliefs:
        """By the model where it fits the opponent's moves, and elsewhere by the network."""
        alike = possible_worlds(games)
        by_model, fit = posterior(alike, deduplicated(self._odds_on_model), _LEAST_WEIGHT)
        if (fit > 1).all() or not (beliefs := getattr(self.network, "beliefs", None)):
            return by_model
        rows = all_rows(games)
        probabilities = beliefs(*observe_rows(games, rows), histories(games, rows))[:, 0]
        return _either(fit > 1, by_model, weigh_by_cards(alike, probabilities, _TRUST_IN_BELIEFS))

    def _odds_on_model(self, games: Games, rows: Rows) -> NDArray[Any]:
        """Return each action's likelihood ratio, of the model against some other opponent.

        The other opponent is assumed to give its move a probability of 1 / sqrt(n), among n legal
        cards. That is the geometric mean of a random move's 1 / n and a certain move's 1. It is the
        same for every hand, so it does not change their weights. But `posterior` then returns a
        Bayes factor, which is above 1 where the model explains the moves better.
        """
        seen, masks = observe_rows(games, rows)
        stray = np.where(games["turn"][rows] < ENDING_START, _STRAY, _STRAY_IN_ENDING)[:, None]
        legal = masks.sum(axis=1, keepdims=True)
        probabilities = (1 - stray) * self._model.policy(seen, masks) + stray * masks / legal
        return np.asarray(probabilities * np.sqrt(legal))


def _batches(games: Games, tables: Rows) -> list[Rows]:
    """Split the rows into batches that have the same rules, and whose worlds fit in memory.

    When the endgame starts, the opponent holds 3 of 9 unseen cards, which makes 84 possible hands.
    Each later turn leaves about a third of them.
    """
    worlds = 84 * 3.0 ** (ENDING_START - games["turn"]) + 2
    batches = worlds.cumsum() // _BATCH_WORLDS * len(games) + tables
    return [np.flatnonzero(batches == batch) for batch in np.unique(batches)]


def weigh_by_cards(beliefs: Beliefs, probabilities: NDArray[Any], trust: float) -> Beliefs:
    """Weigh worlds by the `probabilities`, [positions, 52], that the opponent holds each card.

    A hand's weight is the product of its cards' odds, to the power of `trust`.
    """
    worlds, positions, _ = beliefs
    hands = worlds["hands"][all_rows(worlds), 1 - worlds["seat"]]
    log_odds = logit(
        probabilities.astype(np.float64).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    )
    held = hands[:, None] >> np.arange(NUM_CARDS) & 1
    weights = np.exp(trust * (held * log_odds[positions]).sum(axis=1))
    return Beliefs(worlds, positions, weights / np.bincount(positions, weights)[positions])


def _either(use_first: NDArray[np.bool_], first: Beliefs, second: Beliefs) -> Beliefs:
    """For each position, its worlds and weights in `first` or those in `second`."""
    kept = np.r_[use_first[first.positions], ~use_first[second.positions]].nonzero()[0]
    both = Beliefs(
        *(np.concatenate(pair, dtype=pair[0].dtype) for pair in zip(first, second, strict=True))
    )
    kept = kept[both.positions[kept].argsort(kind="stable")]
    return Beliefs(*(each.take(kept) for each in both))


def _is_best(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which actions of each row are as good as any."""
    return np.asarray(values >= values.max(axis=1, keepdims=True) - TOLERANCE)
