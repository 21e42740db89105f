"""The exact endgame audit: what the best response over the last turns wins from an agent.

The responder plays as the agent does until its last turns, and perfectly from there. An agent
scores par against itself, so the gain over the agent's own ending is a margin over par.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import (
    NUM_TURNS,
    Games,
    Rows,
    all_rows,
    deal_numbered,
    observe_rows,
    rewind,
)
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.evaluation.statistics import (
    MIN_NONZERO,
    Estimate,
    RunningMean,
    half_width,
    skew_factor,
)
from training.evaluation.trials import acts_as_stated
from training.planning.playing import play_out
from training.solver.policies import TOLERANCE, Policy, policy_of
from training.solver.ranges import Beliefs, known_worlds, possible_worlds, posterior
from training.solver.subgame import Subgame, split_by_size

# Seat 0 starts its ending a turn before seat 1, which makes a tree some 20 times as large and a
# gain that varies less. So it responds in one deal of five.
_SEATS = np.array([0, 1, 1, 1, 1])
MIN_DEALS = 2 * len(_SEATS)  # so that each seat has two
_LARGEST_BATCH, _TRIAL_DEALS = 160, 200  # Both count deals.
# Gains have a skewness of about 5, which a small sample hides. So the factor that widens the
# interval always grows by this number over the number of endings.
_UNSEEN_SKEW = 10
# Beliefs about an agent whose moves cannot be predicted: the weight of a uniform policy that is
# mixed into its own, and the weight below which a hand is dropped.
_UNIFORM_SHARE, _LEAST_WEIGHT = 0.25, 0.05

METHODS = {
    "probabilities": "The exact audit weighed the agent's hands and moves by its `probabilities`.",
    "actions": (
        "The agent has no `probabilities`, so the exact audit put all weight on the action taken."
    ),
    "sampled": (
        "The agent's moves vary in a way that no `probabilities` of its own describe. So the "
        "ending was planned on one sample of them and scored on another, and is not the best one."
    ),
}


@dataclasses.dataclass(frozen=True)
class SeatGain:
    margin: float
    margin_ci95: float
    deals: int


@dataclasses.dataclass(frozen=True)
class EndgameAudit:
    """What the response wins, in points over par a deal, with the half-width of its 95% interval.

    `method` is a key of `METHODS`, and `by_seat` has the response's gain in each seat, over what
    the agent itself gets there. The mean of the two is the margin.
    """

    margin: float
    margin_ci95: float
    by_seat: tuple[SeatGain, ...]
    deals: int
    turns: int
    method: str
    notes: tuple[str, ...] = ()  # why an interval is withheld


def audit_endgame(
    player: Player, table: Table, *, deals: int, turns: int, seed: int
) -> Iterator[EndgameAudit]:
    """The result so far, after each batch. Each deal is one ending, and each seat counts half."""
    method = _choose_method(player, table)
    policy = policy_of(player, stated=method == "probabilities")
    measure = sampled_gains if method == "sampled" else exact_gains
    key = stream_key(seed, Stream.AUDIT)
    by_seat, done = (RunningMean(), RunningMean()), 0
    while done < deals:
        size = min(max(done // 2, MIN_DEALS), _LARGEST_BATCH, deals - done)
        numbers = np.arange(done, done + size)
        done += size
        seats = _SEATS[numbers % len(_SEATS)]
        gains = measure(ending_positions(player, table, key, numbers, seats, turns), policy)
        for seat, running in enumerate(by_seat):
            running.add(gains[seats == seat])
        yield summarise(by_seat, turns, method)


def summarise(by_seat: Sequence[RunningMean], turns: int, method: str) -> EndgameAudit:
    """The audit's result, from each seat's gains."""
    parts = {"The margin": by_seat, "Seat 0": by_seat[:1], "Seat 1": by_seat[1:]}
    notes = [
        f"{name} has no interval: {sum(seat.nonzero for seat in seats)} of "
        f"{sum(seat.count for seat in seats):,} endings had a gain, and it takes {MIN_NONZERO} "
        "to allow for rare large ones. Solve more endings."
        for name, seats in parts.items()
        if math.isnan(mean_gain(seats).ci95)
    ]
    overall = mean_gain(by_seat)
    return EndgameAudit(
        margin=overall.mean,
        margin_ci95=overall.ci95,
        by_seat=tuple(SeatGain(*mean_gain([seat]), seat.count) for seat in by_seat),
        deals=sum(seat.count for seat in by_seat),
        turns=turns,
        method=method,
        notes=tuple(notes[:1] if math.isnan(overall.ci95) else notes),
    )


def mean_gain(seats: Sequence[RunningMean]) -> Estimate:
    """The mean over the seats. Most gains are zero, so an interval needs enough that are not."""
    mean = sum(seat.mean for seat in seats) / len(seats)
    variance = sum(seat.variance / seat.count for seat in seats) / len(seats) ** 2
    if sum(seat.nonzero for seat in seats) < MIN_NONZERO or not variance > 0:
        return Estimate(mean, math.nan)
    third_moment = sum(seat.third_moment / seat.count**2 for seat in seats) / len(seats) ** 3
    fewest = min(seat.count for seat in seats)
    endings = sum(seat.count for seat in seats)
    widening = skew_factor(variance, third_moment, fewest) + _UNSEEN_SKEW / endings
    return Estimate(mean, half_width(variance, fewest - 1) * widening)


def ending_positions(
    player: Player, table: Table, key: int, numbers: Rows, seats: Rows, turns: int
) -> Games:
    """The agent's deals against itself, each at the point where its seat has `turns` turns left."""
    games = table.new_games(len(numbers))
    deal_numbered(games, all_rows(games), key, numbers)
    play_out(games, [player], np.zeros((len(games), 2), np.int64))
    rewind(games, NUM_TURNS - 2 * turns + seats)
    return games


