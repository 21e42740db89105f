"""The exact endgame audit: what the best response over the last turns wins from an agent.

The responder plays as the agent does until its last turns, and perfectly from there. An agent
scores par against itself, so the gain over the agent's own ending is a margin over par.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import Games, Rows, all_rows, deal_numbered, observe_rows
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.audits.questioning import has_probabilities, observed_policy, stated_policy
from training.evaluation.games import play_out
from training.evaluation.players import Player
from training.evaluation.statistics import RunningMean, half_width
from training.planning.beliefs import certainty, first_turn, possible_worlds, rewind, weigh
from training.planning.ending import Response, best_response, expected_margins, set_names
from training.planning.lookahead import TOLERANCE, is_best
from training.planning.policies import Policy

# Seat 0 starts its ending a turn before seat 1, which makes a tree some 20 times as large and a
# gain that varies less. So it responds in one deal of five.
_SEATS = np.array([0, 1, 1, 1, 1])
MIN_DEALS = 2 * len(_SEATS)  # two for each seat make an interval
_LARGEST_BATCH = 160  # deals
_PILOT_DEALS = 200
_MOST_SURPRISES = 0.02  # of the pilot's positions: rounding can turn a network's near tie
_DOUBT, _LEAST_WEIGHT = 0.25, 0.05  # beliefs about an agent whose moves cannot be predicted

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

    `method` is a key of `METHODS`, and `by_seat` is by the responder's seat.
    """

    margin: float
    margin_ci95: float
    by_seat: tuple[SeatGain, ...]
    deals: int
    turns: int
    method: str


def audit_endgame(
    player: Player, table: Table, *, deals: int, turns: int, seed: int
) -> Iterator[EndgameAudit]:
    """The result so far, after each batch. Each deal is one ending, and each seat counts half."""
    method = _choose_method(player, table, turns, seed)
    policy = stated_policy(player) if method == "probabilities" else observed_policy(player)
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
        variance = sum(running.variance / running.count for running in by_seat) / 4
        yield EndgameAudit(
            margin=sum(running.mean for running in by_seat) / 2,
            margin_ci95=half_width(variance, by_seat[0].count - 1),
            by_seat=tuple(SeatGain(*running.estimate(), running.count) for running in by_seat),
            deals=done,
            turns=turns,
            method=method,
        )


def ending_positions(
    player: Player, table: Table, key: int, numbers: Rows, seats: Rows, turns: int
) -> Games:
    """The agent's deals against itself, each at the point where its seat has `turns` turns left."""
    games = table.new_games(len(numbers))
    deal_numbered(games, all_rows(games), key, numbers)
    play_out(games, [player], np.zeros((len(games), 2), np.int64))
    rewind(games, first_turn(turns) + seats)
    return games


def exact_gains(positions: Games, policy: Policy) -> NDArray[np.float64]:
    """What the seat to move expects from its best response to `policy`, over playing by it too."""
    beliefs = weigh(possible_worlds(positions), policy)[0]
    best = best_response(beliefs, policy).values[: len(positions)].max(axis=1)
    gains = best - expected_margins(beliefs, policy)
    return np.where(abs(gains) > TOLERANCE, gains, 0.0)


def sampled_gains(positions: Games, policy: Policy) -> NDArray[np.float64]:
    """`exact_gains` for a policy that answers with random draws.

    A response to one set of draws would seem to foresee them. So it is fixed first, and then scored
    against new draws and the real hand, which gives the true gain of a response that can be played.
    """
    return np.array([_sampled_gain(position, policy) for position in positions[:, None]])


def _sampled_gain(position: Games, policy: Policy) -> float:
    def doubted(games: Games, rows: Rows) -> NDArray[Any]:
        masks = observe_rows(games, rows)[1]
        return (1 - _DOUBT) * policy(games, rows) + _DOUBT * masks / masks.sum(1, keepdims=True)

    plan = best_response(weigh(possible_worlds(position), doubted, _LEAST_WEIGHT)[0], policy)
    real, responding = certainty(position), following(plan, policy)
    return float((expected_margins(real, responding) - expected_margins(real, policy))[0])


def following(plan: Response, policy: Policy) -> Policy:
    """The plan for one position where it has a choice, and `policy` everywhere else."""
    best = is_best(plan.values)

    def responding(games: Games, rows: Rows) -> NDArray[Any]:
        """The opponent's choices never have the name of a set."""
        chances = policy(games, rows)
        names, _, groups = set_names(games, rows, np.zeros_like(rows))
        numbers = np.array([plan.sets.get(name, -1) for name in names])[groups]
        good = best[numbers[numbers >= 0]]
        chances[numbers >= 0] = good / good.sum(axis=1, keepdims=True)
        return chances

    return responding


def _choose_method(player: Player, table: Table, turns: int, seed: int) -> str:
    """Try, on deals of its own, whether the agent's answers explain the moves that it makes."""
    stated = has_probabilities(player)
    key = stream_key(seed, Stream.AUDIT, 0)
    numbers = np.arange(_PILOT_DEALS)
    positions = ending_positions(player, table, key, numbers, numbers % 2, turns)
    policy = stated_policy(player) if stated else observed_policy(player)
    if len(weigh(certainty(positions), policy)[1]) > _MOST_SURPRISES * len(positions):
        return "sampled"
    return "probabilities" if stated else "actions"
