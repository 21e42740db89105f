"""Whether evaluation tells the truth: bias, the coverage of intervals, and the test's error rates.

python benchmarks/calibration.py [bias | coverage | sequential]

`greedy` plays `random`, which is cheap enough for the truth to be had from a very long run.
"""

import argparse
import functools
import math

import numpy as np
import torch

import training
from ten_chinese_env import Rules
from ten_chinese_env.support.seeds import Stream
from ten_chinese_env.table import Table
from training.evaluation.measurement import Measurement, seat_players
from training.evaluation.statistics import estimate
from training.networks.critic import released_critic

SIDES = ("greedy", "random")
REPEATS = 400
LONG_RUN_SEED = 1_000_000


def wrong_critic():
    """The shipped network with its signs reversed, so that it takes good prospects for bad."""
    critic = released_critic(2)
    critic.group[-1].weight.data.neg_()
    return critic


def measure(table, estimator, critic, deals, seed):
    players = seat_players(*SIDES, table, seed, Stream.EVALUATION, False, None)
    return Measurement(table, players, estimator, critic, seed=seed).run(deals)


@functools.cache
def truth():
    return training.evaluate(*SIDES, deals=500_000, seed=LONG_RUN_SEED, estimator="plain")


def bias():
    """Each run has deals of its own. z is its distance from the plain run, in standard errors."""
    tables = [Table(n) for n in (2, 3, 4)] + [
        Table(3 if name == "no_black_aces" else 2 + index % 3, name)
        for index, name in enumerate(Rules.presets(), -1)
        if name != "standard"
    ]
    gaps = []
    print(
        "| Rules | Players | `plain`, 96,000 games | `corrected` | z | With a wrong network | z |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for index, table in enumerate(tables):
        n, seed = table.num_players, LONG_RUN_SEED + 3 * index + 1
        plain = measure(table, "plain", None, 96_000 // n, seed)
        cells = [f"`{table.rules}`", str(n), f"{plain.margin:+.2f} ± {plain.margin_ci95:.2f}"]
        for offset, critic in enumerate((released_critic(n), wrong_critic()), 1):
            found = measure(table, "corrected", critic, 7200 // n, seed + offset)
            gap, ci95 = (
                found.margin - plain.margin,
                math.hypot(found.margin_ci95, plain.margin_ci95),
            )
            gaps.append((gap, ci95))
            z = 1.96 * gap / ci95
            cells += [f"{found.margin:+.2f} ± {found.margin_ci95:.2f}", f"{z:+.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    cells = ["Mean gap to `plain`", "", ""]
    for gap, ci95 in np.reshape(gaps, (len(tables), 2, 2)).transpose(1, 2, 0):
        mean, width = gap.mean(), np.linalg.norm(ci95) / len(tables)
        cells += [f"{mean:+.2f} ± {width:.2f}", f"{1.96 * mean / width:+.1f}"]
    print(f"| {' | '.join(cells)} |")


def coverage():
    """The mean of all repeats is also the keenest check for bias."""
    true = truth()
    print(f"A million plain games give {true.margin:+.2f} ± {true.margin_ci95:.2f}.\n")
    print(f"| {REPEATS} runs of 64 deals | Mean margin | Margin covered | Win rate covered |")
    print("|---|--:|--:|--:|")
    for index, (label, estimator, critic) in enumerate(
        [
            ("`plain`", "plain", None),
            ("`duplicate`", "duplicate", None),
            ("`corrected`", "corrected", released_critic(2)),
        ]
    ):
        seeds = range(index * REPEATS, (index + 1) * REPEATS)
        runs = [measure(Table(), estimator, critic, 64, seed) for seed in seeds]
        mean = estimate([run.margin for run in runs])
        margins = np.mean([abs(run.margin - true.margin) <= run.margin_ci95 for run in runs])
        wins = np.mean([abs(run.win_rate - true.win_rate) <= run.win_rate_ci95 for run in runs])
        print(f"| {label} | {mean.mean:+.2f} ± {mean.ci95:.2f} | {margins:.1%} | {wins:.1%} |")


def sequential():
    """With the true margin at the threshold either verdict is wrong: the worst case for both."""
    print("| True margin | Tests | `better` | `not better` | `undecided` | Mean deals, of 3,000 |")
    print("|---|--:|--:|--:|--:|--:|")
    for index, (excess, repeats) in enumerate(((0, REPEATS), (1, 100), (-1, 100))):
        by, seeds = truth().margin - excess, range(index * REPEATS, index * REPEATS + repeats)
        tests = [
            training.compare(*SIDES, by=by, deals=3000, seed=seed, estimator="duplicate")
            for seed in seeds
        ]
        shares = [
            f"{np.mean([test.verdict == verdict for test in tests]):.1%}"
            for verdict in ("better", "not better", "undecided")
        ]
        label = f"D {excess:+d}" if excess else "D"
        deals = np.mean([test.deals for test in tests])
        print(f"| {label} | {repeats} | {' | '.join(shares)} | {deals:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["bias", "coverage", "sequential"])
    torch.set_num_threads(1)
    options = parser.parse_args()
    for part in (bias, coverage, sequential):
        if options.part in (None, part.__name__):
            part()
            print()
