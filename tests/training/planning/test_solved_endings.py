"""The equilibrium is judged by the exact audit, which has its own tree and a brute-force test."""

import numpy as np
import pytest

import training
from ten_chinese_env import Rules
from ten_chinese_env.agents.baselines import RandomAgent
from ten_chinese_env.agents.player import Player, agent_inputs
from ten_chinese_env.cards import parse_cards
from ten_chinese_env.core.arrays import all_rows, deal_decks, observe_rows, step_rows
from ten_chinese_env.core.state import CHOOSE_FOR_PLAY
from ten_chinese_env.table import Table
from training.audits.exact import ending_positions, exact_gains
from training.planning import solved
from training.planning.planner import Planner
from training.planning.policies import policy_of
from training.planning.solved import SolvedEndings

pytestmark = pytest.mark.filterwarnings("ignore:.*trained under the rules")


@pytest.fixture(scope="module")
def network():
    return training.load_agent("pretrained")


def endings(agent, seats, table=None):
    seats = np.array(seats)
    return ending_positions(Player("agent", agent), table or Table(2), 3, all_rows(seats), seats, 3)


def gains(agent, games):
    return exact_gains(games, policy_of(Player("agent", agent)))


def play_until(turn, agent, games):
    while len(rows := np.flatnonzero(games["turn"] < turn)):
        step_rows(games, rows, agent.act(*agent_inputs(agent, games, rows)))
    return games


def new_endings(network):
    return SolvedEndings(lambda games, rows: network.probabilities(*observe_rows(games, rows)))


@pytest.mark.parametrize(
    "table",
    [
        Table(2),
        Table(2, "thai", capture="best"),
        Table(2, Rules(red_fives_bonus=40, any_four_to_dealer=True)),
    ],
    ids=["standard", "thai", "bonus"],
)
def test_the_exact_audit_wins_next_to_nothing(network, table):
    planner = Planner(network, seed=0)
    assert gains(planner, endings(planner, [0] * 8, table)).mean() < 0.01
    assert gains(network, endings(network, [0] * 8, table)).mean() > 0.05


def test_the_released_planner_allows_for_its_own_search_before_the_ending():
    planner = training.load_agent("planner", seed=0)
    games = endings(planner, [1] * 60)
    searched = (games["shown"] != endings(planner.network, [1] * 60)["shown"])[:, :36].any(axis=1)
    games = games.take(np.flatnonzero(searched))
    chances, good = planner._endings.advice(games)
    assert len(games) >= 3
    assert (chances + good).any(axis=1).all()
    assert gains(planner, games).mean() < 0.01


def test_a_mixed_strategy_is_drawn_from_by_the_seed(network):
    planner = Planner(network, seed=1)
    games = endings(network, [0] * 12)
    chances = planner.probabilities(*agent_inputs(planner, games, all_rows(games)))
    row = chances.max(axis=1).argmin()
    assert chances[row].max() < 0.8
    inputs = agent_inputs(planner, games, np.full(2000, row))
    actions = planner.act(*inputs)
    assert np.bincount(actions, minlength=52) / 2000 == pytest.approx(chances[row], abs=0.04)
    assert (Planner(network, seed=1).act(*inputs) == actions).all()
    assert (Planner(network, seed=2).act(*inputs) != actions).any()


def test_advice_does_not_depend_on_what_is_remembered(network, monkeypatch):
    games = endings(Planner(network, seed=0), [0, 1] * 3)
    together = np.hstack(new_endings(network).advice(games))
    assert together.any(axis=1).all()
    monkeypatch.setattr(solved, "_KEPT", 2)
    forgetful = new_endings(network)
    for rows in ([5], [0, 5, 1, 2], [4, 3, 2, 0]):
        assert (np.hstack(forgetful.advice(games.take(rows))) == together[rows]).all()
        assert len(forgetful._endings) <= 2


def test_endings_that_differ_only_in_the_dealers_opening_four_are_told_apart(network):
    queens, tens = parse_cards("QC QD QH QS"), parse_cards("TC TD TH TS")
    rest = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(52), queens + tens))
    games = Table(2).new_games(2)
    games["deck"] = [np.r_[rest[:24], a, rest[24:], b] for a, b in [(queens, tens), (tens, queens)]]
    deal_decks(games)
    play_until(18, network, games)
    assert (games["shown"][0] == games["shown"][1]).all()
    solver = new_endings(network)
    solver.advice(games)
    assert len(solver._endings) == 2


def test_after_a_poorer_capture_the_solution_is_not_used(network):
    games = endings(network, [0] * 300)
    step_rows(games, all_rows(games), network.act(*observe_rows(games, all_rows(games))))
    games = games.take(np.flatnonzero(games["phase"] == CHOOSE_FOR_PLAY))
    offered = np.where(observe_rows(games, all_rows(games))[1], games["values"], np.nan)
    rows = np.flatnonzero(np.nanmax(offered, axis=1) > np.nanmin(offered, axis=1))[:3]
    solver = new_endings(network)
    for pick, advised in [(np.nanargmax, True), (np.nanargmin, False)]:
        after = games.take(rows)
        step_rows(after, all_rows(after), pick(offered[rows], axis=1))
        advice = np.hstack(solver.advice(play_until(19, network, after)))
        assert advice.any(axis=1).tolist() == [advised] * 3


UNSOLVED = {
    "stranger": None,
    "too many hands": None,
    "peek_bottom": "peek_bottom",
    "optional_capture": "optional_capture",
    "a bonus for the poorer fives": Rules.load({"preset": "thai", "red_fives_bonus": 40}),
}


@pytest.mark.parametrize("case", UNSOLVED)
def test_where_there_is_no_equilibrium_the_planner_still_plays(network, case, monkeypatch):
    if case == "too many hands":
        monkeypatch.setattr(solved, "_MOST_WORLDS", 0)
    table = Table(2, UNSOLVED[case])
    games = endings(RandomAgent(0) if case == "stranger" else network, [1] * 3, table)
    assert not np.hstack(new_endings(network).advice(games)).any()
    planner = Planner(network)
    seen, masks, histories = agent_inputs(planner, games, all_rows(games))
    assert masks[all_rows(games), planner.act(seen, masks, histories)].all()
