"""Times the table of workloads: at two sizes, and beside another checkout."""

import contextlib
import ctypes
import gc
import multiprocessing
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.common import (
    REPOSITORY,
    pin_to_one_core,
    print_header,
    print_row,
    rounded,
    use_checkout,
)
from benchmarks.speed.jobs import METER
from benchmarks.speed.workloads import GROUPS, WORKLOADS, Workload

# Ten times the work may take up to this many times the time or memory, which allows for caches.
MOST_GROWTH = 15
MEMORY_NOISE = 2  # MB
SHORTEST_RUN = 0.1  # CPU seconds
LONGEST_COMPARISON = 20  # CPU seconds, after which a workload gets no more than three rounds


class Run(NamedTuple):
    rate: float  # units of work a CPU second
    seconds: float
    megabytes: float  # the peak that a call adds to its process, or that of a whole command


Runs = dict[str, tuple[list[Run], list[Run]]]  # each workload's, at the small and the large size


def measure(name: str, size: int) -> Run:
    """A job that is too brief to time runs again, which also leaves out touching new memory."""
    gc.collect()
    with contextlib.suppress(OSError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # Otherwise a job reuses earlier jobs' memory.

    def timed() -> tuple[int, float]:
        METER.start()
        with warnings.catch_warnings(action="ignore"):
            return WORKLOADS[name].job(size), METER.seconds()

    first, megabytes, end = timed(), METER.megabytes(), time.process_time() + SHORTEST_RUN
    runs = [first if first[1] >= SHORTEST_RUN else timed()]
    while first[1] < SHORTEST_RUN and time.process_time() < end:
        runs.append(timed())
    units, seconds = map(sum, zip(*runs, strict=True))
    return Run(units / seconds, seconds / len(runs), megabytes)


@contextlib.contextmanager
def worker(checkout: Path) -> Iterator[Callable[[Workload, int], Run]]:
    """Gives a function that measures a workload, in a process that imports from `checkout`."""
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, use_checkout, (checkout.resolve(), folder)) as pool,
    ):
        yield lambda workload, size: pool.submit(measure, workload.name, size).result()


def ratio(runs: list[Run], others: list[Run]) -> float:
    """How many times as quick the first are: the median of rounds in which both took turns."""
    return median(run.rate / other.rate for run, other in zip(runs, others, strict=True))


def features(rounds: int = 3, only: str = "") -> None:
    """Time and memory of every feature, at a small size and at ten times that, on one core.

    Memory is the peak that a call adds to its process, or that of a whole command, and is read from
    Linux's /proc. --only picks the workloads whose name or group holds a text.
    """
    print(f"{pin_to_one_core()}; medians of {rounds} rounds, or one run of the slowest groups")
    outgrowing, failed = [], []
    with worker(REPOSITORY) as run:
        for group, (workloads, once) in GROUPS.items():
            if chosen := [each for each in workloads if only in group or only in each.name]:
                runs = _at_both_sizes(run, chosen, 1 if once else rounds)
                failed += [each.name for each in chosen if each.name not in runs]
                outgrowing += _print_group(group, runs)
    print(f"\nTime or memory grows faster than the work in: {'; '.join(outgrowing) or 'none'}")
    if failed:
        sys.exit(f"these workloads failed: {'; '.join(failed)}")


def _at_both_sizes(
    run: Callable[[Workload, int], Run], workloads: list[Workload], rounds: int
) -> Runs:
    """A workload that fails is reported and left out, so that the others still get their turn."""
    runs: Runs = {each.name: ([], []) for each in workloads}
    for turn in range(rounds):
        for name, (small, large) in list(runs.items()):
            each = WORKLOADS[name]
            try:
                if turn == 0 and not each.is_command:
                    run(each, each.size if each.grows else 2)  # This loads kernels and weights.
                small.append(run(each, each.size))
                large.append(run(each, 10 * each.size) if each.grows else small[-1])
            except Exception as error:
                print(f"{name}: {error!r}", file=sys.stderr)
                del runs[name]
    return runs


def _print_group(group: str, runs: Runs) -> list[str]:
    """Return the names of the workloads whose time or memory grows faster than their work."""
    titles = "Size", "CPU seconds", "MB", "Ten times the work takes", "A second", "Times its peer"
    print()
    print_header(group, *titles)
    outgrowing = []
    for name, (small, large) in runs.items():
        each = WORKLOADS[name]
        sizes = [small, large] if each.grows else [small]
        seconds = [median(run.seconds for run in found) for found in sizes]
        memory = [median(run.megabytes for run in found) for found in sizes]
        growth = 10 * ratio(small, large)
        if growth > MOST_GROWTH or memory[-1] > MOST_GROWTH * max(memory[0], MEMORY_NOISE):
            outgrowing.append(each.name)
        print_row(
            each.name,
            "; ".join(f"{each.size * 10**step:,}" for step in range(len(sizes))),
            "; ".join(map(rounded, seconds)),
            "; ".join(f"{megabytes:.0f}" for megabytes in memory),
            f"{growth:.1f}" if each.grows else "",
            f"{rounded(median(run.rate for run in large))} {each.unit}",
            rounded(ratio(large, runs[each.peer][1])) if each.peer in runs else "",
        )
    return outgrowing


def comparison(beside: Path | None = None, rounds: int = 9, only: str = "") -> None:
    """The most used calls beside those of another checkout, which takes turns on the same core.

    --only picks the workloads whose name holds a text, from all that the other checkout can run.
    """
    if beside is None:
        print("--beside names the checkout to compare with")
        return
    if not (beside / "ten_chinese_env").is_dir():
        sys.exit(f"{beside} is not a checkout of this project")
    print(f"{pin_to_one_core()}; medians of the rounds\n")
    print_header("A CPU second", "Here", "Beside", "Ratio", "Lowest", "Highest", "Rounds")
    with worker(REPOSITORY) as here, worker(beside) as there:
        for each in WORKLOADS.values():
            if each.is_command or not (only in each.name if only else each.compared):
                continue
            for run in (here, there) if each.grows else ():  # The others are too slow to warm up.
                run(each, each.size)
            ours, theirs = [], []
            while len(ours) < rounds:
                ours.append(here(each, each.size))
                theirs.append(there(each, each.size))
                if len(ours) >= 3 and sum(run.seconds for run in theirs) > LONGEST_COMPARISON:
                    break
            rates = (rounded(median(run.rate for run in runs)) for runs in (ours, theirs))
            ratios = [our.rate / their.rate for our, their in zip(ours, theirs, strict=True)]
            figures = (f"{pick(ratios):.2f}" for pick in (median, min, max))
            print_row(f"{each.name}, {each.unit}", *rates, *figures, len(ours))
