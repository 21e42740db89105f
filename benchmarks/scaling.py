"""Training on two threads, or two torchrun workers, beside one thread: speed, and what is learned.

With --threads, the same speed-up for `BatchEnv`, evaluations and an audit.
With --own-loss, the CPU time a deal with a loss of one's own, beside the default's.
"""

import argparse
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

from common import cpu_name

import ten_chinese_env
import training
from training.networks.checkpoints import read_metadata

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
    """Decisions a second."""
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
    """The steps alone, as a player that chose the actions would run on one thread."""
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


def own_ppo(logits, batch):
    """The default loss, which the trainer takes for a user's, as it cannot see inside."""
    return training.ppo_loss(logits, batch)


def own_ppo_reading_all(logits, batch):
    assert len(batch.observations) == len(batch.histories)
    return training.ppo_loss(logits, batch)


LOSSES = {
    "The default": None,
    "PPO's, as a loss of your own": own_ppo,
    "The same, also reading the observations and histories": own_ppo_reading_all,
}


def compare_losses(deals, rounds):
    """The losses take turns, on one thread."""
    times = {name: [] for name in LOSSES}
    for seed in range(rounds):
        for name, loss in LOSSES.items():
            with tempfile.TemporaryDirectory() as run:
                config = training.TrainConfig(deals=deals, seed=seed, threads=1, out=run)
                made = read_metadata(training.train(config, loss=loss)).made
            times[name].append(1e6 * made.cpu_seconds / made.deals)
    print("| Loss | CPU µs a deal, median | Ratio in each round |\n|---|--:|--:|")
    for name, found in times.items():
        ratios = (f"{a / b:.2f}" for a, b in zip(found, times["The default"], strict=True))
        print(f"| {name} | {statistics.median(found):.0f} | {', '.join(ratios)} |")


def speed_ups(speeds, base):
    """The median over the rounds, in each of which the set-ups took turns."""
    return statistics.median(a / b for a, b in zip(speeds, base, strict=True))


def beyond_two(speed_up):
    """The serial share that explains a speed-up on two cores (Karp and Flatt), and Amdahl's law."""
    serial = min(max(2 / speed_up - 1, 0), 1)
    estimates = (f"{1 / (serial + (1 - serial) / cores):.1f} on {cores}" for cores in (4, 8))
    return f"a serial share of {serial:.0%}, so an estimated {' and '.join(estimates)}"


def compare_setups(deals, settings, rounds):
    speeds, strengths = {name: [] for name in SETUPS}, dict.fromkeys(SETUPS, "")
    for turn, (name, commands) in itertools.product(range(rounds), SETUPS.items()):
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            runs = [Path(folder, str(number)) for number in range(len(commands))]
            whole = [[*command, *settings] for command in commands]
            speeds[name].append(sum(pool.map(train, whole, [deals // len(runs)] * len(runs), runs)))
            if len(runs) == 1 and turn == 0:
                result = training.evaluate(runs[0], deals=min(deals, 8000), seed=1)
                strengths[name] = f"{result.margin:+.2f} ± {result.margin_ci95:.2f}"
    one, two, *_ = speeds.values()
    print("| Set-up | Decisions a second | Speed-up | Points over `greedy` |\n|---|--:|--:|--:|")
    for name, found in speeds.items():
        speed, gain = statistics.median(found), speed_ups(found, one)
        print(f"| {name} | {speed:,.0f} | {gain:.2f} | {strengths[name]} |")
    print(f"\nThreads: {beyond_two(speed_ups(two, one))}")


def compare_threads(rounds):
    for name, job in THREADED.items():
        speeds = {1: [], 2: []}
        for _, threads in itertools.product(range(1 + rounds), speeds):  # the first round compiles
            start = time.perf_counter()
            job(threads)
            speeds[threads].append(1 / (time.perf_counter() - start))
        gain = speed_ups(speeds[2][1:], speeds[1][1:])
        print(f"{name}: {gain:.2f} on two threads; {beyond_two(gain)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--deals", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--config", help="settings other than the defaults")
    parser.add_argument("--own-loss", action="store_true", help="compare losses instead")
    parser.add_argument("--threads", action="store_true", help="time all but the trainer instead")
    options = parser.parse_args()
    print(f"{cpu_name()}, medians of {options.rounds} rounds\n")
    if options.own_loss:
        compare_losses(options.deals, options.rounds)
    elif options.threads:
        compare_threads(options.rounds)
    else:
        settings = ["--config", options.config] if options.config else []
        compare_setups(options.deals, settings, options.rounds)


if __name__ == "__main__":
    main()
