"""`chinese-ten eval`."""

from typing import Annotated

import typer

from training.cli import options


def command(
    agent: Annotated[str, typer.Argument(help=options.AGENT_HELP)],
    against: Annotated[list[str] | None, typer.Option(help="The other seats.")] = None,
    players: options.Players = 2,
    deals: Annotated[int, typer.Option(min=1)] = 10_000,
    seed: options.Seed = 0,
    estimator: Annotated[str | None, typer.Option()] = None,
    rules: options.RulesName = "standard",
    capture: options.Capture = "choose",
    as_json: options.AsJson = False,
) -> None:
    """Measure an agent against others, with 95% intervals."""
    from training.evaluation.evaluate import evaluate

    result = evaluate(
        agent,
        against or "greedy",
        num_players=players,
        deals=deals,
        seed=seed,
        rules=rules,
        capture=capture,
        estimator=estimator,
    )
    if as_json:
        options.print_json(result.to_dict())
    else:
        print(f"margin {result.margin:+.2f} ± {result.margin_ci95:.2f} over {result.games} games")
