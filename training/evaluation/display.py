"""How results and progress are shown: as text, in a notebook, and as JSON.

The command line reads this for its help, so it imports nothing slow at the top.
"""

import contextlib
import dataclasses
import html
import importlib.metadata
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any

Row = dict[str, Any]

MARGINS_LEGEND = "Margins are points over par per game. ± gives a 95% interval."


def versions() -> dict[str, Any]:
    """Return the package's version, which is None if it is not installed, and the environment's."""
    from ten_chinese_env.table import ENV_VERSION

    package_version = None
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        package_version = importlib.metadata.version("ten-chinese-env")
    return {"package_version": package_version, "env_version": ENV_VERSION}


class Tabular:
    """The base of every result. It shows as a table, both with `print` and in Jupyter."""

    _digits = 2  # the decimals of figures in points

    def to_dict(self: Any) -> dict[str, Any]:
        """Return the fields, and the versions that computed them. `--json` prints this."""
        return versions() | dataclasses.asdict(self)

    def to_rows(self) -> list[Row]:
        """Return flat records with the same keys, as `pandas.DataFrame` takes them."""
        raise NotImplementedError

    def _heading(self) -> str:
        raise NotImplementedError

    def _footnotes(self) -> Sequence[str]:
        return getattr(self, "notes", ())

    def __str__(self) -> str:
        table = text_table(self.to_rows(), self._digits)
        return "\n".join([self._heading(), *table, *self._footnotes()])

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        columns = [cells for _, cells in _columns(self.to_rows(), self._digits)]
        header, *rows = [*zip(*columns, strict=True)] or [()]
        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{tagged("p", [self._heading()])}'
            f"<table><thead><tr>{tagged('th', header)}</tr></thead><tbody>{body}</tbody></table>"
            f"{tagged('p', self._footnotes())}</div>"
        )


def text_table(rows: Sequence[Row], digits: int) -> list[str]:
    """Return the lines of a table, with text aligned to the left and figures to the right."""
    columns = []
    for is_text, cells in _columns(rows, digits):
        pad, width = str.ljust if is_text else str.rjust, max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def markdown_table(result: Tabular) -> str:
    """Return a result's heading, table and footnotes as Markdown."""
    columns = [
        [cells[0], "---" if is_text else "--:", *(cell.replace("|", "\\|") for cell in cells[1:])]
        for is_text, cells in _columns(result.to_rows(), result._digits)
    ]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    return "\n\n".join([result._heading(), table, *result._footnotes()]) + "\n"


def _columns(rows: Sequence[Row], digits: int) -> Iterator[tuple[bool, list[str]]]:
    """Yield whether each column is text, and its title and cells. Empty columns are left out."""
    for name in rows[0] if rows else ():
        cells = [_cell(row, name, digits) for row in rows]
        if any(cells) and not name.endswith("_ci95"):
            is_text = any(isinstance(row[name], str) for row in rows)
            yield is_text, [name.replace("_", " "), *cells]


def _cell(row: Row, name: str, digits: int) -> str:
    """Format one value, together with its interval if the row has one."""
    value, ci95 = row[name], row.get(f"{name}_ci95", math.nan)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int) or name.endswith("seconds"):
        return f"{value:,.0f}"
    if name.endswith(("_rate", "probability")) and not math.isnan(value):
        return f"{100 * value:.1f}%" + _plus_or_minus(100 * ci95, 1)
    return points(value, ci95, digits)


def json_text(value: Any) -> str:
    """Return JSON that any parser reads: a figure that does not exist is null, and never NaN."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2)


@contextlib.contextmanager
def progress_callback(
    progress: Callable[[Any], None] | bool | None, describe: Callable[[Any], str]
) -> Iterator[Callable[[Any], None] | None]:
    """Turn a `progress=` argument into a function or None. True rewrites a line on stderr.

    A carriage return works in terminals and notebooks alike, where a bar would need widgets.
    """
    if progress is None or progress is False or callable(progress):
        yield progress or None
        return
    if progress is not True:
        raise ValueError(f"progress must be True, False or a function, not {progress!r:.40}")
    width = 0

    def write(text: str) -> None:
        with contextlib.suppress(OSError):  # a reader that has gone is no reason to lose the work
            print(text, end="", file=sys.stderr, flush=True)

    def show(update: Any) -> None:
        nonlocal width
        line = describe(update)
        width = max(width, len(line))
        write(f"\r{line:<{width}}")

    try:
        yield show
    finally:
        write("\n" * bool(width))


def points(mean: float, ci95: float = math.nan, digits: int = 2) -> str:
    if math.isnan(mean):
        return ""
    return f"{mean:+z.{digits}f}" + _plus_or_minus(ci95, digits)


def _plus_or_minus(ci95: float, digits: int) -> str:
    """Format an interval, unless it is withheld. A narrow one is never rounded down to zero."""
    if math.isnan(ci95):
        return ""
    return f" ± {max(ci95, 10**-digits) if ci95 else 0:.{digits}f}"


def without_folders(name: str) -> str:
    """Shorten an absolute path to its file or run, for something that people may share."""
    path = PureWindowsPath(name)  # which understands both kinds of slash
    if not path.root:
        return name
    in_a_run = path.stem in ("final", "latest", "best")
    return f"{path.parent.name}/{path.name}" if in_a_run else path.name


def describe_table(result: Any) -> str:
    """Describe the players, rules and seed that a result was measured with."""
    from ten_chinese_env.rules import Rules

    rules = f"{Rules.load(result.rules)} rules"
    return f"{result.num_players} players, {rules}, capture {result.capture}, seed {result.seed}"
