"""The public positions that a two-player deal can pass through, as a graph.

Every card that is played or flipped is shown, and what it then does depends only on public facts.
So the rules are applied once for each position and card, and solvers walk the graph in their place.
It holds for every way in which the hidden cards may be dealt.

Cards are grouped in *kinds*, each a set of cards that the graph does not tell apart. An *event* is
the kind that is played, flipped or captured, or `len(kinds)` for declining a capture.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FLIP,
    NO_CARD,
    OVER,
    STOCK_START,
    Game,
    Games,
    count,
    flip,
    house_rules,
    inlined,
    kernel,
    legal,
    lowest,
    margin,
    marked_cards,
    move,
    only,
    rule_set,
    without_lowest,
)

# The house rules under which a seat knows only its hand, and the future depends on nothing but the
# layout, the hidden cards, and who has captured the cards that the rule marks.
POSITION_RULES = rule_set(
    house_rules.OPTIONAL_CAPTURE,
    house_rules.ANY_FOUR_TO_DEALER,
    house_rules.RED_FIVES_BONUS,
    house_rules.RED_FIVES_CAPTURE,
)
NO_POSITION = -1

Kinds = NDArray[np.int64]  # disjoint sets of cards
# The hidden cards, the layout, each seat's marked cards, the triple, the waiting card, turn, phase.
_State = tuple[int, int, int, int, int, int, int, int]


class PositionGraph(NamedTuple):
    """Position 0 is the start. They are in order of the number of events that first led to them."""

    hidden: NDArray[np.int64]  # the cards in the hands and the stock
    turns: NDArray[np.int64]
    phases: NDArray[np.int64]
    children: NDArray[np.int64]  # [positions, events]: the next position, or NO_POSITION
    gains: NDArray[np.float64]  # [positions, events]: what it adds to seat 0's margin

    def in_order(self) -> NDArray[np.int64]:
        """The positions' numbers, each before all that can follow it."""
        return np.lexsort((self.phases, self.turns))


def list_positions(root: Games, hidden: int, kinds: Kinds) -> PositionGraph:
    """All that can follow a game, an array of one, whose hands and stock hold `hidden`."""
    states, children, gains = _explore(root.copy(), hidden, kinds)
    shape = len(states), len(kinds) + 1
    hidden_sets, turns, phases = states.T[[0, -2, -1]]
    return PositionGraph(hidden_sets, turns, phases, children.reshape(shape), gains.reshape(shape))


@inlined
def _lowest_of_each_kind(cards: int, kinds: Kinds) -> int:
    """The set with as many cards of each kind, but the lowest of them. Other cards stay."""
    found = cards
    for kind in kinds:
        found &= ~kind
        for _ in range(count(cards & kind)):
            found, kind = found | only(lowest(kind)), without_lowest(kind)
    return found


@inlined
def card_for_choice(game: Game, event: int, kinds: Kinds) -> int:
    """The action that settles a capture choice by `event`, as a set, which is empty if none can."""
    if event == len(kinds):
        return legal(game) & only(game.pending)
    cards = legal(game) & kinds[event] & ~only(game.pending)
    return cards & ~without_lowest(cards)


@kernel
def _explore(
    scratch: Games, hidden: int, kinds: Kinds
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    game = scratch[0]
    states = [_state_of(game, hidden)]
    numbers = {_name_of(states[0], kinds): 0}
    children, gains, done = [], [], 0
    while done < len(states):
        state, done = states[done], done + 1
        for event in range(len(kinds) + 1):
            _set_state(game, state)
            hidden = _apply(game, state[0], event, kinds)
            child = NO_POSITION
            if hidden >= 0:
                after = _state_of(game, hidden)
                child = numbers.setdefault(_name_of(after, kinds), len(states))
                if child == len(states):
                    states.append(after)
            children.append(child)
            gains.append(margin(game.scores, 2, 0))
    return np.array(states), np.array(children), np.array(gains)


@inlined
def _apply(game: Game, hidden: int, event: int, kinds: Kinds) -> int:
    """Let the core play an event. Returns the cards then hidden, or -1 if it cannot happen."""
    if game.pending != NO_CARD:
        cards = card_for_choice(game, event, kinds)
    else:
        cards = hidden & kinds[event] if event < len(kinds) and game.phase != OVER else 0
    if not cards:
        return -1
    if game.phase == FLIP:
        game.deck[STOCK_START + game.turn] = lowest(cards)
        flip(game)
    else:
        move(game, lowest(cards))
    return hidden & ~only(lowest(cards))


@inlined
def _state_of(game: Game, hidden: int) -> _State:
    first, second = game.piles[0] & marked_cards(game), game.piles[1] & marked_cards(game)
    waiting = 0 if game.pending == NO_CARD else only(game.pending)
    turn, phase = np.int64(game.turn), np.int64(game.phase)
    return hidden, game.layout, first, second, game.triple, waiting, int(turn), int(phase)


@inlined
def _set_state(game: Game, state: _State) -> None:
    _, game.layout, game.piles[0], game.piles[1], game.triple, waiting, game.turn, game.phase = (
        state
    )
    game.pending, game.seat = lowest(waiting) if waiting else NO_CARD, game.turn % 2
    game.scores[0] = game.scores[1] = 0


@kernel
def _name_of(state: _State, kinds: Kinds) -> _State:
    """The same for states that differ only in which cards of a kind lie where."""
    hidden, layout, first, second, triple, waiting, turn, phase = state
    return (
        _lowest_of_each_kind(hidden, kinds),
        _lowest_of_each_kind(layout, kinds),
        _lowest_of_each_kind(first, kinds),
        _lowest_of_each_kind(second, kinds),
        count(triple),
        _lowest_of_each_kind(waiting, kinds),
        turn,
        phase,
    )
