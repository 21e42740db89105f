"""The hands that a seat may hold, and how likely its moves so far make each of them.

A *range* is a weighted list of hands. To weigh a hand by a policy, the deal is replayed with that
hand, so it is first made into a *world*: a whole game, from its deal on, that looks to the seat to
move just like the real one.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import cards_in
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
from training.solver.policies import Policy

MAX_TURNS = 3  # Each player's turns in an ending. A fourth would make the tree 500 times larger.
ENDING_START = NUM_TURNS - 2 * MAX_TURNS
# The house rules whose private cards a range holds, and whose payments the graph's states remember.
SOLVER_RULES = rule_set(
    house_rules.OPTIONAL_CAPTURE,
    house_rules.PEEK_BOTTOM,
    house_rules.RED_FIVES_BONUS,
    house_rules.RED_FIVES_CAPTURE,
    house_rules.ANY_FOUR_TO_DEALER,
)


class Range(NamedTuple):
    """The hands that one seat may hold in each of a batch of positions, in the batch's order."""

    roots: Rows  # The position that each hand belongs to.
    hands: Rows  # Sets of cards.
    bottoms: Rows  # The stock's last card as a set, if the seat has seen it, and otherwise empty.
    weights: NDArray[np.float64]

    @property
    def cards(self) -> Rows:
        """All the cards that only this seat has seen."""
        return self.hands | self.bottoms

    def take(self, rows: Rows) -> "Range":
        return Range(self.roots[rows], self.hands[rows], self.bottoms[rows], self.weights[rows])


class Beliefs(NamedTuple):
    """The worlds of each of a batch of positions, in order. A position's weights sum to one."""

    worlds: Games
    positions: Rows
    weights: NDArray[np.float64]

    def take(self, positions: Rows) -> "Beliefs":
        """The beliefs in some positions, given in rising order and numbered anew from zero."""
        kept = np.flatnonzero(np.isin(self.positions, positions))
        numbers = positions.searchsorted(self.positions[kept])
        return Beliefs(self.worlds.take(kept), numbers, self.weights[kept])

    def range_of(self, seats: Rows | int) -> Range:
        """The hands that a seat holds in the worlds."""
        hands, bottoms, _ = _read_cards(
            self.worlds, np.broadcast_to(seats, len(self.worlds)).copy()
        )
        return Range(self.positions, hands, bottoms, self.weights)


def known_worlds(games: Games) -> Beliefs:
    """Beliefs in which each game is the only world of its position."""
    return Beliefs(games, all_rows(games), np.ones(len(games)))


def hidden_cards(games: Games) -> Rows:
    """For each game, the set of the cards in the hands and the stock."""
    return _read_cards(games, np.zeros(len(games), np.int64))[2]


def uniform_range(games: Games, seats: Rows | int, known: Rows | int = 0) -> Range:
    """Every hand that a seat could hold, if it has none of the `known` cards."""
    real, found = known_worlds(games).range_of(seats), []
    for root, unseen in enumerate((hidden_cards(games) & ~known).tolist()):
        cards = [1 << card for card in cards_in(unseen)]
        size, bottoms = np.bitwise_count(real.hands[root]), cards if real.bottoms[root] else [0]
        hands = map(sum, itertools.combinations(cards, size))
        found += [(root, hand, last) for hand in hands for last in bottoms if not hand & last]
    roots, hands_found, bottoms_found = np.array(found, np.int64).reshape(-1, 3).T.copy()
    return Range(roots, hands_found, bottoms_found, 1 / np.bincount(roots)[roots])


def possible_worlds(games: Games) -> Beliefs:
    """A world for each hand that the mover's opponent could hold, all equally likely."""
    in_ending = (games["turn"] >= ENDING_START) & (games["phase"] != OVER)
    if not (in_ending & (games["players"] == 2)).all():
        raise ValueError(f"worlds are listed for two players' last {MAX_TURNS} turns only")
    refuse_other_rules(games, SOLVER_RULES, "the search of endings")
    own = known_worlds(games).range_of(games["seat"].astype(np.int64))
    other = uniform_range(games, 1 - games["seat"].astype(np.int64), own.cards)
    worlds = games.take(other.roots)
    _deal_to_opponent(worlds, other.hands, other.bottoms | own.bottoms[other.roots])
    return Beliefs(worlds, other.roots, other.weights)


