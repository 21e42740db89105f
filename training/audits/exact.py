"""The exact endgame audit: what the best response over the last turns wins from an agent.

The responder plays as the agent does until its last turns, and perfectly from there. An agent
scores par against itself, so the gain over the agent's own ending is a margin over par.
"""

import dataclasses
from collections.abc import Generator, Sequence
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
    refuse_other_rules,
    rewind,
)
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.audits.gains import SeatGain, summarise_seats
from training.evaluation.statistics import RunningMean
from training.evaluation.trials import FULL_GAME_DEALS, acts_as_stated
from training.planning.playing import play_out
from training.solver.policies import TOLERANCE, Policy, policy_of, straying
from training.solver.ranges import SOLVER_RULES, Range, posterior, real_range, uniform_range
from training.solver.subgame import Subgame, split_by_size

# Seat 0 starts its ending a turn before seat 1, which makes a tree some 20 times as large and a
# gain that varies less. So it responds in one deal of five.
_SEATS = np.array([0, 1, 1, 1, 1])
MIN_DEALS = 2 * len(_SEATS)  # so that each seat has two
_LARGEST_BATCH = 160  # deals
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
) -> Generator[EndgameAudit, None, None]:
    """The result so far, after each batch. Each deal is one ending, and each seat counts half."""
    refuse_other_rules(table.new_games(1), SOLVER_RULES, "the exact audit")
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
    return EndgameAudit(turns=turns, method=method, **summarise_seats(by_seat, "endings"))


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
    opponent, gains = _opponent_range(positions, policy), np.empty(len(positions))
    sizes = np.bincount(opponent.roots)
    for seat in (0, 1):
        own = np.flatnonzero(positions["seat"] == seat)
        for rows in (own[part] for part in split_by_size(positions["turn"][own], sizes[own])):
            ending = _ending(positions.take(rows), opponent.of_roots(rows))
            found = ending.best_response(policy, [seat])
            gains[rows] = found.margins[seat] - found.policy_margins[seat]
    return np.where(abs(gains) > TOLERANCE, gains, 0.0)


def _opponent_range(positions: Games, policy: Policy, least: float = 0.0) -> Range:
    """The hands that the mover's opponent may hold, if it has played by `policy`."""
    seats = positions["seat"].astype(np.int64)
    prior = uniform_range(positions, 1 - seats, real_range(positions, seats).cards)
    return posterior(positions, 1 - seats, prior, [policy], least)[0]


def _ending(positions: Games, opponent: Range) -> Subgame:
    """The subgame in which the seat to move knows its hand, and has a range for the other's."""
    seat = int(positions["seat"][0])
    own = real_range(positions, seat)
    return Subgame(positions, (opponent, own) if seat else (own, opponent))


def sampled_gains(positions: Games, policy: Policy) -> NDArray[np.float64]:
    """`exact_gains` for a policy that answers with random draws.

    A response to one set of draws would overfit them. So it is fixed first, and then scored
    against new draws and the real hand, which gives the true gain of a response that can be played.
    """
    return np.array([_sampled_gain(position, policy) for position in positions[:, None]])


def _sampled_gain(position: Games, policy: Policy) -> float:
    seat = int(position["seat"][0])
    opponent = _opponent_range(position, straying(policy, _UNIFORM_SHARE), _LEAST_WEIGHT)
    response = _ending(position, opponent).best_response(policy, [seat]).strategy()

    def responding(games: Games, rows: Rows) -> NDArray[Any]:
        """The response where it has an answer, and `policy` elsewhere and in the other seat."""
        planned = response.probabilities(games, rows)
        return np.where(planned.any(axis=1, keepdims=True), planned, policy(games, rows))

    real = _ending(position, real_range(position, 1 - seat))
    return float((real.value(responding) - real.value(policy))[0]) * (1 - 2 * seat)


def _choose_method(player: Player, table: Table) -> str:
    """An audit of `probabilities` that `act` does not follow would be that of another agent."""
    if not acts_as_stated(player, table, FULL_GAME_DEALS):
        return "sampled"
    return "probabilities" if player.has("probabilities") else "actions"
