"""What the estimators save in games and time, the time to ±0.1, and memory at ten times the deals.

python benchmarks/estimators.py [--other CHECKPOINT ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from common import cpu_name

import training

PLAYERS = (2, 3, 4)
PRECISION = 0.1
EVAL = "import sys; from training.cli import main; main(['eval', *sys.argv[1:], '--json'])"
# A process's peak memory starts from its parent's, so a small one stands in between.
WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def trained(players, deals, folder):
    config = training.TrainConfig(
        players=players,
        deals=deals,
        threads=1,
        out=Path(folder, f"{players}p"),
        snapshots=0,
    )
    return str(training.train(config))


def cost(against, players, estimator, deals):
    """The result, and the CPU seconds that a game took."""
    training.evaluate("pretrained", against, num_players=players, estimator=estimator, deals=8)
    start = time.process_time()
    result = training.evaluate(
        "pretrained", against, num_players=players, estimator=estimator, deals=deals
    )
    return result, (time.process_time() - start) / result.games


def savings(others, deals):
    """A plain game costs what a duplicate one does, so only the two others need to be run."""
    torch.set_num_threads(1)
    print(
        f"| Players | `pretrained` against | Margin | Plain games for ±{PRECISION} "
        "| `duplicate`: fewer games | `corrected`: fewer games | `corrected`: less time |"
    )
    print("|--:|---|--:|--:|--:|--:|--:|")
    for players in PLAYERS:
        for label, against in (("`greedy`", "greedy"), ("a second network", others[players])):
            duplicate, plain_seconds = cost(against, players, "duplicate", deals)
            corrected, seconds = cost(against, players, "corrected", deals)
            needed = corrected.plain_games * (corrected.margin_ci95 / PRECISION) ** 2
            saving = corrected.plain_games / corrected.games
            print(
                f"| {players} | {label} | {corrected.margin:+.2f} ± {corrected.margin_ci95:.2f} "
                f"| {round(needed, -3):,.0f} | {duplicate.plain_games / duplicate.games:.1f}× "
                f"| {saving:.1f}× | {saving * plain_seconds / seconds:.1f}× |",
                flush=True,
            )


def whole_commands(other):
    """Each in a fresh process on all cores, so that starting up is counted."""
    print("| `eval pretrained` | Games | Interval | Wall s | CPU s | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for label, arguments in (
        (f"a second network, `--precision {PRECISION}`", (other, "--precision", str(PRECISION))),
        ("`greedy`, `--deals 4096`", ("greedy", "--deals", "4096")),
        ("`greedy`, `--deals 40960`", ("greedy", "--deals", "40960")),
    ):
        start = time.perf_counter()
        command = [sys.executable, "-c", EVAL, "pretrained", "--against", *arguments]
        output = subprocess.check_output([sys.executable, "-c", WATCH, *command], text=True)
        report, usage = output.rstrip().rsplit("\n", 1)
        result, (seconds, peak) = json.loads(report), map(float, usage.split())
        megabytes = peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)
        print(
            f"| against {label} | {result['games']:,} | ±{result['margin_ci95']:.2f} "
            f"| {time.perf_counter() - start:.1f} | {seconds:.1f} "
            f"| {megabytes:.0f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["savings", "commands"])
    parser.add_argument(
        "--other", nargs="+", help="second networks: one, or for 2, 3 and 4 players"
    )
    parser.add_argument("--train-deals", type=int, default=30_000, help="where none is given")
    parser.add_argument("--deals", type=int, default=2000)
    options = parser.parse_args()
    if options.other and len(options.other) not in (1, len(PLAYERS)):
        parser.error("--other takes one checkpoint or three")
    with tempfile.TemporaryDirectory() as folder:
        needed = PLAYERS[:1] if options.part == "commands" else PLAYERS
        files = options.other or [trained(n, options.train_deals, folder) for n in needed]
        others = dict(zip(PLAYERS, files * len(PLAYERS), strict=False))
        origin = ", ".join(options.other or [f"trained for {options.train_deals:,} deals"])
        print(f"{cpu_name()}, {os.cpu_count()} cores. The second network: {origin}.\n")
        if options.part != "commands":
            savings(others, options.deals)
            print()
        if options.part != "savings":
            whole_commands(others[2])


if __name__ == "__main__":
    main()
