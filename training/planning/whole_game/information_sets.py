"""From a tree's information sets to games that an agent can be asked about, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FLIP,
    LAYOUT_START,
    NO_CARD,
    NUM_CARDS,
    PLAY,
    STOCK_START,
    Game,
    Games,
    Rows,
    advance,
    decide,
    flip,
    holds,
    inlined,
    kernel,
    lowest,
    only,
    start,
    without_lowest,
)
from training.planning.positions import Kinds, card_for_choice
from training.planning.whole_game.tree import MAX_DEPTH

NO_EVENT = -1


@kernel
def write_games(
    sets: NDArray[Any],
    nodes: NDArray[Any],
    hand_counts: NDArray[np.int64],
    kinds: Kinds,
    opening: Games,
    games: Games,
) -> None:
    """Fill `games` with one that stands for each set.

    Like cards take their suits from the lowest up, in the order in which the set's seat saw them:
    its hand, the layout, and then the others as they were shown.
    """
    path, held = np.empty(MAX_DEPTH, np.int64), np.empty(len(kinds), np.int64)
    for row in range(len(sets)):
        games[row] = opening[0]
        game, seat, node, depth = games[row], sets[row].seat, sets[row].node, sets[row].depth
        for kind in range(len(kinds)):
            held[kind] = hand_counts[sets[row].hand, kind]
        for step in range(depth - 1, -1, -1):
            path[step] = node
            held[nodes[node].event % len(kinds)] += nodes[node].played_by == seat
            node = nodes[node].parent

        unseen, hand = game.cards, 0
        for kind in range(len(kinds)):
            for _ in range(held[kind]):
                hand |= only(lowest(unseen & kinds[kind]))
                unseen &= ~hand
        for place in range(LAYOUT_START, LAYOUT_START + game.layout_size):
            game.deck[place] = lowest(unseen & kinds[_kind_of(game.deck[place], kinds)])
            unseen &= ~only(game.deck[place])
        start(game)

        # The other hand and the stock are dealt only as far as they have been shown.
        game.hands[seat] = hand
        for step in range(depth):
            event = nodes[path[step]].event
            if game.pending != NO_CARD:
                decide(game, lowest(card_for_choice(game, event, kinds)))
                continue
            own = game.phase == PLAY and game.seat == seat
            card = lowest((game.hands[seat] if own else unseen) & kinds[event])
            unseen &= ~only(card)
            if game.phase == FLIP:
                game.deck[STOCK_START + game.turn] = card
                flip(game)
            else:
                decide(game, card)
        game.hands[1 - seat] = 0


@kernel
def extend_plan(
    sets: NDArray[Any],
    events: NDArray[np.int8],
    kinds: Kinds,
    games: Games,
    chances: NDArray[np.float64],
    plan: NDArray[np.float64],
) -> None:
    """From an agent's `chances` of each card, [sets, 52], to how likely it plays each sequence."""
    for row in range(len(sets)):
        for sequence in range(sets[row].start, sets[row].end):
            cards, total = _cards_of(games[row], events[sequence], kinds), 0.0
            while cards:
                total, cards = total + chances[row, lowest(cards)], without_lowest(cards)
            plan[sequence] = plan[sets[row].parent] * total


@kernel
def read_events(games: Games, kinds: Kinds, scratch: Games) -> tuple[Rows, Rows]:
    """Each game's events so far, padded with NO_EVENT; and each action's event now, [B, 52]."""
    paths = np.full((len(games), MAX_DEPTH), NO_EVENT, np.int64)
    actions = np.empty((len(games), NUM_CARDS), np.int64)
    for row in range(len(games)):
        scratch[0] = games[row]
        game, past, step = games[row], scratch[0], 0
        start(past)
        while past.num_actions < game.num_actions or past.phase == FLIP:
            flips = past.phase == FLIP
            card = past.deck[STOCK_START + past.turn] if flips else game.actions[past.num_actions]
            paths[row, step], step = _event_of(past, card, kinds), step + 1
            advance(past, game.actions)
        for card in range(NUM_CARDS):
            actions[row, card] = _event_of(game, card, kinds)
    return paths, actions


@inlined
def _kind_of(card: int, kinds: Kinds) -> int:
    for kind in range(len(kinds)):
        if holds(kinds[kind], card):
            return kind
    return NO_EVENT


@inlined
def _event_of(game: Game, card: int, kinds: Kinds) -> int:
    return len(kinds) if card == game.pending else _kind_of(card, kinds)


@inlined
def _cards_of(game: Game, event: int, kinds: Kinds) -> int:
    """The inverse of `_event_of`."""
    waiting = 0 if game.pending == NO_CARD else only(game.pending)
    return waiting if event == len(kinds) else int(kinds[event] & ~waiting)
