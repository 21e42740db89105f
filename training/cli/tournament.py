"""`chinese-ten tournament`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from training.cli import options
from training.evaluation import defaults
from training.evaluation.display import text_table


def command(
    context: typer.Context,
    agents: Annotated[list[str], typer.Argument(help=f"Run folders, {options.AGENT_HELP}")],
    against: Annotated[
        str | None,
        typer.Option(
            help="One opponent for all, in place of all pairs; on a small deck, 'best response'."
        ),
    ] = None,
    players: options.Players = defaults.NUM_PLAYERS,
    deals: Annotated[
        int, typer.Option(min=2, help="Deals in each pairing.")
    ] = defaults.PAIRING_DEALS,
    seed: options.Seed = defaults.SEED,
    snapshots: Annotated[
        int, typer.Option(min=0, help="Snapshots of each run that play beside its last checkpoint.")
    ] = defaults.SNAPSHOTS,
    out: Annotated[
        Path, typer.Option(help="The folder for JSON, CSV, the plots and the finished pairings.")
    ] = Path("tournament"),
    estimator: options.Estimator = None,
    like_cards: Annotated[
        str | None,
        typer.Option(help="Against a best response: merged or apart.", show_default="as it plays"),
    ] = defaults.LIKE_CARDS,
    openings: options.Openings = None,
    rules: options.RulesName = "standard",
    capture: options.Capture = defaults.CAPTURE,
    sample: options.Sample = None,
    network: Annotated[
        list[str] | None,
        typer.Option(
            help="module:Class, for checkpoints of a network of your own. "
            "Repeat it as GROUP=module:Class for a class for each group."
        ),
    ] = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Rate agents and training runs: in all pairs on the same deals, or against one opponent."""
    import training

    with options.reporting(as_json, f"interrupted; finished pairings are kept in {out}") as show:

        def progress(done: float, total: int) -> None:
            show(None, f"{int(done)}/{total} pairings", completed=done, total=total)

        networks = options.by_name("--network", "module:Class", network, "GROUP")
        settings = options.arguments(context) | {"network": networks}
        standings = training.tournament(**settings, progress=progress)
        show(standings)
    if not as_json:
        if standings.against is None:
            _print_cross_table(standings)
        print(f"Files: {out}")


def _print_cross_table(standings: Any) -> None:
    rows = []
    for index, cells in enumerate(standings.cross_table()):
        row = {"agent": f"{index + 1} {standings.ratings[index].name}"}
        for column, cell in enumerate(cells, 1):
            row[str(column)] = cell and cell.margin
            row[f"{column}_ci95"] = cell and cell.margin_ci95
        rows.append(row)
    print("\nEach row's margin against a table of the column's agent:")
    print(*text_table(rows, digits=2), sep="\n")
