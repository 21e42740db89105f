"""The walk of the public tree, which writes a subgame down in sequence form.

Each node carries the pairs of hands that can have led to it, and whose result is not yet settled.
The walk goes depth first, and takes many nodes of one depth at a time, so that an agent is asked
about large batches and the memory stays bounded.
"""

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    GAME,
    NUM_TURNS,
    PLAY,
    Games,
    all_rows,
    inlined,
    kernel,
    lowest,
    only,
    without_lowest,
)
from ten_chinese_env.support.tasks import map_in_threads, raise_if_cancelled
from training.solver.graph import NO_CHOICE, SETTLED, Graph, Level
from training.solver.kinds import NUM_EVENTS, Kinds, cards_of
from training.solver.nodes import NOBODY, NODE, write_games
from training.solver.policies import Policy
from training.solver.sequence_form import (
    INFOSET,
    PAYOFF,
    Floats,
    Records,
    SequenceForm,
    add_payoffs,
)

# A pair of hands at a node.
PAIR = np.dtype(
    [
        ("node", np.int32),
        ("vertex", np.int32),  # Its state, in the graph's level of the node's depth.
        ("sequences", np.int32, (2,)),  # Each seat's choices so far.
        ("probability", np.float64),  # That of the hands and the flips, without the seats' choices.
    ]
)
_PAIRS_AT_A_TIME = 1 << 16
BATCH = 4096  # The number of information sets that a policy is asked about at once.
_MOST_ACTIONS = NUM_TURNS // 2  # A choice has no more actions than a full hand has cards.
_NO_INFOSET = -1


class _List:
    """A NumPy array that can be appended to."""

    def __init__(self, items: NDArray[Any]) -> None:
        self.items = self._room = items

    def extend(self, items: NDArray[Any]) -> None:
        old, new = len(self.items), len(self.items) + len(items)
        if new > len(self._room):
            self._room = np.empty(2 * new, items.dtype)
            self._room[:old] = self.items
        self.items = self._room[:new]
        self.items[old:] = items


