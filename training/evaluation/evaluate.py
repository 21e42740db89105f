"""`training.evaluate`: how strong an agent is against a table of others."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from ten_chinese_env.agents.baselines import baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.matches import Match
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.rules import Rules, RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike, load_player
from training.evaluation import defaults
from training.evaluation.display import points, progress_callback
from training.evaluation.games import Contest
from training.evaluation.interrupts import clean_interrupts
from training.evaluation.results import Evaluation, Tally
from training.evaluation.statistics import number_between
from training.planning.playing import LuckMeter
from training.threads import using_threads

Opponents = AgentLike | Sequence[AgentLike]
Progress = Callable[[Evaluation], None]

ESTIMATORS = ("plain", "duplicate", "corrected")
MIN_ROUNDS = 256  # before any stopping rule applies: with fewer, the variance is poorly known
_FIRST_CHUNK = 64  # rounds; chunks start small, so that a slow agent has a result early
_LARGEST_CHUNK = 4096  # games at once
_TRIAL_DEALS = 200
_MAX_VARIANCE_LEFT = 0.8  # the share that the correction may leave, and still be worth its time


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
    _stream: Stream = Stream.EVALUATION,  # keeps our own checks' deals apart from a user's
) -> Evaluation:
    """Play deals with the agent in each seat in turn, and report its results with 95% intervals.

    Args:
        agent: an agent, or anything that `load_agent` takes.
        against: one agent for all other seats, or a list of one for each, in order of play.
        num_players, rules, capture: as for `ten_chinese_env.env`.
        seed: fixes the deals, and the draws of our agents.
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

    Returns:
        An `Evaluation`.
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
    measurement = Measurement(
        table,
        agent,
        against,
        estimator=estimator,
        seed=seed,
        stream=_stream,
        match=match,
        record=record,
        sample=sample,
        network=network,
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


def choose_estimator(estimator: str | None, table: Table) -> tuple[str, Any]:
    """Return the estimator to use, and its critic if it has one."""
    if estimator is not None and checks.one_of("estimator", estimator, ESTIMATORS) != "corrected":
        return estimator, None
    from training.networks.critic import released_critic  # only this estimator needs torch

    critic = released_critic(table.num_players)
    if estimator or table.rules == Rules() or correction_helps(critic, table):
        return "corrected", critic
    return "duplicate", None


def correction_helps(critic: LuckMeter, table: Table) -> bool:
    """Try the critic on fixed deals between `greedy` players, which no result uses."""
    players = [Player("greedy", baseline("greedy", seed)) for seed in range(2)]
    chunk = Contest(table, players, key=0, critic=critic).play(0, _TRIAL_DEALS)
    corrected, duplicate = (chunk.margins - chunk.luck).mean(axis=1), chunk.margins.mean(axis=1)
    return bool(corrected.var() < _MAX_VARIANCE_LEFT * duplicate.var())


class Measurement:
    """An evaluation in progress. It seats the players, plays in chunks, and keeps the tally."""

    def __init__(
        self,
        table: Table,
        agent: AgentLike | Player,
        against: Opponents | Player,
        *,
        estimator: str | None,
        seed: int,
        stream: Stream = Stream.EVALUATION,
        match: Match | None = None,
        record: StrPath | None = None,
        sample: bool | None = None,
        network: Any = None,
    ) -> None:
        others: list[Any] = list(against) if isinstance(against, list | tuple) else [against]
        if len(others) not in (1, table.num_players - 1):
            raise ValueError(
                f"against takes one agent, or one for each other seat: {table.num_players} players "
                f"leave {table.num_players - 1}, but {len(others)} were given"
            )
        self.seed, players = checks.whole_number("seed", seed, 0), []
        for place, spec in enumerate([agent, *others]):
            own_seed = stream_key(seed, stream, 1, place)  # unrelated to the deals and the others
            player = load_player(spec, table.num_players, own_seed, sample, network)
            players.append(player if player.generator else player.seeded(own_seed))
        self.estimator, critic = choose_estimator(estimator, table)
        # The trainer wants no results along the way, so its chunks start at their full size.
        self._first_chunk = _LARGEST_CHUNK if stream == Stream.MONITORING else _FIRST_CHUNK
        duplicate = self.estimator != "plain"
        writer = None if record is None else RecordWriter(record, table)
        self.contest = Contest(
            table, players, stream_key(seed, stream), duplicate, critic, match, writer
        )
        self.tally = Tally(table.num_players, duplicate=duplicate)

    @clean_interrupts()
    def run(
        self,
        deals: float,
        enough: Callable[[Tally], bool] | None = None,
        progress: Progress | None = None,
    ) -> Evaluation:
        """Play `deals` deals, or fewer if the tally is `enough` after some chunk."""
        tally = self.tally
        while True:
            tally.add(self.contest.play(tally.rounds, self._next_chunk(deals, enough is not None)))
            stop = tally.deals >= deals or bool(
                enough and tally.rounds >= MIN_ROUNDS and enough(tally)
            )
            result = self._result(partial=not stop)
            if progress:
                progress(result)
            if stop:
                return result

    def _next_chunk(self, deals: float, may_stop: bool) -> int:
        """Return how many rounds to play next.

        A stopping rule is checked only between chunks, so chunks grow more slowly under one.
        """
        tally, match, n = self.tally, self.contest.match, self.contest.table.num_players
        size = min(
            max(tally.rounds // (4 if may_stop else 1), self._first_chunk), _LARGEST_CHUNK // n
        )
        deals_per_round: float = 1
        if match:
            deals_per_round = tally.games / tally.matches if tally.matches else match.max_deals(n)
        return math.ceil(min(size, (deals - tally.deals) / deals_per_round))

    def _result(self, *, partial: bool) -> Evaluation:
        contest = self.contest
        return Evaluation(
            **self.tally.figures(),
            estimator=self.estimator,
            partial=partial,
            agent=contest.players[0].name,
            against=tuple(player.name for player in contest.players[1:]),
            num_players=contest.table.num_players,
            rules=contest.table.rules.to_dict(),
            capture=contest.table.capture,
            match=dataclasses.asdict(contest.match) if contest.match else None,
            seed=self.seed,
        )
