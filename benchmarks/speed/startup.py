"""The time that a first start spends compiling."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import REPOSITORY, cpu_name, print_header, print_row

FIRST_STEP = """
import ten_chinese_env
env = ten_chinese_env.env()
env.reset(seed=0)
env.step(int(env.last()[0]["action_mask"].argmax()))
"""
COMMANDS = {
    "The first step of `env()`": ["-c", FIRST_STEP],
    "`train --deals 100`": ["-m", "training", "train", "--deals=100", "--out=run"],
    "`eval planner --deals 4`": ["-m", "training", "eval", "planner", "--deals=4"],
}


def seconds(checkout, arguments, cache):
    environment = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": cache}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start


def compiling_and_later(checkout, arguments):
    with tempfile.TemporaryDirectory() as cache:
        first, later = (seconds(checkout, arguments, cache) for _ in range(2))
    return first - later, later


def startup(beside: Path | None = None, rounds: int = 1) -> None:
    """The wall time of a first start, less that of a later one.

    With --beside, another checkout of this project takes turns with this one.
    """
    checkouts = [REPOSITORY, *filter(None, [beside])]
    print(f"{cpu_name()}, medians of {rounds} rounds; the other checkout in brackets\n")
    print_header("", "Compiling, s", "A later start, s", "Ratio of compiling")
    for name, arguments in COMMANDS.items():
        timings = [
            [compiling_and_later(checkout.resolve(), arguments) for checkout in checkouts]
            for _ in range(rounds)
        ]
        cells = []
        for part in range(2):
            ours, *theirs = (
                statistics.median(times[part] for times in of_checkout)
                for of_checkout in zip(*timings, strict=True)
            )
            cells.append(f"{ours:.1f}" + "".join(f" ({each:.1f})" for each in theirs))
        ratio = statistics.median(found[0][0] / found[-1][0] for found in timings)
        cells.append(f"{ratio:.0%}" if beside else "")
        print_row(name, *cells)
