"""Every way that a turn could go, listed as input for the critic.

A card can only ever meet its own rank and its partner, so the deck falls into nine *groups*: A-9,
2-8, 3-7, 4-6, and 5, 10, J, Q and K alone. A position is nine tokens, one for each group, and an
action or a flip changes just one of them. So each further outcome costs one token.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FIVE,
    FLIP,
    GAME,
    MARGIN,
    MAX_PLAYERS,
    NO_CARD,
    NUM_TURNS,
    OVER,
    STOCK_START,
    TEN,
    Game,
    Games,
    alike_among,
    as_int,
    best_capture,
    count,
    fields,
    flip,
    holds,
    inlined,
    kernel,
    lowest,
    move,
    only,
    partner,
    payoff,
    possible_flips,
    put_on_top,
    rank_of,
    seat_at,
    shown_setting,
    stock,
    whole_rank,
    without_lowest,
)
from training.networks.addresses import Address, address, copy
from training.networks.features import MAX_OPTIONS, POINTS_UNIT

NUM_GROUPS = 9
_WHERE = MAX_PLAYERS + 2  # a live card is in one of the hands, on the layout, or in the stock
_RANK_FEATURES = 3 * _WHERE
_SHARED = 2 * _RANK_FEATURES  # the first of the columns that are about both ranks
_BIAS, _IS_OWN_PARTNER, _TURNS_LEFT, _NEAR_END = range(_SHARED, _SHARED + 4)
_THREE_PLAYERS, _FOUR_PLAYERS, _IS_TRIPLE, _OPTIONAL_CAPTURE = range(_SHARED + 4, _SHARED + 8)
_RED_FIVES_BONUS, _IS_FIRST_SEAT, _IS_LAST_SEAT = range(_SHARED + 8, _SHARED + 11)
# The last column is unused. It brings the size to a multiple of 16, which matrix products need
# for full speed.
GROUP_TOKEN_SIZE = _SHARED + 12
_TOKEN_BLOCK = 256  # torch compiles a bfloat16 product anew for each shape, so keep shapes few
RESULT_UNIT = 2  # a won game, in critic units: about as wide a spread as the margin has

OUTCOME = np.dtype(
    [
        ("row", np.int32),
        ("option", np.int8),  # which of the row's options this is; -1 for a flip
        ("group", np.int8),  # the one that it changes
        ("happened", np.bool_),
        ("after_flip", np.bool_),
        ("settled", np.bool_),  # False where a capture choice follows, taken here as the richest
        ("final", np.bool_),  # the deal is over, and `banked` is exact
        ("chance", np.float32),  # of a flip
        ("banked", np.float32, (MAX_PLAYERS,)),  # the payoff so far, by place from the mover
    ],
    align=True,
)


class Outcomes(NamedTuple):
    tokens: NDArray[np.float32]  # [T, GROUP_TOKEN_SIZE]; token 0, all zero, is a group played out
    groups: NDArray[np.int32]  # [K, 9]: each outcome's tokens
    outcomes: NDArray[Any]  # [K] of OUTCOME, row by row, a row's options before its flips


def list_outcomes(
    games: Games, options: NDArray[np.int8], actions: NDArray[np.int64], reward: int
) -> Outcomes:
    """The outcome of each legal option [B, 12], then of each flip that can follow the action taken.

    A game in phase FLIP has only flips, and one whose action is NO_CARD only options. Flips come in
    card order, so nothing depends on the order of the stock.
    """
    most = MAX_OPTIONS + NUM_TURNS
    found = Outcomes(
        np.empty((_TOKEN_BLOCK + len(games) * (NUM_GROUPS + most), GROUP_TOKEN_SIZE), np.float32),
        np.empty((len(games) * most, NUM_GROUPS), np.int32),
        np.empty(len(games) * most, OUTCOME),
    )
    scratch = (
        np.empty(2, GAME),
        np.empty(NUM_GROUPS, np.int32),
        np.zeros(GROUP_TOKEN_SIZE, np.float32),
    )
    num_tokens, size = _write_outcomes(games, options, actions, reward, found, *scratch)
    padded = num_tokens + -num_tokens % _TOKEN_BLOCK
    found.tokens[0] = found.tokens[num_tokens:padded] = 0
    return Outcomes(found.tokens[:padded], found.groups[:size], found.outcomes[:size])


@kernel
def _write_outcomes(
    games: Games,
    options: NDArray[np.int8],
    actions: NDArray[np.int64],
    reward: int,
    found: Outcomes,
    scratch: Games,
    current: NDArray[np.int32],
    blank_token: NDArray[np.float32],
) -> tuple[int, int]:
    """Fill `found`, and return how many of its tokens and outcomes are used."""
    num_tokens, size, blank = as_int(1), as_int(0), address(blank_token, (0,))
    for row in range(len(games)):
        root, scratch[0] = games[row], games[row]
        game, after, in_stock = scratch[0], scratch[1], stock(root)
        _describe_turn(root, blank)
        for group in range(NUM_GROUPS):
            token = address(found.tokens, (num_tokens,))
            live = _describe(root, root, in_stock, group, blank, token)
            current[group] = num_tokens * live
            num_tokens += live

        taken = -1
        for option in range(MAX_OPTIONS if root.phase != FLIP else 0):
            card = as_int(options[row, option])
            if card == NO_CARD:
                break
            scratch[1] = game
            move(after, card)
            outcome = found.outcomes[size]
            outcome.row, outcome.option, outcome.chance = row, option, 0
            outcome.happened = card == actions[row]
            taken = size if outcome.happened else taken
            token = address(found.tokens, (num_tokens,))
            _record(outcome, token, blank, root, after, in_stock, card, reward)
            _replace(current, outcome.group, num_tokens, found.groups, size)
            num_tokens, size = num_tokens + 1, size + 1
        if taken >= 0:
            move(game, actions[row])
            for group in range(NUM_GROUPS):  # assigning a whole row takes seconds to compile
                current[group] = found.groups[taken, group]
        if game.phase != FLIP:
            continue

        top = game.deck[STOCK_START + game.turn]
        possible = possible_flips(game)
        waiting = possible
        while waiting:
            card = lowest(waiting)
            alike = alike_among(game, card, waiting)
            waiting &= ~alike
            scratch[1] = game
            put_on_top(after, card)
            flip(after)
            outcome = found.outcomes[size]
            outcome.row, outcome.option, outcome.chance = row, -1, count(alike) / count(possible)
            outcome.happened = holds(alike, top)
            token = address(found.tokens, (num_tokens,))
            _record(outcome, token, blank, root, after, in_stock & ~only(card), card, reward)
            _replace(current, outcome.group, num_tokens, found.groups, size)
            num_tokens, size = num_tokens + 1, size + 1
    return num_tokens, size


@inlined
def _replace(
    current: NDArray[np.int32], changed: int, token: int, groups: NDArray[np.int32], index: int
) -> None:
    for group in range(NUM_GROUPS):
        groups[index, group] = current[group]
    groups[index, changed] = token


@inlined
def _record(
    outcome: Any,
    token: Address,
    blank: Address,
    root: Game,
    after: Game,
    in_stock: int,
    card: int,
    reward: int,
) -> None:
    rank = rank_of(card)
    outcome.settled = after.pending == NO_CARD
    if not outcome.settled:
        move(after, lowest(best_capture(after, as_int(after.pending))))
    outcome.group = min(rank, partner(rank)) if rank < TEN else rank - TEN + FIVE + 1
    outcome.after_flip, outcome.final = after.phase != FLIP, after.phase == OVER
    _describe(root, after, in_stock, as_int(outcome.group), blank, token)
    total = after.scores[0] + after.scores[1] + after.scores[2] + after.scores[3]
    for place in range(MAX_PLAYERS):
        seat = seat_at(root, as_int(root.seat), place)
        banked = (after.scores[seat] - total / root.players) * (POINTS_UNIT / root.total)
        if reward != MARGIN:  # until the end, a rough guess that the critic corrects
            share = payoff(after, reward, seat) if outcome.final else banked / (2 + abs(banked))
            banked = RESULT_UNIT * share
        outcome.banked[place] = banked * (place < root.players)


@kernel
def _describe(
    root: Game, game: Game, in_stock: int, group: int, blank: Address, out: Address
) -> bool:
    """Write a group's token, as the mover of `root` would see it with all hands open.

    Returns whether any of its cards is still in play; if not, the token is all zero.
    """
    rank = group if group <= FIVE else group - FIVE - 1 + TEN
    first, second = whole_rank(rank), whole_rank(partner(rank))
    mine, live = game.hands[root.seat], game.layout | in_stock
    for seat in range(MAX_PLAYERS):
        live |= game.hands[seat]
    live &= first | second
    if not live:
        for column in range(GROUP_TOKEN_SIZE):
            out[column] = 0
        return False
    copy(out, blank, GROUP_TOKEN_SIZE)
    # The two ranks are interchangeable, so put first the one with more on the layout, or in hand.
    if 8 * count(game.layout & second) + count(mine & second) > 8 * count(
        game.layout & first
    ) + count(mine & first):
        first, second = second, first
    scale = np.float32(POINTS_UNIT / root.total)
    mover = as_int(root.seat)
    next_hand = game.hands[seat_at(root, mover, as_int(1))]
    third = game.hands[seat_at(root, mover, as_int(2))]
    fourth = game.hands[seat_at(root, mover, as_int(3))]
    # A card's location is a number: 0 to 3 for the hands, counted from the mover, 4 for the layout
    # and 5 for the stock. These three sets hold the cards whose number has the bit 1, 2 or 4.
    ones, twos, fours = next_hand | fourth | in_stock, third | fourth, game.layout | in_stock
    while live:
        card = lowest(live)
        where = holds(ones, card) + 2 * holds(twos, card) + 4 * holds(fours, card)
        column = 3 * where + (0 if holds(first, card) else _RANK_FEATURES)
        worth = game.values[card] * scale
        out[column] += 1
        out[column + 1] += worth
        out[column + 2] = max(out[column + 2], worth)
        live = without_lowest(live)
    out[_IS_OWN_PARTNER] = first == second
    out[_IS_TRIPLE] = game.triple & first != 0
    out[_RED_FIVES_BONUS] = blank[_RED_FIVES_BONUS] * (rank == FIVE)
    return True


@inlined
def _describe_turn(root: Game, blank: Address) -> None:
    """Write the token of a group without cards: the columns that all groups of a turn share."""
    left = NUM_TURNS - root.turn
    blank[_BIAS] = 1
    blank[_TURNS_LEFT] = left / (NUM_TURNS / 2) - 1
    blank[_NEAR_END] = 2 / (left + 1)
    blank[_THREE_PLAYERS] = root.players == 3
    blank[_FOUR_PLAYERS] = root.players == 4
    blank[_OPTIONAL_CAPTURE] = shown_setting(root, fields.OPTIONAL_CAPTURE)
    scale = np.float32(POINTS_UNIT / root.total)
    blank[_RED_FIVES_BONUS] = shown_setting(root, fields.RED_FIVES_BONUS) * scale
    blank[_IS_FIRST_SEAT] = root.seat == 0
    blank[_IS_LAST_SEAT] = root.seat == root.players - 1
