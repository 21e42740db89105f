"""An evaluation in progress: its estimator, and its chunks of games up to a stopping rule."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from ten_chinese_env.agents.baselines import baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.matches import Match
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.rules import Rules
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike, load_player
from training.evaluation.games import Contest, LuckMeter
from training.evaluation.interrupts import clean_interrupts
from training.evaluation.results import Evaluation, Tally

Opponents = AgentLike | Sequence[AgentLike]
Progress = Callable[[Evaluation], None]

ESTIMATORS = ("plain", "duplicate", "corrected")
MIN_ROUNDS = 256  # before any stopping rule applies: with fewer, the variance is poorly known
_FIRST_CHUNK = 64  # rounds; chunks start small, so that a slow agent has a result early
_LARGEST_CHUNK = 4096  # games at once
_TRIAL_DEALS = 200
_MAX_VARIANCE_LEFT = 0.8  # the share that the correction may leave, and still be worth its time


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


def player_seed(seed: int, stream: Stream, place: int) -> int:
    """Each player breaks its ties from a stream of its own, which is not that of the deals."""
    return stream_key(seed, stream, 1, place)


def seat_players(
    agent: AgentLike,
    against: Opponents,
    table: Table,
    seed: int,
    stream: Stream,
    sample: bool | None,
    network: Any,
) -> list[Player]:
    """Load the agent, and then one opponent for all other seats or one for each."""
    others: list[Any] = list(against) if isinstance(against, list | tuple) else [against]
    if len(others) not in (1, table.num_players - 1):
        raise ValueError(
            f"against takes one agent, or one for each other seat: {table.num_players} players "
            f"leave {table.num_players - 1}, but {len(others)} were given"
        )
    return [
        load_player(spec, table.num_players, player_seed(seed, stream, place), sample, network)
        for place, spec in enumerate([agent, *others])
    ]


class Measurement:
    """Plays a contest in chunks of games, and keeps the tally."""

    def __init__(
        self,
        table: Table,
        players: Sequence[Player],
        estimator: str,
        critic: LuckMeter | None,
        *,
        seed: int,
        stream: Stream = Stream.EVALUATION,
        match: Match | None = None,
        record: StrPath | None = None,
    ) -> None:
        self.estimator, self.seed = estimator, checks.whole_number("seed", seed, 0)
        # The trainer wants no results along the way, so its chunks start at their full size.
        self._first_chunk = _LARGEST_CHUNK if stream == Stream.MONITORING else _FIRST_CHUNK
        duplicate = estimator != "plain"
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
