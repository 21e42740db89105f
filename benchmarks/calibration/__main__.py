"""Do the figures tell the truth? This checks estimators, intervals, tests and beliefs.

For bias and the sequential test, `greedy` plays `random`, which is cheap enough for the truth to be
had from a very long run. For coverage, runs redraw their deals from pools of real ones.
"""

import dataclasses
import math
import tempfile
import time

import numpy as np
import torch

import training
from benchmarks.calibration import simulations
from benchmarks.common import margin_of, print_header, print_row, run_parts
from ten_chinese_env import BatchEnv, Match, Rules
from ten_chinese_env.table import Table
from training.evaluation.evaluate import Measurement
from training.networks.critic import released_critic

SIDES = ("greedy", "random")
LONG_RUN_SEED, BELIEFS_SEED = 1_000_000, 1229
OPPONENTS_HAND = slice(594, 646)  # in `BatchEnv.state()`
PROBABILITIES = np.arange(1, 10) / 10  # each stands for the beliefs within 0.05 of it


def wrong_critic():
    """The shipped network with its signs reversed, so that it takes good prospects for bad."""
    critic = released_critic(2)
    critic.group[-1].weight.data.neg_()
    return critic


def measure(table, estimator, critic, deals, seed):
    measurement = Measurement(table, *SIDES, estimator=estimator, seed=seed, sample=False)
    measurement.contest = dataclasses.replace(measurement.contest, critic=critic)
    return measurement.run(deals)


