"""`chinese-ten tournament`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from training.cli import figures, options
from training.evaluation import defaults


def command(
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
    estimator: figures.Estimator = None,
    like_cards: Annotated[
        str | None,
        typer.Option(help="Against a best response: merged or apart.", show_default="as it plays"),
    ] = defaults.LIKE_CARDS,
    rules: options.RulesName = "standard",
    capture: options.Capture = defaults.CAPTURE,
    sample: figures.Sample = None,
    network: Annotated[
        list[str] | None,
        typer.Option(
            help="module:Class, for checkpoints of a network of your own. "
            "Repeat it as GROUP=module:Class for a class for each group."
        ),
    ] = None,
    threads: figures.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Rate agents and training runs: in all pairs on the same deals, or against one opponent."""
    from training.evaluation.tournament import tournament

    try:
        # An agent's own prints must not end up in the JSON.
        with figures.progress_bar() as bar, contextlib.redirect_stdout(sys.stderr):
            task = bar.add_task("", total=None)
            standings = tournament(
                agents,
                against=against,
                num_players=players,
                deals=deals,
                seed=seed,
                rules=rules,
                capture=capture,
                estimator=estimator,
                like_cards=like_cards,
                snapshots=snapshots,
                out=out,
                sample=sample,
                threads=threads,
                network=_networks(network or []),
                progress=lambda done, total: bar.update(
                    task, completed=done, total=total, description=f"{int(done)}/{total} pairings"
                ),
            )
    except KeyboardInterrupt:
        print(f"interrupted; finished pairings are kept in {out}", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        options.print_json(standings.to_dict())
    else:
        _print_report(standings, out)


def _networks(flags: list[str]) -> str | dict[str, str] | None:
    parts = [flag.rpartition("=") for flag in flags]
    by_group = {group: name for group, equals, name in parts if equals}
    if by_group and not all(equals for _, equals, _ in parts):
        raise ValueError("give every --network as GROUP=module:Class, or one as module:Class")
    return by_group or (flags[-1] if flags else None)


def _print_report(standings: Any, out: Path) -> None:
    exact = standings.estimator == "exact"
    digits = 3 if exact else 2

    def ranked(each: Any) -> list[str]:
        rating, lead = (each.rating, each.rating_ci95), (each.lead, each.lead_ci95)
        return [figures.points(*rating, digits), figures.points(*lead, digits)]

    print(figures.describe_table(standings))
    if exact:
        print(f"Ratings are margins against a best response: minus the exact {standings.measure}.")
    else:
        zero = standings.anchor or "the mean"
        print(f"Estimator {standings.estimator}, {standings.deals:,} deals in each pairing.")
        print(f"Ratings are points per game over {zero}, with 95% intervals.")
    labels = [f"{rank} {rating.name}" for rank, rating in enumerate(standings.ratings, 1)]
    figures.print_columns(
        ["agent", "rating", "lead over next"],
        ([label, *ranked(each)] for label, each in zip(labels, standings.ratings, strict=True)),
    )
    if standings.against is None:
        _print_cross_table(standings, labels)
    if standings.groups:
        print("Runs that differ only in their seed, with intervals over the seeds:")
        figures.print_columns(
            ["group", "seeds", "rating", "lead over next"],
            ([group.name, str(len(group.members)), *ranked(group)] for group in standings.groups),
        )
    for note in standings.notes:
        print(note)
    print(f"Pairings played: {standings.played}, kept from before: {standings.kept}. Files: {out}")


def _print_cross_table(standings: Any, labels: list[str]) -> None:
    print("Each row's margin against a table of the column's agent:")
    figures.print_columns(
        ["", *(str(rank + 1) for rank in range(len(labels)))],
        (
            [
                label,
                *(figures.points(cell.margin, cell.margin_ci95) if cell else "" for cell in row),
            ]
            for label, row in zip(labels, standings.cross_table(), strict=True)
        ),
    )