def posterior(
    beliefs: Beliefs, opponent: Policy, least: float = 0.0
) -> tuple[Beliefs, NDArray[np.float64]]:
    """Apply Bayes' rule, from equal weights, to every choice that the opponent has made.

    A world is dropped as soon as it has no more than `least` times the weight of the likeliest. A
    choice that no world explains is ignored. Also returns each position's likelihood: the
    probability of all those choices, which is 0 if one was not explained.
    """
    worlds, positions, weights = beliefs.worlds, beliefs.positions, np.ones(len(beliefs.worlds))
    size = positions[-1] + 1
    likelihood = 1 / np.bincount(positions)
    for past, rows in past_choices(worlds, 1 - worlds["seat"], lambda rows: weights[rows] > 0):
        taken = worlds["actions"][rows, past["num_actions"][rows]]
        updated = weights[rows] * opponent(past, rows)[np.arange(len(rows)), taken]
        # Weights are kept relative to the likeliest world of each position that has a choice here.
        likeliest = np.ones(size)
        likeliest[positions[rows]] = 0
        np.maximum.at(likeliest, positions[rows], updated)
        likelihood *= likeliest
        scale = likeliest[positions[rows]]
        updated = np.divide(updated, scale, out=weights[rows], where=scale > 0)
        weights[rows] = np.where(updated > least, updated, 0)
    kept = np.flatnonzero(weights)
    positions, weights = positions[kept], weights[kept]
    totals = np.bincount(positions, weights)
    return Beliefs(worlds.take(kept), positions, weights / totals[positions]), likelihood * totals


def past_choices(
    games: Games, seats: NDArray[Any], goes_on: Callable[[Rows], Any]
) -> Iterator[tuple[Games, Rows]]:
    """Replay games from their deals, and stop at each choice that one seat of each has made.

    Yields the replayed games, and the rows that have come to such a choice. After that, only the
    rows for which `goes_on` is true are replayed further.
    """
    past, seats = games.copy(), seats.astype(np.int64)
    deal_decks(past)
    rows = _replay_to_choice(past, games, seats, all_rows(games), False)
    while len(rows):
        yield past, rows
        rows = _replay_to_choice(past, games, seats, rows[goes_on(rows)], True)


@kernel
def _read_cards(games: Games, seats: Rows) -> tuple[Rows, Rows, Rows]:
    """In each game, a seat's hand, the bottom card if it has seen that, and all hidden cards."""
    hands, bottoms, hidden = np.empty_like(seats), np.empty_like(seats), np.empty_like(seats)
    for row in range(len(games)):
        game = games[row]
        hands[row], bottoms[row] = game.hands[seats[row]], peeked(game, seats[row])
        hidden[row] = game.hands[0] | game.hands[1] | stock(game)
    return hands, bottoms, hidden


@kernel
def _deal_to_opponent(worlds: Games, hands: Rows, bottoms: Rows) -> None:
    """Change each deck so that the mover's opponent now holds `hands`, after the same plays.

    A set in `bottoms` is empty, or has the card that must end the stock.
    """
    for row in range(len(worlds)):
        game, opponent = worlds[row], 1 - worlds[row].seat
        rest = (game.hands[opponent] | stock(game)) & ~(hands[row] | bottoms[row])
        _replace_hand(game, opponent, hands[row])
        for place in range(first_in_stock(game), NUM_CARDS):
            game.deck[place] = lowest(rest if rest else bottoms[row])
            rest &= ~only(game.deck[place])


@inlined
def _replace_hand(game: Game, seat: int, hand: int) -> None:
    held, game.hands[seat] = game.hands[seat], hand
    for place in range(seat * cards_each(game), (seat + 1) * cards_each(game)):
        if holds(held, game.deck[place]):
            game.deck[place] = lowest(hand)
            hand = without_lowest(hand)


@kernel
def _replay_to_choice(past: Games, worlds: Games, seats: Rows, rows: Rows, at_choice: bool) -> Rows:
    """Replay up to the next choice of each row's seat, and return the rows that have one.

    Games that are `at_choice` already make that one first.
    """
    waiting, size = np.empty(len(rows), np.int64), 0
    for row in rows:
        game, world = past[row], worlds[row]
        if at_choice:
            advance(game, world.actions)
        while game.num_actions < world.num_actions:
            if game.seat == seats[row] and several(legal(game)):
                waiting[size] = row
                size += 1
                break
            if not advance(game, world.actions):
                break
    return waiting[:size]
