import math

import numpy as np
import pytest
from scipy import stats

from training.evaluation.compare import verdict
from training.evaluation.games import Chunk
from training.evaluation.results import Tally
from training.evaluation.statistics import RunningMean, estimate, rate_ci95


def test_batches_give_students_interval():
    samples = np.random.default_rng(0).normal(1e6, 3, 50)
    running = RunningMean()
    for batch in np.split(samples, [1, 1, 20]):
        running.add(batch)
    low, high = stats.ttest_1samp(samples, 0).confidence_interval()
    assert (running.mean, running.student_ci95) == pytest.approx((samples.mean(), (high - low) / 2))
    assert running.third_moment == pytest.approx(stats.moment(samples, 3))
    assert running.estimate().ci95 == pytest.approx(running.student_ci95, rel=0.02)


def test_too_few_samples_have_no_interval():
    assert estimate([3.0]).mean == 3
    assert math.isnan(estimate([3.0]).ci95)
    assert math.isnan(estimate([]).mean)


def test_a_ratio_weighs_samples_by_their_size():
    generator = np.random.default_rng(1)
    sizes = generator.integers(1, 9, 200)
    totals = generator.normal(10, 2, 200) + sizes
    running = RunningMean()
    running.add(totals[:70], sizes[:70])
    running.add(totals[70:], sizes[70:])
    ratio = totals.sum() / sizes.sum()
    residuals = (totals - ratio * sizes) / sizes.mean()
    assert running.estimate() == pytest.approx((ratio, estimate(residuals).ci95))
    assert running.third_moment == pytest.approx(stats.moment(residuals, 3))


@pytest.mark.parametrize("trials", [2, 3, 5, 10, 30, 100, 300])
def test_a_rate_is_covered_from_zero_to_one(trials):
    wins = np.arange(trials + 1)
    widths = [
        rate_ci95(won / trials, stats.t.ppf(0.975, trials - 1) * stats.sem(wins[1:] <= won), trials)
        for won in wins
    ]
    truths = np.linspace(0, 1, 2001)[:, None]
    held = abs(wins / trials - truths) <= np.add(widths, 1e-12)
    assert (stats.binom.pmf(wins, trials, truths) * held).sum(axis=1).min() > 0.93


def look_repeatedly(draw, by, alpha, beta):
    tally = Tally(1, duplicate=True)
    for _ in range(25):
        margins = draw((256, 1))
        zeros = np.zeros_like(margins)
        tally.add(Chunk(margins, zeros, zeros, zeros, np.ones(margins.shape, np.int64)))
        if (found := verdict(tally, by, alpha, beta)) != "undecided":
            return found
    return "undecided"


def test_the_sequential_tests_errors_stay_within_their_own_bounds():
    generator = np.random.default_rng(2)
    found = [
        look_repeatedly(lambda shape: generator.normal(1, 8, shape), 1, 0.3, 0.02)
        for _ in range(150)
    ]
    # A test that took each of the 25 looks for the only one would say "better" 75% of the time.
    assert 0.05 < found.count("better") / 150 <= 0.3
    assert found.count("not better") / 150 <= 0.02
