"""Appending finished games to a record file."""

import codecs
import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ten_chinese_env.core.state import Games
from ten_chinese_env.records.parsing import check_size
from ten_chinese_env.records.record import MAX_LINE_LENGTH, json_lines
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.table import Table

_GAMES_PER_WRITE = 200  # With more, their lists set off Python's garbage collector.


class RecordWriter:
    """Adds games that were played at `table` to the end of a file, which it creates at once.

    It holds no open file, so it can be copied and pickled and needs no closing. Whole lines are
    appended in one system call, so several processes can share a file on a local POSIX disk.
    """

    def __init__(self, path: StrPath, table: Table) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"record must be a file's path, not {path!r:.40}")
        self.path, self.table = Path(path).absolute(), table
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(0)
            start = file.read(MAX_LINE_LENGTH).removeprefix(codecs.BOM_UTF8).lstrip()
        first = start.partition(b"\n")[0]
        if start and not (first.startswith(b"{") and b'"players"' in first and b'"plays"' in first):
            raise ValueError(f"{path} is not a record file in UTF-8, so no games are added to it")

    def write(
        self,
        games: Games,
        names: Sequence[Sequence[str]] | None = None,
        infos: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Add finished games; for each of them, optionally, names by seat and a JSON object."""
        for first in range(0, len(games), _GAMES_PER_WRITE):
            rows = slice(first, first + _GAMES_PER_WRITE)
            seatings = None if names is None else [list(map(str, who)) for who in names[rows]]
            for who in seatings or ():
                if len(who) != self.table.num_players:
                    raise ValueError(f"a game needs one name for each seat, not {who!r:.60}")
            lines = json_lines(self.table, games[rows], seatings, infos and infos[rows])
            for line in lines if seatings or infos else ():
                check_size(line.decode())
            self._append(b"\n".join([*lines, b""]))

    def _append(self, data: bytes) -> None:
        with self.path.open("a+b", buffering=0) as file:
            if size := file.seek(0, os.SEEK_END):
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    data = b"\n" + data
            written = 0
            try:
                while written < len(data):
                    written += file.write(data[written:])
            except OSError as error:
                # A full disk must not leave half a line, unless another writer has gone on from it.
                with contextlib.suppress(OSError):
                    if file.seek(0, os.SEEK_END) == size + written:
                        file.truncate(size)
                raise OSError(error.errno, error.strerror, str(self.path)) from error
