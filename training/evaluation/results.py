"""What an evaluation reports, and the running sums that it is made from."""

import dataclasses
import math
from collections import defaultdict
from typing import Any

from training.evaluation.contest import Chunk
from training.evaluation.statistics import RunningMean


@dataclasses.dataclass(frozen=True, kw_only=True)
class Figures:
    """Each `_ci95` is the half-width of a 95% interval; NaN after a single deal."""

    margin: float  # points over the table's mean score, per game
    margin_ci95: float
    win_rate: float  # k equal top scorers each count 1 / k
    win_rate_ci95: float
    par_rate: float
    par_rate_ci95: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation(Figures):
    """The result of `training.evaluate`. docs/evaluation.md describes the fields."""

    by_seat: tuple[Figures, ...]
    deals: int
    games: int
    plain_games: float  # how many the plain estimator would need for the margin's interval
    estimator: str
    partial: bool
    agent: str
    against: tuple[str, ...]
    num_players: int
    rules: dict[str, Any]
    capture: str
    seed: int

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class Tally:
    """A deal is one sample where its games share their cards, and otherwise each game is one."""

    def __init__(self, num_players: int, *, duplicate: bool) -> None:
        self.duplicate = duplicate
        self.overall: dict[str, RunningMean] = defaultdict(RunningMean)
        self.seats: list[dict[str, RunningMean]] = [
            defaultdict(RunningMean) for _ in range(num_players)
        ]
        self.raw_margins = RunningMean()  # game by game, as the plain estimator sees them

    def add(self, chunk: Chunk) -> None:
        readings = {
            "margin": chunk.margins - chunk.luck,
            "win_rate": chunk.wins,
            "par_rate": chunk.pars,
        }
        for name, results in readings.items():
            self.overall[name].add(results.mean(axis=1) if self.duplicate else results)
            for seat, means in enumerate(self.seats):
                means[name].add(results[:, seat])
        self.raw_margins.add(chunk.margins)

    @property
    def deals(self) -> int:
        return self.raw_margins.count // len(self.seats)

    def figures(self) -> dict[str, Any]:
        """The fields of an `Evaluation` that come from its games."""
        margin = self.overall["margin"]
        exact = not margin.variance > 1e-12  # as when a deterministic agent meets itself
        worth = math.nan if exact else margin.count * self.raw_margins.variance / margin.variance
        return _figures(self.overall) | {
            "by_seat": tuple(Figures(**_figures(means)) for means in self.seats),
            "deals": self.deals,
            "games": self.raw_margins.count,
            "plain_games": round(worth, 0),
        }


def _figures(means: dict[str, RunningMean]) -> dict[str, Any]:
    figures = {}
    for name, running in means.items():
        figures[name], figures[f"{name}_ci95"] = running.estimate()
    return figures
