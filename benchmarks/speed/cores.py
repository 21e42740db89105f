"""What a second core gains, in training and elsewhere."""

import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ten_chinese_env
import training
from benchmarks.common import cpu_name, margin_of, print_header, print_row

TRAIN = ["-m", "training", "train"]
ONE_THREAD = [*TRAIN, "--threads", "1"]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
SETUPS = {
    "One process, one thread": [ONE_THREAD],
    "One process, two threads (the default)": [[*TRAIN, "--threads", "2"]],
    "Two processes under `torchrun`": [[*TORCHRUN, "--master-port=29517", *TRAIN]],
    "The ceiling: two separate runs at once": [ONE_THREAD, ONE_THREAD],
}


def train(command, deals, run):
    """Train in a process of its own, and return its decisions a second."""
    subprocess.run(
        [sys.executable, *command, "--deals", str(deals), "--out", run],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        check=True,
        capture_output=True,
    )
    last = json.loads(Path(run, "log.jsonl").read_text().splitlines()[-1])
    return last["decisions"] / last["seconds"]


@functools.cache
def recorded_actions(games=8192, steps=500):
    batch, player = ten_chinese_env.BatchEnv(games, seed=0), ten_chinese_env.baseline("random", 0)
    step, actions = batch.reset(), []
    for _ in range(steps):
        actions.append(player.act(step.observation, step.action_mask))
        step = batch.step(actions[-1])
    return actions


def replay_actions(threads):
    """Only the steps are timed, because a player that chose the actions would use one thread."""
    actions = recorded_actions()
    batch = ten_chinese_env.BatchEnv(len(actions[0]), seed=0, threads=threads)
    batch.reset()
    for each in actions:
        batch.step(each)


THREADED = {
    "BatchEnv.step, 8,192 games": replay_actions,
    "eval pretrained": lambda n: training.evaluate("pretrained", deals=4096, threads=n),
    "eval search:256": lambda n: training.evaluate("search:256", deals=200, threads=n),
    "exploit reader, small deck": lambda n: training.exploit(
        "reader", rules="small", capture="best", threads=n
    ),
}


def speed_ups(speeds, base):
    """The median over the rounds, in each of which the set-ups took turns."""
    return statistics.median(a / b for a, b in zip(speeds, base, strict=True))


def beyond_two(speed_up):
    """The serial share that explains a speed-up on two cores (Karp and Flatt), and Amdahl's law."""
    serial = min(max(2 / speed_up - 1, 0), 1)
    estimates = (f"{1 / (serial + (1 - serial) / cores):.1f} on {cores}" for cores in (4, 8))
    return f"a serial share of {serial:.0%}, so an estimated {' and '.join(estimates)}"


def scaling(deals: int = 8000, rounds: int = 3, config: Path | None = None) -> None:
    """Training on two threads, or two torchrun workers, beside one thread."""
    print(f"{cpu_name()}, medians of {rounds} rounds\n")
    settings = ["--config", config] if config else []
    speeds, strengths = {name: [] for name in SETUPS}, dict.fromkeys(SETUPS, "")
    for turn, (name, commands) in itertools.product(range(rounds), SETUPS.items()):
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            runs = [Path(folder, str(number)) for number in range(len(commands))]
            whole = [[*command, *settings] for command in commands]
            speeds[name].append(sum(pool.map(train, whole, [deals // len(runs)] * len(runs), runs)))
            if len(runs) == 1 and turn == 0:
                result = training.evaluate(runs[0], deals=min(deals, 8000), seed=1)
                strengths[name] = margin_of(result)
    one, two, *_ = speeds.values()
    print_header("Set-up", "Decisions a second", "Speed-up", "Points over `greedy`")
    for name, found in speeds.items():
        speed, gain = statistics.median(found), speed_ups(found, one)
        print_row(name, f"{speed:,.0f}", f"{gain:.2f}", strengths[name])
    print(f"\nThreads: {beyond_two(speed_ups(two, one))}")


def threads(rounds: int = 3) -> None:
    """The speed-up on two threads of `BatchEnv`, evaluations and an audit."""
    print(f"{cpu_name()}, medians of {rounds} rounds\n")
    for name, job in THREADED.items():
        speeds = {1: [], 2: []}
        for _, count in itertools.product(range(1 + rounds), speeds):  # the first round compiles
            start = time.perf_counter()
            job(count)
            speeds[count].append(1 / (time.perf_counter() - start))
        gain = speed_ups(speeds[2][1:], speeds[1][1:])
        print(f"{name}: {gain:.2f} on two threads; {beyond_two(gain)}", flush=True)
