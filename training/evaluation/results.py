"""What an evaluation reports, and the running sums that it is made from."""

import dataclasses
import math
from collections import defaultdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from training.evaluation.display import MARGINS_LEGEND, Row, Tabular, describe_table
from training.evaluation.games import Chunk
from training.evaluation.statistics import RunningMean, rate_ci95

BLOCKS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Figures:
    """Each `_ci95` is the half-width of a 95% interval.

    A figure that does not exist is NaN, and so is an interval that is withheld.
    """

    margin: float  #: Points over the table's mean score, per game.
    margin_ci95: float
    win_rate: float  #: If k seats share the top score, each counts 1 / k.
    win_rate_ci95: float
    par_rate: float  #: The share of games in which the agent made par.
    par_rate_ci95: float
    match_win_rate: float = math.nan  #: NaN unless matches were played.
    match_win_rate_ci95: float = math.nan

    def widened(self, factor: float) -> Self:
        widths = {name: factor * value for name, value in vars(self).items() if "_ci95" in name}
        return dataclasses.replace(self, **widths)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation(Figures, Tabular):
    """The result of `training.evaluate`. docs/evaluation.md describes the fields."""

    by_seat: tuple[Figures, ...]  #: The figures of the games in each seat.
    deals: int
    games: int  #: `deals` times the number of players.
    matches: int
    plain_games: float  #: How many the plain estimator would need for the margin's interval.
    estimator: str
    partial: bool  #: Whether the evaluation had not yet finished.
    agent: str
    against: tuple[str, ...]
    num_players: int
    rules: dict[str, Any]
    capture: str
    match: dict[str, Any] | None
    seed: int
    notes: tuple[str, ...] = ()  #: Why an interval is withheld, or wider than usual.

    def to_rows(self) -> list[Row]:
        """Return the figures over all seats, and then those of each seat."""
        names = [field.name for field in dataclasses.fields(Figures)]
        seats = {"all": self} | {str(seat): each for seat, each in enumerate(self.by_seat)}
        return [
            {"agent": self.agent, "seat": seat} | {name: getattr(each, name) for name in names}
            for seat, each in seats.items()
        ]

    def _heading(self) -> str:
        players = f"{self.agent} against {', '.join(self.against)}"
        return f"{'PARTIAL RESULT: ' * self.partial}{players}; {describe_table(self)}"

    def _footnotes(self) -> tuple[str, ...]:
        size = f"{self.games:,} games"
        if self.match:
            size += f" in {self.matches:,} matches, listed by the seat in the first deal"
        elif self.estimator != "plain" and not math.isnan(self.plain_games):
            size += f", worth {self.plain_games:,} plain games"
        return (f"Estimator {self.estimator}: {size}.", MARGINS_LEGEND, *self.notes)


class Tally:
    """The running sums of an evaluation.

    A round is one sample if its games share their cards. Otherwise each game is a sample.
    """

    def __init__(self, num_players: int, *, duplicate: bool) -> None:
        self.duplicate = duplicate
        self.rounds = self.games = self.matches = 0
        self.margin = RunningMean()
        self.raw_margin = RunningMean()  # game by game, as the plain estimator sees it
        # Round r is in block r % BLOCKS. Sums by block show, in constant memory, how the errors
        # of several evaluations on the same deals go together.
        self.block_sums = np.zeros(BLOCKS)
        self._overall: dict[str, RunningMean] = defaultdict(RunningMean, margin=self.margin)
        self._seats: list[dict[str, RunningMean]] = [
            defaultdict(RunningMean) for _ in range(num_players)
        ]

    def add(self, chunk: Chunk) -> None:
        margins = chunk.margins - chunk.luck
        totals = {"margin": margins, "win_rate": chunk.wins, "par_rate": chunk.pars}
        readings = {name: np.stack([total, chunk.games]) for name, total in totals.items()}
        if chunk.match_wins is not None:
            readings["match_win_rate"] = np.stack([chunk.match_wins, np.ones_like(chunk.games)])
            self.matches += chunk.match_wins.size
        for name, results in readings.items():
            self._overall[name].add(*(results.sum(axis=2) if self.duplicate else results))
            for seat, means in enumerate(self._seats):
                means[name].add(*results[:, :, seat])
        self.raw_margin.add(chunk.margins)
        blocks = (self.rounds + np.arange(len(margins))) % BLOCKS
        self.block_sums += np.bincount(blocks, margins.mean(axis=1), BLOCKS)
        self.rounds += len(margins)
        self.games += int(chunk.games.sum())

    @property
    def deals(self) -> int:
        return self.games // len(self._seats)

    def margin_ci95(self) -> float:
        return self._figures(self._overall, self._independent_deals)["margin_ci95"]

    def figures(self) -> dict[str, Any]:
        """Return the fields of an `Evaluation` that come from its games."""
        plain_games = math.nan
        if not self.margin.why_withheld and not self.matches:
            plain_games = round(self.margin.count * self.raw_margin.variance / self.margin.variance)
        notes = []
        if reason := self.margin.why_withheld:
            notes.append(f"The margin has no interval: {reason}.")
        for seat, means in enumerate(self._seats):
            if reason := means["margin"].why_withheld:
                notes.append(f"Seat {seat}'s margin has no interval: {reason}.")
        if self.margin.count < 2:
            notes = ["One deal, or one match, from each seat is too few for intervals."]
        return self._figures(self._overall, self._independent_deals) | {
            "by_seat": tuple(Figures(**self._figures(means, self.deals)) for means in self._seats),
            "deals": self.deals,
            "games": self.games,
            "matches": self.matches,
            "plain_games": plain_games,
            "notes": tuple(notes),
        }

    @property
    def _independent_deals(self) -> int:
        return self.deals if self.duplicate else self.games

    def _figures(self, means: dict[str, RunningMean], deals: int) -> dict[str, float]:
        figures = {}
        for name, running in means.items():
            if name == "margin":
                # Agents that mostly play alike may not have shown a large difference yet, so the
                # interval allows for one deal that is decided by as much as a typical game.
                ci95 = running.estimate(unseen=math.sqrt(self.raw_margin.variance) / deals).ci95
            else:
                trials = running.count if name == "match_win_rate" else deals
                ci95 = rate_ci95(running.mean, running.student_ci95, trials)
            figures[name], figures[f"{name}_ci95"] = running.mean, ci95
        return figures


def block_sizes(deals: int) -> NDArray[np.int64]:
    """Return how many deals each of `Tally.block_sums` holds, leaving out the empty blocks."""
    return (deals - 1 - np.arange(min(BLOCKS, deals))) // BLOCKS + 1
