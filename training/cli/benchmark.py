"""`chinese-ten benchmark`."""

import collections
import os
import re
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from training.benchmarking.protocol import GAMES
from training.cli import options
from training.evaluation.interrupts import interrupt


def command(
    agents: Annotated[
        list[str] | None,
        typer.Argument(
            help=f"Finished run folders, {options.AGENT_HELP} "
            "Write NAME=AGENT to name a method, once for each of its runs.",
            show_default=False,
        ),
    ] = None,
    train: Annotated[
        list[str] | None,
        typer.Option(
            help="A training command, or NAME=COMMAND; repeat it for several. It is given "
            "--rules, --capture, --seed, --decisions and --out."
        ),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="A fifth of the budget, which takes minutes.")
    ] = False,
    game: Annotated[
        list[str] | None,
        typer.Option(help=f"One of {', '.join(GAMES)}; repeat it for several.", show_default="all"),
    ] = None,
    network: Annotated[
        list[str] | None,
        typer.Option(help="module:Class or NAME=module:Class, for a network of your own."),
    ] = None,
    load: Annotated[
        list[str] | None,
        typer.Option(
            help="module:function or NAME=module:function, which makes an agent of a file that "
            "is not a checkpoint."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The folder for the runs, the table, the plot and the JSON.")
    ] = Path("benchmark"),
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Benchmark a training command or finished agents, beside the reference methods."""
    import training

    track, last = "quick" if quick else "standard", ""
    commands = dict(_named_command(text) for text in train or [])
    if len(commands) < len(train or []):
        raise ValueError("two commands have the same name; write each as --train NAME=COMMAND")
    stopped = f"interrupted; the same command goes on from the work that is kept in {out}"
    # A request to end is taken as Ctrl-C, which also ends the commands that are running.
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        with options.reporting(as_json, stopped) as show:

            def progress(done: float, total: int, doing: str) -> None:
                nonlocal last
                line = f"{min(int(done) + 1, total)}/{total}: {doing}"
                show(None, line, completed=done, total=total)
                if doing != last and not sys.stderr.isatty():  # A log file shows no bar.
                    print(line, file=sys.stderr, flush=True)
                last = doing

            result = training.benchmark(
                _named_agents(agents or []),
                train=commands,
                track=track,
                games=game,
                network=options.by_name("--network", "module:Class", network),
                load=options.by_name("--load", "module:function", load),
                out=out,
                progress=progress,
                threads=threads,
            )
            show(result)
    finally:
        signal.signal(signal.SIGTERM, previous)
    if result.runs and not as_json:
        print(f"Files: {out / track}")
    if result.problems:
        raise typer.Exit(1)


def _split_name(text: str) -> tuple[str | None, str]:
    named = re.fullmatch(r"([\w.+-]+)=(.*)", text, re.DOTALL)
    return (named[1], named[2]) if named and not os.path.exists(text) else (None, text)


def _named_command(text: str) -> tuple[str, str]:
    """A command without a name is called after its script, if it has one."""
    name, words = _split_name(text)
    scripts = re.findall(r"([\w.+-]+)\.py\b", words)
    return name or (scripts[0] if scripts else "yours"), words


def _named_agents(texts: list[str]) -> dict[Any, list[str]]:
    by_name = collections.defaultdict(list)
    for name, agent in map(_split_name, texts):
        by_name[name].append(agent)
    return by_name
