"""`training.evaluate`: how strong an agent is against a table of others."""

import math
from collections.abc import Callable
from typing import Any

from ten_chinese_env.matches import Match
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike
from training.evaluation import defaults
from training.evaluation.display import points, progress_callback
from training.evaluation.measurement import (
    Measurement,
    Opponents,
    Progress,
    choose_estimator,
    seat_players,
)
from training.evaluation.results import Evaluation, Tally
from training.evaluation.statistics import number_between
from training.threads import using_threads


def evaluate(
    agent: AgentLike,
    against: Opponents = defaults.OPPONENT,
    *,
    num_players: int = defaults.NUM_PLAYERS,
    deals: int | None = None,
    seed: int = defaults.SEED,
    rules: RulesLike = None,
    capture: str = defaults.CAPTURE,
    estimator: str | None = None,
    precision: float | None = None,
    match: Match | None = None,
    record: StrPath | None = None,
    sample: bool | None = None,
    network: Any = None,
    progress: Progress | bool | None = None,
    threads: int | None = None,
    _stream: Stream = Stream.EVALUATION,
) -> Evaluation:
    """Play deals with the agent in each seat in turn, and report its results with 95% intervals.

    Args:
        against: one agent for all other seats, or a list of one for each, in order of play.
        deals: 10,000 by default. With `precision` it is a limit, and by default there is none.
        estimator: "plain", "duplicate" or "corrected"; by default the last, where it helps.
        precision: stop once the margin is known to within this many points. Without `deals`, it
            also stops after 10,000 if the agents have differed too seldom for an interval.
        match: group the deals into matches on these terms, and report the match win rate too.
        record: a record file, to which every game is added.
        sample, network: as for `load_agent`, for every checkpoint at the table.
        progress: called with the result so far, after each chunk of games. True shows it.
        threads: how many share the work of built-in agents and the critic, with the same result
            for any number. torch then splits no operation, as by default it does.
        _stream: not public; keeps the deals of the project's own checks apart from a user's.
    """
    table = Table(num_players, rules, capture=capture)
    if precision is not None:
        precision = number_between("precision", precision, 0, math.inf)
    budget = math.inf if precision else defaults.DEALS
    if deals is not None:
        budget = checks.whole_number("deals", deals, 1)
    if match is not None:
        if not isinstance(match, Match):
            raise ValueError(f"match must be a Match, such as Match(deals=4), not {match!r:.40}")
        estimator = "duplicate" if estimator is None else estimator
    players = seat_players(agent, against, table, seed, _stream, sample, network)
    estimator, critic = choose_estimator(estimator, table)
    measurement = Measurement(
        table, players, estimator, critic, seed=seed, stream=_stream, match=match, record=record
    )
    enough = None if precision is None else precision_rule(precision, give_up=deals is None)
    with using_threads(threads), progress_callback(progress, describe_progress) as report:
        return measurement.run(budget, enough, report)


def describe_progress(so_far: Evaluation) -> str:
    return f"{so_far.deals:,} deals: margin {points(so_far.margin, so_far.margin_ci95)}"


def precision_rule(precision: float, *, give_up: bool) -> Callable[[Tally], bool]:
    """Return the rule that stops at a given precision.

    Agents that always play alike never get an interval, so a run without a limit must `give_up`.
    """

    def enough(tally: Tally) -> bool:
        if tally.margin.why_withheld:
            return give_up and tally.deals >= defaults.DEALS
        return tally.margin_ci95() <= precision

    return enough
