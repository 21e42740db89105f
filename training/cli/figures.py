"""How `eval`, `tournament` and `exploit` show figures and progress."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from training.evaluation.display import describe_table as describe_table
from training.evaluation.display import percent as percent
from training.evaluation.display import points as points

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
Threads = Annotated[
    int | None,
    typer.Option("--threads", min=1, help="Cores to use; the result is the same for any number."),
]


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