def bias(plain_games: int = 96_000, games: int = 7200) -> None:
    """The luck correction beside plain play, with the right critic and with a wrong one.

    Each run has deals of its own. z is its distance from the plain run, in standard errors.
    """
    tables = [Table(n) for n in (2, 3, 4)] + [
        Table(3 if name == "no_black_aces" else 2 + index % 3, name)
        for index, name in enumerate(Rules.presets(), -1)
        if name != "standard"
    ]
    gaps = []
    print_header("Rules", "Players", "`plain`", "`corrected`", "z", "With a wrong critic", "z")
    for index, table in enumerate(tables):
        n, seed = table.num_players, LONG_RUN_SEED + 3 * index + 1
        plain = measure(table, "plain", None, plain_games // n, seed)
        cells = [f"`{table.rules}`", str(n), margin_of(plain)]
        for offset, critic in enumerate((released_critic(n), wrong_critic()), 1):
            found = measure(table, "corrected", critic, games // n, seed + offset)
            gap, ci95 = (
                found.margin - plain.margin,
                math.hypot(found.margin_ci95, plain.margin_ci95),
            )
            gaps.append((gap, ci95))
            z = 1.96 * gap / ci95
            cells += [margin_of(found), f"{z:+.1f}"]
        print_row(*cells)
    cells = ["Mean gap to `plain`", "", ""]
    for gap, ci95 in np.reshape(gaps, (len(tables), 2, 2)).transpose(1, 2, 0):
        mean, width = gap.mean(), np.linalg.norm(ci95) / len(tables)
        cells += [f"{mean:+.2f} ± {width:.2f}", f"{1.96 * mean / width:+.1f}"]
    print_row(*cells)


def print_coverage(title, columns, rows):
    """`columns` maps a figure to its heading, and `rows` yields a label and each one's coverage."""
    print_header(title, *columns.values())
    for label, found in rows:
        print_row(label, *(found.get(key, "") for key in columns))
    print()


def coverage(repeats: int = 1000, endings: int = 4000) -> None:
    """How often the 95% intervals of evaluations, tournaments and audits hold the truth.

    Each case is run --repeats times. --endings sets the size of the audits' pools.
    """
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
            (label, simulations.evaluations(source, repeats, **settings))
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
            (label, simulations.tournaments(source, repeats, *settings))
            for label, (source, *settings) in fields.items()
        ),
    )
    gains = {
        turns: simulations.ending_gains("pretrained", turns, sizes)
        for turns, sizes in (
            (2, (endings * 3 // 8, endings)),
            (3, (endings // 10, endings * 2 // 5)),
        )
    }
    print_coverage(
        "Exact audit of `pretrained`",
        {"margin": "Margin", "seat 0": "Seat 0", "seat 1": "Seat 1"},
        (
            (f"{turns} turns, {size:,} endings", simulations.audits(found, repeats, size))
            for turns, found in gains.items()
            for size in (50, 200, 400, 2000)
        ),
    )
    best = simulations.best_of_equals(alike, repeats, 1000, responses=4)
    print(f"The best of four equally good responses: {best}")


def openings(repeats: int = 1500, train_deals: int = 300_000) -> None:
    """Exploitability on `medium` from a sample of its openings, beside the full audit.

    Each opening is audited once, and --repeats samples are drawn from those figures. The CPU time
    is that of a real audit of 32. The first agent is a default run of --train-deals.
    """
    game, sizes = {"rules": "medium", "capture": "best"}, (8, 16, 32)
    titles = (f"{size}: {each}" for size in sizes for each in ("mean ± interval", "coverage"))
    print_header("Agent", "Exact", *titles, "CPU seconds for 32", "For all")
    with tempfile.TemporaryDirectory() as run:
        settings = {"deals": train_deals, "threads": 1, "snapshots": 0, "eval_openings": 0}
        training.train(training.TrainConfig(out=run, **game, **settings))
        for label, agent in (
            ("Trained", run),
            ("`greedy`", "greedy"),
            ("`pretrained`", "pretrained"),
        ):
            training.exploitability(agent, rules="tiny")  # this compiles
            times = [time.process_time()]
            training.exploitability(agent, openings=32, threads=1, **game)
            times.append(time.process_time())
            chances, values = simulations.exploitability_by_opening(agent, Table(2, **game))
            times.append(time.process_time())
            cells = []
            for size in sizes:
                found, estimates = simulations.sampled_audits(chances, values, repeats, size)
                cells += ["{:.4f} ± {:.4f}".format(*estimates.mean(axis=0)), found]
            print_row(label, f"{chances @ values:.4f}", *cells, *np.diff(times).round(1))


def sequential(repeats: int = 400, deals: int = 3000, long_run: int = 500_000) -> None:
    """The error rates of the sequential test. The true margin comes from --long-run deals.

    With the true margin at the threshold D, either verdict is wrong, which is the worst case.
    """
    truth = training.evaluate(*SIDES, deals=long_run, seed=LONG_RUN_SEED, estimator="plain").margin
    verdicts = ("better", "not better", "undecided")
    print_header("True margin", "Tests", *verdicts, f"Mean deals, of {deals:,}")
    for index, (excess, count) in enumerate(((0, repeats), (1, repeats // 4), (-1, repeats // 4))):
        tests = [
            training.compare(
                *SIDES, by=truth - excess, deals=deals, seed=seed, estimator="duplicate"
            )
            for seed in range(index * repeats, index * repeats + count)
        ]
        shares = (f"{np.mean([test.verdict == each for test in tests]):.1%}" for each in verdicts)
        mean_deals = np.mean([test.deals for test in tests])
        print_row(f"D {excess:+d}" if excess else "D", count, *shares, f"{mean_deals:,.0f}")


def timed_evaluation(against, players, estimator, deals):
    """The result of `pretrained`, and the CPU seconds that a game took."""
    training.evaluate("pretrained", against, num_players=players, estimator=estimator, deals=8)
    start = time.process_time()
    result = training.evaluate(
        "pretrained", against, num_players=players, estimator=estimator, deals=deals
    )
    return result, (time.process_time() - start) / result.games


def savings(deals: int = 2000, train_deals: int = 30_000) -> None:
    """How many times fewer games, and less time, each estimator needs than `plain`.

    A plain game costs what a duplicate one does, so only the two others are run. The second
    network is a default run of --train-deals.
    """
    titles = "`duplicate`: fewer games", "`corrected`: fewer games", "`corrected`: less time"
    print_header("`pretrained` against", "Players", "Margin", "Plain games for ±0.1", *titles)
    for players in (2, 3, 4):
        with tempfile.TemporaryDirectory() as run:
            settings = {"players": players, "deals": train_deals, "threads": 1, "snapshots": 0}
            training.train(training.TrainConfig(out=run, **settings))
            for label, against in (("`greedy`", "greedy"), ("A second network", run)):
                duplicate, plain_seconds = timed_evaluation(against, players, "duplicate", deals)
                corrected, seconds = timed_evaluation(against, players, "corrected", deals)
                needed = round(corrected.plain_games * (corrected.margin_ci95 / 0.1) ** 2, -3)
                fewer = [each.plain_games / each.games for each in (duplicate, corrected)]
                ratios = (f"{each:.1f}" for each in (*fewer, fewer[1] * plain_seconds / seconds))
                print_row(label, players, margin_of(corrected), f"{needed:,.0f}", *ratios)


def beliefs_and_truth(reader, opponent, deals):
    """Play a batch of deals, in which `reader` has each seat equally often.

    At each of its decisions, yield which games those are, its beliefs, and the hidden hands.
    """
    games = BatchEnv(deals, 2, seed=BELIEFS_SEED)
    step, over = games.reset(), np.zeros(deals, bool)

    def act(agent):
        history = [games.history()] if getattr(agent, "wants_history", False) else []
        return agent.act(step.observation, step.action_mask, *history)

    while not over.all():
        its_move = step.seat == np.arange(deals) % 2
        rows = np.flatnonzero(its_move & ~over)
        seen = step.observation[rows], step.action_mask[rows], games.history()[rows]
        yield rows, reader.beliefs(*seen)[:, 0], games.state()[rows, OPPONENTS_HAND]
        step = games.step(np.where(its_move, act(reader), act(opponent)))
        over |= step.done


def beliefs(agent: str = "reader", deals: int = 4000) -> None:
    """Of the cards to which a reader gives each probability, the percentage that is really held."""
    print_header("Against", *(f"{each:.0%}" for each in PROBABILITIES))
    for opponent in (agent, "greedy"):
        reader = training.load_agent(agent, seed=BELIEFS_SEED)
        other = training.load_agent(opponent, seed=BELIEFS_SEED + 1)
        given, held = np.zeros((2, deals, len(PROBABILITIES)))
        for rows, believed, hands in beliefs_and_truth(reader, other, deals):
            near = np.abs(believed[:, :, None] - PROBABILITIES) < 0.05
            given[rows] += near.sum(1)
            held[rows] += (near * hands[:, :, None]).sum(1)
        # The cards of one deal are not independent, so this is the interval of a ratio over deals.
        share = held.sum(0) / given.sum(0)
        ci95 = 1.96 * np.sqrt(np.square(held - share * given).sum(0)) / given.sum(0)
        cells = (f"{100 * a:.1f} ± {100 * b:.1f}" for a, b in zip(share, ci95, strict=True))
        print_row(f"`{opponent}`", *cells)


if __name__ == "__main__":
    torch.set_num_threads(1)
    run_parts(__doc__, bias, coverage, openings, sequential, savings, beliefs)
