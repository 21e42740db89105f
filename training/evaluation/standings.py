"""A tournament's result, and its files: JSON, CSV and a plot."""

import csv
import dataclasses
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ten_chinese_env.support.files import atomic_file, write_atomically
from training.evaluation.ratings import Group, Rating
from training.json_text import json_text

FORMAT_VERSION = 1

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_PLAIN_TEXT = re.compile(
    r"[^\w./~]|\.?\d|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class Pairing:
    """One agent's results against a table of another."""

    agent: str
    against: str
    margin: float
    margin_ci95: float
    win_rate: float
    win_rate_ci95: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Standings:
    """The result of `training.tournament`. docs/evaluation.md describes the fields."""

    ratings: tuple[Rating, ...]  # the best first
    anchor: str | None  # who is rated 0; None where the mean rating is
    groups: tuple[Group, ...]
    pairings: tuple[Pairing, ...]  # both ways round
    notes: tuple[str, ...]
    played: int
    kept: int
    deals: int
    estimator: str
    num_players: int
    rules: dict[str, Any]
    capture: str
    seed: int

    def cross_table(self) -> list[list[Pairing | None]]:
        """Each agent against each other, both in the order of `ratings`."""
        found = {(pairing.agent, pairing.against): pairing for pairing in self.pairings}
        names = [rating.name for rating in self.ratings]
        return [[found.get((row, column)) for column in names] for row in names]

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)


def save(standings: Standings, folder: Path) -> None:
    text = json_text(standings.to_dict())
    write_atomically(folder / "tournament.json", text + "\n")
    data = json.loads(text)  # with None for NaN, which makes an empty cell
    for name, kind in (("ratings", Rating), ("groups", Group), ("pairings", Pairing)):
        header = [field.name for field in dataclasses.fields(kind)]
        _write_csv(folder / f"{name}.csv", [header, *(row.values() for row in data[name])])
    names = [rating.name for rating in standings.ratings]
    margins = [[cell and cell.margin for cell in row] for row in standings.cross_table()]
    rows = [[name, *row] for name, row in zip(names, margins, strict=True)]
    _write_csv(folder / "cross_table.csv", [["agent", *names], *rows])
    _plot(standings, folder / "strength.png")


def _write_csv(path: Path, rows: Sequence[Iterable[Any]]) -> None:
    def cell(value: Any) -> Any:
        value = "; ".join(value) if isinstance(value, list) else value
        return f"'{value}" if isinstance(value, str) and _NOT_PLAIN_TEXT.match(value) else value

    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(cell, row) for row in rows)
    write_atomically(path, text.getvalue().encode("utf-8-sig", "replace"))  # Excel needs the mark


def _plot(standings: Standings, path: Path) -> None:
    """A line for each run, in one colour for each group, and a level for each other agent."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    zero = standings.anchor or "the mean"
    axes = figure.add_subplot(xlabel="training time (seconds)")
    axes.set_ylabel(f"rating in points over {zero} (95% interval)", parse_math=False)
    labels = {member: group.name for group in standings.groups for member in group.members}
    lines: dict[str, list[Rating]] = {}
    for rating in standings.ratings:
        lines.setdefault(rating.run or rating.name, []).append(rating)
    legend: dict[str, Any] = {}
    for name, ratings in lines.items():
        label = labels.get(name, name)
        colour = f"C{[*legend, label].index(label)}"
        if ratings[0].run is None:
            legend[label] = axes.axhline(ratings[0].rating, color=colour, linestyle="--")
        else:
            points = sorted((r.training_seconds or 0, r.rating, r.rating_ci95) for r in ratings)
            seconds, means, intervals = zip(*points, strict=True)
            legend[label] = axes.errorbar(
                seconds, means, intervals, color=colour, marker=".", capsize=2
            )
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    shown = [label if len(label) <= 40 else f"…{label[-39:]}" for label in legend]
    box = figure.legend(
        list(legend.values()), shown, loc="outside right upper", ncols=math.ceil(len(legend) / 20)
    )
    for text in box.get_texts():
        text.set_parse_math(False)
    with atomic_file(path) as file:
        figure.savefig(file, format="png")
