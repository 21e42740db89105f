"""Intervals hold the truth, or are withheld. `benchmarks.calibration` prints the full table."""

import numpy as np
import pytest

from benchmarks.calibration import simulations
from benchmarks.calibration.simulations import Pool
from ten_chinese_env import Match
from tests.training.evaluation import players


def unlike(rounds=1000, **settings):
    return Pool.of("greedy", "random", rounds, **settings)


def rare():
    """Agents that differ in one deal of a hundred."""
    return unlike(300).diluted(Pool.of(players.First(), players.First(), 500), 0.01)


def assert_covered(found):
    """93% or more, less one standard error of so few runs."""
    for name, coverage in found.items():
        assert coverage.shown > coverage.runs / 2, name
        assert coverage.rate > 0.93 - np.sqrt(0.93 * 0.07 / coverage.shown), name


@pytest.mark.parametrize(
    ("settings", "deals"),
    [({}, 12), ({"estimator": "plain"}, 12), ({"match": Match(target=300)}, 30)],
    ids=["duplicate", "plain", "matches"],
)
def test_small_evaluations(settings, deals):
    assert_covered(simulations.evaluations(unlike(**settings), 300, deals))


def test_agents_that_seldom_differ():
    pool = rare()
    found = simulations.evaluations(pool, 200, 200)
    assert found.pop("margin").shown == 0
    assert_covered(found)
    found = simulations.evaluations(pool, 80, precision=0.2)
    assert found["margin"].shown == 80
    assert_covered(found)


def test_figures_where_the_sequential_test_stops():
    pool = unlike()
    assert_covered(simulations.evaluations(pool, 80, by=pool.truth()["margin"] - 1.5))


def test_ratings_leads_and_groups():
    assert_covered(simulations.tournaments(unlike(), 100, 20, seed_spread=3))
    assert_covered(simulations.tournaments(rare(), 60, 3000))
    assert simulations.tournaments(rare(), 20, 200)["rating"].shown == 0


def test_audits_with_rare_large_gains():
    generator = np.random.default_rng(0)
    gains = generator.lognormal(0, 1, (2, 5000)) * (generator.random((2, 5000)) < 0.12)
    assert not any(each.shown for each in simulations.audits(gains, 200, 50).values())
    assert_covered(simulations.audits(gains, 500, 1200))


def test_the_best_of_several_responses():
    assert_covered({"best": simulations.best_of_equals(unlike(), 200, 64, responses=6)})
