"""What the seat to move believes of the other hands, and worlds drawn from those beliefs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    MAX_PLAYERS,
    NUM_CARDS,
    Games,
    Rows,
    first_in_stock,
)
from training.solver.policies import Policy
from training.solver.ranges import Range, deal_hands, posterior, real_range, uniform_range

_JOINT_DRAWS = 4096  # Several opponents' hands are put together so many times.


class Beliefs(NamedTuple):
    """Weighted guesses at the hidden cards of one position."""

    game: Games  # It has one row, of which only what the seat to move knows is read.
    hands: Rows  # Each guess's hand for every seat, [guesses, 4].
    bottoms: Rows  # Each guess's last card of the stock as a set, if some seat has seen that.
    weights: NDArray[np.float64]
    generator: np.random.Generator

    def draw(self, size: int) -> Games:
        """Draw worlds in the order of the guesses, each with a shuffled stock.

        The draws are evenly spaced, so a guess comes up as nearly as often as its weight says.
        """
        cumulative = self.weights.cumsum()
        places = (np.arange(size) + self.generator.random()) * cumulative[-1] / size
        guesses = cumulative[:-1].searchsorted(places, "right")
        worlds = self.game.repeat(size)
        deal_hands(worlds, self.hands[guesses], self.bottoms[guesses])
        end = NUM_CARDS - self.bottoms.any()
        stocks = worlds["deck"][:, first_in_stock(self.game[0]) : end]
        self.generator.permuted(stocks, axis=1, out=stocks)
        return worlds


def infer_hands(
    games: Games,
    models: Sequence[Policy],
    most: Rows,
    generators: Sequence[np.random.Generator],
    least: float = 0.0,
    *,
    with_real_hands: bool = False,
) -> list[Beliefs]:
    """Weigh the hands that each opponent could hold by its moves, as `posterior` does.

    Where an opponent could hold `most` hands or more, only a sample of that size is weighed. A
    weighted mean over a sample is biased, unless the real hand is part of it: that hand is itself a
    draw from the posterior, so drawing again from the sample by its weights is a step of Gibbs
    sampling. `with_real_hands` does so. It is for scoring a choice, and never for making one.
    """
    movers = games["seat"].astype(np.int64)
    known, ranges = real_range(games, movers).cards, []
    for place in range(1, games["players"][0]):
        seats = (movers + place) % games["players"]
        prior = uniform_range(games, seats, known, most, generators)
        if with_real_hands:
            sampled = np.flatnonzero(np.bincount(prior.roots) == most)
            real, firsts = real_range(games, seats).take(sampled), prior.roots.searchsorted(sampled)
            prior.hands[firsts], prior.bottoms[firsts] = real.hands, real.bottoms
        ranges.append(posterior(games, seats, prior, models, least)[0])
    return [
        _put_together(
            games[row : row + 1],
            [each.take(np.flatnonzero(each.roots == row)) for each in ranges],
            generators[row],
            with_real_hands,
        )
        for row in range(len(games))
    ]


def _put_together(
    game: Games, opponents: list[Range], generator: np.random.Generator, with_real_hands: bool
) -> Beliefs:
    """Make one position's guesses from the range of each opponent, in the order of play.

    Each opponent's moves depend only on its own hand, so the hands are independent, except that
    they share no card. If no draw for some opponent fits the others, it gets any cards left.
    """
    mover, alone = int(game["seat"][0]), len(opponents) == 1
    weights = opponents[0].weights if alone else np.ones(_JOINT_DRAWS)
    own = real_range(game, mover)
    hands, bottoms = (
        np.zeros((len(weights), MAX_PLAYERS), np.int64),
        own.bottoms.repeat(len(weights)),
    )
    hands[:, mover] = own.hands
    for place, held in enumerate(opponents, 1):
        seat = (mover + place) % (len(opponents) + 1)
        if not alone:
            held = held.take(generator.choice(len(held.weights), len(hands), p=held.weights))
            if with_real_hands:
                real = real_range(game, seat)
                held.hands[:1], held.bottoms[:1] = real.hands, real.bottoms
        if (fits := held.cards & (hands.sum(axis=1) | bottoms) == 0).any():
            hands[:, seat] = held.hands
            hands, bottoms, weights = hands[fits], (bottoms | held.bottoms)[fits], weights[fits]
    return Beliefs(game, hands, bottoms, weights, generator)
