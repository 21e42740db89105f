"""A two-player game from a public position on, and the strategies that are found for it."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    NUM_CARDS,
    NUM_TURNS,
    Games,
    Rows,
    all_rows,
    count,
    kernel,
    legal,
    like_sets,
    lowest,
    without_lowest,
)
from training.solver import sequence_form
from training.solver.graph import STATE, build_graph, count_infosets, read_states
from training.solver.kinds import CARDS_APART, Kinds, cards_of, information_keys
from training.solver.policies import Policy, Records, distinct
from training.solver.ranges import Range, hidden_cards
from training.solver.sequence_form import PAYOFF, Floats
from training.solver.tree import BATCH, PAIR, Tree

Progress = Callable[[float], None]

_NEVER = 1e-5  # A strategy leaves out what has no more reach, such as CFR's first guesses.
_STATES_AT_A_TIME = 200_000
_STATES_PER_TURN = 4  # Each further turn multiplies the states of a pair of hands by about this.


class Strategy:
    """A table of action probabilities, for the information sets that a strategy reaches.

    Sets in which no choice matters are not in it.
    """

    def __init__(self, tree: Tree, reach: Floats) -> None:
        infosets = tree.form.infosets.compress(reach[tree.form.infosets["parent"]] > _NEVER)
        keys = np.empty(len(infosets), np.uint64)
        for first in range(0, len(infosets), BATCH):
            games = tree.games(infosets[first : first + BATCH])
            keys[first : first + BATCH] = information_keys(games, all_rows(games), tree.kinds)
        order = keys.argsort()
        self._kinds, self._keys, infosets = tree.kinds, keys[order], infosets.take(order)

        # The actions that set `i` plays are kept from `_starts[i]` up to `_starts[i + 1]`.
        owners, actions = _spans(infosets["first"], infosets["end"])
        owners, actions = owners[reach[actions] > _NEVER], actions[reach[actions] > _NEVER]
        self._starts = owners.searchsorted(np.arange(len(keys) + 1)).astype(np.int32)
        self._events = tree.events[actions]
        totals = np.bincount(owners, reach[actions])
        self._probabilities = (reach[actions] / totals[owners]).astype(np.float32)
        self.nbytes = (
            keys.nbytes + self._starts.nbytes + self._events.nbytes + self._probabilities.nbytes
        )

    def probabilities(self, games: Games, rows: Rows) -> Floats:
        """Each card's probability for the seat to move, or a row of zeros outside the table."""
        keys = information_keys(games, rows, self._kinds)
        first, end = (
            self._starts[self._keys.searchsorted(keys, side)] for side in ("left", "right")
        )
        owners, actions = _spans(first, end)
        found = np.zeros((len(rows), NUM_CARDS))
        events, probabilities = self._events[actions], self._probabilities[actions]
        _share_among_cards(games, rows, owners, events, probabilities, self._kinds, found)
        return found


class Response(NamedTuple):
    """Best responses to a policy. The margins are expected final ones, in points, for each root."""

    margins: dict[int, Floats]  # What the best response gets in each seat that responds.
    policy_margins: dict[int, Floats]  # What that seat gets if it follows the policy too.
    strategy: Callable[[], Strategy]  # It makes the table of the responses' actions.


