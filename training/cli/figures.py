"""How `eval`, `tournament` and `exploit` show figures and progress."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

Estimator = Annotated[
    str | None,
    typer.Option(
        "--estimator",
        help="plain, duplicate or corrected.",
        show_default="corrected, where it helps",
    ),
]
Sample = Annotated[
    bool | None,
    typer.Option(
        "--sample/--no-sample",
        help="Checkpoints draw from their policy, not its best action.",
        show_default="as each checkpoint says",
    ),
]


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


def describe_table(result: Any) -> str:
    """The settings that an evaluation and a tournament have in common."""
    from ten_chinese_env.rules import Rules

    rules = f"{Rules.load(result.rules)} rules"
    return f"{result.num_players} players, {rules}, capture {result.capture}, seed {result.seed}"


def print_columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is text and the others figures. Nothing is cut to fit the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        grid.add_column(title, justify="right" if index else "left")
    for row in rows:
        grid.add_row(*row)
    print()
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(grid)
    print()


def progress_bar() -> Any:
    """A rich bar on stderr, which shows only in a terminal and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    return Progress(
        BarColumn(),
        TimeElapsedColumn(),
        "{task.description}",
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
