"""The local audit: what a player wins from an agent by improving on it one move at a time.

This is the local best response of Lisý and Bowling (arXiv:1612.07547), with the agent as its own
rollout policy. At each of its choices the responder infers the other hands from the agent's moves,
plays out each action with the agent in all seats, and takes the best.

A move's *gain* is its value less that of the agent's own move, if the agent plays on from there.
The gains along the responder's play add up, in expectation, to what it wins over the agent in its
seat (the performance difference lemma). The agent's margins in all seats sum to zero, so the mean
over the seats is the responder's margin. Only a move that differs from the agent's has any noise.
"""

import contextlib
import dataclasses
import heapq
from collections.abc import Generator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import quantiles
from ten_chinese_env.cards import CARD_NAMES
from ten_chinese_env.core import (
    NUM_TURNS,
    OVER,
    Games,
    Rows,
    all_rows,
    deal_numbered,
    house_rules,
    refuse_other_rules,
    rule_set,
    step_rows,
)
from ten_chinese_env.rules import num_turns
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.support.tasks import available_threads, map_in_threads
from ten_chinese_env.table import Table, describe_position
from training.audits.gains import SeatGain, mean_gain, summarise_seats
from training.evaluation.display import Row, Tabular, points
from training.evaluation.evaluate import correction_helps
from training.evaluation.statistics import RunningMean
from training.networks.critic import released_critic
from training.planning.beliefs import infer_hands
from training.planning.rollouts import Floats, Rollouts, Trial, has_choice, kinds_of_move
from training.solver.policies import policy_of
from training.threads import using_threads

# Rollouts follow any rule, but a range must hold all the cards that a rule shows to one seat.
_RULES = rule_set(*house_rules.PUBLIC_RULES, house_rules.PEEK_BOTTOM)

# A choice gets this many rollouts over the cube of the turns left, as early rollouts are long
# and early gains are small. Twice as many hands are weighed.
_EFFORT, _MOST_ROLLOUTS = 4_000_000, 6000
# A gain varies far more from deal to deal than with its sample, so a small one is enough.
_SCORING_HANDS, _SCORING_WORLDS = 2000, 96
_NUM_MISTAKES = 5
_BAR_WIDTH, _LEAST_FULL_BAR = 30, 0.01  # in characters, and in points
_TIE_BREAK = 1e-12  # This weight makes an even draw among cards that the agent never plays.


@dataclasses.dataclass(frozen=True)
class Mistake:
    """A position in which the agent would play one card, and another gains so many points.

    For an agent that mixes its moves, the gain is over that mixture.
    """

    gain: float
    plays: str
    better: str
    position: str


