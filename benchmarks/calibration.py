"""Whether evaluation tells the truth: bias, the coverage of intervals, and the test's error rates.

python benchmarks/calibration.py [bias | coverage | sequential]

For bias and the test, `greedy` plays `random`, which is cheap enough for the truth to be had from a
very long run. For coverage, runs redraw their deals from pools of real ones: see `simulations.py`.
"""

import argparse
import functools
import math

import numpy as np
import simulations
import torch

import training
from ten_chinese_env import Match, Rules
from ten_chinese_env.support.seeds import Stream
from ten_chinese_env.table import Table
from training.evaluation.measurement import Measurement, seat_players
from training.networks.critic import released_critic

SIDES = ("greedy", "random")
REPEATS, SIMULATIONS = 400, 1000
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


def print_coverage(title, columns, rows):
    """`columns` maps a figure to its heading, and `rows` yields a label and each one's coverage."""
    print(f"| {title} | {' | '.join(columns.values())} |\n|---|{'--:|' * len(columns)}")
    for label, found in rows:
        print(f"| {label} | {' | '.join(str(found.get(key, '')) for key in columns)} |", flush=True)
    print()


def coverage():
    pool = simulations.Pool.of
    unlike, same = pool(*SIDES, 4000), pool("pretrained", "pretrained", 2000)
    alike = pool("pretrained", "pretrained", 2000, "corrected", sample=True)
    rare = pool(*SIDES, 1000).diluted(same, 0.01)
    rare_either_way = pool("pretrained", "greedy", 1000).diluted(same, 0.01)
    long_match = pool(*SIDES, 300, match=Match(20))
    short_match = pool(*SIDES, 2000, match=Match(3))
    to_target = pool("pretrained", "greedy", 1000, match=Match(target=500))
    runs = {
        "Unlike, `plain`, 30 deals": (pool(*SIDES, 4000, "plain"), {"deals": 30}),
        "Unlike, 10 deals": (unlike, {"deals": 10}),
        "Unlike, 1,000 deals": (unlike, {"deals": 1000}),
        "Unlike, `corrected`, 30 deals": (pool(*SIDES, 2000, "corrected"), {"deals": 30}),
        "Alike, `corrected`, 30 deals": (alike, {"deals": 30}),
        "Alike, `corrected`, 300 deals": (alike, {"deals": 300}),
        "Rare, 300 deals": (rare, {"deals": 300}),
        "Rare, 1,500 deals": (rare, {"deals": 1500}),
        "Rare, 3,000 deals": (rare, {"deals": 3000}),
        "Rare, `--precision 0.2`": (rare, {"precision": 0.2}),
        "Rare either way, `--precision 0.05`": (rare_either_way, {"precision": 0.05}),
        "Unlike, `--precision 1`": (unlike, {"precision": 1}),
        "Unlike, `--better-by` 1.5 below the truth": (
            unlike,
            {"by": unlike.truth()["margin"] - 1.5},
        ),
        "Rare, `--better-by 0`": (rare, {"by": 0}),
        "Unlike, 60 deals in matches of 20": (long_match, {"deals": 60}),
        "Unlike, 150 deals in matches of 3": (short_match, {"deals": 150}),
        "`pretrained` and `greedy`, 50 deals in matches to 500": (to_target, {"deals": 50}),
    }
    figures = {"margin": "Margin", "win_rate": "Win", "par_rate": "Par", "match_win_rate": "Match"}
    print_coverage(
        "Evaluation",
        figures | {"seat margin": "Seat 0's margin", "seat win_rate": "Seat 0's win"},
        (
            (label, simulations.evaluations(source, SIMULATIONS, **settings))
            for label, (source, settings) in runs.items()
        ),
    )
    fields = {
        "Unlike, 20 deals": (unlike, 20, 3.0),
        "Alike, 2,000 deals": (alike, 2000, 0.3),
        "Rare, 2,000 deals": (rare, 2000, 0.0),
    }
    print_coverage(
        "Tournament",
        {"rating": "Rating", "lead": "Lead", "group": "Group", "group lead": "Group's lead"},
        (
            (label, simulations.tournaments(source, SIMULATIONS, *settings))
            for label, (source, *settings) in fields.items()
        ),
    )
    gains = {
        turns: simulations.ending_gains("pretrained", turns, endings)
        for turns, endings in ((2, (1500, 4000)), (3, (400, 1600)))
    }
    print_coverage(
        "Exact audit of `pretrained`",
        {"margin": "Margin", "seat 0": "Seat 0", "seat 1": "Seat 1"},
        (
            (f"{turns} turns, {size:,} endings", simulations.audits(found, SIMULATIONS, size))
            for turns, found in gains.items()
            for size in (50, 200, 400, 2000)
        ),
    )
    best = simulations.best_of_equals(alike, SIMULATIONS, 1000, responses=4)
    print(f"The best of four equally good responses: {best}")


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
