import math

import numpy as np
import pytest
from scipy.stats import binom

import training
from ten_chinese_env import Rules, baseline, views
from ten_chinese_env.table import Table
from training.agents.loading import load_player
from training.audits import local
from training.audits.exploit import _default_audit

pytestmark = pytest.mark.filterwarnings("ignore:.*trained under the rules")
TINY = {"rules": "tiny", "capture": "best"}


@pytest.fixture
def little_effort(monkeypatch):
    monkeypatch.setattr(local, "_MOST_ROLLOUTS", 64)
    monkeypatch.setattr(local, "_SCORING_HANDS", 64)
    monkeypatch.setattr(local, "_SCORING_WORLDS", 8)


@pytest.mark.parametrize(("rules", "deals"), [("tiny", 288), ("small", 128)])
def test_it_finds_nothing_in_an_equilibrium(rules, deals):
    agent = training.solve(rules, capture="best")
    found = training.exploit(agent, audit="local", deals=deals, rules=rules, capture="best").local
    assert found.margin < 0.001 + np.nan_to_num(found.margin_ci95) < 0.05


@pytest.mark.parametrize(
    ("agent", "seeds"), [("random", 6), pytest.param("greedy", 120, marks=pytest.mark.slow)]
)
def test_its_interval_seldom_lies_above_the_truth_and_its_mean_is_close_to_it(agent, seeds):
    truth = training.exploitability(agent, **TINY).exploitability
    player, table = load_player(agent, 2, 0), Table(2, "tiny", capture="best")
    found = [[*local.audit_locally(player, table, deals=288, seed=s)][-1] for s in range(seeds)]
    margins, ci95s = np.array([(each.margin, each.margin_ci95) for each in found]).T
    assert np.isfinite(ci95s).mean() > 0.9
    assert (margins - ci95s > truth).sum() <= binom.ppf(0.95, seeds, 1 / 40)
    assert abs(margins.mean() - truth) < 3 * margins.std(ddof=1) / math.sqrt(seeds)


@pytest.mark.parametrize(
    ("players", "rules"), [(2 + index % 3, name) for index, name in enumerate(Rules.presets())]
)
def test_it_beats_a_random_player_under_every_preset(little_effort, players, rules):
    result = training.exploit("random", audit="local", num_players=players, rules=rules, deals=8)
    found = result.local
    assert found.margin > 5 and result.best.margin == found.margin
    assert len(found.by_turn) == 24 and sum(found.by_turn) == pytest.approx(found.margin)
    assert np.mean([seat.margin for seat in found.by_seat]) == pytest.approx(found.margin)
    assert len(found.by_seat) == players and found.deals == 8
    gains = [each.gain for each in found.costliest]
    assert len(gains) == 5 and gains == sorted(gains, reverse=True)
    for each in found.costliest:
        assert each.plays != each.better and {each.plays, each.better} < {
            *each.position.replace(",", "").split()
        }


def test_threads_change_nothing_and_the_seed_does(little_effort):
    one, two, other = (
        training.exploit("greedy", audit="local", deals=14, threads=threads, seed=seed).local
        for threads, seed in [(1, 0), (2, 0), (2, 1)]
    )
    assert (one.by_turn, one.costliest) == (two.by_turn, two.costliest)
    assert one.by_turn != other.by_turn


class FirstCard:
    def act(self, observations, masks):
        return masks.argmax(axis=1)


def test_it_is_the_default_and_shows_its_gain_by_turn(little_effort, cli, tmp_path):
    result = training.exploit(FirstCard(), seconds=1e-9)
    assert result.local.deals == 4 and not (result.exact or result.learned or result.partial)
    assert "gain in each turn" in result._repr_html_()
    run = cli("exploit", "greedy", "--audit", "local", "--deals", 8, "--out", tmp_path / "plots")
    assert run.code == 0 and "local, in seat 1" in run.out and "#" * 30 in run.out
    assert "The costliest moves found" in run.out and "nan" not in run.out
    assert (tmp_path / "plots/gain_by_turn.png").read_bytes().startswith(b"\x89PNG")
    found = cli("exploit", "greedy", "--seconds", 1e-9, "--json").json()
    assert len(found["local"]["by_turn_ci95"]) == 24 and found["local"]["margin_ci95"] is None


def test_ctrl_c_keeps_the_deals_that_were_finished(little_effort, cli, monkeypatch, tmp_path):
    respond = local.respond

    def interrupted(rollouts, table, key, numbers):
        if numbers[0] == 8:
            raise KeyboardInterrupt
        return respond(rollouts, table, key, numbers)

    monkeypatch.setattr(local, "respond", interrupted)
    run = cli("exploit", "greedy", "--json", "--out", tmp_path)
    assert run.code == 130 and run.json()["partial"] and run.json()["local"]["deals"] == 8
    assert (tmp_path / "gain_by_turn.pdf").exists()


def test_an_agent_that_is_unpredictable_only_in_the_third_seat_is_refused():
    class Moody:
        def act(self, observations, masks):
            at_random = baseline("random").act(observations, masks)
            return np.where(views(observations)["seat"] == 2, at_random, masks.argmax(axis=1))

    with pytest.raises(ValueError, match="makes different moves"):
        training.exploit(Moody(), audit="local", num_players=3, deals=6)


def test_other_agents_get_other_audits_by_default():
    assert _default_audit(load_player("planner", 2, 0), Table(2)) == "exact"
    assert _default_audit(load_player("search:2", 2, 0), Table(2)) is None
    with pytest.raises(ValueError, match=r"makes different moves.*audit='learned'"):
        training.exploit(baseline("search:2"), audit="local")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--deals", 3), "deals must be a whole number of at least 4"),
        (("--seconds", 0), "seconds must be a finite number above 0"),
        (("--endgames", 50), "need audit 'exact' or 'learned'"),
        (("--openings", 8), "need audit 'full'"),
        (("--out", __file__), "File exists"),
    ],
)
def test_bad_options_are_refused_before_any_work(cli, monkeypatch, arguments, message):
    monkeypatch.setattr(local, "respond", None)
    run = cli("exploit", "greedy", "--audit", "local", *arguments)
    assert run.code == 1 and message in run.err
