"""Exploitability from a sample of a small deck's openings: alone, in tournaments and in the log."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import training
from benchmarks.calibration.simulations import sampled_audits
from tests.training.evaluation.test_exploitability import Highest
from tests.training.trainer.runs import log_of, same_weights, tiny
from training.evaluation import exploitability
from training.evaluation.openings import draw_sample, sample_mean
from training.trainer import monitor

# This deck has 90 openings with like cards merged, of three probabilities, and 495 with them apart.
GAME = {"rules": {"ranks": "A95", "layout_size": 4}, "capture": "best"}
AUDITS = GAME | {"against": "best response", "snapshots": 0}
CHANCES = np.repeat([16, 4, 1], [70, 168, 28]) / 1820  # those of `medium`


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("training.evaluation.standings.plot_strength", lambda *_: None)


@pytest.mark.parametrize("size", [2, 3, 7, 8, 9, 33, 150, 264, 265])
def test_a_sample_has_different_openings_that_stand_for_the_whole_game(size):
    sample = draw_sample(CHANCES, size, seed=size)
    drawn = [number for stratum in sample for number in stratum.openings]
    assert len(drawn) == len(set(drawn)) == size
    assert sum(sum(stratum.weights) for stratum in sample) == pytest.approx(1)


@pytest.mark.parametrize("size", [12, 32])
def test_the_estimate_is_unbiased_and_its_interval_holds(size):
    values = np.random.default_rng(0).gamma(6, 1 / np.sqrt(CHANCES))  # larger in rare openings
    coverage, estimates = sampled_audits(CHANCES, values, 600, size)
    error = estimates[:, 0].std()
    assert abs(estimates[:, 0].mean() - CHANCES @ values) < 3 * error / math.sqrt(600)
    assert coverage.rate > 0.93
    assert size < 32 or estimates[:, 1].mean() < 2.5 * error


def test_equal_values_in_a_part_of_the_openings_get_no_interval():
    mean, ci95 = sample_mean(draw_sample(CHANCES, 8, 0), np.full(8, 0.3))
    assert mean == pytest.approx(0.3) and math.isnan(ci95)


@pytest.mark.parametrize(("like_cards", "total"), [("merged", 90), ("apart", 495)])
def test_a_sample_walks_only_its_openings_and_estimates_the_exact_figure(like_cards, total):
    exact = training.exploitability("random", like_cards="merged", **GAME)
    assert (exact.exploitability_ci95, exact.openings, "±" in str(exact)) == (0, 90, False)
    reports, options = [], GAME | {"like_cards": like_cards, "openings": 24}
    found = training.exploitability("random", progress=lambda *now: reports.append(now), **options)
    assert (found.openings, found.total_openings, reports[-1]) == (24, total, (24, 24))
    assert 0 < abs(found.exploitability - exact.exploitability) < 1.5 * found.exploitability_ci95
    assert abs(found.by_seat[0] - exact.by_seat[0]) < 1.5 * found.by_seat_ci95[0]
    assert "±" in found.summary and f"24 of {total} openings" in str(found)
    assert json.loads(json.dumps(found.to_dict()))["exploitability_ci95"] > 0
    assert training.exploitability("random", threads=1, **options) == found
    assert training.exploitability("random", seed=1, **options) != found


def test_a_sample_of_all_openings_is_exact():
    exact = training.exploitability("greedy", like_cards="merged", **GAME)
    assert training.exploitability("greedy", like_cards="merged", openings=90, **GAME) == exact
    assert training.exploitability("greedy", rules="tiny", openings=2).exploitability_ci95 == 0


@pytest.mark.parametrize("openings", [0, 1, 2.5, True, "all"])
def test_a_bad_number_of_openings_is_refused(openings):
    with pytest.raises(ValueError, match="openings"):
        training.exploitability("greedy", rules="tiny", openings=openings)


def test_a_refusal_names_openings_only_where_they_help():
    medium = {"rules": "medium", "capture": "best"}
    with pytest.raises(ValueError, match=r"like_cards='merged'.*openings=N.*1,820 openings"):
        training.exploitability(Highest(), **medium)
    for call in (
        lambda: training.exploitability("greedy", rules=None),
        lambda: training.exploitability("greedy", rules=None, openings=2),
        lambda: training.expected_margin("greedy", "random", like_cards="apart", **medium),
    ):
        with pytest.raises(ValueError, match="too large") as refusal:
            call()
        assert "openings=" not in str(refusal.value)


def test_the_limit_on_size_applies_to_the_openings_that_are_walked():
    table = training.TrainConfig(**GAME).tables()[0]
    limit = exploitability.WholeGame(table).size / 4
    with pytest.raises(ValueError, match=r"too large.*openings=N.*up to 22,"):
        exploitability.WholeGame(table, max_size=limit, openings=23)
    assert exploitability.WholeGame(table, max_size=limit, openings=22).size <= limit


def test_a_response_from_a_sample_is_best_in_every_opening_and_notices_a_change():
    class Learning:
        agent = training.load_agent("greedy")

        def probabilities(self, *seen):
            return self.agent.probabilities(*seen)

        def act(self, *seen):
            return self.agent.act(*seen)

    agent, game = Learning(), GAME | {"like_cards": "merged"}
    early, late = (training.exploitability(agent, openings=8, **game) for _ in range(2))
    exact = training.exploitability(agent, **game).by_seat
    assert training.expected_margin(early.response, agent, **game) == pytest.approx(exact)
    agent.agent = training.load_agent("random")
    with pytest.raises(RuntimeError, match="has changed since its audit"):
        training.expected_margin(late.response, "greedy", **game)


def test_the_exploit_command_takes_openings_for_the_full_audit_only(cli, tmp_path):
    (rules := tmp_path / "rules.toml").write_text('ranks = "A95"\nlayout_size = 4')
    command = ["exploit", "greedy", "--rules", rules, "--capture", "best", "--openings", 8]
    found = training.exploitability("greedy", openings=8, seed=2, **GAME)
    assert found.summary in cli(*command, "--seed", 2).out
    assert "need audit 'full'" in cli(*command, "--audit", "learned").err


def test_a_tournament_pairs_its_leads_and_keeps_each_sample(tmp_path):
    field, options = ["greedy", "random"], AUDITS | {"like_cards": "merged", "out": tmp_path}
    standings = training.tournament(field, openings=16, seed=3, **options)
    for rating in standings.ratings:
        alone = training.exploitability(
            rating.name, like_cards="merged", openings=16, seed=3, **GAME
        )
        assert rating.rating == pytest.approx(-alone.exploitability)
        assert rating.rating_ci95 == pytest.approx(alone.exploitability_ci95)
    assert "exact" not in str(standings) and "16 openings" in str(standings)
    again = training.tournament(field, openings=16, seed=3, **options)
    assert again.kept == 2 and str(again.ratings) == str(standings.ratings)
    for other in ({"openings": 16}, {"openings": 15, "seed": 3}, {"seed": 3}):
        assert training.tournament(["greedy"], **other, **options).kept == 0

    twins = training.tournament({"a": "greedy", "b": "greedy"}, openings=16, **AUDITS).ratings
    assert twins[0].lead == 0 and not twins[0].lead_ci95 > 0
    with pytest.raises(ValueError, match="openings needs against='best response'"):
        training.tournament(field, openings=16, **GAME)


def test_a_lead_between_agents_in_different_trees_has_the_errors_of_both(monkeypatch):
    monkeypatch.setattr(exploitability, "_SMALL_TREE", 0)
    standings = training.tournament(["greedy", Highest()], openings=32, **AUDITS)
    assert {each.like_cards for each in standings.pairings} == {"merged", "apart"}
    first, second = standings.ratings
    margins = {each.agent: each.margin for each in standings.pairings}
    assert first.lead == pytest.approx(margins[first.name] - margins[second.name])
    assert first.lead_ci95 == pytest.approx(math.hypot(first.rating_ci95, second.rating_ci95), 0.2)
    alone = training.exploitability("greedy", openings=32, **GAME).exploitability_ci95
    assert {each.name: each.rating_ci95 for each in standings.ratings}["greedy"] == pytest.approx(
        alone
    )


def test_a_tournament_that_walks_every_opening_is_called_exact():
    standings = training.tournament(["greedy"], openings=32, **AUDITS | {"rules": "tiny"})
    assert (standings.estimator, standings.openings) == ("exact", None)


def test_a_kept_sample_in_format_2_is_reused(tmp_path, cli):
    shutil.copytree(Path(__file__).parents[2] / "data" / "sampled_audit_v2", tmp_path / "pairings")
    options = ["--rules", "medium", "--capture", "best", "--openings", 4, "--out", tmp_path]
    found = cli("tournament", "greedy", "--against", "best response", *options, "--json").json()
    assert (found["kept"], found["openings"], found["estimator"]) == (1, 4, "sampled")
    (rating,) = found["ratings"]
    assert (rating["rating"], rating["rating_ci95"]) == pytest.approx((-0.8667, 0.7191), abs=1e-4)


def audits_of(run):
    evaluations = [entry["evaluation"] for entry in log_of(run) if "evaluation" in entry]
    return [result for each in evaluations for result in each.values()]


def test_a_run_on_a_larger_deck_logs_an_estimate(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "_MAX_AUDITED_STATES", 0)
    settings = GAME | {"deals": 60, "num_envs": 8, "eval_every": 20, "eval_deals": 2, "seed": 5}
    final = training.train(tiny(tmp_path / "default", **settings))
    found = training.exploitability(final, like_cards="merged", openings=8, seed=5, **GAME)
    first, *_, last = audits_of(final.parent)
    assert first["openings"] == last["openings"] == 8
    assert last["exploitability"] == pytest.approx(found.exploitability)
    assert last["exploitability_ci95"] == pytest.approx(found.exploitability_ci95)

    for openings in (0, 4):
        other = training.train(tiny(tmp_path / str(openings), eval_openings=openings, **settings))
        assert {each.get("openings", 0) for each in audits_of(other.parent)} == {openings}
        assert same_weights(final, other)


def test_medium_is_sampled_by_default_and_a_game_that_cannot_be_is_refused(tmp_path):
    config = training.TrainConfig(rules=["small", "medium", "standard"], capture="best")
    assert [game.openings for game in monitor.auditable_games(config).values()] == [None, 8]
    with pytest.raises(ValueError, match=r"eval_openings cannot be used.*too large"):
        training.train(tiny(tmp_path, eval_openings=4))
    assert not any(tmp_path.iterdir())
    with pytest.raises(ValueError, match="eval_openings must be 0, or at least 2"):
        training.TrainConfig(eval_openings=1)
