"""One opening's game in sequence form, from a walk of its public tree.

A *node* is a series of public events. It carries its *worlds*: the pairs of hands that can have led
to it, and whose result is not yet settled. A seat's information set is a node and its own hand.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from ten_chinese_env.core import FLIP, NUM_TURNS, PLAY, kernel, margin
from training.planning.positions import NO_POSITION, PositionGraph, list_positions
from training.planning.regrets import Payoffs, Sets
from training.planning.whole_game.deck import NO_HAND, Deck, Hands, Opening
from training.planning.whole_game.settled import Settled, find_settled, fitting_hands

NODE = np.dtype(
    [
        ("parent", np.int32),
        ("event", np.int16),  # that leads to it
        ("played_by", np.int16),  # the seat from whose hand that card came, or -1
    ]
)
SET = np.dtype(
    [
        ("node", np.int32),
        ("hand", np.int32),
        ("seat", np.int32),
        ("depth", np.int32),  # its node's
        ("parent", np.int32),  # the seat's own sequence that leads to it
        ("start", np.int32),  # its first sequence
        ("end", np.int32),
    ]
)
# The two seats' hands, and the payoff entry of the pair of sequences that led to them.
_WORLD = np.dtype(
    [(name, np.int64) for name in ("first", "second", "entry")] + [("chance", np.float64)]
)
# A node on the path of the depth-first walk. Its worlds lie from `start` to `end` on a stack.
_FRAME = np.dtype(
    [(name, np.int64) for name in ("node", "position", "event", "start", "end")]
    + [("margin", np.float64)]
)
MAX_DEPTH = 4 * NUM_TURNS + 1  # a turn has a card, a flip, and at most a capture choice for each
_NO_SET = -1


class Tree(NamedTuple):
    nodes: NDArray[Any]  # of NODE. Node 0 is the opening.
    sets: NDArray[Any]  # of SET, each after those that it grows from
    events: NDArray[np.int8]  # by sequence: the action that ends it
    pairs: NDArray[np.int32]  # as in `Payoffs`
    margins: NDArray[np.float64]

    @property
    def seats(self) -> list[Sets]:
        columns = [self.sets[name].astype(np.int64) for name in ("start", "end", "parent")]
        return [Sets(*(each[self.sets["seat"] == seat] for each in columns)) for seat in (0, 1)]

    @property
    def payoffs(self) -> Payoffs:
        return Payoffs(len(self.events), self.pairs, self.margins)


class TreeSize(NamedTuple):
    """Upper bounds, which the walk relies on to stay within its arrays."""

    nodes: int
    sets: int
    sequences: int
    entries: int


def build_tree(deck: Deck, opening: Opening) -> Tree:
    positions, settled = _outline(deck, opening)
    size = _measure(positions, settled)
    worlds = _deal_worlds(deck.hands, settled)
    stack = np.resize(worlds, len(worlds) * (4 * settled.sizes[0, 2] + 2))
    frames = np.zeros(MAX_DEPTH, _FRAME)
    frames[0] = 0, 0, 0, 0, len(worlds), margin(opening.games["scores"][0], 2, 0)
    tree = Tree(
        np.empty(size.nodes, NODE),
        np.empty(size.sets, SET),
        np.empty(size.sequences, np.int8),
        np.empty((2, size.entries), np.int32),
        np.empty(size.entries),
    )
    nodes, sets, sequences, entries = _walk(positions, deck.hands, settled, stack, frames, tree)
    return Tree(
        tree.nodes[:nodes],
        tree.sets[:sets],
        tree.events[:sequences],
        tree.pairs[:, :entries],
        tree.margins[:entries],
    )


def checked_size(deck: Deck, in_all: float, in_an_opening: float) -> float:
    """About how many information sets the trees have, if that is within these limits.

    They bound the time and the memory. Capture choices can multiply the number that the deck alone
    gives, so one opening is measured too.
    """
    size, limit = float(deck.num_states), min(in_all, in_an_opening * deck.num_openings)
    counted = f"{deck.num_states:,}" if size < 1e12 else f"{size:.1e}"
    if size <= limit:
        likeliest = max(deck.openings, key=lambda opening: opening.chance)
        size = _measure(*_outline(deck, likeliest)).sets * len(deck.openings)
        counted = f"about {size:,.0f}"
    if size > limit:
        raise ValueError(
            f"the game is too large for {deck.purpose}: with the rules {deck.table.rules} and "
            f"capture {deck.table.capture!r} it has {counted} information states, and the limit is "
            f"{limit:,.0f}. The rules 'small' with capture 'best' are within it"
        )
    return size


def _outline(deck: Deck, opening: Opening) -> tuple[PositionGraph, Settled]:
    positions = list_positions(opening.games, opening.hidden, deck.kinds)
    return positions, find_settled(positions, deck.hands, deck.kinds)


def _measure(positions: PositionGraph, settled: Settled) -> TreeSize:
    """Each path to a position is a node that carries all of that position's unsettled worlds."""
    worlds, hands = settled.unsettled.T
    nodes = _count_paths(positions.children, positions.in_order()) * (worlds > 0)
    held = settled.sizes[np.arange(len(nodes)), positions.turns % 2]
    actions = np.where(positions.phases == PLAY, held, (positions.children != NO_POSITION).sum(1))
    actions *= (positions.phases != FLIP) & (actions > 1)
    sets = nodes * hands * (actions > 0)
    # Sequence 0 and entry 0 stand for no choice, and the walk writes one forced action too many.
    totals = nodes.sum(), sets.sum(), sets @ actions + 2, nodes * worlds @ actions + 1
    return TreeSize(*map(int, totals))


