"""What the opponent may hold in a two-player ending, and how likely its past moves make each hand.

A *world* is a whole game, from its deal on, that looks to the seat to move just like the real one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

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
_LEAST_CHANCE = 1e-5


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
    _replace_hands(worlds, pairs, bottoms)
    return Beliefs(worlds, positions, 1 / np.bincount(positions)[positions])


def weigh(
    beliefs: Beliefs, opponent: Policy, least: float = 0.0
) -> tuple[Beliefs, NDArray[np.float64]]:
    """Bayes' rule, from equal weights, over every choice that the opponent has made in the deal.

    A world is dropped as soon as it has no more than `least` times the weight of the likeliest. A
    choice that no world explains is ignored. Also returns each position's likelihood: the chance
    of all those choices, which is 0 if one was not explained.
    """
    worlds, positions, weights = beliefs.worlds, beliefs.positions, np.ones(len(beliefs.worlds))
    size = positions[-1] + 1
    likelihood = 1 / np.bincount(positions)
    past = worlds.copy()
    deal_decks(past)
    rows = _replay_to_choice(past, worlds, np.arange(len(worlds)), False)
    while len(rows):
        taken = worlds["actions"][rows, past["num_actions"][rows]]
        updated = weights[rows] * opponent(past, rows)[np.arange(len(rows)), taken]
        likeliest = np.ones(size)
        likeliest[positions[rows]] = 0
        np.maximum.at(likeliest, positions[rows], updated)
        likelihood *= likeliest
        scale = likeliest[positions[rows]]
        updated = np.divide(updated, scale, out=weights[rows], where=scale > 0)
        weights[rows] = np.where(updated > least, updated, 0)
        rows = _replay_to_choice(past, worlds, rows[weights[rows] > 0], True)
    kept = np.flatnonzero(weights)
    positions, weights = positions[kept], weights[kept]
    totals = np.bincount(positions, weights)
    return Beliefs(worlds.take(kept), positions, weights / totals[positions]), likelihood * totals


def weigh_by_cards(beliefs: Beliefs, chances: NDArray[Any], trust: float) -> Beliefs:
    """Weigh two-player worlds by the `chances`, [positions, 52], that the opponent has each card.

    A hand's weight is the product of its cards' odds, to the power of `trust`.
    """
    worlds, positions, _ = beliefs
    hands = worlds["hands"][all_rows(worlds), 1 - worlds["seat"]]
    log_odds = logit(chances.astype(np.float64).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
    held = hands[:, None] >> np.arange(NUM_CARDS) & 1
    weights = np.exp(trust * (held * log_odds[positions]).sum(axis=1))
    return Beliefs(worlds, positions, weights / np.bincount(positions, weights)[positions])


def either(use_first: NDArray[np.bool_], first: Beliefs, second: Beliefs) -> Beliefs:
    """For each position, its worlds and weights in `first` or those in `second`."""
    kept = np.r_[use_first[first.positions], ~use_first[second.positions]].nonzero()[0]
    both = Beliefs(
        *(np.concatenate(pair, dtype=pair[0].dtype) for pair in zip(first, second, strict=True))
    )
    kept = kept[both.positions[kept].argsort(kind="stable")]
    return Beliefs(*(each.take(kept) for each in both))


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
def _replace_hands(worlds: Games, hands: NDArray[np.int64], bottoms: NDArray[np.int64]) -> None:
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