class Tree:
    """The part of a subgame's tree that is needed to value a policy, or to respond to it.

    The policy is asked only where its own earlier moves can lead. A line of play is dropped once
    the policy would not have played it, except in the seat of one of the `responders`.

    Args:
        roots: the public positions, as games.
        pairs: the roots' pairs of hands, of dtype `PAIR`. Node `i` and sequence `i` are root `i`.
        payoffs: what those pairs are worth before any choice.
        policy: plays in both seats. Without one, the whole tree is walked.
        threads: how many batches the policy may be asked about at once.
        progress: is called with the share of the walk that is done.

    Attributes:
        form: the information sets of the responders, or of seat 0 if there is none. It has
            payoffs only if there is no policy.
        values: those seats' counterfactual values against the policy.
        reach: the policy's reach, for each sequence.
        events: the action that ends each sequence.
    """

    def __init__(
        self,
        roots: Games,
        graph: Graph,
        kinds: Kinds,
        pairs: Records,
        payoffs: Records,
        policy: Policy | None,
        responders: Collection[int],
        threads: int,
        progress: Callable[[float], None] | None,
    ) -> None:
        self._roots, self._levels, self.kinds = roots, graph.levels, kinds
        self._policy, self._threads, self._progress = policy, threads, progress
        self._responds = np.isin([0, 1], list(responders))
        self._views = np.concatenate([level.views for level in graph.levels])
        self._first_views = np.cumsum([0, *(len(level.views) for level in graph.levels)])
        self._nodes, self._infosets = _List(np.zeros(len(roots), NODE)), _List(np.empty(0, INFOSET))
        self._events, self._reach = _List(np.zeros(len(roots), np.int8)), _List(np.ones(len(roots)))
        self._payoffs: list[Records] = []
        self._values = {seat: _List(np.zeros(len(roots))) for seat in responders or [0]}
        self._keeps_sets = np.isin([0, 1], list(self._values))
        self._add(payoffs)
        if len(pairs):
            self._walk(pairs, 0, 0.0, 1.0)
        self.events, self.reach = self._events.items, self._reach.items
        self.values = {seat: values.items for seat, values in self._values.items()}
        self.form = SequenceForm(len(roots), len(self.reach), self._infosets.items, self._payoffs)

    def _walk(self, pairs: Records, depth: int, start: float, end: float) -> None:
        """Walk all that lies below some nodes of one depth. Progress goes from `start` to `end`."""
        first_actions = self._open_infosets(pairs, depth)
        children = self._expand(pairs, depth, first_actions)

        # Go on below the children, a part at a time. All of a node's pairs stay in one part.
        cuts = np.unique(children["node"].searchsorted(children["node"][::_PAIRS_AT_A_TIME]))
        # For the progress, this step counts as a tenth of the work, and the parts share the rest.
        shares = np.linspace(start + (end - start) / 10, end, len(cuts) + 1)
        if self._progress:
            self._progress(shares[0] if len(cuts) else end)
        for index, part in enumerate(np.split(children, cuts)[1:]):
            self._walk(part, depth + 1, shares[index], shares[index + 1])

    def _open_infosets(self, pairs: Records, depth: int) -> NDArray[np.int32]:
        """Make the pairs' information sets, and return the first action of each pair's set."""
        infosets, first_sequence = np.empty(len(pairs), INFOSET), len(self._reach.items)
        size, events, first_actions = _list_infosets(
            self._levels[depth], pairs, first_sequence, infosets
        )
        infosets = infosets[:size]
        infosets["view_id"] += self._first_views[depth]
        self._infosets.extend(infosets.compress(self._keeps_sets[infosets["seat"]]))
        self._events.extend(events)
        self._reach.extend(np.full(len(events), 0.0 if self._policy else 1.0))
        if self._policy:
            self._ask(self._policy, infosets.compress(self._reach.items[infosets["parent"]] > 0))
        return first_actions

    def _expand(self, pairs: Records, depth: int, first_actions: NDArray[np.int32]) -> Records:
        """Follow the pairs' edges, add the payoffs, and return the pairs of the next depth."""
        level, first_node = self._levels[depth], len(self._nodes.items)
        vertices = level.vertices.take(pairs["vertex"])
        most = int((vertices["end_edge"] - vertices["first_edge"]).sum())
        payoffs, nodes, children = (np.empty(most, dtype) for dtype in (PAYOFF, NODE, PAIR))
        largest_node = np.bincount(pairs["node"] - pairs["node"][0]).max()
        by_event = np.empty((NUM_EVENTS, largest_node), PAIR)
        num_payoffs, num_nodes, num_children = _follow_edges(
            level,
            pairs,
            first_actions,
            self._reach.items,
            self._responds,
            first_node,
            by_event,
            payoffs,
            nodes,
            children,
        )
        self._add(payoffs[:num_payoffs])
        nodes["depth"][:num_nodes] = depth + 1
        self._nodes.extend(nodes[:num_nodes])
        return children[:num_children]

    def _add(self, payoffs: Records) -> None:
        """Keep some payoffs for CFR. With a policy, only the values that they give are needed."""
        if not self._policy:
            self._payoffs.append(payoffs.copy())
            return
        for seat, values in self._values.items():
            values.extend(np.zeros(len(self._reach.items) - len(values.items)))
            add_payoffs(payoffs, seat, self._reach.items, values.items)

    def _ask(self, policy: Policy, infosets: Records) -> None:
        """Write the reach of each action in some information sets."""
        # Sets with the same view often have the same observation, which a batch asks about once.
        infosets = infosets.take(infosets["view_id"].argsort(kind="stable"))

        def ask(first: int) -> None:
            raise_if_cancelled()
            batch = infosets[first : first + BATCH]
            games = self.games(batch)
            probabilities = policy(games, all_rows(games))
            _extend_reach(
                batch, self._events.items, self.kinds, games, probabilities, self._reach.items
            )

        firsts = range(0, len(infosets), BATCH)
        asking = map_in_threads(ask, firsts, min(self._threads, len(firsts)))
        with contextlib.closing(asking):
            list(asking)

    def games(self, infosets: Records) -> Games:
        """For each information set, a game in which the seat to move knows just that."""
        games = np.empty(len(infosets), GAME)
        write_games(infosets, self._nodes.items, self._views, self._roots, self.kinds, games)
        return games


