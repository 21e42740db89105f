"""A tournament's result, and its files: JSON, CSV and plots."""

import csv
import dataclasses
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ten_chinese_env.support.files import write_atomically
from training.evaluation.display import Row, Tabular, describe_table, json_text
from training.evaluation.pairings import BEST_RESPONSE
from training.evaluation.plots import plot_strength
from training.evaluation.ratings import Group, Rating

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
    like_cards: str | None = None  #: Against a best response, this is as in `Exploitability`.
    suit_trial: bool | None = None  #: So is this.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Standings(Tabular):
    """The result of `training.tournament`."""

    ratings: tuple[Rating, ...]  #: Each agent's rating, the best first.
    anchor: str | None  #: The agent that is rated 0, or None if the mean rating is 0.
    groups: tuple[Group, ...]  #: Each method's rating over its seeds, the best first.
    pairings: tuple[Pairing, ...]  #: If all pairs played, each is here both ways round.
    notes: tuple[str, ...]  #: Runs left out of a group, withheld intervals, and upsets.
    played: int  #: How many pairings were played by this call.
    kept: int  #: How many were read from the folder.
    deals: int  #: The deals in each pairing, or 0 against a best response.
    estimator: str  #: Against a best response, this is "exact" or "sampled".
    num_players: int
    rules: dict[str, Any]
    capture: str
    seed: int
    against: str | None = None  #: The one opponent, or None if all pairs played.
    like_cards: str | None = (
        None  #: The tree that was asked for. None measures agents as they play.
    )
    openings: int | None = None  #: How many openings were sampled, or None for all.

    _digits = 3

    def cross_table(self) -> list[list[Pairing | None]]:
        """Return a row for each agent, with a column for each opponent, in the ratings' order."""
        found = {(pairing.agent, pairing.against): pairing for pairing in self.pairings}
        names = [rating.name for rating in self.ratings]
        columns = [self.against] if self.against else names
        return [[found.get((row, column)) for column in columns] for row in names]

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | super().to_dict()

    def to_rows(self) -> list[Row]:
        """Return the groups of seeds, if there are any, and then each agent."""
        names = [field.name for field in dataclasses.fields(Rating) if field.name != "run"]
        return [
            {"kind": kind}
            | {name: getattr(each, name, None) for name in names}
            | {"seeds": len(each.members) if isinstance(each, Group) else None}
            for kind, ranking in (("group", self.groups), ("agent", self.ratings))
            for each in ranking
        ]

    @property
    def measure(self) -> str:
        """What the figures of the ratings are, in words."""
        if self.against != BEST_RESPONSE:
            return f"points per game over {self.anchor or 'the mean'}"
        tree = "with like cards merged" if self.like_cards == "merged" else "as played"
        return f"exploitability {tree}" + (
            f", in {self.openings:,} openings" if self.openings else ""
        )

    def _heading(self) -> str:
        minus = {"exact": "minus the exact ", "sampled": "minus the "}.get(self.estimator, "")
        return f"Ratings are {minus}{self.measure}, with 95% intervals; {describe_table(self)}"

    def _footnotes(self) -> tuple[str, ...]:
        method = f"Estimator {self.estimator}, {self.deals:,} deals in each pairing. "
        counts = f"Pairings played: {self.played}, kept from before: {self.kept}."
        return (*self.notes, method * bool(self.deals) + counts)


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
    columns = [standings.against] if standings.against else names
    _write_csv(folder / "cross_table.csv", [["agent", *columns], *rows])
    label = f"{standings.measure} (95% interval)"
    sign = -1 if standings.against == BEST_RESPONSE else 1
    plot_strength(standings.ratings, standings.groups, folder, label, sign)


def _write_csv(path: Path, rows: Sequence[Iterable[Any]]) -> None:
    def cell(value: Any) -> Any:
        value = "; ".join(value) if isinstance(value, list) else value
        return f"'{value}" if isinstance(value, str) and _NOT_PLAIN_TEXT.match(value) else value

    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(cell, row) for row in rows)
    write_atomically(path, text.getvalue().encode("utf-8-sig", "replace"))  # Excel needs the mark
