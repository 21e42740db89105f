"""An evaluation in progress: chunk after chunk, until a budget or a stopping rule ends it."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from ten_chinese_env.agents.player import Player
from ten_chinese_env.matches import Match
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike, load_player
from training.evaluation.contest import Contest
from training.evaluation.games import LuckMeter
from training.evaluation.interrupts import clean_interrupts
from training.evaluation.results import Evaluation, Tally

Opponents = AgentLike | Sequence[AgentLike]
Progress = Callable[[Evaluation], None]

MIN_ROUNDS = 256  # before any stopping rule applies: with fewer, the variance is poorly known
_FIRST_CHUNK = 64  # rounds, unless the chunks have their full size from the start
_LARGEST_CHUNK = 4096  # games at once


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
    """The agent, and then one opponent for all other seats or one for each."""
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
    """Chunks start small, so that a slow agent has a result early, unless `full_chunks` is set."""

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
        full_chunks: bool = False,
    ) -> None:
        self.estimator, self.seed = estimator, checks.whole_number("seed", seed, 0)
        self._first_chunk = _LARGEST_CHUNK if full_chunks else _FIRST_CHUNK
        duplicate, writer = estimator != "plain", None
        if record is not None:
            writer = RecordWriter(record, table)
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
        """In rounds. Chunks grow more slowly under a stopping rule, which looks after each."""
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
