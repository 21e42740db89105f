"""Train several methods for the same CPU time, and compare them in one table and one plot.

    python benchmarks/methods.py                               # everything: about 4 CPU hours
    python benchmarks/methods.py --games small --methods ppo nfsp --seconds 60
    python benchmarks/methods.py --add "mine=python mine.py" --network mine=mine:Net

An added command gets --rules, --capture, --seed, --seconds and --out, as the examples do, and must
write checkpoints into --out with `training.save_checkpoint`. Finished runs and measurements are
kept, so the same command goes on after an interruption, and a new method costs only its own runs.
"""

import argparse
import json
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

import training
from ten_chinese_env.support.files import atomic_file, write_atomically
from training.evaluation.display import points
from training.evaluation.statistics import half_width
from training.networks.checkpoints import read_metadata

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
METHODS = {
    "ours": [
        *("python", "-m", "training", "train", "--threads=1", "--device=cpu", "--group=ours"),
        "--eval-openings=0",  # the other methods spend none of their time on audits either
    ],
    "ppo": ["python", str(EXAMPLES / "ppo.py")],
    "mmd": ["python", str(EXAMPLES / "ppo.py"), "--mmd"],
    "dmc": ["python", str(EXAMPLES / "dmc.py")],
    "nfsp": ["python", str(EXAMPLES / "nfsp.py")],
}
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}


class Game(NamedTuple):
    rules: str
    capture: str
    measure: str
    points: int  # how many of a run's checkpoints are measured


GAMES = {
    "tiny": Game("tiny", "best", "exploitability", 5),
    "small": Game("small", "best", "exploitability", 5),
    "medium": Game("medium", "best", "exploitability", 1),  # an audit takes minutes
    "full": Game("standard", "choose", "margin against pretrained", 5),
}
Curves = dict[tuple[str, str], np.ndarray]  # by game and method: [seed, point, DEALS to FIGURE]
DEALS, SECONDS, FIGURE = range(3)


def measure(game: str, deals: int, seed: int, network: str | None, checkpoints: list[str]) -> None:
    """Write each checkpoint's figure beside it. Each seed is evaluated on deals of its own."""
    table = {"rules": GAMES[game].rules, "capture": GAMES[game].capture}
    for checkpoint in checkpoints:
        agent = training.load_agent(checkpoint, seed=seed, network=network)
        if GAMES[game].measure == "exploitability":
            figure = training.exploitability(agent, **table).exploitability
        else:
            figure = training.evaluate(agent, "pretrained", deals=deals, seed=seed, **table).margin
        write_atomically(figure_file(Path(checkpoint), game, deals), json.dumps(figure))


def figure_file(checkpoint: Path, game: str, deals: int) -> Path:
    exact = GAMES[game].measure == "exploitability"
    return checkpoint.with_suffix(".exploitability.json" if exact else f".margin-{deals}.json")


def spaced_checkpoints(folder: Path, count: int) -> list[Path]:
    """`count` checkpoints spread over a run, ending with its last. A short run repeats some."""
    # Our trainer's `best` was picked by its results, so it is no point of the curve.
    files = sorted(set(folder.rglob("*.safetensors")) - {folder / "best.safetensors"})
    by_deals = {read_metadata(file).made.deals: file for file in files}
    if not by_deals:
        raise RuntimeError(f"the run wrote no checkpoint (*.safetensors) in {folder}")
    ordered = [by_deals[deals] for deals in sorted(by_deals)]
    return [ordered[math.ceil(len(ordered) * (k + 1) / count) - 1] for k in range(count)]


class Bench:
    """Each run and each measurement is a process of its own, with one thread."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.stopping = options, threading.Event()

    def curve(self, game: str, method: str, seed: int) -> list[list[float]]:
        """Train and measure whatever is missing of one run."""
        options, curve = self.options, []
        folder = options.out / game / method / f"seed-{seed}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        log, finished = folder.with_suffix(".log"), folder / "command.json"
        command = options.commands[method]
        identity = json.dumps([part.replace(str(EXAMPLES), "examples") for part in command])
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)  # the remains of an interrupted run
            flags = {"rules": GAMES[game].rules, "capture": GAMES[game].capture, "seed": seed}
            flags |= {"seconds": options.seconds, "out": folder}
            self._call([*command, *(f"--{name}={value}" for name, value in flags.items())], log)
            spaced_checkpoints(folder, 1)
            write_atomically(finished, identity)
        elif finished.read_text() != identity:
            raise RuntimeError(f"{folder} was made by another command; give the method a new name")
        checkpoints = spaced_checkpoints(folder, GAMES[game].points)
        files = {each: figure_file(each, game, options.deals) for each in checkpoints}
        if missing := [str(each) for each, file in files.items() if not file.exists()]:
            task = [game, options.deals, seed, options.network.get(method), missing]
            self._call(["python", __file__, "--measure", json.dumps(task)], log)
        for checkpoint in checkpoints:
            made, figure = read_metadata(checkpoint).made, json.loads(files[checkpoint].read_text())
            curve.append([made.deals, made.cpu_seconds or made.seconds, figure])
        print(f"{game}, {method}, seed {seed}: {curve[-1][FIGURE]:.3f}", file=sys.stderr)
        return curve

    def _call(self, command: list[str], log: Path) -> None:
        if self.stopping.is_set():
            raise RuntimeError("stopped")
        command = [sys.executable if command[0] == "python" else command[0], *command[1:]]
        with log.open("ab") as file:
            environment = os.environ | ONE_THREAD
            with subprocess.Popen(command, stdout=file, stderr=file, env=environment) as process:
                while process.poll() is None:
                    if self.stopping.wait(0.1):
                        process.kill()
        if process.returncode:
            last = "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
            raise RuntimeError(f"{shlex.join(command)} failed: {last}\nIts output is in {log}")

    def curves(self) -> Curves:
        options = self.options
        with ThreadPoolExecutor(options.cores) as pool:
            try:
                runs = {
                    (game, method): [
                        pool.submit(self.curve, game, method, seed) for seed in range(options.seeds)
                    ]
                    for game in options.games
                    for method in options.methods
                }
                return {key: np.array([run.result() for run in each]) for key, each in runs.items()}
            finally:
                self.stopping.set()
                pool.shutdown(cancel_futures=True)


def over_seeds(figures: np.ndarray) -> tuple[Any, Any]:
    """The mean along the first axis, and the half-width of Student's 95% interval."""
    mean, seeds = figures.mean(0), len(figures)
    if seeds < 2:
        return mean, mean * math.nan
    return mean, figures.std(0, ddof=1) * half_width(1 / seeds, seeds - 1)


