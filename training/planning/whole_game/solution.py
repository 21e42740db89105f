"""`training.solve`: an equilibrium of a small deck's game, as an agent."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.core import GAME, LAYOUT_START, Games, Rows, all_rows
from ten_chinese_env.envs.resampling import draw_worlds
from ten_chinese_env.observation import checked_batch
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.table import Table, differing_options
from training.planning import regrets
from training.planning.policies import distinct, draw_actions
from training.planning.whole_game.deck import Deck, Opening
from training.planning.whole_game.information_sets import NO_EVENT, read_events
from training.planning.whole_game.tree import build_tree, checked_size

_MAX_STATES = 5e6  # CFR passes over the whole tree hundreds of times
_TOLERANCE = 0.0005  # points of exploitability
_MAX_ROUNDS = 20_000


class _Strategy(NamedTuple):
    """One opening's. Its last node stands for all that lie outside the tree."""

    children: NDArray[np.int32]  # [nodes, events]
    names: Rows  # the information sets in order, each as node * hands + hand
    chances: NDArray[np.float32]  # [sets, events]


def solve(rules: RulesLike, *, capture: str = "choose", seed: int | None = None) -> "Equilibrium":
    """An equilibrium of the two-player game under a small deck's rules, by predictive CFR+.

    The agent is exploitable by under 0.001 points, and its `value` is seat 0's expected margin.

    Args:
        capture: as for `ten_chinese_env.env`. Published figures use "best".
        seed: fixes the agent's random choices.
    """
    deck = Deck(Table(2, rules, capture=capture), "merged", "solve")
    checked_size(deck, _MAX_STATES, _MAX_STATES)
    return Equilibrium(deck, seed)


class Equilibrium(Randomised):
    """An agent that mixes its moves, reads the history, and chooses evenly among like cards."""

    wants_history = reads_int16 = thread_safe = True

    def __init__(self, deck: Deck, seed: int | None) -> None:
        super().__init__(seed)
        self._deck, self.value = deck, 0.0
        self._hand_numbers = {
            hand.tobytes(): number for number, hand in enumerate(deck.hands.counts)
        }
        self._strategies: dict[bytes, _Strategy] = {}
        for opening in deck.openings:
            strategy, value = _solve_opening(deck, opening)
            self._strategies[self._layouts(opening.games)[0].tobytes()] = strategy
            self.value += opening.chance * value

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        chances = self.probabilities(observations, action_masks, histories)
        return draw_actions(chances, self.generator)

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.float64]:
        """How likely `act` is to take each action, [B, 52]: equally, where none is better."""
        rows, masks = checked_batch(observations, action_masks)
        games, kinds = draw_worlds(rows, histories, 0), self._deck.kinds
        if differing := differing_options(games, self._deck.blank[0]):
            raise ValueError(
                f"the equilibrium is of a game that differs in: {', '.join(differing)}"
            )
        paths, events = read_events(games, kinds, np.zeros(1, GAME))
        held = self._by_kind(games["hands"][all_rows(games), games["seat"]])
        hands = np.array([self._hand_numbers[hand.tobytes()] for hand in held], np.int64)
        by_event = np.zeros((len(games), len(kinds) + 1))
        layouts = self._layouts(games)
        firsts, openings = distinct(layouts.view(np.uint32))
        for number, layout in enumerate(layouts[firsts]):
            own = np.flatnonzero(openings == number)
            if (strategy := self._strategies.get(layout.tobytes())) is None:
                raise ValueError(f"row {own[0]}: its opening is one that the rules deal again")
            by_event[own] = self._look_up(strategy, paths[own], hands[own])
        sharing = np.zeros(by_event.shape)  # how many legal cards stand for each event
        np.add.at(sharing, (all_rows(games)[:, None], events), masks)
        chances = np.take_along_axis(by_event / sharing.clip(1), events, 1) * masks
        chances = np.where(chances.any(axis=1, keepdims=True), chances, masks)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def _look_up(self, strategy: _Strategy, paths: Rows, hands: Rows) -> NDArray[np.float32]:
        """The chance of each event, or zeros where the tree has no such set."""
        nodes = np.zeros(len(paths), np.int64)
        for events in paths.T[(paths != NO_EVENT).any(axis=0)]:
            nodes = np.where(events == NO_EVENT, nodes, strategy.children[nodes, events])
        names = nodes * len(self._hand_numbers) + hands
        places = strategy.names.searchsorted(names)
        return np.asarray(strategy.chances[places] * (strategy.names[places] == names)[:, None])

    def _by_kind(self, sets: Rows) -> Rows:
        return np.bitwise_count(sets[:, None] & self._deck.kinds).astype(np.int64)

    def _layouts(self, games: Games) -> Rows:
        dealt = games["deck"][:, LAYOUT_START : LAYOUT_START + self._deck.table.rules.layout_size]
        return self._by_kind((1 << dealt.astype(np.int64)).sum(axis=1))


def _solve_opening(deck: Deck, opening: Opening) -> tuple[_Strategy, float]:
    tree = build_tree(deck, opening)
    plan = regrets.solve(tree.seats, tree.payoffs, _TOLERANCE, _MAX_ROUNDS)
    if (left := regrets.best_responses(tree.seats, tree.payoffs, plan).mean()) > 2 * _TOLERANCE:
        raise RuntimeError(f"after {_MAX_ROUNDS:,} rounds, CFR is still exploitable by {left:.4f}")
    value = float(tree.margins @ (plan[tree.pairs[0]] * plan[tree.pairs[1]]))

    outside, num_events = len(tree.nodes), len(deck.kinds) + 1
    children = np.full((outside + 1, num_events), outside, np.int32)
    children[tree.nodes["parent"][1:], tree.nodes["event"][1:]] = np.arange(1, outside)
    # A last, empty set keeps every search within the arrays.
    names = np.r_[
        tree.sets["node"].astype(np.int64) * len(deck.hands.counts) + tree.sets["hand"], 1 << 62
    ]
    owners = np.repeat(np.arange(len(tree.sets)), tree.sets["end"] - tree.sets["start"])
    chances = np.zeros((len(names), num_events), np.float32)
    chances[owners, tree.events[1:]] = plan[1:] / np.bincount(owners, plan[1:])[owners].clip(1e-300)
    order = names.argsort()
    return _Strategy(children, names[order], chances[order]), value
