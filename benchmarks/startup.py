"""The time that a first start spends compiling: its wall time less that of a later start.

    git worktree add ../before 44ccf20
    python benchmarks/startup.py --beside ../before

With --beside, another checkout of this project takes turns with this one.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import cpu_name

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


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--beside", type=Path, help="another checkout to compare with")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = [Path(__file__).parents[1], *filter(None, [options.beside])]
    print(f"{cpu_name()}, medians of {options.rounds} rounds; the other checkout in brackets\n")
    print("| | Compiling, s | A later start, s | Ratio of compiling |\n|---|--:|--:|--:|")
    for name, arguments in COMMANDS.items():
        rounds = [
            [compiling_and_later(checkout.resolve(), arguments) for checkout in checkouts]
            for _ in range(options.rounds)
        ]
        cells = []
        for part in range(2):
            ours, *theirs = (
                statistics.median(times[part] for times in of_checkout)
                for of_checkout in zip(*rounds, strict=True)
            )
            cells.append(f"{ours:.1f}" + "".join(f" ({each:.1f})" for each in theirs))
        ratio = statistics.median(found[0][0] / found[-1][0] for found in rounds)
        cells.append(f"{ratio:.0%}" if options.beside else "")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
