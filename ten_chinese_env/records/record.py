"""One finished game, and the JSON object that stands for it in a file."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NO_CARD
from ten_chinese_env.core.play import CARD, HISTORY_SHAPE, TOOK
from ten_chinese_env.core.replay import timeline
from ten_chinese_env.core.state import NUM_PLAYS, NUM_TURNS, OVER, Games
from ten_chinese_env.deals import name_deal, name_deals
from ten_chinese_env.rules import Rules
from ten_chinese_env.table import Table

RECORD_VERSION = 1
MAX_LINE_LENGTH = 1 << 16  # characters; a game takes under 3,000
MAX_NESTING = 8
SOURCES = ("hand", "stock")

_UNCHOSEN = -2  # in a history's row, in place of the captured card that a forfeit left unchosen
# Unlike msgspec, this refuses NaN, and escapes what is not ASCII, even if UTF-8 cannot hold it.
_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Record:
    """A finished game. Records are equal if they would be written the same."""

    table: Table
    games: Games  # the final position, as an array of one core game
    names: Sequence[str] | None = None  # who sat in each seat
    info: Mapping[str, Any] | None = None  # whatever its writer added
    line: int | None = None  # where it stands in its file, from 1

    def __post_init__(self) -> None:
        if len(self.games) != 1:
            raise ValueError(f"a record holds one game, not {len(self.games)}")
        _require_finished(self.games)

    @property
    def num_players(self) -> int:
        """How many seats the table had."""
        return self.table.num_players

    @property
    def rules(self) -> Rules:
        """The rules that the game was played under."""
        return self.table.rules

    @property
    def capture(self) -> str:
        """The table's `capture` option, which is "choose" or "best"."""
        return self.table.capture

    @property
    def deal(self) -> dict[str, Any]:
        """The hands, layout and stock, as the option "deal" of `env.reset` takes them."""
        return name_deal(self.games["deck"][0], self.num_players)

    @property
    def actions(self) -> list[int]:
        """The actions that play this game again in an env with its rules and `capture`."""
        return list(self.games["actions"][0, : self.games["num_actions"][0]].tolist())

    @property
    def plays(self) -> list[dict[str, Any]]:
        """Each hand card and flip. `took` is None where a forfeit left a choice unmade."""
        return list(self.to_dict()["plays"])

    @property
    def scores(self) -> list[int]:
        """The final points, by seat."""
        return list(self.games["scores"][0, : self.num_players].tolist())

    @property
    def left(self) -> list[str]:
        """The cards on the layout at the end."""
        return card_names(cards_in(self.games["layout"][0]))

    @property
    def forfeit(self) -> int | None:
        """The seat whose illegal action ended the deal, if one did."""
        return int(self.games["seat"][0]) if self.games["turn"][0] < NUM_TURNS else None

    def positions(self) -> Games:
        """Core games: the deal, then the table after each play."""
        moments = timeline(self.games)[0]
        settled = moments["pending"] == NO_CARD
        settled[-1] = True  # a forfeit may have left a choice unmade
        return moments[settled]

    def decisions(self) -> tuple[Games, NDArray[np.int64]]:
        """Core games as they stood before each action, and those actions."""
        moments, actions = timeline(self.games)
        return moments[actions != NO_CARD], actions[actions != NO_CARD]

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON data, in the format of a record file's line."""
        return next(_objects(self.table, self.games, _play)) | _notes(self.names, self.info)

    def to_json(self) -> str:
        """The record's line, without its line end."""
        return json_lines(self.table, self.games, [self.names], [self.info])[0].decode()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"<Record of {self.num_players} players, rules {self.rules}, scores {self.scores}>"


def json_lines(
    table: Table,
    games: Games,
    names: Sequence[Sequence[str] | None] | None = None,
    infos: Sequence[Mapping[str, Any] | None] | None = None,
) -> list[bytes]:
    """`Record.to_json` for each of some games, in ASCII. They share much of the work."""
    _require_finished(games)
    lines = []
    for row, data in enumerate(_objects(table, games, _encoded_play)):
        if names or infos:
            notes = _notes(names[row] if names else None, infos[row] if infos else None)
            data |= {key: msgspec.Raw(_to_json(note)) for key, note in notes.items()}
        lines.append(msgspec.json.encode(data))
    return lines


def _require_finished(games: Games) -> None:
    if set(games["phase"].tolist()) != {OVER}:
        raise ValueError("only a finished game can be recorded")
    if NO_CARD in games["deck"][:, 0].tolist():
        raise ValueError("a game that was resampled without its history cannot be recorded")


def _objects(table: Table, games: Games, play: Callable[[bytes], Any]) -> Iterator[dict[str, Any]]:
    """Each game's JSON object, but for its notes. `play` makes a play from its row of a history."""
    histories = arrays.histories(games, arrays.all_rows(games))
    first = 2 * int(games["first_turn"][0])
    ends = first + (histories[:, :, CARD] != NO_CARD).sum(axis=1)
    for row in (games["pending"] != NO_CARD).nonzero()[0]:
        histories[row, ends[row] - 1, TOOK] = _UNCHOSEN
    rules = table.rules.to_dict()
    for deal, rows, end, scores, left, turn, seat in zip(
        name_deals(games["deck"], table.num_players),
        histories.view(f"V{HISTORY_SHAPE[1]}").reshape(-1, NUM_PLAYS).tolist(),
        ends.tolist(),
        games["scores"][:, : table.num_players].tolist(),
        games["layout"].tolist(),
        games["turn"].tolist(),
        games["seat"].tolist(),
        strict=True,
    ):
        yield {
            "version": RECORD_VERSION,
            "players": table.num_players,
            "rules": rules,
            "capture": str(table.capture),  # msgspec refuses NumPy's subclass of str.
            **deal,
            "plays": list(map(play, rows[first:end])),
            "scores": scores,
            "left": card_names(cards_in(left)) if left else [],
            **({"forfeit": seat} if turn < NUM_TURNS else {}),
        }


def _notes(names: Sequence[str] | None, info: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a record's writer may add to a game."""
    notes: dict[str, Any] = {} if names is None else {"names": list(names)}
    return notes | {"info": dict(info)} if info else notes


def _play(row: bytes) -> dict[str, Any]:
    seat, card, flipped, *took = memoryview(row).cast("b")
    taken = None if _UNCHOSEN in took else [CARD_NAMES[each] for each in took if each != NO_CARD]
    return {"seat": seat, "card": CARD_NAMES[card], "from": SOURCES[flipped], "took": taken}


@functools.cache
def _encoded_play(row: bytes) -> msgspec.Raw:
    """The rules allow only a few thousand different plays, so each is encoded once."""
    return msgspec.Raw(_to_json(_play(row)))
