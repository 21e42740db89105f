"""`chinese-ten eval`."""

import functools
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from training.cli import options
from training.evaluation import defaults

_STOPPING = "Stopping early"


def command(
    context: typer.Context,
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
    estimator: options.Estimator = None,
    rules: options.RulesName = "standard",
    capture: options.Capture = defaults.CAPTURE,
    sample: options.Sample = None,
    network: options.Network = None,
    record: Annotated[Path | None, typer.Option(help="Add every game to this record file.")] = None,
    threads: options.Threads = None,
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
    from training.evaluation.evaluate import describe_progress

    terms = options.match_terms(match_deals, match_target, match_by)
    match = Match(**terms) if terms else None
    shared = ("seed", "rules", "capture", "estimator", "record", "sample", "network", "threads")
    settings = {name: context.params[name] for name in shared}
    settings |= {"num_players": players} | ({} if deals is None else {"deals": deals})
    if better_by is None:
        if {alpha, beta} != {defaults.ERROR_RATE}:
            raise ValueError("--alpha and --beta are the error rates of --better-by")
        run = functools.partial(training.evaluate, precision=precision, match=match)
    elif precision is not None or match:
        raise ValueError("--better-by cannot go with --precision or a match")
    else:
        run = functools.partial(training.compare, by=better_by, alpha=alpha, beta=beta)

    total = None if precision is not None or better_by is not None else deals or defaults.DEALS
    with options.reporting(as_json) as show:

        def progress(so_far: Any) -> None:
            show(so_far, describe_progress(so_far), completed=so_far.deals, total=total)

        result = run(
            agent, _opponents(against or [defaults.OPPONENT]), progress=progress, **settings
        )
    if precision is not None and not result.margin_ci95 <= precision:
        print(f"warning: {result.deals:,} deals did not reach ± {precision:g}", file=sys.stderr)


def _opponents(given: list[str]) -> list[str]:
    """Split names at commas, except in a path that exists."""
    parts = ([text] if os.path.exists(text) else text.split(",") for text in given)
    return [name for names in parts for name in names]
