"""Two processes under torchrun beside one process on one core: speed, and what they learn.

With --own-loss, the CPU time a deal with a loss of one's own, beside the default's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import cpu_name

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


def compare_losses(deals, rounds=3):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deals", type=int, default=30_000)
    parser.add_argument("--config", help="settings other than the defaults")
    parser.add_argument("--own-loss", action="store_true", help="compare losses instead")
    options = parser.parse_args()
    deals, settings = options.deals, ["--config", options.config] if options.config else []
    print(f"{cpu_name()}, {deals:,} deals\n")
    if options.own_loss:
        compare_losses(deals)
        return
    print("| Set-up | Decisions a second | Speed-up | Points over `greedy` |\n|---|--:|--:|--:|")
    speeds = []
    for name, commands in SETUPS.items():
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            runs = [Path(folder, str(number)) for number in range(len(commands))]
            whole = [[*command, *settings] for command in commands]
            speeds.append(sum(pool.map(train, whole, [deals // len(runs)] * len(runs), runs)))
            strength = ""
            if len(runs) == 1:
                result = training.evaluate(runs[0], deals=min(deals, 8000), seed=1)
                strength = f"{result.margin:+.2f} ± {result.margin_ci95:.2f}"
        print(f"| {name} | {speeds[-1]:,.0f} | {speeds[-1] / speeds[0]:.2f} | {strength} |")


if __name__ == "__main__":
    main()
