"""The nodes of the public tree, and the games that show an agent an information set at one."""

import numpy as np

from ten_chinese_env.core import (
    FLIP,
    NUM_CARDS,
    NUM_TURNS,
    PLAY,
    STOCK_START,
    Games,
    decide,
    flip,
    kernel,
    legal,
    lowest,
    lowest_alike,
    only,
    rank_of,
    whole_rank,
)
from training.solver.kinds import Kinds, cards_of, waiting_card
from training.solver.policies import Records

NODE = np.dtype(
    [
        ("parent", np.int32),
        ("event", np.int8),  # The event that leads from the parent to this node.
        ("played_by", np.int8),  # The seat from whose hand that card came, or NOBODY.
        ("depth", np.int16),  # The number of events since the root.
    ]
)
NOBODY = -1
_MAX_DEPTH = 4 * NUM_TURNS  # A turn has a card, a flip, and at most one capture choice for each.


@kernel
def write_games(
    infosets: Records, nodes: Records, views: Records, roots: Games, kinds: Kinds, games: Games
) -> None:
    """Replay each set's events from its root, with the hand that its seat must have held there.

    Like cards take their suits from the lowest up, in the order in which the seat saw them: its
    hand, the layout, and then the others as they were shown.
    """
    events = np.empty(_MAX_DEPTH, np.int64)
    for row in range(len(infosets)):
        seat, node, view = infosets[row].seat, infosets[row].node, views[infosets[row].view_id]

        # Climb to the root, and take back the cards that the seat has played since.
        depth, hand = nodes[node].depth, lowest_alike(view.hand, kinds, 0)
        for step in range(depth - 1, -1, -1):
            events[step] = nodes[node].event
            if nodes[node].played_by == seat:
                hand |= lowest_alike(only(events[step]), kinds, hand)
            node = nodes[node].parent

        games[row] = roots[node]
        game = games[row]
        game.hands[seat], game.hands[1 - seat] = hand, 0
        if view.bottom:
            game.deck[NUM_CARDS - 1] = lowest(view.bottom)
        game.layout = lowest_alike(game.layout, kinds, hand)
        if game.triple:
            game.triple = game.layout & whole_rank(rank_of(lowest(game.triple)))

        seen = hand | game.layout | waiting_card(game)
        for step in range(depth):
            from_seen_cards = game.phase != FLIP and (game.phase != PLAY or game.seat == seat)
            cards = cards_of(game, events[step], kinds)
            card = lowest(cards & legal(game) if from_seen_cards else cards & ~seen)
            seen |= only(card)
            if game.phase == FLIP:
                game.deck[STOCK_START + game.turn] = card
                flip(game)
            else:
                decide(game, card)
