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
from training.planning.positions import NO_POSITION, Positions, list_positions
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
# `entry` is the payoff entry for the pair of sequences that led to the world.
_WORLD = np.dtype([("hands", np.int64, (2,)), ("entry", np.int64), ("chance", np.float64)])
# A node on the path of the depth-first walk. Its worlds lie from `first` to `end` on a stack.
_FRAME = np.dtype(
    [(name, np.int64) for name in ("node", "position", "event", "first", "end")]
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


def build_tree(deck: Deck, hands: Hands, opening: Opening) -> Tree:
    positions = list_positions(opening.games, opening.hidden, deck.kinds)
    settled = find_settled(positions, hands, deck.kinds)
    worlds = _deal_worlds(hands, settled)
    stack = np.resize(worlds, len(worlds) * (4 * settled.sizes[0, 2] + 2))
    frames = np.zeros(MAX_DEPTH, _FRAME)
    # A generous guess, since memory that the walk does not write to is never used.
    size = 2 * deck.num_states // deck.num_openings + 8 * len(worlds)
    while True:
        tree = Tree(
            np.empty(size, NODE),
            np.empty(size, SET),
            np.empty(2 * size, np.int8),
            np.empty((2, 4 * size), np.int32),
            np.empty(4 * size),
        )
        frames[0] = 0, 0, 0, 0, len(worlds), margin(opening.games["scores"][0], 2, 0)
        nodes, sets, sequences, entries = _walk(positions, hands, settled, stack, frames, tree)
        if nodes:
            return Tree(
                tree.nodes[:nodes],
                tree.sets[:sets],
                tree.events[:sequences],
                tree.pairs[:, :entries],
                tree.margins[:entries],
            )
        size *= 4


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
    worlds["hands"], worlds["chance"] = pairs, ways / ways.sum()
    return worlds


@kernel
def _walk(
    positions: Positions,
    hands: Hands,
    settled: Settled,
    worlds: NDArray[Any],
    frames: NDArray[Any],
    tree: Tree,
) -> tuple[int, int, int, int]:
    """Fill `tree`, and count its nodes, sets, sequences and entries; all 0 if it is too small."""
    bases, strides, values, hidden, sizes = settled
    children, counts, without = positions.children, hands.counts, hands.without
    nodes, sets, events, pairs, margins = tree
    # For each node on the path, by the mover's hand: the first sequence of its set there.
    set_starts = np.empty((len(frames), len(counts)), np.int64)
    pairs[0, 0] = pairs[1, 0] = margins[0] = events[0] = 0
    num_nodes, num_sets, num_sequences, num_entries, depth = 1, 0, 1, 1, 0
    while depth >= 0:
        frame = frames[depth]
        position, event, size = frame.position, frame.event, frame.end - frame.first
        phase, seat = positions.phases[position], positions.turns[position] % 2
        if event == children.shape[1]:
            depth -= 1
            continue
        if (
            max(num_nodes + 1, num_sets + size) > len(sets)
            or num_sequences + size * children.shape[1] > len(events)
            or num_entries + size > len(margins)
        ):
            return 0, 0, 0, 0

        if event == 0:  # on entering a node: an information set for each hand with a choice
            for index in range(frame.first, frame.end):
                set_starts[depth, worlds[index].hands[seat]] = _NO_SET
            for index in range(frame.first, frame.end if phase != FLIP else 0):
                hand, end = worlds[index].hands[seat], num_sequences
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
                    new.parent, new.start, new.end = (
                        pairs[seat, worlds[index].entry],
                        num_sequences,
                        end,
                    )
                    set_starts[depth, hand] = num_sequences
                    num_sets, num_sequences = num_sets + 1, end

        frame.event += 1
        child, top = children[position, event], frame.end
        if child == NO_POSITION:
            continue
        so_far = frame.margin + positions.gains[position, event]
        for index in range(frame.first, frame.end):
            worlds[top] = worlds[index]
            world = worlds[top]
            hand = world.hands[seat]
            if phase == FLIP:
                held = counts[world.hands[0], event] + counts[world.hands[1], event]
                world.chance *= (hidden[position, event] - held) / sizes[position, 2]
            elif phase == PLAY:
                world.hands[seat] = without[hand, event]
            if world.chance == 0 or world.hands[seat] == NO_HAND:
                continue
            sequence = set_starts[depth, hand]
            if sequence != _NO_SET:
                while events[sequence] != event:
                    sequence += 1
                pairs[seat, num_entries], margins[num_entries] = sequence, 0
                pairs[1 - seat, num_entries] = pairs[1 - seat, world.entry]
                world.entry, num_entries = num_entries, num_entries + 1
            to_come = values[bases[child] + strides[child] * world.hands[0] + world.hands[1]]
            if math.isnan(to_come):
                top += 1
            else:
                margins[world.entry] += world.chance * (so_far + to_come)
        if top > frame.end:
            nodes[num_nodes].parent, nodes[num_nodes].event = frame.node, event
            nodes[num_nodes].played_by = seat if phase == PLAY else -1
            below = frames[depth + 1]
            below.node, below.position, below.event = num_nodes, child, 0
            below.first, below.end, below.margin = frame.end, top, so_far
            num_nodes, depth = num_nodes + 1, depth + 1
    return num_nodes, num_sets, num_sequences, num_entries