def exact_gains(positions: Games, policy: Policy) -> NDArray[np.float64]:
    """What the seat to move expects from its best response to `policy`, over playing by it too."""
    beliefs, gains = posterior(possible_worlds(positions), policy)[0], np.empty(len(positions))
    sizes = np.bincount(beliefs.positions)
    for seat in (0, 1):
        own = np.flatnonzero(positions["seat"] == seat)
        for rows in (own[part] for part in split_by_size(positions["turn"][own], sizes[own])):
            found = _ending(positions.take(rows), beliefs.take(rows)).best_response(policy, [seat])
            gains[rows] = found.margins[seat] - found.policy_margins[seat]
    return np.where(abs(gains) > TOLERANCE, gains, 0.0)


def _ending(positions: Games, beliefs: Beliefs) -> Subgame:
    """The subgame in which the seat to move knows its hand, and has `beliefs` of the other's."""
    seat = int(positions["seat"][0])
    own, other = known_worlds(positions).range_of(seat), beliefs.range_of(1 - seat)
    return Subgame(positions, (other, own) if seat else (own, other))


def sampled_gains(positions: Games, policy: Policy) -> NDArray[np.float64]:
    """`exact_gains` for a policy that answers with random draws.

    A response to one set of draws would overfit them. So it is fixed first, and then scored
    against new draws and the real hand, which gives the true gain of a response that can be played.
    """
    return np.array([_sampled_gain(position, policy) for position in positions[:, None]])


def _sampled_gain(position: Games, policy: Policy) -> float:
    def smoothed(games: Games, rows: Rows) -> NDArray[Any]:
        masks = observe_rows(games, rows)[1]
        uniform = masks / masks.sum(1, keepdims=True)
        return (1 - _UNIFORM_SHARE) * policy(games, rows) + _UNIFORM_SHARE * uniform

    seat, beliefs = (
        int(position["seat"][0]),
        posterior(possible_worlds(position), smoothed, _LEAST_WEIGHT)[0],
    )
    response = _ending(position, beliefs).best_response(policy, [seat]).strategy()

    def responding(games: Games, rows: Rows) -> NDArray[Any]:
        """The response where it has an answer, and `policy` elsewhere and in the other seat."""
        planned = response.probabilities(games, rows)
        return np.where(planned.any(axis=1, keepdims=True), planned, policy(games, rows))

    real = _ending(position, known_worlds(position))
    return float((real.value(responding) - real.value(policy))[0]) * (1 - 2 * seat)


def _choose_method(player: Player, table: Table) -> str:
    """An audit of `probabilities` that `act` does not follow would be that of another agent."""
    if not acts_as_stated(player, table, _TRIAL_DEALS):
        return "sampled"
    return "probabilities" if player.has("probabilities") else "actions"
