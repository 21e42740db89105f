"""The hands that a seat may hold, and how likely its moves so far make each of them.

A *range* is a weighted list of hands. To weigh a hand by a policy, the deal is replayed with that
hand, so it is first made into a *world*: a whole game, from its deal on, with the same public plays
as the real one.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import (
    MAX_PLAYERS,
    NUM_CARDS,
    NUM_TURNS,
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
# Merging like cards, and counting information sets, both take a seat to know only its hand.
MERGING_RULES = SOLVER_RULES & ~(1 << house_rules.PEEK_BOTTOM)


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

    def of_roots(self, roots: Rows) -> "Range":
        """The hands in some positions, which are given in rising order and numbered anew."""
        kept = self.take(np.flatnonzero(np.isin(self.roots, roots)))
        return kept._replace(roots=roots.searchsorted(kept.roots))


def real_range(games: Games, seats: Rows | int) -> Range:
    """For each game, the one hand that a seat really holds."""
    hands, bottoms, _ = _read_cards(games, np.full(len(games), seats, np.int64))
    return Range(all_rows(games), hands, bottoms, np.ones(len(games)))


def hidden_cards(games: Games) -> Rows:
    """For each game, the set of the cards in the hands and the stock."""
    return _read_cards(games, np.zeros(len(games), np.int64))[2]


def uniform_range(
    games: Games,
    seats: Rows | int,
    known: Rows | int = 0,
    most: Rows | float = math.inf,
    generators: Sequence[np.random.Generator] = (),
) -> Range:
    """Every hand that a seat could hold, if it has none of the `known` cards.

    Where there are `most` or more, that many are drawn, with replacement, by the game's generator.
    """
    real, most, found = real_range(games, seats), np.broadcast_to(most, len(games)), []
    for root, unseen in enumerate((hidden_cards(games) & ~known).tolist()):
        cards = 1 << np.array(cards_in(unseen), np.int64)
        size, peeks = int(np.bitwise_count(real.hands[root])), bool(real.bottoms[root])
        if math.comb(len(cards), size) * (len(cards) - size if peeks else 1) < most[root]:
            chosen = cards[_selections(len(cards), size, peeks)]
        else:
            chosen = generators[root].permuted(np.tile(cards, (most[root], 1)), axis=1)
        hands, bottoms = chosen[:, :size].sum(axis=1), chosen[:, size : size + peeks].sum(axis=1)
        found.append([np.full(len(hands), root), hands, bottoms])
    roots, hands, bottoms = np.hstack(found)
    return Range(roots, hands, bottoms, 1 / np.bincount(roots)[roots])


def posterior(
    games: Games, seats: Rows | int, prior: Range, models: Sequence[Policy], least: float = 0.0
) -> tuple[Range, Rows]:
    """Apply Bayes' rule, from equal weights, to every choice that a seat has made.

    The seat has played the whole deal by one of the `models`, which are equally likely. A choice
    that no hand explains rules a model out, except the last model, which ignores that choice. Each
    model drops a hand as soon as it has no more than `least` times the weight of the likeliest.

    Returns the range, and for each game the index of the model that explains the choices best.
    """
    holders = np.full(len(games), seats, np.int64)[prior.roots]
    worlds, hands = games.take(prior.roots), np.zeros((len(holders), MAX_PLAYERS), np.int64)
    hands[all_rows(holders), holders] = prior.hands
    deal_hands(worlds, hands, prior.bottoms)
    by_model = [
        _likelihoods(worlds, holders, prior.roots, model, least, model is models[-1])
        for model in models
    ]
    weights = np.sum(by_model, axis=0)
    evidence = np.array([np.bincount(prior.roots, each) for each in by_model])
    found = prior._replace(weights=weights / evidence.sum(axis=0)[prior.roots])
    return found.take(np.flatnonzero(weights)), evidence.argmax(axis=0)


def _likelihoods(
    worlds: Games, seats: Rows, roots: Rows, policy: Policy, least: float, forgives: bool
) -> NDArray[np.float64]:
    """For each world, the probability that `policy` makes all the choices of its seat."""
    weights = np.ones(len(worlds))
    for past, rows in past_choices(worlds, seats, lambda rows: weights[rows] > 0):
        taken = worlds["actions"][rows, past["num_actions"][rows]]
        updated = weights[rows] * policy(past, rows)[all_rows(rows), taken]
        likeliest = np.zeros(roots[-1] + 1)
        np.maximum.at(likeliest, roots[rows], updated)
        largest = likeliest[roots[rows]]
        updated *= updated > least * largest
        weights[rows] = np.where(forgives & (largest == 0), weights[rows], updated)
    return weights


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


@functools.lru_cache(maxsize=64)
def _selections(num_cards: int, size: int, peeks: bool) -> Rows:
    """Each way to choose `size` cards, followed by one further card if `peeks`, as a row."""
    hands = list(itertools.combinations(range(num_cards), size))
    if peeks:
        hands = [(*hand, last) for hand in hands for last in range(num_cards) if last not in hand]
    return np.array(hands, np.int64)


@kernel
def _read_cards(games: Games, seats: Rows) -> tuple[Rows, Rows, Rows]:
    """In each game, a seat's hand, the bottom card if it has seen that, and all hidden cards."""
    hands, bottoms, hidden = np.empty_like(seats), np.empty_like(seats), np.empty_like(seats)
    for row in range(len(games)):
        game = games[row]
        hands[row], bottoms[row] = game.hands[seats[row]], peeked(game, seats[row])
        hidden[row] = _hidden(game)
    return hands, bottoms, hidden


@inlined
def _hidden(game: Game) -> int:
    return int(game.hands[0] | game.hands[1] | game.hands[2] | game.hands[3] | stock(game))


@kernel
def deal_hands(worlds: Games, hands: Rows, bottoms: Rows) -> None:
    """Change each deck so that the seats now hold `hands`, [B, 4], after the same plays.

    A set in `bottoms` is empty, or has the card that must end the stock. The other hidden cards
    go, in rising order, to the seats whose set is empty and then to the stock.
    """
    for row in range(len(worlds)):
        game = worlds[row]
        rest = _hidden(game) & ~bottoms[row]
        for seat in range(game.players):
            rest &= ~hands[row, seat]
        for seat in range(game.players):
            hand = hands[row, seat]
            while count(hand) < count(game.hands[seat]):
                hand, rest = hand | only(lowest(rest)), without_lowest(rest)
            _replace_hand(game, seat, hand)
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