@dataclasses.dataclass(frozen=True)
class LocalAudit(Tabular):
    """What the local best response wins, in points over par a deal, with 95% intervals.

    `by_turn` has each turn's part of `margin`, from the deal's first turn on. `by_seat` has the
    gain in each seat over what the agent itself gets there. `costliest` has the agent's largest
    mistakes. Their gains are estimates, and being picked as the largest makes them a little high.
    """

    margin: float
    margin_ci95: float
    by_turn: tuple[float, ...]
    by_turn_ci95: tuple[float, ...]
    by_seat: tuple[SeatGain, ...]
    costliest: tuple[Mistake, ...]
    deals: int
    notes: tuple[str, ...] = ()  # why an interval is withheld

    _digits = 3

    def to_rows(self) -> list[Row]:
        """A row for each turn, with a bar as long as its gain."""
        unit = max(*self.by_turn, _LEAST_FULL_BAR) / _BAR_WIDTH
        return [
            {
                "turn": turn + 1,
                "seat": turn % len(self.by_seat),
                "gain": gain,
                "gain_ci95": ci95,
                "bar": "#" * round(gain / unit),
            }
            for turn, (gain, ci95) in enumerate(zip(self.by_turn, self.by_turn_ci95, strict=True))
        ]

    def plot(self) -> Any:
        """A matplotlib figure of the gain in each turn, and of its running sum."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        turns = range(1, len(self.by_turn) + 1)
        axes = figure.add_subplot(xlabel="turn", ylabel="points a deal", xticks=turns)
        axes.bar(turns, self.by_turn, yerr=self.by_turn_ci95, label="gain in the turn")
        axes.plot(turns, np.cumsum(self.by_turn), "C1.-", label="gain so far")
        axes.set_title(f"The local best response wins {points(self.margin, self.margin_ci95)}")
        axes.grid(axis="y", alpha=0.3)
        axes.legend(loc="upper left")
        return figure

    def _heading(self) -> str:
        return "The local audit's gain in each turn, which adds up to its margin"

    def _footnotes(self) -> list[str]:
        return ["The costliest moves found:"] * bool(self.costliest) + [
            f"{each.gain:+.1f} by {each.better} for {each.plays}: {each.position}"
            for each in self.costliest
        ]


def audit_locally(
    player: Player, table: Table, *, deals: int, seed: int
) -> Generator[LocalAudit, None, None]:
    """The result so far, after each batch of deals. The responder takes the seats in turn.

    Batches count in the order in which they were started, because a deal with a mistake in it
    takes longer. So the number of threads changes no result.
    """
    n, turns = table.num_players, num_turns(table.rules)
    refuse_other_rules(table.new_games(1), _RULES, "the local audit")
    critic = released_critic(n)
    rollouts = Rollouts(policy_of(player), critic if correction_helps(critic, table) else None)
    key = stream_key(seed, Stream.AUDIT, 3)
    size = 2 * n * (NUM_TURNS // turns) ** 2  # A batch has more deals in a deck with short ones.
    threads = available_threads() if player.promises("thread_safe") else 1
    batches = (np.arange(first, min(first + size, deals)) for first in range(0, deals, size))
    results = map_in_threads(
        lambda numbers: respond(rollouts, table, key, numbers), batches, threads
    )
    by_seat, by_turn = [RunningMean() for _ in range(n)], [RunningMean() for _ in range(turns)]
    costliest: list[Mistake] = []
    with using_threads(threads if threads > 1 else None), contextlib.closing(results):
        for gains, mistakes in results:
            for seat, running in enumerate(by_seat):
                running.add(gains[seat::n].sum(axis=1))
            for turn, running in enumerate(by_turn):
                running.add(gains[turn % n :: n, turn] / n)
            costliest = heapq.nlargest(_NUM_MISTAKES, costliest + mistakes, lambda each: each.gain)
            means, ci95s = zip(*(mean_gain([running]) for running in by_turn), strict=True)
            yield LocalAudit(
                by_turn=means,
                by_turn_ci95=ci95s,
                costliest=tuple(costliest),
                **summarise_seats(by_seat, "deals"),
            )


def respond(
    rollouts: Rollouts, table: Table, key: int, numbers: Rows
) -> tuple[Floats, list[Mistake]]:
    """Play some deals, and return the responder's gain in each turn of each, and the mistakes."""
    games, responders = table.new_games(len(numbers)), numbers % table.num_players
    deal_numbered(games, all_rows(games), key, numbers)
    generators = np.array([np.random.default_rng([key, number]) for number in numbers.tolist()])
    gains, mistakes = np.zeros((len(games), num_turns(table.rules))), []
    while len(rows := np.flatnonzero(games["phase"] != OVER)):
        # The responder waits until it is to move in every deal, which makes larger batches.
        others = rows[games["seat"][rows] != responders[rows]]
        rows = others if len(others) else rows
        probabilities = own = rollouts.model(games, rows)
        if not len(others):
            positions = games.take(rows)
            probabilities, found = improve(rollouts, positions, own, generators[rows])
            gains[rows, positions["turn"] - positions["first_turn"]] += found
            for index in np.flatnonzero(found > 0):
                better = probabilities[index]
                plays = (own[index] * (better == 0)).argmax()
                cards = CARD_NAMES[plays], CARD_NAMES[better.argmax()]
                mistakes.append(
                    Mistake(float(found[index]), *cards, describe_position(positions[index]))
                )
        draws = np.array([generator.random() for generator in generators[rows]])
        step_rows(games, rows, quantiles(probabilities, draws))
    return gains, mistakes


def improve(
    rollouts: Rollouts, games: Games, own: Floats, generators: NDArray[Any]
) -> tuple[Floats, Floats]:
    """The responder's probabilities in place of the agent's `own`, and their gain in each game."""
    kinds = kinds_of_move(games)
    best, gains = kinds >= 0, np.zeros(len(games))
    if len(rows := np.flatnonzero(has_choice(kinds, best))):
        turns_left = NUM_TURNS - games["turn"][rows].astype(np.int64)
        most = np.minimum(_EFFORT // turns_left**3, _MOST_ROLLOUTS)
        beliefs = infer_hands(games.take(rows), [rollouts.model], 2 * most, list(generators[rows]))
        best[rows] = rollouts.choose(beliefs, best[rows], own[rows], most)

    # The responder moves as the agent does when that plays one of the best cards. So it gains only
    # in the share of cases in which the agent plays another. New worlds score that without bias.
    chosen, others = best * (own + _TIE_BREAK), ~best * own
    if len(rows := np.flatnonzero(shares := others.sum(axis=1))):
        most, streams = np.full(len(rows), _SCORING_HANDS), list(generators[rows])
        beliefs = infer_hands(
            games.take(rows), [rollouts.model], most, streams, with_real_hands=True
        )
        options = np.stack([chosen[rows], others[rows]], axis=1)
        worlds = np.ceil(shares[rows] * _SCORING_WORLDS).astype(np.int64)
        trials = list(map(Trial, beliefs, options, worlds))
        gains[rows] = [(better - worse).mean() for better, worse in rollouts.margins(trials)]
    return chosen, gains * shares
