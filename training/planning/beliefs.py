"""What the opponent may hold in a two-player ending, and how likely its past moves make each hand.

A *world* is a whole game, from its deal on, that looks to the seat to move just like the real one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    NUM_CARDS,
    NUM_TURNS,
    OVER,
    Game,
    Games,
    Rows,
    advance,
    all_rows,
    cards_each,
    count,
    deal_decks,
    first_in_stock,
    holds,
    house_rules,
    inlined,
    kernel,
    legal,
    lowest,
    only,
    peeked,
    refuse_other_rules,
    rule_set,
    several,
    stock,
    without_lowest,
)
from training.planning.policies import Policy

MAX_TURNS = 3  # for each player. A fourth would make the tree some 500 times larger.
ENDING_START = NUM_TURNS - 2 * MAX_TURNS  # the turn
# The house rules whose hidden state the worlds list, and whose payments the search remembers.
ENDING_RULES = rule_set(
    house_rules.OPTIONAL_CAPTURE,
    house_rules.PEEK_BOTTOM,
    house_rules.RED_FIVES_BONUS,
    house_rules.RED_FIVES_CAPTURE,
    house_rules.ANY_FOUR_TO_DEALER,
)
_MAX_WORLDS = 84 * 6  # three of nine unseen cards, and the bottom card if the opponent has seen it


class Beliefs(NamedTuple):
    """The worlds of some positions, position by position. The weights of each sum to one."""

    worlds: Games
    positions: Rows
    weights: NDArray[np.float64]


def ending_start(turns: int) -> int:
    """The turn of the deal at which both players have `turns` turns left."""
    return NUM_TURNS - 2 * turns


def certainty(games: Games) -> Beliefs:
    """Each game as the only world of its position."""
    return Beliefs(games, np.arange(len(games)), np.ones(len(games)))


def possible_worlds(games: Games) -> Beliefs:
    """Every hand that the opponent could hold, equally likely. The real one has no part in it."""
    in_ending = (games["turn"] >= ENDING_START) & (games["phase"] != OVER)
    if not (in_ending & (games["players"] == 2)).all():
        raise ValueError(f"worlds are listed for two players' last {MAX_TURNS} turns only")
    refuse_other_rules(games, ENDING_RULES, "the search of endings")
    positions, hands, bottoms = _list_hands(games).T.copy()
    worlds = games.take(positions)
    pairs = worlds["hands"][:, :2].copy()
    pairs[all_rows(worlds), 1 - worlds["seat"]] = hands
    replace_hands(worlds, pairs, bottoms)
    return Beliefs(worlds, positions, 1 / np.bincount(positions)[positions])


def weigh(
    beliefs: Beliefs, opponent: Policy, least: float = 0.0, *, strict: bool = False
) -> tuple[Beliefs, Rows]:
    """Bayes' rule, from equal weights, over every choice that the opponent has made in the deal.

    A world is dropped as soon as it has no more than `least` times the weight of the likeliest. A
    choice that no world explains is ignored, or if `strict` leaves no world. The positions where
    that happened are returned too.
    """
    worlds, positions, weights = beliefs.worlds, beliefs.positions, np.ones(len(beliefs.worlds))
    size = positions[-1] + 1
    unexplained_at = np.zeros(size, np.bool_)
    past = worlds.copy()
    deal_decks(past)
    rows = _replay_to_choice(past, worlds, np.arange(len(worlds)), False)
    while len(rows):
        taken = worlds["actions"][rows, past["num_actions"][rows]]
        updated = weights[rows] * opponent(past, rows)[np.arange(len(rows)), taken]
        likeliest = np.zeros(size)
        np.maximum.at(likeliest, positions[rows], updated)
        scale = likeliest[positions[rows]]
        unexplained_at[positions[rows[scale == 0]]] = True
        unexplained = np.zeros(len(rows)) if strict else weights[rows]
        updated = np.divide(updated, scale, out=unexplained, where=scale > 0)
        weights[rows] = np.where(updated > least, updated, 0)
        rows = _replay_to_choice(past, worlds, rows[weights[rows] > 0], True)
    kept = np.flatnonzero(weights)
    positions, weights = positions[kept], weights[kept]
    weights /= np.bincount(positions, weights)[positions]
    return Beliefs(worlds.take(kept), positions, weights), np.flatnonzero(unexplained_at)


@kernel
def _list_hands(games: Games) -> NDArray[np.int64]:
    """Rows of a position, a hand, and the set of the stock's bottom card if anyone has seen it."""
    found = np.empty((len(games) * _MAX_WORLDS, 3), np.int64)
    size = 0
    for position in range(len(games)):
        game = games[position]
        other = 1 - game.seat
        known = peeked(game, game.seat)
        unseen = (game.hands[other] | stock(game)) & ~known
        hand = unseen
        for _ in range(1 << count(unseen)):
            if count(hand) == count(game.hands[other]):
                bottoms = unseen & ~hand if peeked(game, other) else known
                for _ in range(max(count(bottoms), 1)):
                    found[size, 0], found[size, 1] = position, hand
                    found[size, 2] = bottoms & ~without_lowest(bottoms)
                    bottoms = without_lowest(bottoms)
                    size += 1
            hand = (hand - 1) & unseen  # the next subset
    return found[:size]


@kernel
def replace_hands(worlds: Games, hands: NDArray[np.int64], bottoms: NDArray[np.int64]) -> None:
    """Change the decks so that the two seats now hold `hands`, [B, 2], and have played as before.

    A set in `bottoms` is empty, or has the card that must end the stock.
    """
    for row in range(len(worlds)):
        game = worlds[row]
        rest = game.hands[0] | game.hands[1] | stock(game)
        rest &= ~(hands[row, 0] | hands[row, 1] | bottoms[row])
        for seat in range(2):
            _deal_hand(game, seat, hands[row, seat])
        for place in range(first_in_stock(game), NUM_CARDS):
            game.deck[place] = lowest(rest if rest else bottoms[row])
            rest &= ~only(game.deck[place])


@inlined
def _deal_hand(game: Game, seat: int, hand: int) -> None:
    held, game.hands[seat] = game.hands[seat], hand
    for place in range(seat * cards_each(game), (seat + 1) * cards_each(game)):
        if holds(held, game.deck[place]):
            game.deck[place] = lowest(hand)
            hand = without_lowest(hand)


@kernel
def _replay_to_choice(past: Games, worlds: Games, rows: Rows, at_choice: bool) -> Rows:
    """Replay up to the opponent's next choice, and return the rows that have one.

    Games that are `at_choice` already make that one first.
    """
    waiting, size = np.empty(len(rows), np.int64), 0
    for row in rows:
        game, world = past[row], worlds[row]
        if at_choice:
            advance(game, world.actions)
        while game.num_actions < world.num_actions:
            if game.seat != world.seat and several(legal(game)):
                waiting[size] = row
                size += 1
                break
            advance(game, world.actions)
    return waiting[:size]