@kernel
def _list_infosets(
    level: Level, pairs: Records, first_sequence: int, infosets: Records
) -> tuple[int, NDArray[np.int8], NDArray[np.int32]]:
    """Write the pairs' information sets, and number their actions from `first_sequence` on.

    Returns the number of sets, the event of each action, and the first action of each pair's set.
    """
    vertices, edges, views = level
    latest = np.full(len(views), _NO_INFOSET)  # The last set that was made for each view.
    events = np.empty(len(pairs) * _MOST_ACTIONS, np.int8)
    first_actions = np.full(len(pairs), _NO_INFOSET, np.int32)
    size = num_actions = 0
    for row in range(len(pairs)):
        pair = pairs[row]
        vertex = vertices[pair.vertex]
        if vertex.view_id == NO_CHOICE:
            continue
        if (
            latest[vertex.view_id] == _NO_INFOSET
            or infosets[latest[vertex.view_id]].node != pair.node
        ):
            latest[vertex.view_id], infoset, size = size, infosets[size], size + 1
            infoset.node, infoset.view_id, infoset.seat = pair.node, vertex.view_id, vertex.seat
            infoset.parent = pair.sequences[vertex.seat]
            infoset.first = first_sequence + num_actions
            for index in range(vertex.first_edge, vertex.end_edge):
                events[num_actions], num_actions = edges[index].event, num_actions + 1
            infoset.end = first_sequence + num_actions
        first_actions[row] = infosets[latest[vertex.view_id]].first
    return size, events[:num_actions], first_actions


@kernel
def _follow_edges(
    level: Level,
    pairs: Records,
    first_actions: NDArray[np.int32],
    reach: Floats,
    responds: NDArray[np.bool_],
    first_node: int,
    by_event: Records,
    payoffs: Records,
    nodes: Records,
    children: Records,
) -> tuple[int, int, int]:
    """Write the payoffs of the pairs' choices, the next nodes and their pairs; and count each.

    Each event makes a node of its own, so one node's children are first sorted into `by_event`.
    """
    vertices, edges, _ = level
    sizes, events = np.zeros(NUM_EVENTS, np.int64), 0
    num_payoffs = num_nodes = num_children = 0
    for row in range(len(pairs)):
        pair = pairs[row]
        vertex = vertices[pair.vertex]
        for action in range(vertex.end_edge - vertex.first_edge):
            edge = edges[vertex.first_edge + action]
            first, second = pair.sequences[0], pair.sequences[1]

            # A choice extends the mover's sequence, and has a payoff.
            if first_actions[row] != _NO_INFOSET:
                chosen = np.int32(first_actions[row] + action)
                first, second = (first, chosen) if vertex.seat else (chosen, second)
                if not _is_needed(reach[first] > 0, reach[second] > 0, responds):
                    continue
                if edge.payoff:
                    payoff, num_payoffs = payoffs[num_payoffs], num_payoffs + 1
                    payoff.sequences[0], payoff.sequences[1] = first, second
                    payoff.value = pair.probability * edge.payoff

            if edge.child != SETTLED:
                child = by_event[edge.event, sizes[edge.event]]
                child.vertex, child.probability = edge.child, pair.probability * edge.probability
                child.sequences[0], child.sequences[1] = first, second
                sizes[edge.event] += 1
                events |= only(edge.event)

        # After a node's last pair, make a child node for each event that occurred.
        while events and (row + 1 == len(pairs) or pairs[row + 1].node != pair.node):
            event, events = lowest(events), without_lowest(events)
            nodes[num_nodes].parent, nodes[num_nodes].event = pair.node, event
            nodes[num_nodes].played_by = vertex.seat if vertex.phase == PLAY else NOBODY
            for index in range(sizes[event]):
                children[num_children] = by_event[event, index]
                children[num_children].node = first_node + num_nodes
                num_children += 1
            sizes[event], num_nodes = 0, num_nodes + 1
    return num_payoffs, num_nodes, num_children


@inlined
def _is_needed(first_plays: bool, second_plays: bool, responds: NDArray[np.bool_]) -> bool:
    """Whether the policy plays a line in both seats, or in the seat opposite a responder."""
    return bool((first_plays and (second_plays or responds[1])) or (second_plays and responds[0]))


@kernel
def _extend_reach(
    infosets: Records,
    events: NDArray[np.int8],
    kinds: Kinds,
    games: Games,
    probabilities: Floats,
    reach: Floats,
) -> None:
    """Write the reach of each set's actions, from the `probabilities` of the cards, [sets, 52]."""
    for row in range(len(infosets)):
        for action in range(infosets[row].first, infosets[row].end):
            cards, total = cards_of(games[row], events[action], kinds), 0.0
            while cards:
                total, cards = total + probabilities[row, lowest(cards)], without_lowest(cards)
            reach[action] = reach[infosets[row].parent] * total
