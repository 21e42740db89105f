"""The trainer beside sb3-contrib's MaskablePPO: decisions a second, and strength against time.

Both get the same cores and the same wall time, in turns, with a new seed in each round. MaskablePPO
has a 256x256 network, 64 envs, 4 epochs and batches of 512, and learns against `greedy` on our
native VecEnv. Its forced moves count as decisions, and ours do not. Needs the sb3 extra.
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path
from statistics import fmean

import torch
from common import cpu_name
from matplotlib.figure import Figure
from sb3_contrib import MaskablePPO

import training
from ten_chinese_env.sb3 import VecEnv
from training.networks.checkpoints import read_metadata

POINTS = 6  # on each curve


class Sb3Player:
    """A policy with the weights that it has now. SB3's policies cannot be deep-copied."""

    def __init__(self, policy):
        self.policy, self.weights = policy, copy.deepcopy(policy.state_dict())

    def act(self, observations, action_masks):
        self.policy.load_state_dict(self.weights)
        return self.policy.predict(observations, action_masks=action_masks, deterministic=True)[0]


def run_ours(seconds, seed, folder):
    entries = []
    config = training.TrainConfig(seconds=seconds, seed=seed, snapshots=POINTS, out=folder)
    training.train(config, progress=entries.append)
    snapshots = sorted(Path(folder).glob("snapshots/*"))
    curve = [(read_metadata(path).made.seconds, path) for path in snapshots]
    return entries[-1]["decisions"] / entries[-1]["seconds"], curve


def run_sb3(seconds, seed):
    env = VecEnv(64, 2, opponent="greedy", flat=True, dense=True, on_illegal="raise")
    settings = {"n_steps": 128, "batch_size": 512, "n_epochs": 4, "gamma": 1.0, "seed": seed}
    model = MaskablePPO("MlpPolicy", env, policy_kwargs={"net_arch": [256, 256]}, **settings)
    model.learn(1)  # compiles the env, off the clock
    curve, before, start = [], model.num_timesteps, time.perf_counter()
    while len(curve) < POINTS:
        model.learn(1, reset_num_timesteps=False)  # one rollout and its update
        if (spent := time.perf_counter() - start) >= seconds * (len(curve) + 1) / POINTS:
            curve.append((spent, Sb3Player(model.policy)))
    return (model.num_timesteps - before) / spent, curve


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", default="training.png", help="of the first round")
    arguments = parser.parse_args()
    print(f"{cpu_name()}, {torch.get_num_threads()} threads, {arguments.seconds:g} s each\n")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = [], []
        for seed in range(arguments.rounds):
            ours.append(run_ours(arguments.seconds, seed, Path(folder, str(seed))))
            theirs.append(run_sb3(arguments.seconds, seed))
        figure = Figure(figsize=(6.5, 3.6), layout="constrained")
        axes = figure.add_subplot(xlabel="seconds of training", ylabel="points over greedy")
        print("| Trainer | Decisions a second | Ratio | Points over `greedy` at the end |")
        print("|---|--:|--:|--:|")
        for name, runs in {"chinese-ten train": ours, "MaskablePPO": theirs}.items():
            curve, speed = runs[0][1], fmean(speed for speed, _ in runs)
            results = [training.evaluate(agent, deals=4000, seed=1) for _, agent in curve]
            margins, errors = zip(*((r.margin, r.margin_ci95) for r in results), strict=True)
            axes.errorbar([at for at, _ in curve], margins, errors, marker="o", label=name)
            ratio = speed / fmean(speed for speed, _ in theirs)
            print(
                f"| {name} | {speed:,.0f} | {ratio:.1f} | {margins[-1]:+.2f} ± {errors[-1]:.2f} |"
            )
    print(
        "\nThe rounds' ratios:", *(f"{a[0] / b[0]:.1f}" for a, b in zip(ours, theirs, strict=True))
    )
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set_xlim(left=0)
    axes.legend()
    figure.savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()