@kernel
def _count_paths(children: NDArray[np.int64], order: NDArray[np.int64]) -> NDArray[np.float64]:
    paths = np.zeros(len(children))
    paths[0] = 1
    for position in order:
        for child in children[position]:
            if child != NO_POSITION:
                paths[child] += paths[position]
    return paths


def _deal_worlds(hands: Hands, settled: Settled) -> NDArray[Any]:
    hidden, size = settled.hidden[0], settled.sizes[0, 0]
    pairs = np.array(
        [
            (first, second)
            for first in fitting_hands(hands, size, hidden)
            for second in fitting_hands(hands, size, hidden - hands.counts[first])
        ]
    )
    first, second = hands.counts[pairs.T]
    ways = (comb(hidden, first) * comb(hidden - first, second)).prod(axis=1)
    worlds = np.zeros(len(pairs), _WORLD)
    worlds["first"], worlds["second"], worlds["chance"] = *pairs.T, ways / ways.sum()
    return worlds


@kernel
def _walk(
    positions: PositionGraph,
    hands: Hands,
    settled: Settled,
    worlds: NDArray[Any],
    frames: NDArray[Any],
    tree: Tree,
) -> tuple[int, int, int, int]:
    """Fill `tree`, and count its nodes, sets, sequences and entries."""
    bases, strides, values, hidden, sizes, _ = settled
    children, counts, without = positions.children, hands.counts, hands.without
    nodes, sets, events, pairs, margins = tree
    # For each node on the path, by the mover's hand: the first sequence of its set there.
    set_starts = np.empty((len(frames), len(counts)), np.int64)
    pairs[0, 0] = pairs[1, 0] = margins[0] = events[0] = 0
    num_nodes, num_sets, num_sequences, num_entries, depth = 1, 0, 1, 1, 0
    while depth >= 0:
        frame = frames[depth]
        position, event = frame.position, frame.event
        phase, seat = positions.phases[position], positions.turns[position] % 2
        if event == children.shape[1]:
            depth -= 1
            continue
        if event == 0:  # on entering a node: an information set for each hand with a choice
            for index in range(frame.start, frame.end):
                set_starts[depth, worlds[index].second if seat else worlds[index].first] = _NO_SET
            for index in range(frame.start, frame.end if phase != FLIP else 0):
                world, end = worlds[index], num_sequences
                hand = world.second if seat else world.first
                if set_starts[depth, hand] != _NO_SET:
                    continue
                for action in range(children.shape[1]):
                    if children[position, action] != NO_POSITION and (
                        phase != PLAY or counts[hand, action] > 0
                    ):
                        events[end], end = action, end + 1
                if end - num_sequences > 1:
                    new = sets[num_sets]
                    new.node, new.hand, new.seat, new.depth = frame.node, hand, seat, depth
                    new.parent, new.start, new.end = pairs[seat, world.entry], num_sequences, end
                    set_starts[depth, hand] = num_sequences
                    num_sets, num_sequences = num_sets + 1, end

        frame.event += 1
        child, top = children[position, event], frame.end
        if child == NO_POSITION:
            continue
        so_far = frame.margin + positions.gains[position, event]
        unseen = hidden[position, event] if phase == FLIP else 0
        for index in range(frame.start, frame.end):
            world = worlds[index]
            first, second, entry, chance = world.first, world.second, world.entry, world.chance
            hand = second if seat else first
            if phase == FLIP:
                in_stock = unseen - counts[first, event] - counts[second, event]
                if not in_stock:
                    continue
                chance *= in_stock / sizes[position, 2]
            elif phase == PLAY:
                rest = without[hand, event]
                if rest == NO_HAND:
                    continue
                first, second = (first, rest) if seat else (rest, second)
            sequence = set_starts[depth, hand]
            if sequence != _NO_SET:
                while events[sequence] != event:
                    sequence += 1
                pairs[seat, num_entries], margins[num_entries] = sequence, 0
                pairs[1 - seat, num_entries] = pairs[1 - seat, entry]
                entry, num_entries = num_entries, num_entries + 1
            to_come = values[bases[child] + strides[child] * first + second]
            if math.isnan(to_come):
                world, top = worlds[top], top + 1
                world.first, world.second, world.entry, world.chance = first, second, entry, chance
            else:
                margins[entry] += chance * (so_far + to_come)
        if top > frame.end:
            nodes[num_nodes].parent, nodes[num_nodes].event = frame.node, event
            nodes[num_nodes].played_by = seat if phase == PLAY else -1
            below = frames[depth + 1]
            below.node, below.position, below.event = num_nodes, child, 0
            below.start, below.end, below.margin = frame.end, top, so_far
            num_nodes, depth = num_nodes + 1, depth + 1
    return num_nodes, num_sets, num_sequences, num_entries