class Subgame:
    """The rest of a two-player deal, from a public position with a range of hands for each seat.

    A small deck's opening is a subgame whose ranges are uniform. In an ending, the ranges come from
    the moves so far. Like all else in this project it takes a batch: the games from several roots
    are independent, but a policy is asked about them together.

    Args:
        roots: games under one set of rules. Only their public parts are read.
        ranges: for seat 0 and seat 1. A pair of hands that share no card is as likely as the
            product of their weights.
        kinds: the cards that are treated as one.
    """

    def __init__(self, roots: Games, ranges: tuple[Range, Range], kinds: Kinds = CARDS_APART):
        self._roots, self._kinds = roots, kinds
        range_0, range_1 = _pair_hands(*ranges)
        root_of = range_0.roots
        if len(np.unique(root_of)) < len(roots):
            raise ValueError("the ranges of some root have no pair of hands that can be dealt")
        if (merged := np.bitwise_or.reduce(kinds * (kinds != CARDS_APART))) and (
            range_1.bottoms.any() or (merged & ~hidden_cards(roots[roots["num_actions"] > 0])).any()
        ):
            raise ValueError("like cards can be merged only if no earlier play or peek showed one")
        probabilities = range_0.weights * range_1.weights
        probabilities /= np.bincount(root_of, probabilities)[root_of]
        self._graph = build_graph(_open_states(roots, range_0, range_1), roots, kinds)

        # The walk starts from the pairs that are not settled. Those that differ only in like cards
        # have the same vertex, and become one. Node `i` and the empty sequence `i` are root `i`.
        representatives, groups = distinct(np.c_[root_of, self._graph.starts].astype(np.uint32))
        pairs = np.empty(len(representatives), PAIR)
        pairs["node"] = root_of[representatives]
        pairs["vertex"] = self._graph.starts[representatives]
        pairs["sequences"] = pairs["node"][:, None]
        pairs["probability"] = np.bincount(groups, probabilities)
        self._pairs = pairs[~self._graph.settled[representatives]]

        # The empty sequences get the points scored so far, and those before the first choice.
        self._payoffs = np.empty(len(roots), PAYOFF)
        self._payoffs["sequences"] = all_rows(roots)[:, None]
        self._payoffs["value"] = _scored(roots) + np.bincount(
            root_of, probabilities * self._graph.payoffs
        )

    def count_infosets(self) -> int:
        """The number of information sets in which a choice matters, if there is one root."""
        return count_infosets(self._graph)

    def value(self, policy: Policy, threads: int = 1, progress: Progress | None = None) -> Floats:
        """Seat 0's expected final margin at each root, if both seats follow `policy`."""
        tree = self._walk(policy, (), threads, progress)
        return sequence_form.expected_margins(tree.form, 0, tree.values[0], tree.reach)

    def best_response(
        self,
        policy: Policy,
        seats: Collection[int] = (0, 1),
        threads: int = 1,
        progress: Progress | None = None,
    ) -> Response:
        """The best response in each of `seats`, to an opponent that follows `policy`."""
        tree = self._walk(policy, seats, threads, progress)
        margins, policy_margins, reach = {}, {}, np.zeros(len(tree.reach))
        for seat, values in tree.values.items():
            policy_margins[seat] = sequence_form.expected_margins(
                tree.form, seat, values, tree.reach
            )
            margins[seat] = sequence_form.best_response(tree.form, seat, values, reach)
        return Response(margins, policy_margins, lambda: Strategy(tree, reach))

    def equilibrium(self, tolerance: float) -> tuple[Strategy, Floats]:
        """Strategies that are exploitable by under `tolerance` points, and seat 0's margins."""
        tree = self._walk(None, (0, 1), 1, None)
        reach = sequence_form.equilibrium(tree.form, tolerance)
        values = sequence_form.counterfactual_values(tree.form, 0, reach)
        return Strategy(tree, reach), sequence_form.expected_margins(tree.form, 0, values, reach)

    def _walk(
        self, policy: Policy | None, seats: Collection[int], threads: int, progress: Progress | None
    ) -> Tree:
        start = self._roots, self._graph, self._kinds, self._pairs, self._payoffs
        return Tree(*start, policy, seats, threads, progress)


def mergeable_kinds(root: Games) -> Kinds:
    """The like cards that a subgame from one root can merge: after the deal, only hidden ones."""
    kinds, hidden = like_sets(root[0]), hidden_cards(root)
    return (
        np.where(CARDS_APART & hidden, kinds & hidden, CARDS_APART)
        if root["num_actions"][0]
        else kinds
    )


def split_by_size(turns: NDArray[Any], num_pairs: Rows | int) -> list[Rows]:
    """Cut a batch of endings, with so many pairs of hands each, into parts that fit in memory."""
    states = num_pairs * float(_STATES_PER_TURN) ** (NUM_TURNS - turns)
    parts = states.cumsum() // _STATES_AT_A_TIME
    return [np.flatnonzero(parts == part) for part in np.unique(parts)]


def _scored(games: Games) -> Floats:
    """Seat 0's margin so far."""
    return np.asarray(games["scores"][:, 0] - games["scores"][:, 1]) / 2


def _open_states(roots: Games, range_0: Range, range_1: Range) -> Records:
    """The state of its root for each pair of hands. The other hidden cards make the stock."""
    states = np.empty(len(roots), STATE)
    read_states(roots, states)
    states = states.take(range_0.roots)
    states["hands"], states["bottom"] = np.c_[range_0.hands, range_1.hands], range_1.bottoms
    states["stock"] = hidden_cards(roots)[range_0.roots] & ~(range_0.cards | range_1.cards)
    return states


def _pair_hands(first: Range, second: Range) -> tuple[Range, Range]:
    """Two ranges that list, row by row, all pairs of hands that have one root and share no card."""
    own, other = _spans(
        second.roots.searchsorted(first.roots), second.roots.searchsorted(first.roots, "right")
    )
    disjoint = first.cards[own] & second.cards[other] == 0
    return first.take(own[disjoint]), second.take(other[disjoint])


def _spans(firsts: NDArray[Any], ends: NDArray[Any]) -> tuple[Rows, Rows]:
    """All pairs of an index `i` and a number in `range(firsts[i], ends[i])`, as two arrays."""
    sizes = ends - firsts
    owners, earlier = all_rows(sizes).repeat(sizes), sizes.cumsum() - sizes
    return owners, all_rows(owners) + (firsts - earlier)[owners]


@kernel
def _share_among_cards(
    games: Games,
    rows: Rows,
    owners: Rows,
    events: NDArray[np.int8],
    probabilities: NDArray[np.float32],
    kinds: Kinds,
    found: Floats,
) -> None:
    """Share each event's probability evenly among the legal cards that make it, in `found`."""
    for action, owner in enumerate(owners):
        game = games[rows[owner]]
        cards = cards_of(game, events[action], kinds) & legal(game)
        share = probabilities[action] / count(cards)
        while cards:
            found[owner, lowest(cards)], cards = share, without_lowest(cards)
