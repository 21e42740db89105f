"""Options and output that several subcommands share."""

import json
import math
from typing import Annotated, Any

import typer

AGENT_HELP = "random, greedy, search:N, pretrained, planner, a checkpoint, or module:attribute."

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


def print_json(value: Any) -> None:
    print(json.dumps(_without_nan(value), indent=2, allow_nan=False))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
