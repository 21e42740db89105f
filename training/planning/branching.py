"""The compiled step of an ending's tree: from choices, over every flip, to the next choices."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FLIP,
    NUM_CARDS,
    Games,
    count,
    inlined,
    kernel,
    legal,
    lowest,
    several,
    without_lowest,
)
from training.planning.lookahead import STACK_SIZE, follow, look_ahead, options

_MOST_CHILDREN = 64  # a choice has at most five actions, and each leads to at most six choices

# What the tree knows of a node besides its game.
LINK = np.dtype(
    [
        ("weight", np.float64),  # its world's, times the chance of the flips and the policy's moves
        ("sequence", np.int64),  # the responder's last choice: 52 * information set + action
        ("position", np.int64),  # the root that it grew from
        ("responder", np.int64),  # a seat, or NOBODY
    ]
)
Links = NDArray[Any]


@kernel
def expand(
    nodes: Games,
    links: Links,
    sets: NDArray[np.int64],
    chances: NDArray[np.float64],
    first: int,
    margins: NDArray[np.float64],
    children: Games,
    child_links: Links,
    stack: Games,
    frames: NDArray[Any],
    memo: NDArray[Any],
) -> tuple[int, int]:
    """Grow nodes from `first` on, until `children` is full. Returns the next node and their number.

    The responder tries every action at its nodes, whose information sets are in `sets`. The other
    nodes go by `chances`. A line that is settled adds seat 0's weighted margin to `margins`, under
    its sequence.
    """
    weights = np.empty(STACK_SIZE)
    size = 0
    for index in range(first, len(nodes)):
        if size + _MOST_CHILDREN > len(children):
            return index, size
        link, actions = links[index], legal(nodes[index])
        responder, position = link.responder, link.position
        responds = nodes[index].seat == responder
        while actions:
            action, actions = lowest(actions), without_lowest(actions)
            sequence = sets[index] * NUM_CARDS + action if responds else link.sequence
            weights[0] = link.weight if responds else link.weight * chances[index, action]
            if weights[0] == 0:
                continue
            stack[0] = nodes[index]
            follow(stack[0], action, responder)
            top = 0
            while top >= 0:
                if stack[top].phase == FLIP:
                    top = _push_flips(stack, weights, top, responder)
                    continue
                result = look_ahead(stack, top, responder, position, frames, memo)
                if math.isnan(result):
                    children[size], child_links[size] = stack[top], link
                    child_links[size].weight, child_links[size].sequence = weights[top], sequence
                    size += 1
                else:
                    margins[sequence] += weights[top] * result
                top -= 1
    return len(nodes), size


@inlined
def _push_flips(stack: Games, weights: NDArray[np.float64], top: int, responder: int) -> int:
    """Replace the game on top with one for each card that it may flip. Returns the new top."""
    cards = options(stack[top], responder)
    weights[top] /= count(cards)
    last = top
    while several(cards):
        last += 1
        stack[last], weights[last] = stack[top], weights[top]
        follow(stack[last], lowest(cards), responder)
        cards = without_lowest(cards)
    follow(stack[top], lowest(cards), responder)
    return last
