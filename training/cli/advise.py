"""`chinese-ten advise`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from training.cli import options
from training.evaluation.display import json_text
from training.released import READER


def _position(help_text: str, *names: str) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel="A position of your own")


def _recorded(help_text: str) -> Any:
    return typer.Option(help=help_text, rich_help_panel="A position from a record")


def command(
    context: typer.Context,
    hand: Annotated[str | None, _position('Your cards, as in "9S 10H KC".')] = None,
    layout: Annotated[str | None, _position('The cards face up; "" if there are none.')] = None,
    piles: Annotated[
        list[str] | None,
        _position("Captured cards. Repeat it: yours, then the next players'; ? skips.", "--pile"),
    ] = None,
    players: Annotated[int | None, _position("Players at the table; 2 by default.")] = None,
    rules: Annotated[str | None, _position("House rules: a preset or a TOML file.")] = None,
    capture: Annotated[str | None, _position("choose, the default, or best.")] = None,
    seat: Annotated[int | None, _position("Your seat, from 0; else the first that fits.")] = None,
    played: Annotated[str | None, _position("Ask what this card, just played, takes.")] = None,
    flipped: Annotated[str | None, _position("Ask what this card, just flipped, takes.")] = None,
    bottom: Annotated[str | None, _position("The stock's last card, under peek_bottom.")] = None,
    record: Annotated[Path | None, _recorded("A record file.")] = None,
    game: Annotated[int | None, _recorded("Which of its games; the first by default.")] = None,
    turn: Annotated[int | None, _recorded("The turn, counted from 1.")] = None,
    agent: Annotated[str, typer.Option(help=options.AGENT_HELP)] = READER,
    network: options.Network = None,
    as_json: options.AsJson = False,
) -> None:
    """Ask an agent about a position: its legal moves, best first."""
    from training.advice.advise import advise
    from training.advice.text import LEGEND, describe_moves

    settings = options.arguments(context)
    settings["piles"] = [None if pile.strip() == "?" else pile for pile in piles or ()]
    advice = advise(**settings)
    if as_json:
        print(json_text(advice.to_dict()))
        return
    print(f"{advice.agent}, turn {advice.turn}, seat {advice.seat}, {advice.num_players} players\n")
    print(describe_moves(advice.moves))
    print("", *LEGEND, *advice.assumptions, sep="\n")
