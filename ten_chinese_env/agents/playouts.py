"""Finishing deals with `greedy` in all seats: the inner loop of `search:N`.

Both ways take `scratch[0]`, a rebuilt game of the seat to move, and add to `totals[i, seat]` the
final scores after `actions[i]` in each of `worlds` deals of the unseen cards. All actions meet the
same worlds and the same luck in ties, so that their totals differ by little but their merit.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import NUM_CARDS, only, partner, rank_of, without_lowest
from ten_chinese_env.core.chance import seed_rng, uniform
from ten_chinese_env.core.game import flip, legal, move
from ten_chinese_env.core.greedy import greedy_action, greedy_worth
from ten_chinese_env.core.house_rules import (
    ANY_FOUR_TO_DEALER,
    OPTIONAL_CAPTURE,
    PEEK_BOTTOM,
    rule_set,
)
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import (
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    FLIP,
    MAX_PLAYERS,
    NUM_TURNS,
    OVER,
    PLAY,
    STOCK_START,
    Game,
    Games,
)
from ten_chinese_env.core.worlds import deal_unseen

Integers = NDArray[np.int64]

MAX_CHOICES = NUM_TURNS // 2
# The house rules under which a play's effect can be looked up: they make no payment.
LOOKUP_RULES = rule_set(OPTIONAL_CAPTURE, PEEK_BOTTOM, ANY_FOUR_TO_DEALER)

# What a card does depends only on the four layout bits of the rank that it captures. A *case* is
# 16 * card + those bits, and `tabulate` has the core play each case once. A playout then needs no
# branch that the processor could mispredict, which makes it several times as fast.
NUM_CASES = 16 * NUM_CARDS
KEY, CHANGE, GAIN, FIRST_BIT = range(4)  # the rows of a lookup; FIRST_BIT is by card, not by case
LOOKUP_SHAPE = (4, NUM_CASES)
# Greedy plays the card with the highest key: from the top, its worth, a tie-break and the case.
_CASE_BITS, _TIE_BITS = 10, 38


@kernel
def tabulate(scratch: Games, lookup: Integers) -> None:
    """Fill the lookup for the card values and the dealt triple of `scratch[0]`."""
    scratch[1] = scratch[0]
    game = scratch[1]
    game.take_best = True
    for card in range(NUM_CARDS):
        lookup[FIRST_BIT, card] = 4 * partner(rank_of(card))
        for case in range(16 * card, 16 * card + 16):
            game.layout = layout = (case & 15) << lookup[FIRST_BIT, card]
            game.phase, game.triple, game.scores[game.seat] = PLAY, scratch[0].triple, 0
            lookup[KEY, case] = greedy_worth(game, card) << _TIE_BITS + _CASE_BITS | case
            move(game, card)
            lookup[CHANGE, case], lookup[GAIN, case] = game.layout ^ layout, game.scores[game.seat]


@kernel
def play_by_lookup(
    scratch: Games, actions: Integers, unseen: int, worlds: int, totals: Integers, lookup: Integers
) -> None:
    """Play the actions side by side, a turn at a time. Only for the LOOKUP_RULES."""
    root, size = scratch[0], len(actions)
    keys, changes, gains, first_bits = lookup[KEY], lookup[CHANGE], lookup[GAIN], lookup[FIRST_BIT]
    own_hands, own_layouts = np.empty(size, np.int64), np.empty(size, np.int64)
    for index in range(size):
        scratch[1] = scratch[0]
        game = scratch[1]
        move(game, actions[index])
        if game.phase == CHOOSE_FOR_PLAY:
            _move_greedily(game)
        own_hands[index], own_layouts[index] = game.hands[root.seat], game.layout
        for seat in range(root.players):
            totals[index, seat] += worlds * game.scores[seat]

    hands, layouts = np.empty((MAX_PLAYERS, size), np.int64), np.empty(size, np.int64)
    tie_breaks = np.empty(NUM_CARDS, np.int64)
    for _ in range(worlds):
        deal_unseen(root, root.seat, unseen)
        for index in range(size):
            for seat in range(root.players):
                hands[seat, index] = root.hands[seat]
            hands[root.seat, index], layouts[index] = own_hands[index], own_layouts[index]
        for turn in range(root.turn + (root.phase == CHOOSE_FOR_FLIP), NUM_TURNS):
            mover = np.uint32(turn) % np.uint32(root.players)
            if turn > root.turn:
                held = 0
                for index in range(size):
                    held |= hands[mover, index]
                while held:
                    tie_breaks[lowest(held)] = int(uniform(root) * 2.0**_TIE_BITS) << _CASE_BITS
                    held = without_lowest(held)
                for index in range(size):
                    hand, layout, best = hands[mover, index], layouts[index], -1 << 63
                    while hand:
                        card, hand = lowest(hand), without_lowest(hand)
                        case = 16 * card + (layout >> first_bits[card] & 15)
                        best = max(best, keys[case] | tie_breaks[card])
                    case = best & (1 << _CASE_BITS) - 1
                    hands[mover, index] ^= only(case >> 4)
                    layouts[index] ^= changes[case]
                    totals[index, mover] += gains[case]
            card = np.uint8(root.deck[STOCK_START + turn])
            for index in range(size):
                case = 16 * card + (layouts[index] >> first_bits[card] & 15)
                layouts[index] ^= changes[case]
                totals[index, mover] += gains[case]


@kernel
def play_by_rules(
    scratch: Games, actions: Integers, unseen: int, worlds: int, totals: Integers
) -> None:
    """Step the core itself, which serves under any rules."""
    root, game = scratch[0], scratch[1]
    for _ in range(worlds):
        deal_unseen(root, root.seat, unseen)
        for index, action in enumerate(actions):
            scratch[1] = scratch[0]
            move(game, action)
            while game.phase != OVER:
                if game.phase == FLIP:
                    flip(game)
                else:
                    key: Any = np.int64(root.rng)
                    seed_rng(game, key, game.turn * OVER + game.phase)
                    _move_greedily(game)
            for seat in range(game.players):
                totals[index, seat] += game.scores[seat]


@inlined
def _move_greedily(game: Game) -> None:
    move(game, greedy_action(game, legal(game)))
