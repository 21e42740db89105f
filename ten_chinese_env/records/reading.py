"""Record files as a stream of checked games."""

import codecs
import io
import os
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from ten_chinese_env.records.parsing import parse_record
from ten_chinese_env.records.record import MAX_LINE_LENGTH, Record
from ten_chinese_env.rules import Rules, RulesLike
from ten_chinese_env.support.files import StrPath

OnError = Callable[[ValueError], object] | None


def read_records(
    path: StrPath, *, rules: RulesLike = None, on_error: OnError = None
) -> Iterator[Record]:
    """The games of a file, each checked against its rules. Only one is in memory at a time.

    Args:
        rules: for lines that name none. By default those are standard games, or games with
            `optional_capture` if they have no version and a hand card declines a capture.
        on_error: called with the error of a bad line, which is then skipped. By default that
            ValueError is raised, after the games before it.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"records are read from a file's path, not from {path!r:.40}")
    fallback = None if rules is None else Rules.load(rules)
    with open(path, "rb") as file:
        for number, line in numbered_lines(file):
            try:
                record = parse_record(line, fallback, number)
            except ValueError as error:
                located = locate(error, number, f"{path}, ")
                if on_error is None:
                    raise located from None
                on_error(located)
            else:
                yield record


def numbered_lines(file: "io.BufferedReader[Any]") -> Iterator[tuple[int, str]]:
    """The lines that should each hold a game, unchecked, with their numbers from 1."""
    with _decoded(file) as text:
        for number, line in enumerate(_lines(text), 1):
            if len(line) <= MAX_LINE_LENGTH:
                # Files that were joined end to end have a byte-order mark in the middle.
                line = line.removeprefix("\ufeff")
                if not line.strip():
                    continue
            yield number, line


def locate(error: ValueError, line: int, source: str = "") -> ValueError:
    """The error of `parse_record`, with the place of its line."""
    joint = ", " if str(error).startswith("play ") else ": "
    return ValueError(f"{source}line {line}{joint}{error}")


def _decoded(file: "io.BufferedReader[Any]") -> TextIO:
    """UTF-8, or UTF-16 as Windows PowerShell writes it. Bad bytes fail only their own line."""
    if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return io.TextIOWrapper(file, "utf-16", errors="replace")
    return io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape")


def _lines(file: TextIO) -> Iterator[str]:
    """Lines without their ends. One that is too long is cut just past the limit."""
    while line := file.readline(MAX_LINE_LENGTH + 1):
        yield line.removesuffix("\n")
        while len(line) > MAX_LINE_LENGTH and not line.endswith("\n"):
            line = file.readline(MAX_LINE_LENGTH + 1)
