"""Evaluations, tournaments and audits that redraw their deals from a pool of real ones.

The pool's own mean is then the exact truth, and thousands of runs are cheap. All intervals come
from the code that a real run uses.
"""

import dataclasses
import math
from collections import defaultdict

import numpy as np

from ten_chinese_env.table import Table
from training.agents.loading import load_player
from training.audits.exact import ending_positions, exact_gains, summarise
from training.audits.result import best_bound
from training.evaluation.compare import allow_for_stopping, verdict
from training.evaluation.entrants import Entrant
from training.evaluation.evaluate import Measurement, choose_estimator, precision_rule
from training.evaluation.exploitability import WholeGame
from training.evaluation.games import Chunk, Contest
from training.evaluation.openings import draw_sample, sample_mean
from training.evaluation.ratings import Ratings
from training.evaluation.results import BLOCKS
from training.evaluation.statistics import RunningMean
from training.solver.policies import policy_of


class Coverage:
    """Counts the intervals that were shown, and those of them that held the truth."""

    def __init__(self):
        self.runs = self.shown = self.held = 0

    def add(self, mean, ci95, truth):
        self.runs += 1
        self.shown += not math.isnan(ci95)
        self.held += abs(mean - truth) <= ci95

    @property
    def rate(self):
        return self.held / self.shown if self.shown else math.nan

    def __str__(self):
        if not self.shown:
            return "withheld"
        share = "" if self.shown == self.runs else f" of {self.shown:,}"
        return f"{self.rate:.1%}{share}"


@dataclasses.dataclass
class Pool:
    """Rounds that were really played. It stands in for their `Contest`."""

    contest: Contest
    rounds: Chunk
    generator: np.random.Generator

    @classmethod
    def of(cls, agent, against, rounds, estimator="duplicate", match=None, sample=False):
        players = [
            load_player(spec, 2, seed, sample and not seed)
            for seed, spec in enumerate((agent, against))
        ]
        critic = choose_estimator(estimator, Table())[1]
        contest = Contest(Table(), players, 1, estimator != "plain", critic, match)
        return cls(contest, contest.play(0, rounds), np.random.default_rng(0))

    def diluted(self, same, share):
        """With the rounds of `same`, an agent against itself, so that ours are `share` of all."""
        size = round(len(self.rounds.games) * (1 - share) / share)
        rows = np.arange(size) % len(same.rounds.games)
        pairs = zip(self.rounds[:5], same.rounds[:5], strict=True)
        rounds = Chunk(*(np.vstack([ours, theirs[rows]]) for ours, theirs in pairs))
        return dataclasses.replace(self, rounds=rounds)

    def __getattr__(self, name):
        return getattr(self.contest, name)

    def play(self, first, count):
        rows = self.generator.integers(len(self.rounds.games), size=(count, 2))
        rows = rows[:, :1] if self.contest.duplicate else rows
        return Chunk(*(None if part is None else part[rows, [0, 1]] for part in self.rounds))

    def truth(self, seats=slice(None)):
        margins, wins, pars, luck, games, match_wins = self.rounds
        totals = {"margin": margins - luck, "win_rate": wins, "par_rate": pars}
        truth = {
            name: each[:, seats].sum() / games[:, seats].sum() for name, each in totals.items()
        }
        if match_wins is not None:
            truth["match_win_rate"] = match_wins[:, seats].mean()
        return truth

    def measurement(self):
        estimator = "duplicate" if self.contest.duplicate else "plain"
        measurement = Measurement(self.table, *self.players, estimator=estimator, seed=0)
        measurement.contest = self
        return measurement


def evaluations(pool, repeats, deals=math.inf, precision=None, by=None):
    """The coverage of each figure, over all seats and in seat 0. `by` runs the sequential test."""
    found, truth, seat_truth = defaultdict(Coverage), pool.truth(), pool.truth(0)
    for _ in range(repeats):
        measurement = pool.measurement()
        if by is None:
            result = measurement.run(deals, precision and precision_rule(precision, give_up=True))
        else:
            result = measurement.run(deals, lambda now: verdict(now, by, 0.05, 0.05) != "undecided")
            result = allow_for_stopping(result, measurement.tally)
        for prefix, figures, true in (
            ("", result, truth),
            ("seat ", result.by_seat[0], seat_truth),
        ):
            for name, value in true.items():
                found[prefix + name].add(vars(figures)[name], vars(figures)[f"{name}_ci95"], value)
    return found


