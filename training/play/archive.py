"""An open record file.

Checking a game against the rules takes some twenty times as long as skimming its line for the
players, cards and scores. So a file is skimmed at once, and checked a part at a time afterwards.
The lines wait in a temporary file, which keeps memory small, and lets the user's own file change.
"""

import contextlib
import io
import re
import tempfile
import weakref
from typing import Any, NamedTuple

import pydantic

from ten_chinese_env.core import MAX_PLAYERS
from ten_chinese_env.records.parsing import parse_record
from ten_chinese_env.records.reading import locate, numbered_lines
from ten_chinese_env.records.record import MAX_LINE_LENGTH, Record
from training.play.names import HUMAN, short_names
from training.play.refusals import Refusal, refusing

GAMES_PER_CHECK = 1000  # about a tenth of a second
MAX_PROBLEMS = 100  # further bad lines are only counted
_MAX_BAD_START = 1000  # a file that opens with so many bad lines is no record file

# What the page calls each error of `parse_record`. The first that matches counts.
_KINDS = {
    "encoding": r"^this is not UTF-8",
    "size": r"^the line (is longer|nests deeper)",
    "version": r"^this record has format version",
    "cut_off": r"^(play \d+: )?the (line|game) is cut off",
    "json": r"^(play \d+: )?this is not valid JSON|^each line must be",
    "play": r"^play \d+",
    "result": r"^the plays (score|leave)",
    "deal": r"\b(deal|hand|layout|stock)\b",
    "fields": "",
}


class Problem(NamedTuple):
    line: int
    kind: str
    play: int | None
    message: str


class Entry(NamedTuple):
    """What the list of games shows of one game, and where its line is."""

    number: int  # among the file's lines that are not blank, from 1
    line: int
    offset: int  # in the temporary file
    deal: int  # games of the same cards share one; from 1, in order of appearance
    names: tuple[str, ...]
    scores: tuple[int, ...]
    seat: int  # the person's, or the evaluated agent's, or else the first


class _Skimmed(pydantic.BaseModel):
    hands: list[list[str]] = pydantic.Field(min_length=2, max_length=MAX_PLAYERS)
    layout: list[str]
    stock: list[str]
    scores: list[pydantic.conint(gt=-(1 << 31), lt=1 << 31)]  # type: ignore[valid-type]
    names: list[str] | None = None
    info: dict[str, Any] | None = None


class Archive:
    """The games of a record file. It is not safe to use from two threads at once."""

    def __init__(self, file: "io.BufferedReader[Any]", name: str = "") -> None:
        self.name = name
        self.entries: dict[int, Entry] = {}  # by number; one that fails its check is taken out
        self.problems: dict[int, Problem] = {}  # by number
        self.bad_lines = self.size = self.checked = 0  # all three count lines that are not blank
        self._lines = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._lines.close)
        self._skim(file)
        while min(self.entries, default=self.size + 1) > self.checked:  # until one game is good
            if self.checked >= min(self.size, _MAX_BAD_START):
                raise self._no_games()
            self.check()
        names = {name for entry in self.entries.values() for name in entry.names}
        self.labels = short_names(names)

    def record(self, number: int) -> Record:
        if entry := self.entries.get(number):
            self._lines.seek(entry.offset)
            text = self._lines.readline().decode().removesuffix("\n")
            if record := self._parse(text, number, entry.line):
                return record
        if problem := self.problems.get(number):
            raise Refusal("bad_line", problem.message, problem=problem._asdict())
        raise Refusal("not_finished", f"the record has no good game {number}")

    def check(self) -> None:
        """Check the next games against the rules. A bad one moves to `problems`."""
        first, self.checked = self.checked + 1, min(self.checked + GAMES_PER_CHECK, self.size)
        for number in range(first, self.checked + 1):
            with contextlib.suppress(Refusal):
                self.record(number)

    def _skim(self, file: "io.BufferedReader[Any]") -> None:
        deals: dict[int, int] = {}
        seatings: dict[tuple[str, ...], tuple[str, ...]] = {}  # games share them, to save memory
        offset = 0
        for line, text in numbered_lines(file):
            if self.size == _MAX_BAD_START and not self.entries:
                break
            self.size += 1
            if (game := self._skim_line(text, line)) is None:
                continue
            cards = hash((*map(frozenset, (*game.hands, game.layout)), *game.stock))
            given = game.names or [""] * len(game.scores)
            names = tuple(name or f"player_{seat}" for seat, name in enumerate(given))
            self.entries[self.size] = Entry(
                number=self.size,
                line=line,
                offset=offset,
                deal=deals.setdefault(cards, len(deals) + 1),
                names=seatings.setdefault(names, names),
                scores=tuple(game.scores),
                seat=_own_seat(names, game.info or {}),
            )
            with refusing("storage", OSError):
                offset += self._lines.write(f"{text}\n".encode())

    def _skim_line(self, text: str, line: int) -> _Skimmed | None:
        """An unusual line is left to the full parser, which also says what is wrong."""
        try:
            game = _Skimmed.model_validate_json(text)
            one_each = len(game.hands) == len(game.scores) == len(game.names or game.hands)
            if one_each and len(text) <= MAX_LINE_LENGTH:
                return game
        except ValueError:
            pass
        record = self._parse(text, self.size, line)
        return None if record is None else _Skimmed.model_construct(**record.to_dict())

    def _parse(self, text: str, number: int, line: int) -> Record | None:
        try:
            return parse_record(text, line=line)
        except ValueError as error:
            self.entries.pop(number, None)
            self.bad_lines += 1
            kind = next(kind for kind, pattern in _KINDS.items() if re.search(pattern, str(error)))
            play = re.match(r"play (\d+)", str(error))
            message = str(locate(error, line))
            self.problems[number] = Problem(line, kind, int(play[1]) if play else None, message)
            if len(self.problems) > MAX_PROBLEMS:
                del self.problems[max(self.problems)]
            return None

    def _no_games(self) -> Refusal:
        if not self.problems:
            return Refusal("no_games", "the record holds no game")
        first = self.problems[min(self.problems)]
        where = f" in its first {_MAX_BAD_START:,} lines" * (self.size >= _MAX_BAD_START)
        message = f"the record holds no game{where}; {first.message}"
        return Refusal("no_games", message, problem=first._asdict())


def _own_seat(names: tuple[str, ...], info: dict[str, Any]) -> int:
    if HUMAN in names:
        return names.index(HUMAN)
    return next((seat for seat in range(len(names)) if seat == info.get("agent_seat")), 0)
