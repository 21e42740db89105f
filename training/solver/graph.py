"""The states that a two-player game passes through with both hands open, as a graph.

Millions of histories lead to a few thousand states, because the future does not depend on the order
in which cards were played. So the rules are applied here, once for each state and event, and the
tree walk only follows edges.

Payoffs are not at the leaves. Points are credited to the last choice before them, and flips and
forced moves pass their expected points back to that choice. Most late states are settled, so they
pass all of their points back: the tree ends at them, and no agent is asked about them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FLIP,
    NO_CARD,
    STOCK_START,
    Game,
    Games,
    Rows,
    count,
    flip,
    inlined,
    kernel,
    legal,
    lowest,
    lowest_alike,
    margin,
    marked_cards,
    move,
    rank_of,
    whole_rank,
)
from training.solver.kinds import Kinds, cards_of, event_of, waiting_card
from training.solver.policies import TOLERANCE, Records, distinct

SETTLED = NO_CHOICE = -1

# All that the points still to come depend on. Every int64 field is a set of cards.
STATE = np.dtype(
    [
        ("hands", np.int64, (2,)),
        ("stock", np.int64),  # It leaves out `bottom`.
        ("bottom", np.int64),  # The stock's last card, if seat 1 has seen it.
        ("layout", np.int64),
        ("triple", np.int64),
        ("waiting", np.int64),  # The card that waits for a capture choice.
        ("marked", np.int64, (2,)),  # Each seat's captured cards that a house rule pays for.
        ("turn", np.int32),
        ("phase", np.int32),
    ]
)
# A state in the graph. Its edges are `edges[first_edge:end_edge]`.
VERTEX = np.dtype(
    [
        ("first_edge", np.int32),
        ("end_edge", np.int32),
        ("view_id", np.int32),  # It numbers what the mover sees of the state, or is NO_CHOICE.
        ("seat", np.int16),  # The seat whose turn it is.
        ("phase", np.int16),
    ]
)
EDGE = np.dtype(
    [
        # What seat 0 expects to add to its margin from here up to the next choice that matters.
        ("payoff", np.float64),
        ("probability", np.float64),  # It is that of a flip, and 1 for an action.
        ("child", np.int32),  # It is a vertex of the next level, or SETTLED.
        ("event", np.int32),
    ]
)
VIEW = np.dtype([("hand", np.int64), ("bottom", np.int64)])  # The mover's private cards.
_MOST_CAPTURE_CHOICES = 5


class Level(NamedTuple):
    """The states that lie the same number of events after the roots."""

    vertices: Records
    edges: Records
    views: Records


class Graph(NamedTuple):
    levels: list[Level]
    starts: Rows  # The vertex in the first level of each of the states that were given.
    payoffs: NDArray[np.float64]  # What each of those adds before any choice that matters.
    settled: NDArray[np.bool_]  # Whether each of those is settled.


def build_graph(states: Records, games: Games, kinds: Kinds) -> Graph:
    """The graph of all that can follow `states`, under the rules of `games`."""
    scratch, levels = games[:1].copy(), []
    _relabel(states, kinds)
    states, starts = _merge(states)

    # Going forwards, apply the rules to each level's states to find those of the next.
    while len(states):
        most_edges = np.bitwise_count(states["stock"]).clip(_MOST_CAPTURE_CHOICES).sum(dtype=int)
        vertices, edges = np.empty(len(states), VERTEX), np.empty(most_edges, EDGE)
        children = np.empty(most_edges, STATE)
        size = _apply_rules(states, scratch, kinds, vertices, edges, children)
        edges, children = edges[:size].copy(), children[:size]
        is_choice = (states["phase"] != FLIP) & (vertices["end_edge"] - vertices["first_edge"] > 1)
        vertices["view_id"] = NO_CHOICE
        views, vertices["view_id"][is_choice] = _list_views(states[is_choice])
        levels.append(Level(vertices, edges, views))
        _relabel(children, kinds)
        states, edges["child"] = _merge(children)

    # Going backwards, find the settled states and what each edge is worth.
    payoffs, settled = np.empty(0), np.empty(0, np.bool_)
    for level in reversed(levels):
        payoffs, settled = _settle(level.vertices, level.edges, payoffs, settled)
    return Graph(levels, starts, payoffs[starts], settled[starts])


def count_infosets(graph: Graph) -> int:
    """How many information sets the tree of a graph with one root has, without walking it."""
    paths: NDArray[Any] = np.ones(len(graph.levels[0].vertices))
    total = 0.0
    for (vertices, edges, views), below in zip(graph.levels, graph.levels[1:], strict=False):
        # Each path to a state is a history, and the states with one view share their histories.
        by_view, choice = np.zeros(len(views)), vertices["view_id"] != NO_CHOICE
        np.maximum.at(by_view, vertices["view_id"][choice], paths[choice])
        total += by_view.sum()
        by_edge = paths.repeat(vertices["end_edge"] - vertices["first_edge"])
        goes_on = edges["child"] != SETTLED
        paths = np.bincount(edges["child"][goes_on], by_edge[goes_on], len(below.vertices))
    return int(total)


@kernel
def read_states(games: Games, states: Records) -> None:
    """Copy each game into a state. The caller must then fill in the hands, stock and bottom."""
    for row in range(len(games)):
        _save(games[row], states[row])


def _merge(states: Records) -> tuple[Records, Rows]:
    """The distinct states, and the index among them of each one that was given."""
    firsts, groups = distinct(states.view(np.uint32).reshape(len(states), STATE.itemsize // 4))
    return states.take(firsts), groups


def _list_views(states: Records) -> tuple[Records, Rows]:
    """The distinct things that the movers see of `states`, and the index of each state's view."""
    rows, seats = np.arange(len(states)), states["turn"] % 2
    # The mover cannot tell the other hand from the stock, nor can seat 0 tell the bottom card.
    states["stock"] |= states["hands"][rows, 1 - seats] | states["bottom"]
    states["hands"][rows, 1 - seats] = 0
    states["bottom"][seats == 0] = 0
    seen, numbers = _merge(states)
    views = np.empty(len(seen), VIEW)
    views["hand"], views["bottom"] = seen["hands"][:, 0] | seen["hands"][:, 1], seen["bottom"]
    return views, numbers