def tournaments(pool, repeats, deals, seed_spread=0.0):
    """Two groups of three seeds, and `greedy` at zero. Each seed redraws its luck from the pool."""
    found, generator = defaultdict(Coverage), pool.generator
    luck = (pool.rounds.margins - pool.rounds.luck).mean(axis=1)
    entrants = [
        Entrant(str(seed), None, method={"group": seed // 3}, training_seed=seed)
        for seed in range(6)
    ] + [Entrant("greedy", None, "greedy")]
    blocks = np.arange(deals) % BLOCKS
    for _ in range(repeats):
        strengths = generator.normal(0, seed_spread, 6)
        scores = generator.choice(luck, (6, deals)) + strengths[:, None]
        sums = np.array([*(np.bincount(blocks, row, BLOCKS) for row in scores), np.zeros(BLOCKS)])
        ratings = Ratings(entrants, sums[:, None] - sums, deals)
        truth = dict(zip("012345", strengths + luck.mean(), strict=True)) | {"greedy": 0}
        ranking = ratings.ranking()
        for each, below in zip(ranking, [*ranking[1:], None], strict=True):
            if each.name != "greedy":
                found["rating"].add(each.rating, each.rating_ci95, truth[each.name])
            if below:
                found["lead"].add(each.lead, each.lead_ci95, truth[each.name] - truth[below.name])
        first, second = ratings.groups()
        for group in (first, second):
            found["group"].add(group.rating, group.rating_ci95, luck.mean())
        found["group lead"].add(first.lead, first.lead_ci95, 0)
    return found


def ending_gains(agent, turns, endings):
    """By the responder's seat, the exact gains in so many `endings`."""
    player, gains = load_player(agent, 2, 0), []
    for seat, count in enumerate(endings):
        numbers, seats = np.arange(count), np.full(count, seat)
        positions = ending_positions(player, Table(), 77 + seat, numbers, seats, turns)
        parts = np.array_split(positions, count // 50)
        gains.append(np.concatenate([exact_gains(part, policy_of(player)) for part in parts]))
    return gains


def audits(gains, repeats, endings):
    found, generator = defaultdict(Coverage), np.random.default_rng(endings)
    for _ in range(repeats):
        seats = RunningMean(), RunningMean()
        seats[0].add(generator.choice(gains[0], endings // 5))
        seats[1].add(generator.choice(gains[1], endings - endings // 5))
        result = summarise(seats, 0, "")
        found["margin"].add(result.margin, result.margin_ci95, np.mean([*map(np.mean, gains)]))
        for seat, figures in enumerate(result.by_seat):
            found[f"seat {seat}"].add(figures.margin, figures.margin_ci95, gains[seat].mean())
    return found


def exploitability_by_opening(agent, table):
    """Audit every opening. Returns their probabilities, and the exploitability in each."""
    (everything,), values = WholeGame(table).audit(load_player(agent, 2, 0), threads=1)._by_opening
    return np.array(everything.weights), np.array(values)


def sampled_audits(probabilities, values, repeats, openings):
    """The coverage of estimates from so many openings, and each estimate with its half-width."""
    found, estimates = Coverage(), []
    for seed in range(repeats):
        sample = draw_sample(probabilities, openings, seed)
        drawn = [number for stratum in sample for number in stratum.openings]
        estimates.append(sample_mean(sample, values[drawn]))
        found.add(*estimates[-1], probabilities @ values)
    return found, np.array(estimates)


def best_of_equals(pool, repeats, deals, responses):
    """The headline of `exploit` where no response is better than another: the worst case."""
    found, truth = Coverage(), pool.truth()["margin"]
    for _ in range(repeats):
        best = best_bound({str(each): pool.measurement().run(deals) for each in range(responses)})
        found.add(best.margin, best.margin_ci95, truth)
    return found
