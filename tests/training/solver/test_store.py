import numpy as np
import pytest

import ten_chinese_env
import training
from training.agents.loading import load_player
from training.solver import agents, store
from training.solver.policies import policy_of

# Two turns each, and many opening layouts.
RULES = {"ranks": "A95", "layout_size": 4}


@pytest.fixture
def solved(monkeypatch):
    """The openings that have been solved, in order."""
    openings, work_out = [], agents.Equilibrium._work_out

    def counted(agent, opening):
        openings.append(opening)
        return work_out(agent, opening)

    monkeypatch.setattr(agents.Equilibrium, "_work_out", counted)
    return openings


def first_moves(agent, games, rules=RULES):
    batch = ten_chinese_env.BatchEnv(games, rules=rules, capture="best", seed=0)
    step = batch.reset()
    return agent.probabilities(step.observation, step.action_mask, batch.history())


def test_an_opening_is_solved_once_when_it_is_first_met(solved):
    agent = training.solve(RULES, capture="best")
    assert not solved
    first_moves(agent, 1), first_moves(agent, 1)
    assert len(solved) == 1
    exact = training.expected_margin(agent, agent, rules=RULES, capture="best")
    assert agent.value == pytest.approx(exact[0], abs=1e-3)
    assert len(solved) == len(set(solved)) == len(agent._game.openings) > 10


def test_dropping_strategies_bounds_the_memory_and_changes_no_move(solved, monkeypatch):
    expected = first_moves(training.solve(RULES, capture="best"), 200)
    monkeypatch.setattr(store, "_MOST_BYTES", 10_000)
    agent, openings = training.solve(RULES, capture="best"), len(solved)
    for _ in range(2):
        assert (first_moves(agent, 200) == expected).all()
        assert 0 < sum(map(store._size, agent._store._kept.values())) <= 10_000
    assert 2 * openings < len(solved) < 3 * openings


def test_an_opening_of_medium_is_solved_to_the_promised_exploitability(solved):
    agent = training.solve("medium", capture="best")
    assert np.allclose(first_moves(agent, 1, "medium").sum(axis=1), 1)
    (opening,) = solved
    subgame = agent._game.subgame(agent._game.openings[opening])
    found = subgame.best_response(policy_of(load_player(agent, 2, 0)))
    assert 0 <= (found.margins[0] + found.margins[1])[0] / 2 < 0.001
    assert solved == [opening]
