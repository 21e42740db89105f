"""What an evaluation reports, and the running sums that it is made from."""

import dataclasses
import math
from collections import defaultdict
from typing import Any

import numpy as np

from training.evaluation.contest import Chunk
from training.evaluation.statistics import RunningMean, RunningRatio

BLOCKS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Figures:
    """Each `_ci95` is the half-width of a 95% interval. A figure that does not exist is NaN."""

    margin: float  # points over the table's mean score, per game
    margin_ci95: float
    win_rate: float  # k equal top scorers each count 1 / k
    win_rate_ci95: float
    par_rate: float
    par_rate_ci95: float
    match_win_rate: float = math.nan
    match_win_rate_ci95: float = math.nan


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation(Figures):
    """The result of `training.evaluate`. docs/evaluation.md describes the fields."""

    by_seat: tuple[Figures, ...]
    deals: int
    games: int
    matches: int
    plain_games: float  # how many the plain estimator would need for the margin's interval
    estimator: str
    partial: bool
    agent: str
    against: tuple[str, ...]
    num_players: int
    rules: dict[str, Any]
    capture: str
    match: dict[str, Any] | None
    seed: int

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class Tally:
    """A round is one sample where its games share their cards, and otherwise each game is one."""

    def __init__(self, num_players: int, *, duplicate: bool) -> None:
        self.duplicate = duplicate
        self.rounds = self.games = self.matches = 0
        self.margin = RunningRatio()
        self.raw_margin = RunningMean()  # game by game, as the plain estimator sees it
        # Round r is in block r % BLOCKS. Sums by block show, in constant memory, how the errors
        # of several evaluations on the same deals go together.
        self.block_sums = np.zeros(BLOCKS)
        self._overall: dict[str, RunningRatio] = defaultdict(RunningRatio, margin=self.margin)
        self._seats: list[dict[str, RunningRatio]] = [
            defaultdict(RunningRatio) for _ in range(num_players)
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

    def figures(self) -> dict[str, Any]:
        """The fields of an `Evaluation` that come from its games."""
        worth = math.nan
        # A deterministic agent that meets itself has no variance, but for rounding.
        if self.margin.variance > 1e-9 and not self.matches:
            worth = round(self.margin.count * self.raw_margin.variance / self.margin.variance)
        return _figures(self._overall) | {
            "by_seat": tuple(Figures(**_figures(means)) for means in self._seats),
            "deals": self.deals,
            "games": self.games,
            "matches": self.matches,
            "plain_games": worth,
        }


def _figures(means: dict[str, RunningRatio]) -> dict[str, Any]:
    figures = {}
    for name, running in means.items():
        figures[name], figures[f"{name}_ci95"] = running.estimate()
    return figures