@kernel
def _apply_rules(
    states: Records,
    scratch: Games,
    kinds: Kinds,
    vertices: Records,
    edges: Records,
    children: Records,
) -> int:
    """Write an edge, and the state that it leads to, for each event. Returns their number."""
    game, size = scratch[0], 0
    for row in range(len(states)):
        state, vertex = states[row], vertices[row]
        _load(game, state)
        is_flip = state.phase == FLIP
        options = (state.stock or state.bottom) if is_flip else legal(game)
        vertex.seat, vertex.phase, vertex.first_edge = game.seat, game.phase, size
        untried = options
        while untried:
            _load(game, state)
            edge, child, card = edges[size], children[size], lowest(untried)
            edge.event = event_of(game, card, kinds)
            alike = options & cards_of(game, edge.event, kinds)
            edge.probability = count(alike) / count(options) if is_flip else 1.0
            if is_flip:
                game.deck[STOCK_START + game.turn] = card
                flip(game)
            else:
                move(game, card)
            edge.payoff = margin(game.scores, 2, 0)
            _save(game, child)
            child.stock, child.bottom = state.stock & ~(1 << card), state.bottom & ~(1 << card)
            untried, size = untried & ~alike, size + 1
        vertex.end_edge = size
    return size


@kernel
def _settle(
    vertices: Records,
    edges: Records,
    next_payoffs: NDArray[np.float64],
    next_settled: NDArray[np.bool_],
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """For each state, what it adds before any choice that matters, and whether it is settled.

    Until now an edge's payoff was only the points that its own event scores. This adds what the
    child passes back, and cuts the edge off if the child is settled.
    """
    payoffs, settled = np.empty(len(vertices)), np.empty(len(vertices), np.bool_)
    for row in range(len(vertices)):
        vertex, total, all_settled, all_equal = vertices[row], 0.0, True, True
        for index in range(vertex.first_edge, vertex.end_edge):
            edge = edges[index]
            edge.payoff += next_payoffs[edge.child]
            edge.child = SETTLED if next_settled[edge.child] else edge.child
            total += edge.probability * edge.payoff
            all_settled &= edge.child == SETTLED
            all_equal &= abs(edge.payoff - edges[vertex.first_edge].payoff) <= TOLERANCE
        if vertex.view_id == NO_CHOICE:
            payoffs[row], settled[row] = total, all_settled
        elif all_settled and all_equal:
            payoffs[row], settled[row] = edges[vertex.first_edge].payoff, True
            vertex.view_id = NO_CHOICE
        else:
            payoffs[row], settled[row] = 0.0, False
    return payoffs, settled


@kernel
def _relabel(states: Records, kinds: Kinds) -> None:
    """Make equal those states that differ only in which cards of a kind lie where.

    The public cards and the mover's are relabelled before the hidden ones, so that their suits
    never depend on a hidden card.
    """
    for row in range(len(states)):
        state = states[row]
        mover = state.turn % 2
        state.layout, taken = _take(state.layout, kinds, 0)
        state.waiting, taken = _take(state.waiting, kinds, taken)
        state.marked[0], taken = _take(state.marked[0], kinds, taken)
        state.marked[1], taken = _take(state.marked[1], kinds, taken)
        state.hands[mover], taken = _take(state.hands[mover], kinds, taken)
        state.bottom, taken = _take(state.bottom, kinds, taken)
        state.hands[1 - mover], taken = _take(state.hands[1 - mover], kinds, taken)
        state.stock, taken = _take(state.stock, kinds, taken)
        if state.triple:
            state.triple = state.layout & whole_rank(rank_of(lowest(state.triple)))


@inlined
def _take(cards: int, kinds: Kinds, taken: int) -> tuple[int, int]:
    found = lowest_alike(cards, kinds, taken)
    return found, taken | found


@inlined
def _save(game: Game, state: Any) -> None:
    for seat in range(2):
        state.hands[seat] = game.hands[seat]
        state.marked[seat] = game.piles[seat] & marked_cards(game)
    state.layout, state.triple, state.waiting = game.layout, game.triple, waiting_card(game)
    state.turn, state.phase = game.turn, game.phase


@inlined
def _load(game: Game, state: Any) -> None:
    """Set up `game` in a state, with no points scored."""
    for seat in range(2):
        game.hands[seat], game.piles[seat] = state.hands[seat], state.marked[seat]
        game.scores[seat] = 0
    game.layout, game.triple = state.layout, state.triple
    game.pending = lowest(state.waiting) if state.waiting else NO_CARD
    game.turn, game.phase, game.seat = state.turn, state.phase, state.turn % 2
