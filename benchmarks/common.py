"""What the benchmarks share: their command line, timing, memory, and Markdown tables."""

import contextlib
import os
import platform
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil
import typer

Work = Callable[[], int]
"""Does a little work, a few milliseconds' worth or more, and returns how many units it did."""

REPOSITORY = Path(__file__).parents[1]
CHINESE_TEN = [sys.executable, "-m", "training"]
_THIS_COMMAND = [sys.executable, *sys.orig_argv[1:]]
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def run_parts(summary: str, *parts: Callable[..., None], compares: str = "") -> None:
    """Run the part that the command line names, or else every part in a process of its own.

    A part's keyword arguments are its options. The part that `compares` names has the option
    `--beside`, which may also be given to the whole command.
    """
    app = typer.Typer(help=summary, add_completion=False, pretty_exceptions_enable=False)
    names = [part.__name__.replace("_", "-") for part in parts]
    for name, part in zip(names, parts, strict=True):
        app.command(name)(part)

    beside_option = typer.Option(None, help="Another checkout to time.", hidden=not compares)

    @app.callback(invoke_without_command=True)
    def run_all(context: typer.Context, beside: Path | None = beside_option) -> None:
        context.default_map = {compares: {"beside": beside}}
        if context.invoked_subcommand is None:
            failed = []
            for name in names:
                print(f"\n## {name}\n", flush=True)
                start = time.perf_counter()
                if subprocess.call([*_THIS_COMMAND, name]):
                    failed.append(name)
                print(f"\n(`{name}` took {time.perf_counter() - start:.0f} s)", flush=True)
            sys.exit(f"these parts failed: {', '.join(failed)}" if failed else None)

    app()


def pin_to_one_core() -> str:
    """Keep this command on one core, and describe the set-up.

    NumPy, torch and JAX size their thread pools when they are imported. So the first call runs the
    whole command again in a pinned process, and exits when that does.
    """
    can_pin = hasattr(os, "sched_setaffinity")
    is_pinned = not can_pin or len(os.sched_getaffinity(0)) == 1
    if not (is_pinned and _ONE_THREAD.items() <= os.environ.items()):
        if can_pin:
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        sys.exit(subprocess.call(_THIS_COMMAND, env=os.environ | _ONE_THREAD))
    return f"{cpu_name()}, {'one pinned core' if can_pin else 'one thread, not pinned'}"


def use_checkout(checkout: Path, folder: str) -> None:
    """Make a new process and its commands import the project from `checkout`, and work in `folder`.

    It is here because this module imports nothing of the project.
    """
    sys.path.insert(0, str(checkout))
    os.environ["PYTHONPATH"] = str(checkout)
    os.chdir(folder)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    if info.exists():
        for line in info.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def rate(work: Work, seconds: float) -> float:
    """Units of work per CPU second of this process, over about that many CPU seconds."""
    units, start = 0, time.process_time()
    while (spent := time.process_time() - start) < seconds or not units:
        units += work()
    return units / spent


def compare(works: Mapping[str, Work], seconds: float = 1.0, rounds: int = 5) -> dict[str, float]:
    """The median rate of each work, given `seconds` of CPU each after one call to warm up.

    The works take turns, so that a machine whose speed drifts treats them all alike.
    """
    for work in works.values():
        work()
    rates: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            rates[name].append(rate(work, seconds / rounds))
    return {name: statistics.median(found) for name, found in rates.items()}


def resident_bytes(pid: int | None = None) -> int:
    """The memory that a process holds now; by default this one."""
    return psutil.Process(pid).memory_info().rss


@contextlib.contextmanager
def watching_memory(pid: int | None = None) -> Iterator[Callable[[], float]]:
    """Gives a function that returns a process's peak memory so far in MB, sampled every 10 ms."""
    peak, done = resident_bytes(pid), threading.Event()

    def watch() -> None:
        nonlocal peak
        with contextlib.suppress(psutil.NoSuchProcess):
            while not done.wait(0.01):
                peak = max(peak, resident_bytes(pid))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak / 1e6
    finally:
        done.set()


def print_header(*titles: object) -> None:
    """Start a Markdown table whose first column is text, and whose others are figures."""
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def rounded(number: float) -> str:
    """A positive number to three significant digits, without an exponent."""
    return f"{float(f'{number:.3g}'):,.10g}"


def margin_of(result: Any) -> str:
    """A result's margin in points, with its 95% interval."""
    return f"{result.margin:+.2f} ± {result.margin_ci95:.2f}".replace("-", "−")
