"""`chinese-ten replay`"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from training.cli.options import AsJson

if TYPE_CHECKING:
    from ten_chinese_env import Record


def command(
    file: Annotated[Path, typer.Argument(help="A record file: JSON Lines, one game a line.")],
    game: Annotated[
        int | None, typer.Option(min=1, help="Show only this game, counted from 1.")
    ] = None,
    seat: Annotated[
        int | None, typer.Option(min=0, max=3, help="Show only what this seat could see.")
    ] = None,
    tables: Annotated[
        bool, typer.Option("--tables", help="Show the whole table after each play.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Check the games, show none.")] = False,
    gif: Annotated[
        Path | None, typer.Option(help="Save one game, by default the first, as an animation.")
    ] = None,
    pace: Annotated[
        float, typer.Option(min=0.02, max=60, help="Seconds for each play of the animation.")
    ] = 0.8,
    rules: Annotated[
        str | None, typer.Option(help="A preset or a TOML file, for lines that name no rules.")
    ] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Report every bad line, not only the first.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check recorded games against the rules, and show them step by step."""
    from ten_chinese_env import read_records
    from ten_chinese_env.display.rendering import pictures
    from ten_chinese_env.display.transcript import transcript
    from ten_chinese_env.support import checks

    if as_json and (seat is not None or tables or check or gif):
        raise ValueError("--json prints whole records: drop --seat, --tables, --check and --gif")
    if gif and gif.suffix.lower() != ".gif":
        raise ValueError(f"--gif needs a file name that ends in .gif, not {gif}")
    if math.isnan(pace):
        raise ValueError("--pace must be a number of seconds")
    animation = pictures("animation") if gif else None
    good = bad = optional = 0

    def report(error: ValueError) -> None:
        nonlocal bad
        bad += 1
        print(f"error: {error}", file=sys.stderr)

    records = read_records(file, rules=rules, on_error=report if keep_going else None)
    try:
        for number, record in _chosen(records, game or (1 if gif else None), file):
            if seat is not None:
                checks.whole_number(f"--seat in game {number}", seat, 0, record.num_players - 1)
            if as_json:
                print("," if good else "[", record.to_json(), sep="\n", end="")
            elif animation:
                animation.save_gif(record, gif, seat, pace)
                print(f"Saved game {number} to {gif}", file=sys.stderr)
            elif not check:
                print(_heading(number, record), *transcript(record, seat, tables=tables), sep="\n")
                print()
            good += 1
            optional += record.rules.optional_capture
    finally:
        if as_json and good:
            print("\n]")
        sys.stdout.flush()  # the good games come before the error, in a shared log too
    if not as_json and not gif:
        # A line that names no rules may have been read as such a game, so this is always said.
        note = f", {optional} with optional_capture" if optional else ""
        print(f"{good} {'game follows' if good == 1 else 'games follow'} the rules{note}.")
    if bad:
        raise ValueError(f"{file} has {bad} bad {'line' if bad == 1 else 'lines'}")


def _chosen(
    records: Iterator["Record"], wanted: int | None, file: Path
) -> Iterator[tuple[int, "Record"]]:
    number = 0
    for number, record in enumerate(records, 1):
        if wanted in (None, number):
            yield number, record
        if wanted == number:
            return
    if not number:
        raise ValueError(f"{file} holds no games")
    if wanted:
        raise ValueError(f"there is no game {wanted}: {file} holds {number}")


def _heading(number: int, record: "Record") -> str:
    from ten_chinese_env.display.transcript import captions_of

    title = f". {captions_of(record).title}" if "title" in (record.info or {}) else ""
    facts = f"{record.num_players} players, rules {record.rules}"
    return f"Game {number} (line {record.line}): {facts}{title}"
