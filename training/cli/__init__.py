"""The `chinese-ten` command. Each module here parses and prints for one subcommand.

They import the rest of the project inside their `command`, which keeps `--help` quick.
"""

import codecs
import gc
import importlib
import os
import sys
import warnings
from typing import Any

import typer

COMMANDS = ("train", "eval", "tournament", "exploit", "benchmark", "advise", "play", "replay")
_ASCII_SPELLINGS = str.maketrans(
    {"±": "+/-", "−": "-", "…": "...", "♣": "C", "♦": "D", "♥": "H", "♠": "S"}
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Train, evaluate and play agents for Chinese Ten (撿紅點).",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        app.command(name)(importlib.import_module(f"{__name__}.{name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and exit. CHINESE_TEN_DEBUG=1 shows an error's traceback."""
    # torch's threads otherwise spin while they wait, which is ruinous on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # torch and numba load a million objects, which the collector would go through again and again.
    gc.set_threshold(50_000)
    codecs.register_error("chinese-ten", _spell_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="chinese-ten")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            build_app()(arguments, prog_name="chinese-ten")
    except Exception as error:
        if os.environ.get("CHINESE_TEN_DEBUG"):
            raise
        print(f"error: {_describe(error)}", file=sys.stderr)
        sys.exit(1)


def _spell_in_ascii(error: Any) -> tuple[str, int]:
    """What is printed in place of characters that a console's encoding lacks."""
    text = error.object[error.start : error.end].translate(_ASCII_SPELLINGS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError | ImportError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error} (CHINESE_TEN_DEBUG=1 shows where)"


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
