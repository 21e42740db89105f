"""How `eval` and `tournament` show figures and progress."""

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
    bool, typer.Option("--sample", help="Checkpoints draw from their policy, not its best action.")
]


def points(mean: float, ci95: float = math.nan) -> str:
    if math.isnan(mean):
        return ""
    return f"{mean:+z.2f}" + ("" if math.isnan(ci95) else f" ± {ci95:.2f}")


def percent(mean: float, ci95: float) -> str:
    return f"{100 * mean:.1f}%" + ("" if math.isnan(ci95) else f" ± {100 * ci95:.1f}")


def describe_table(result: Any) -> str:
    """The settings that an evaluation and a tournament have in common."""
    from ten_chinese_env.rules import Rules

    rules = f"{Rules.load(result.rules)} rules"
    return f"{result.num_players} players, {rules}, capture {result.capture}, seed {result.seed}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is text and the others figures. Nothing is cut to fit the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left")
    for row in rows:
        table.add_row(*row)
    print()
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)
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
