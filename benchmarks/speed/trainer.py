"""The trainer beside sb3-contrib's MaskablePPO."""

import copy
import tempfile
import time
from pathlib import Path
from statistics import fmean

import torch
from matplotlib.figure import Figure

import training
from benchmarks.common import cpu_name, margin_of, print_header, print_row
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
    from sb3_contrib import MaskablePPO

    from ten_chinese_env.sb3 import VecEnv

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


def trainer(
    seconds: float = 10, rounds: int = 3, deals: int = 2000, plot: Path = Path("training.png")
) -> None:
    """Decisions a second, and strength against time, beside MaskablePPO.

    Both get the same cores and the same wall time, in turns, with a new seed in each round.
    MaskablePPO has a 256x256 network, 64 envs, 4 epochs and batches of 512, and learns against
    `greedy` on our native VecEnv. Its forced moves count as decisions, and ours do not. The plot is
    of the first round, with each point measured on --deals deals.
    """
    print(f"{cpu_name()}, {torch.get_num_threads()} threads, {seconds:g} s each\n")
    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds of training", ylabel="points over greedy")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = [], []
        for seed in range(rounds):
            ours.append(run_ours(seconds, seed, Path(folder, str(seed))))
            theirs.append(run_sb3(seconds, seed))
        print_header("Trainer", "Decisions a second", "Ratio", "Points over `greedy` at the end")
        for name, runs in {"chinese-ten train": ours, "MaskablePPO": theirs}.items():
            curve, speed = runs[0][1], fmean(speed for speed, _ in runs)
            results = [training.evaluate(agent, deals=deals, seed=1) for _, agent in curve]
            margins, errors = zip(*((r.margin, r.margin_ci95) for r in results), strict=True)
            axes.errorbar([at for at, _ in curve], margins, errors, marker="o", label=name)
            ratio = speed / fmean(speed for speed, _ in theirs)
            print_row(name, f"{speed:,.0f}", f"{ratio:.1f}", margin_of(results[-1]))
    ratios = (f"{our[0] / their[0]:.1f}" for our, their in zip(ours, theirs, strict=True))
    print("\nThe rounds' ratios:", *ratios)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set_xlim(left=0)
    axes.legend()
    figure.savefig(plot, dpi=110)
