"""Options and output that several subcommands share."""

import contextlib
import functools
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from training.evaluation.display import Tabular, json_text
from training.released import NAMED_AGENTS

# The baselines are spelled out because importing them would slow `--help`.
AGENT_HELP = (
    f"random, greedy, search:N, {', '.join(NAMED_AGENTS)}, a checkpoint, or module:attribute."
)

Players = Annotated[int, typer.Option("--players", min=2, max=4, help="Players at the table.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="Fixes the deals and all random choices.")]
RulesName = Annotated[str, typer.Option("--rules", help="House rules: a preset or a TOML file.")]
Capture = Annotated[
    str,
    typer.Option("--capture", help="choose: players pick a capture. best: the richest is taken."),
]
Network = Annotated[
    str | None,
    typer.Option("--network", help="module:Class, for checkpoints of a network of your own."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Estimator = Annotated[
    str | None,
    typer.Option(help="plain, duplicate or corrected.", show_default="corrected, where it helps"),
]
Sample = Annotated[
    bool | None,
    typer.Option(
        "--sample/--no-sample",
        help="Checkpoints draw from their policy, not its best action.",
        show_default="as each checkpoint says",
    ),
]
Openings = Annotated[
    int | None,
    typer.Option(
        "--openings",
        min=2,
        help="Estimate exploitability from this many of a small deck's opening layouts.",
        show_default="all, for the exact figure",
    ),
]
Threads = Annotated[
    int | None,
    typer.Option("--threads", min=1, help="Cores to use; the result is the same for any number."),
]

_match_option = functools.partial(typer.Option, rich_help_panel="Matches")
MatchDeals = Annotated[int | None, _match_option(help="Play matches of this many deals.")]
MatchTarget = Annotated[
    int | None, _match_option(help="Play until someone's standing reaches this.")
]
MatchBy = Annotated[
    str | None, _match_option(help="What decides a match: points (the default) or deals won.")
]


def match_terms(deals: int | None, target: int | None, by: str | None) -> dict[str, Any]:
    """Return the arguments of a `Match` that the flags gave, or none if there is no match."""
    given = {"deals": deals, "target": target, "by": by}
    return {name: value for name, value in given.items() if value is not None}


def by_name(
    flag: str, form: str, values: list[str] | None, name: str = "NAME"
) -> str | dict[str, str] | None:
    """Read a flag that is given once for everything, or repeated as NAME=value."""
    parts = [value.rpartition("=") for value in values or []]
    named = {key: value for key, equals, value in parts if equals}
    if named and not all(equals for _, equals, _ in parts):
        raise ValueError(f"give every {flag} as {name}={form}, or one as {form}")
    return named or (values[-1] if values else None)


def arguments(context: typer.Context) -> dict[str, Any]:
    """Return a command's parameters as the arguments of the function that it stands for."""
    given = dict(context.params)
    del given["as_json"]
    given["num_players"] = given.pop("players")
    return given


@contextlib.contextmanager
def reporting(
    as_json: bool, if_no_result: str = "interrupted before there was a result"
) -> Iterator[Callable[..., None]]:
    """Show a measurement's progress, and print its last result, even after Ctrl-C.

    This yields `show(result, description, completed=, total=)`, where the result so far may be
    None. Meanwhile whatever an agent prints goes to standard error, and so stays out of the JSON.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    bar = Progress(
        BarColumn(),
        TimeElapsedColumn(),
        "{task.description}",
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task, latest, stopped_by = bar.add_task("", total=None), None, 0

    def show(result: Tabular | None, description: str = "", **amounts: Any) -> None:
        nonlocal latest
        latest = result
        bar.update(task, description=description, **amounts)

    try:
        with bar, contextlib.redirect_stdout(sys.stderr):
            yield show
    except KeyboardInterrupt as stop:
        stopped_by = getattr(stop, "number", signal.SIGINT)  # the trainer names its signal
    if latest is None:
        print(if_no_result, file=sys.stderr)
    else:
        print(json_text(latest.to_dict()) if as_json else latest)
    if stopped_by:
        raise typer.Exit(128 + stopped_by)
