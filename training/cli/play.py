"""`chinese-ten play`."""

import contextlib
import sys
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from training.cli import options


def _browser(help_text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel="In the browser", **limits)


def command(
    agents: Annotated[
        list[str] | None,
        typer.Argument(help=f"Your opponents; pretrained by default. {options.AGENT_HELP}"),
    ] = None,
    terminal: Annotated[bool, typer.Option("--terminal", help="Play here, as text.")] = False,
    players: options.Players = 2,
    seat: Annotated[int | None, typer.Option(help="Your seat, from 0; drawn by default.")] = None,
    rules: options.RulesName = "standard",
    capture: options.Capture = "choose",
    adviser: Annotated[
        str | None,
        typer.Option(help="Who gives hints; by default the first agent of your own, or reader."),
    ] = None,
    record: Annotated[Path | None, typer.Option(help="Add finished deals to this file.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Play the same deals again.")] = None,
    network: options.Network = None,
    match_deals: options.MatchDeals = None,
    match_target: options.MatchTarget = None,
    match_by: options.MatchBy = None,
    opened: Annotated[Path | None, _browser("Study this record, of any size.", "--open")] = None,
    port: Annotated[int | None, _browser("8010 if free, by default.", min=0, max=65535)] = None,
    no_browser: Annotated[bool, _browser("Only print the address.", "--no-browser")] = False,
) -> None:
    """Play against agents, in the browser or in the terminal."""
    import webbrowser

    from ten_chinese_env.support.checks import require
    from training.play.lobby import Lobby
    from training.play.sitting import Terms
    from training.play.terminal import play_in_terminal

    if terminal and opened:
        raise ValueError("--open needs the browser; in a terminal, use chinese-ten replay")
    if not terminal:
        for module in ("fastapi", "uvicorn"):
            require(module, "play")
    terms = options.match_terms(match_deals, match_target, match_by)
    lobby = Lobby(
        agents or (),
        num_players=players,
        seat=seat,
        rules=rules,
        capture=capture,
        match=Terms(**terms) if terms else None,
        adviser=adviser,
        seed=seed,
        record=record,
        network=network,
    )
    if terminal:
        play_in_terminal(lobby)
        return

    from training.play.server import Server

    print("Setting the table.", file=sys.stderr)
    fragment = f"#game={lobby.keep_file(opened)}" if opened else ""
    server = Server(lobby, port)
    address = server.address + fragment
    print(address, flush=True)
    print("The table is open at this address. Ctrl-C closes it.", file=sys.stderr)
    if not no_browser:
        # A text browser would keep this call, and so the server, waiting.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        server.run()
