"""The planner: a network's moves at first, then rollouts, and an equilibrium in the ending."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.baselines import GreedyAgent
from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import Agent, Randomised
from ten_chinese_env.core import (
    NUM_CARDS,
    PLAY,
    Games,
    Rows,
    all_rows,
    fields,
    like_sets,
    lowest_alike,
    observe_rows,
    rewind,
    rows_using_only,
)
from ten_chinese_env.observation import checked_batch
from ten_chinese_env.worlds import draw_worlds
from training.networks.critic import Critic
from training.planning.beliefs import infer_hands
from training.planning.rollouts import Floats, Rollouts, has_choice, kinds_of_move
from training.solver.kinds import CARDS_APART, information_keys
from training.solver.policies import Policy, deduplicated, distinct, policy_of, straying
from training.solver.ranges import (
    ENDING_START,
    MERGING_RULES,
    SOLVER_RULES,
    deal_hands,
    hidden_cards,
    posterior,
    real_range,
    uniform_range,
)
from training.solver.store import StrategyStore
from training.solver.subgame import Strategy, Subgame, mergeable_kinds

# Two players search only their last turn before the ending, because a range repeats every search
# for each hand that the seat could hold.
_FIRST_SEARCH = {2: ENDING_START - 2, 3: 12, 4: 12}
_HANDS, _ROLLOUTS = 1000, 400  # A search weighs and plays out at most about so many.
_SEARCHES = 32  # So many are made at a time, which bounds the memory.
_PLAUSIBLE = 0.002  # Before the ending, an action that the network plays less often is not tried.

# A model is taken to move at random with this probability, so that no move rules a hand out.
_MODEL_STRAYS, _GREEDY_STRAYS = 0.03, 0.3
# A hand with no more than this share of the likeliest one's weight is dropped: while the moves are
# weighed, and from the range of an ending.
_UNLIKELY, _OUT_OF_RANGE = 0.001, 0.1

# A tree with more information sets is not solved. A million take about two seconds. A solution from
# the deal on may take longer, as it serves many games.
_MOST_INFOSETS, _MOST_FROM_THE_DEAL = 1e6, 5e6
_TOLERANCE = 0.003  # The exploitability, in points, at which CFR stops.


class Planner(Randomised):
    """An agent that searches from its observation and the history. docs/planner.md has more.

    Args:
        network: makes the early moves, and settles ties. It needs `policy` and `probabilities`.
        model: stands for a strong opponent, and plays out the rollouts. It needs the same methods,
            and is asked about thousands of positions for each move.
        critic: takes the luck of the flips out of the rollouts.
        seed: fixes the draws from `probabilities`, which themselves depend on no seed.
    """

    wants_history = reads_int16 = skips_forced_moves = acts_by_probabilities = True
    too_slow_for_rollouts = True  # So the local audit is not its default.

    def __init__(self, network: Agent, model: Agent, critic: Critic, seed: int | None = None):
        super().__init__(seed)
        self.network, self._critic, self._endings = network, critic, StrategyStore()
        self._network = Player("network", network, wraps_errors=False)
        self._model = Player("model", model, wraps_errors=False)

    @property
    def thread_safe(self) -> bool:
        return self._network.promises("thread_safe") and self._model.promises("thread_safe")

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        return self.draw(self.probabilities(observations, action_masks, histories))

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> Floats:
        """How likely `act` is to take each action, [B, 52]."""
        seen, masks = checked_batch(observations, action_masks)
        games, found = draw_worlds(seen, np.asarray(histories), 0), np.empty(masks.shape)
        if (observe_rows(games, all_rows(games))[1] != masks).any():
            raise ValueError("the action masks are not those of the observations")
        settings = np.c_[seen[:, fields.TABLE_COLUMNS], games["take_best"], games["first_turn"]]
        firsts, tables = distinct(settings.astype(np.uint32, order="C"))
        for table, first in enumerate(firsts):
            rows = np.flatnonzero(tables == table)
            found[rows] = self._policy(settings[first].tobytes(), games, rows)
        return found

    def _policy(self, table: bytes, games: Games, rows: Rows) -> Floats:
        """The planner's probabilities in some games that have the same rules, named `table`."""
        games = games.take(rows)
        found, kinds = np.zeros((len(games), NUM_CARDS)), kinds_of_move(games)
        # Under a house rule that the search does not know, the network plays alone.
        searched = has_choice(kinds, kinds >= 0) & rows_using_only(games, SOLVER_RULES)
        searched &= games["turn"] >= _FIRST_SEARCH[games["players"][0]]

        solved = searched & _in_ending(games) & rows_using_only(games, MERGING_RULES)
        if len(rows := np.flatnonzero(solved)):
            found[rows], solved[rows] = self._by_equilibrium(table, games.take(rows))

        # A solution has no answer where all actions tie, or where its ranges have proved wrong.
        # They cannot be wrong in a deck that is all ending, as they hold every hand.
        is_tie = solved & (games["first_turn"] >= ENDING_START)
        unanswered = searched & ~found.any(axis=1) & ~is_tie
        if len(rows := np.flatnonzero(unanswered & (games["phase"] == PLAY))):
            found[rows] = self._by_rollouts(games.take(rows))

        if len(rows := np.flatnonzero(~found.any(axis=1))):
            found[rows] = self._network.probabilities(games, rows)
        return found

    def _by_equilibrium(self, table: bytes, games: Games) -> tuple[Floats, NDArray[np.bool_]]:
        """Look each game up in the solution of its ending, as `StrategyStore` does."""
        roots = games.copy()
        rewind(roots, np.full(len(roots), ENDING_START))
        public = roots.copy()
        public["hands"] = 0
        # A small deck's openings that differ only in like cards share a solution.
        kinds = CARDS_APART if roots["num_actions"].any() else mergeable_kinds(roots[:1])
        keys = information_keys(public, all_rows(public), kinds)
        keys, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        names = [(table, key) for key in keys.tolist()]

        def solve(group: int) -> Strategy | None:
            row = firsts[group]
            return self._solve(table, roots[row : row + 1], int(games["seat"][row]))

        return self._endings.probabilities(games, groups, names, solve, self.thread_safe)

    def _solve(self, table: bytes, root: Games, seat: int) -> Strategy | None:
        """Solve an ending from public facts alone, so that the answer serves both seats.

        Each seat is taken to be the planner itself or one of its models, whichever explains its
        moves. So a range is narrow after the planner's own play, and wider after an odd move.
        """
        strong, greedy = self._models()
        models, ranges = (functools.partial(self._policy, table), strong, greedy), {}
        for holder in (1 - seat, seat):  # The opponent is likelier to end this early.
            held, best = posterior(root, holder, uniform_range(root, holder), models, _UNLIKELY)
            if models[best[0]] is greedy:
                return None  # Moves like those of `greedy` leave too many hands to solve.
            likely = held.weights > _OUT_OF_RANGE * held.weights.max()
            ranges[holder] = held.take(np.flatnonzero(likely))
        if (ranges[0].cards[:, None] & ranges[1].cards).all():
            return None  # No two of the hands can be held together.
        ending = Subgame(root, (ranges[0], ranges[1]), mergeable_kinds(root))
        if ending.count_infosets() > (
            _MOST_INFOSETS if root["num_actions"][0] else _MOST_FROM_THE_DEAL
        ):
            return None
        return ending.equilibrium(_TOLERANCE)[0]

    def _by_rollouts(self, games: Games) -> Floats:
        """Choose a hand card by rollouts that are seeded from what the seat knows.

        The search is shown the lowest unseen suits of the hand's like cards, so that not even its
        noise depends on the real suits.
        """
        alike, own = like_sets(games[0]), real_range(games, games["seat"].astype(np.int64))
        shown, hands = games.copy(), np.zeros_like(games["hands"])
        hands[all_rows(games), games["seat"]] = [
            lowest_alike(hand, alike, seen)
            for hand, seen in zip(own.hands, ~hidden_cards(games) | own.bottoms, strict=True)
        ]
        deal_hands(shown, hands, own.bottoms)
        keys = information_keys(shown, all_rows(shown), CARDS_APART)
        keys, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        best = self._search(shown.take(firsts), keys)[groups] @ CARDS_APART
        chosen = (alike & best[:, None] != 0) & (CARDS_APART & own.hands[:, None] != 0)
        return np.asarray(chosen / chosen.sum(axis=1, keepdims=True))

    def _search(self, games: Games, seeds: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """For each game, the like cards that are best to play, as a mask."""
        usual = self._network.probabilities(games, all_rows(games), method="policy")
        tried = (kinds := kinds_of_move(games)) >= 0
        tried &= (usual > _PLAUSIBLE) | _in_ending(games)[:, None]
        rollouts = Rollouts(policy_of(self._model), self._critic)
        undecided = np.flatnonzero(has_choice(kinds, tried))
        for first in range(0, len(undecided), _SEARCHES):
            rows = undecided[first : first + _SEARCHES]
            generators = [np.random.default_rng(seed) for seed in seeds[rows].tolist()]
            hands, most = np.full(len(rows), _HANDS), np.full(len(rows), _ROLLOUTS)
            beliefs = infer_hands(games.take(rows), self._models(), hands, generators, _UNLIKELY)
            tried[rows] = rollouts.choose(beliefs, tried[rows], usual[rows], most)
        return tried

    def _models(self) -> list[Policy]:
        """How an opponent may play: like the model, or like `greedy`, but not on every move."""
        model = functools.partial(self._model.probabilities, method="policy")
        greedy = Player("greedy", GreedyAgent()).probabilities
        return [
            deduplicated(straying(model, _MODEL_STRAYS), by_history=self._model.wants_history),
            deduplicated(straying(greedy, _GREEDY_STRAYS)),
        ]


def _in_ending(games: Games) -> NDArray[np.bool_]:
    return np.asarray((games["players"] == 2) & (games["turn"] >= ENDING_START))
