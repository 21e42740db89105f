"""Options and output that several subcommands share."""

from typing import Annotated, Any

import typer

from training.json_text import json_text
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

_MATCHES = "Matches"
MatchDeals = Annotated[
    int | None,
    typer.Option(
        "--match-deals", help="Play matches of this many deals.", rich_help_panel=_MATCHES
    ),
]
MatchTarget = Annotated[
    int | None,
    typer.Option(
        "--match-target",
        help="Play until someone's standing reaches this.",
        rich_help_panel=_MATCHES,
    ),
]
MatchBy = Annotated[
    str | None,
    typer.Option(
        "--match-by",
        help="What decides a match: points (the default) or deals won.",
        rich_help_panel=_MATCHES,
    ),
]


def match_terms(deals: int | None, target: int | None, by: str | None) -> dict[str, Any]:
    """The arguments of a `Match` that the match flags gave; empty if there is no match."""
    given = {"deals": deals, "target": target, "by": by}
    return {name: value for name, value in given.items() if value is not None}


def print_json(value: Any) -> None:
    print(json_text(value))
