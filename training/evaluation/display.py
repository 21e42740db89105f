"""How results and progress look in a notebook or a Python session.

The command line reads this for its help, so it imports nothing slow at the top.
"""

import contextlib
import dataclasses
import html
import importlib.metadata
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any

Row = dict[str, Any]


def versions() -> dict[str, Any]:
    """The package's version, which is None if it is not installed, and the environment's."""
    from ten_chinese_env.table import ENV_VERSION

    package_version = None
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        package_version = importlib.metadata.version("ten-chinese-env")
    return {"package_version": package_version, "env_version": ENV_VERSION}


class Tabular:
    """The base of result dataclasses. It makes a dict, and a table for `print` and for Jupyter."""

    _digits = 2  # of figures in points

    def to_dict(self: Any) -> dict[str, Any]:
        """The fields, and the versions that computed them. `--json` prints this."""
        return versions() | dataclasses.asdict(self)

    def to_rows(self) -> list[Row]:
        """Flat records with the same keys, as `pandas.DataFrame` takes them."""
        raise NotImplementedError

    def _heading(self) -> str:
        raise NotImplementedError

    def _footnotes(self) -> Sequence[str]:
        return getattr(self, "notes", ())

    def __str__(self) -> str:
        columns = []
        for is_text, cells in self._columns():
            pad, width = str.ljust if is_text else str.rjust, max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        return "\n".join([self._heading(), *lines, *self._footnotes()])

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        header, *rows = [*zip(*(cells for _, cells in self._columns()), strict=True)] or [()]
        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{tagged("p", [self._heading()])}'
            f"<table><thead><tr>{tagged('th', header)}</tr></thead><tbody>{body}</tbody></table>"
            f"{tagged('p', self._footnotes())}</div>"
        )

    def _columns(self) -> Iterator[tuple[bool, list[str]]]:
        """Whether each column is text, and its title and cells. An interval joins its figure."""
        rows = self.to_rows()
        for name in rows[0] if rows else ():
            cells = [self._cell(row, name) for row in rows]
            if any(cells) and not name.endswith("_ci95"):
                is_text = any(isinstance(row[name], str) for row in rows)
                yield is_text, [name.replace("_", " "), *cells]

    def _cell(self, row: Row, name: str) -> str:
        value, ci95 = row[name], row.get(f"{name}_ci95", math.nan)
        if value is None or isinstance(value, str):
            return value or ""
        if isinstance(value, int) or name.endswith("seconds"):
            return f"{value:,.0f}"
        if name.endswith(("_rate", "probability")) and not math.isnan(value):
            return percent(value, ci95)
        return points(value, ci95, self._digits)


@contextlib.contextmanager
def progress_callback(
    progress: Callable[[Any], None] | bool | None, describe: Callable[[Any], str]
) -> Iterator[Callable[[Any], None] | None]:
    """A `progress=` argument as a function or None. True rewrites one line on standard error.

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


def percent(mean: float, ci95: float) -> str:
    return f"{100 * mean:.1f}%" + _plus_or_minus(100 * ci95, 1)


def _plus_or_minus(ci95: float, digits: int) -> str:
    """Nothing for a withheld interval. A narrow one is never rounded down to a false zero."""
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
    """The settings that an evaluation and a tournament have in common."""
    from ten_chinese_env.rules import Rules

    rules = f"{Rules.load(result.rules)} rules"
    return f"{result.num_players} players, {rules}, capture {result.capture}, seed {result.seed}"
