"""The benchmark's results: its JSON file, its table, and the reference rows that we ship."""

import collections
import dataclasses
import json
import math
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import llvmlite.binding
import numpy as np
import psutil
import pydantic

from ten_chinese_env.table import ENV_VERSION
from training.benchmarking.protocol import GAMES, OPPONENT, VERSION, Track
from training.evaluation.display import Row, Tabular
from training.evaluation.statistics import Estimate, half_width
from training.networks.checkpoints import versions

REFERENCE = Path(__file__).parent / "reference"
_MEASURES = dict.fromkeys(measure for game in GAMES.values() for measure in game.measures)


class Figure(pydantic.BaseModel):
    """A figure in points a deal, and the half-width of its 95% interval, unless it is withheld."""

    mean: float
    ci95: float | None


class Point(pydantic.BaseModel):
    """An earlier agent of a run, by the game's first measure."""

    decisions: int
    figure: Figure


class Run(pydantic.BaseModel):
    """One run of a method in one game."""

    method: str
    game: str
    number: int  # the seed of a command's run, which also picks the deals that measure it
    source: str  # the command, or the agent's name
    decisions: int | None = None  # None if the run did not report them
    cpu_seconds: float | None = None  # of its command, from start to exit
    figures: dict[str, Figure] = {}  # of its last agent, by measure
    curve: list[Point] = []
    errors: list[str] = []
    machine: dict[str, str]  # the versions and hardware that trained it, or else that measured it


class ResultsFile(pydantic.BaseModel):
    """The content of benchmark.json. The reference is a folder of such files."""

    format: Literal["chinese-ten benchmark"] = "chinese-ten benchmark"
    format_version: Literal[1] = 1
    protocol_version: int = VERSION
    env_version: int = ENV_VERSION
    track: str
    budget: int
    runs: list[Run]

    def text(self) -> str:
        return json.dumps(self.model_dump(), indent=1) + "\n"


def this_machine() -> dict[str, str]:
    """The versions and the hardware. It holds no name of a user, a host or a folder."""
    return versions() | {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": llvmlite.binding.get_host_cpu_name(),
        "cores": str(psutil.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
    }


def reference_runs(track: Track) -> list[Run]:
    """The published runs of a track."""
    paths = sorted(REFERENCE.glob(f"{track.name}/*.json"))
    return [
        run for path in paths for run in ResultsFile.model_validate_json(path.read_bytes()).runs
    ]


def over_runs(figures: Sequence[Figure]) -> Estimate:
    """The mean of runs that were trained and measured independently, with its interval.

    The spread among the runs holds both the luck of training and that of measuring. A few runs may
    agree by chance, so the interval is never narrower than the measurements' own.
    """
    means, count = [each.mean for each in figures], len(figures)
    known = [each.ci95 for each in figures if each.ci95 is not None]
    widths = [math.hypot(*known) / count] if len(known) == count else []
    if count > 1:
        widths.append(half_width(float(np.var(means, ddof=1)) / count, count - 1))
    return Estimate(float(np.mean(means)), max(widths, default=math.nan))


@dataclasses.dataclass(frozen=True)
class Method:
    """The runs that make one row of the table."""

    name: str
    game: str
    is_reference: bool
    runs: list[Run]

    def estimate(self, measure: str) -> Estimate | None:
        """None unless every run has this measure."""
        figures = [run.figures[measure] for run in self.runs if measure in run.figures]
        return over_runs(figures) if len(figures) == len(self.runs) else None

    def mean(self, field: str) -> int | None:
        values = [getattr(run, field) for run in self.runs]
        return None if None in values else round(sum(values) / len(values))


@dataclasses.dataclass(frozen=True)
class Benchmark(Tabular):
    """The result of `training.benchmark`. Its table has your rows among those of the reference."""

    track: Track  #: The size of the protocol that was run.
    runs: list[Run]  #: Your runs, with the fields that benchmark.json has for each.
    reference: list[Run]  #: The published runs in the same games.
    reused: int = 0  #: How many training runs were kept from an earlier call.

    _digits = 3

    @property
    def problems(self) -> list[str]:
        """A sentence for each run that failed or overspent. It is empty if all went well."""
        found = []
        for run in self.runs:
            name = f"{run.method}, {run.game}, run {run.number}"
            found += [f"{name} failed: {error}" for error in run.errors]
            if self._overspent(run):
                spent, budget = run.decisions, self.track.decisions
                found.append(f"{name} overspent: {spent:,} decisions, on a budget of {budget:,}.")
        return found

    def to_dict(self) -> dict[str, Any]:
        """Return what benchmark.json holds, which is your runs without the reference."""
        return self._file().model_dump()

    def to_rows(self) -> list[Row]:
        """One row for each method in each game, the best first."""
        rows = []
        for method in self._methods():
            row: Row = {"game": method.game, "method": method.name}
            row |= {"from": "reference" if method.is_reference else "you", "runs": len(method.runs)}
            row |= {name: method.mean(name) for name in ("decisions", "cpu_seconds")}
            for measure in _MEASURES:
                row[measure], row[f"{measure}_ci95"] = method.estimate(measure) or (None, math.nan)
            rows.append(row)
        return rows

    def _file(self) -> ResultsFile:
        return ResultsFile(track=self.track.name, budget=self.track.decisions, runs=self.runs)

    def _overspent(self, run: Run) -> bool:
        return run.decisions is not None and not self.track.allows(run.decisions)

    def _methods(self) -> list[Method]:
        """Group the runs into rows. Those that overspent get a row of their own."""
        rows = collections.defaultdict(list)
        for is_reference, runs in ((False, self.runs), (True, self.reference)):
            for run in runs:
                if GAMES[run.game].measures[0] in run.figures:
                    name = run.method + " (over budget)" * self._overspent(run)
                    rows[name, run.game, is_reference].append(run)

        def rank(method: Method) -> tuple[int, float]:
            measure = GAMES[method.game].measures[0]
            mean = sum(run.figures[measure].mean for run in method.runs) / len(method.runs)
            return list(GAMES).index(method.game), -mean if measure == "margin" else mean

        return sorted((Method(*key, runs) for key, runs in rows.items()), key=rank)

    def _heading(self) -> str:
        return (
            f"Chinese Ten benchmark {VERSION}, {self.track.name} track: a budget of "
            f"{self.track.decisions:,} decisions. Figures are points a deal, with 95% intervals."
        )

    def _footnotes(self) -> list[str]:
        notes = [
            "Exploitability is with like cards merged, and lower is better, as for the local "
            f"audit. The margin is against {OPPONENT}."
        ]
        if silent := {run.method for run in self.runs if run.figures and run.decisions is None}:
            notes.append(f"Not known to be within the budget: {', '.join(sorted(silent))}.")
        if self.reused:
            notes.append(
                f"Training runs kept from an earlier call: {self.reused}. "
                "To train them again, give another --out."
            )
        return notes + self.problems
