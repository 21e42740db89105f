"""`chinese-ten train`. Each field of TrainConfig becomes a flag."""

import contextlib
import errno
import inspect
import os
import sys
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from training.cli.options import Network
from training.trainer.config import TrainConfig
from training.trainer.stopping import Interrupted, is_closed_output


def command(
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of settings; flags go over it.")
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(help="Go on with the run in this folder; a budget extends it.")
    ] = None,
    network: Network = None,
    loss: Annotated[
        str | None, typer.Option(help="module:function, a loss of your own in place of PPO's.")
    ] = None,
    **flags: Any,
) -> None:
    """Train an agent by self-play, and write final.safetensors in its folder."""
    settings = {name: value for name, value in flags.items() if value not in (None, [])}
    if config and resume:
        raise ValueError("--resume takes the run's own config.toml, so it cannot go with --config")
    if not resume:
        chosen = TrainConfig.load(config, **settings) if config else TrainConfig(**settings)

    from training.trainer import trainer
    from training.trainer.hardware import worker_rank

    leader = worker_rank() == 0
    try:
        with _live_view() if leader else contextlib.nullcontext() as show:
            if resume:
                final = trainer.resume(
                    resume, network=network, loss=loss, progress=show, **settings
                )
            else:
                final = trainer.train(chosen, network=network, loss=loss, progress=show)
    except Interrupted as stop:
        if leader:
            with _unless_closed(sys.stderr):
                print(stop, file=sys.stderr)
        raise typer.Exit(128 + stop.number) from None
    if leader:
        with _unless_closed(sys.stdout):
            print(final)


@contextlib.contextmanager
def _unless_closed(stream: TextIO) -> Iterator[None]:
    """Ignore a closed stream while printing the last messages. The run is saved by then."""
    try:
        yield
        stream.flush()
    except OSError as error:
        if not is_closed_output(error):
            raise
        with open(os.devnull, "wb") as nowhere:  # or Python would fail to flush it again at exit
            os.dup2(nowhere.fileno(), stream.fileno())


@contextlib.contextmanager
def _live_view() -> Iterator[Callable[[dict[str, Any]], None]]:
    """Show a line for each evaluation, and on a terminal also a progress bar."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    class RaisingConsole(Console):
        def on_broken_pipe(self) -> None:
            """rich would exit, and the run would not be saved."""
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))

    console = RaisingConsole(stderr=True, highlight=False, markup=False, soft_wrap=True)
    columns = (BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), "{task.description}")
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("starting", total=1)

    def show(entry: dict[str, Any]) -> None:
        speed = f"{entry['decisions_per_second'] or 0:,.0f} decisions/s"
        state = f"{entry['deals']:,} deals, {speed}, entropy {entry.get('entropy') or 0:.2f}"
        bar.update(task, completed=entry["progress"], description=state)
        for name, result in entry.get("evaluation", {}).items():
            interval = "" if result["margin_ci95"] is None else f" ± {result['margin_ci95']:.2f}"
            figure, ci95 = result.get("exploitability"), result.get("exploitability_ci95")
            audit = "" if figure is None else f"; merged exploitability {figure:.3f}"
            audit += f" ± {ci95:.3f}" if ci95 else ""
            console.print(
                f"{entry['deals']:>11,} deals {entry['seconds']:>6.0f} s  "
                f"{result['margin']:+6.2f}{interval} points {name}{audit}"
            )

    stderr = sys.stderr  # the bar puts another in its place while it runs
    bar.start()
    try:
        yield show
    finally:
        with _unless_closed(stderr):
            bar.stop()


def _flag(name: str) -> inspect.Parameter:
    """A flag whose default is None, so that the config can tell what was not given."""
    field = TrainConfig.model_fields[name]
    origin, arguments = typing.get_origin(field.annotation), typing.get_args(field.annotation)
    kind: Any = field.annotation
    text, default = str(field.description), field.default
    if origin is tuple:
        kind = list[int] if arguments[0] is int else list[str]
        text, default = f"{text} Repeat for several.", default[0] or "standard" if default else None
    elif origin is typing.Literal:
        kind, text = str, f"{text} One of {', '.join(arguments)}."
    shown = False if default is None else str(default)
    option = typer.Option(f"--{name.replace('_', '-')}", help=text, show_default=shown)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


_fixed = list(inspect.signature(command).parameters.values())[:-1]
_signature = inspect.Signature([*_fixed, *map(_flag, TrainConfig.model_fields)])
vars(command)["__signature__"] = _signature
command.__annotations__ = {name: each.annotation for name, each in _signature.parameters.items()}
