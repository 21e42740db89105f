"""The games of an open record file as a list: filtered, sorted, and a page at a time."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from training.play.archive import Archive, Entry
from training.play.names import labels_of

# An evaluation plays each deal once from every seat. This is a multiple of every player count, so
# that the games of one deal stay on one page.
PAGE_SIZE = 48
_MAX_NAMES = 200  # offered as filters


class Query(BaseModel):
    """The list has a row for each seat of `player`, or with no such filter, for each game."""

    player: str | None = None  # a label
    players: int | None = None
    deal: int | None = None
    lowest: float | None = None
    highest: float | None = None
    sort: Literal["deal", "players", "margin"] = "deal"
    descending: bool = False
    page: int = Field(default=0, ge=0)


class _Row(NamedTuple):
    entry: Entry
    seat: int

    @property
    def margin(self) -> float:
        scores = self.entry.scores
        return scores[self.seat] - sum(scores) / len(scores)


def list_games(archive: Archive, query: Query) -> dict[str, Any]:
    """A deal's games stay together, at the place of the first of them."""
    label = archive.labels.__getitem__
    rows = [
        row
        for entry in archive.entries.values()
        for seat, name in enumerate(entry.names)
        if (seat == entry.seat if query.player is None else label(name) == query.player)
        and _passes(row := _Row(entry, seat), query)
    ]
    keys: dict[str, Callable[[_Row], Any]] = {
        "deal": lambda row: row.entry.deal,
        "players": lambda row: [*map(label, row.entry.names)],
        "margin": lambda row: row.margin,
    }
    rows.sort(key=keys[query.sort], reverse=query.descending)
    places: dict[int, int] = {}
    rows.sort(key=lambda row: places.setdefault(row.entry.deal, len(places)))
    pages = max(-(-len(rows) // PAGE_SIZE), 1)
    page = min(query.page, pages - 1)
    seatings = Counter(entry.names for entry in archive.entries.values())
    names = dict.fromkeys(name for seating, _ in seatings.most_common() for name in seating)
    return {
        "games": [_describe(archive, row) for row in rows[page * PAGE_SIZE :][:PAGE_SIZE]],
        "count": len({row.entry.number for row in rows}),
        "seats": len(rows),
        "page": page,
        "pages": pages,
        "names": sorted(map(label, list(names)[:_MAX_NAMES])),
        "players": sorted({len(seating) for seating in seatings}),
    }


def nearby_games(archive: Archive, number: int) -> list[dict[str, Any]]:
    """A game and those around it, in the order of their deals."""
    deal, reach = archive.entries[number].deal, PAGE_SIZE // 2
    near = [entry for entry in archive.entries.values() if abs(entry.deal - deal) <= reach]
    near.sort(key=lambda entry: entry.deal)
    start = max(near.index(archive.entries[number]) - reach, 0)
    return [_describe(archive, _Row(entry, entry.seat)) for entry in near[start:][:PAGE_SIZE]]


def _passes(row: _Row, query: Query) -> bool:
    return (
        query.players in (None, len(row.entry.names))
        and query.deal in (None, row.entry.deal)
        and (query.lowest is None or row.margin >= query.lowest)
        and (query.highest is None or row.margin <= query.highest)
    )


def _describe(archive: Archive, row: _Row) -> dict[str, Any]:
    return {
        "number": row.entry.number,
        "deal": row.entry.deal,
        "labels": labels_of(row.entry.names, archive.labels),
        "scores": row.entry.scores,
        "seat": row.seat,
        "margin": row.margin,
    }
