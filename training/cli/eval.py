"""`chinese-ten eval`."""

import contextlib
import math
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from training.cli import figures, options
from training.evaluation import defaults

_STOPPING = "Stopping early"
_INTERRUPTED = 130


def command(
    agent: Annotated[str, typer.Argument(help=options.AGENT_HELP)],
    against: Annotated[
        list[str] | None,
        typer.Option(
            help="The agent in all other seats, or one for each in order of play: A,B or repeated.",
            show_default=defaults.OPPONENT,
        ),
    ] = None,
    players: options.Players = defaults.NUM_PLAYERS,
    deals: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Deals to play, each once from every seat. A limit, when stopping early.",
            show_default=str(defaults.DEALS),
        ),
    ] = None,
    seed: options.Seed = defaults.SEED,
    estimator: figures.Estimator = None,
    rules: options.RulesName = "standard",
    capture: options.Capture = defaults.CAPTURE,
    sample: figures.Sample = None,
    network: options.Network = None,
    record: Annotated[Path | None, typer.Option(help="Add every game to this record file.")] = None,
    threads: figures.Threads = None,
    as_json: options.AsJson = False,
    precision: Annotated[
        float | None,
        typer.Option(help="Stop once the margin is known to ± this.", rich_help_panel=_STOPPING),
    ] = None,
    better_by: Annotated[
        float | None,
        typer.Option(help="Test whether the margin is at least this.", rich_help_panel=_STOPPING),
    ] = None,
    alpha: Annotated[
        float, typer.Option(help="The test's chance of a wrong yes.", rich_help_panel=_STOPPING)
    ] = defaults.ERROR_RATE,
    beta: Annotated[
        float, typer.Option(help="The test's chance of a wrong no.", rich_help_panel=_STOPPING)
    ] = defaults.ERROR_RATE,
    match_deals: options.MatchDeals = None,
    match_target: options.MatchTarget = None,
    match_by: options.MatchBy = None,
) -> None:
    """Measure an agent against others, with 95% intervals. Ctrl-C prints the result so far."""
    import training
    from ten_chinese_env.matches import Match

    terms = options.match_terms(match_deals, match_target, match_by)
    match = Match(**terms) if terms else None
    settings: dict[str, Any]
    if better_by is None:
        if {alpha, beta} != {defaults.ERROR_RATE}:
            raise ValueError("--alpha and --beta are the error rates of --better-by")
        run, settings = training.evaluate, {"precision": precision, "match": match}
    elif precision is not None or match:
        raise ValueError("--better-by cannot go with --precision or a match")
    else:
        run, settings = training.compare, {"by": better_by, "alpha": alpha, "beta": beta}
    if deals is not None:
        settings["deals"] = deals

    latest: Any = None
    # An agent's own prints must not end up in the JSON.
    with figures.progress_bar() as bar, contextlib.redirect_stdout(sys.stderr):
        open_ended = precision is not None or better_by is not None
        task = bar.add_task("", total=None if open_ended else deals or defaults.DEALS)

        def show(result: Any) -> None:
            nonlocal latest
            latest, margin = result, figures.points(result.margin, result.margin_ci95)
            bar.update(task, completed=result.deals, description=f"{result.deals:,} deals {margin}")

        with contextlib.suppress(KeyboardInterrupt):
            run(
                agent,
                _opponents(against or [defaults.OPPONENT]),
                num_players=players,
                seed=seed,
                rules=rules,
                capture=capture,
                estimator=estimator,
                record=record,
                sample=sample,
                network=network,
                progress=show,
                threads=threads,
                **settings,
            )
    if latest is None:
        print("interrupted before the first games had finished", file=sys.stderr)
        raise typer.Exit(_INTERRUPTED)
    if as_json:
        options.print_json(latest.to_dict())
    else:
        _print_report(latest)
    if latest.partial:
        raise typer.Exit(_INTERRUPTED)
    if precision is not None and not latest.margin_ci95 <= precision:
        print(f"warning: {latest.deals:,} deals did not reach ± {precision:g}", file=sys.stderr)


def _opponents(given: list[str]) -> list[str]:
    """Split names at commas, except in a path that exists."""
    parts = ([text] if os.path.exists(text) else text.split(",") for text in given)
    return [name for names in parts for name in names]


def _print_report(result: Any) -> None:
    if result.partial:
        print("PARTIAL RESULT: interrupted before the end")
    print(f"{result.agent} against {', '.join(result.against)}")
    print(figures.describe_table(result))

    def row(label: str, found: Any) -> list[str]:
        rates = ["win_rate", "par_rate", *(["match_win_rate"] if result.match else [])]
        shown = [figures.percent(vars(found)[rate], vars(found)[f"{rate}_ci95"]) for rate in rates]
        return [label, figures.points(found.margin, found.margin_ci95), *shown]

    seat = "starting in seat" if result.match else "seat"
    figures.print_columns(
        ["", "margin", "win rate", "makes par", *(["match win rate"] if result.match else [])],
        [
            row("all seats", result),
            *(row(f"{seat} {number}", found) for number, found in enumerate(result.by_seat)),
        ],
    )
    size = f"{result.games:,} games" + (f" in {result.matches:,} matches" if result.match else "")
    worth = ""
    if result.estimator != "plain" and not math.isnan(result.plain_games):
        worth = f", worth {result.plain_games:,} plain games"
    print(f"Estimator {result.estimator}: {size}{worth}.")
    print("Margins are points over par per game. ± gives a 95% interval.")
    for note in result.notes:
        print(note)
    if hasattr(result, "verdict"):
        answer = {
            "better": f"yes (a wrong yes has a chance of at most {100 * result.alpha:g}%)",
            "not better": f"no (a wrong no has a chance of at most {100 * result.beta:g}%)",
            "undecided": f"undecided after {result.deals:,} deals",
        }
        print(f"Better by at least {result.by:g}? {answer[result.verdict].capitalize()}.")