def markdown(curves: Curves, games: list[str], methods: list[str]) -> str:
    rows = [["Method", *(f"`{game}`: {GAMES[game].measure}" for game in games), "CPU s a run"]]
    rows.append(["---", *["--:"] * (len(games) + 1)])
    for method in methods:
        last = np.array([curves[game, method][:, -1] for game in games])
        cells = [points(*over_seeds(each[:, FIGURE]), digits=3) for each in last]
        rows.append([method, *cells, f"{last[..., SECONDS].mean():.0f}"])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    seeds = len(curves[games[0], methods[0]])
    return f"{table}\nPoints a deal. Seeds: {seeds}; ± gives a 95% interval over them.\n"


def plot(curves: Curves, games: list[str], methods: list[str], folder: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    figure = Figure(figsize=(1 + 4 * len(games), 4), layout="constrained")
    for game, axes in zip(games, figure.subplots(1, len(games), squeeze=False)[0], strict=True):
        for index, method in enumerate(methods):
            deals = curves[game, method][..., DEALS].mean(0)
            mean, ci95 = over_seeds(curves[game, method][..., FIGURE])
            axes.plot(deals, mean, ".-", color=f"C{index}", label=method)
            axes.fill_between(deals, mean - ci95, mean + ci95, color=f"C{index}", alpha=0.2, lw=2)
        axes.set(title=game, xlim=(0, None), xlabel="deals of training")
        axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter=EngFormatter())
        axes.set_ylabel(f"{GAMES[game].measure} (points)")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    for kind in ("png", "pdf"):
        with atomic_file(folder / f"methods.{kind}") as file:
            figure.savefig(file, format=kind)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    def named(text: str) -> tuple[str, str]:
        if not (found := re.fullmatch(r"([^\W_][\w-]*)=(.*\S.*)", text)):
            raise argparse.ArgumentTypeError(f"expected NAME=VALUE with a plain name, not {text!r}")
        return found[1], found[2]

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--games", nargs="+", choices=GAMES, default=["small", "medium", "full"])
    add("--methods", nargs="+", help=f"of {', '.join(METHODS)} and those added; by default all")
    add("--add", type=named, action="append", default=[], metavar="NAME=COMMAND")
    add("--network", type=named, action="append", default=[], metavar="NAME=MODULE:CLASS")
    add("--seconds", type=float, default=180, help="of CPU time for each run (180)")
    add("--seeds", type=int, default=3)
    add("--deals", type=int, default=5000, help="of each evaluation in the full game (5000)")
    add("--cores", type=int, default=1, help="runs at once; `ours` needs a free core for each")
    add("--out", type=Path, default=Path("runs/methods"))
    options = parser.parse_args(arguments)
    options.commands = METHODS | {name: shlex.split(command) for name, command in options.add}
    options.methods = list(dict.fromkeys(options.methods or options.commands))
    options.games, options.network = list(dict.fromkeys(options.games)), dict(options.network)
    if unknown := {*options.methods, *options.network} - options.commands.keys():
        parser.error(f"unknown method {min(unknown)}; there are {', '.join(options.commands)}")
    for name in ("seconds", "seeds", "deals", "cores"):
        if not 0 < getattr(options, name) < math.inf:
            parser.error(f"--{name} must be above 0")
    options.out /= f"{options.seconds:g}s"
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        with FileLock(options.out / "lock", timeout=0):
            curves = Bench(options).curves()
    except Timeout:
        sys.exit(f"another comparison is running in {options.out}")
    except (RuntimeError, ValueError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command goes on from here")
    table = markdown(curves, options.games, options.methods)
    write_atomically(options.out / "methods.md", table)
    plot(curves, options.games, options.methods, options.out)
    print(f"{table}The table and the plot are in {options.out}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(*json.loads(sys.argv[2]))
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        main()
