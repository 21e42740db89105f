"""Best responses as agents, and exact margins."""

import json
import pickle

import numpy as np
import pytest

import training
from ten_chinese_env import BatchEnv, Rules
from tests import reference
from tests.training.evaluation import enumeration
from tests.training.evaluation.test_exploitability import Highest
from tests.training.evaluation.test_like_cards import Drawn
from training.evaluation import exploitability

pytestmark = pytest.mark.filterwarnings("ignore:.*was trained under")
TINY = {"rules": "tiny", "capture": "best"}
WITH_A_LAYOUT = {"rules": Rules(ranks="A95", layout_size=4)}


@pytest.mark.parametrize(
    ("agent", "game"),
    [
        (Highest(), TINY),
        (Highest(), TINY | {"like_cards": "merged"}),
        ("random", {"rules": {"preset": "tiny", "optional_capture": True}}),
        ("greedy", {"rules": "small", "capture": "best"}),
        ("pretrained", WITH_A_LAYOUT),
        ("greedy", {"rules": {"ranks": "A95", "red_fives_capture": 20}, "capture": "best"}),
    ],
)
def test_a_response_wins_what_the_audit_found(agent, game):
    found = training.exploitability(agent, **game)
    response = pickle.loads(pickle.dumps(found)).response
    assert training.expected_margin(response, agent, **game) == pytest.approx(found.by_seat)
    assert "response" not in json.loads(json.dumps(found.to_dict()))


def test_exact_margins_equal_a_plain_enumeration():
    agents = Drawn(3, {"hand"}), Drawn(4, {"action"})

    def margin(game, first, second):
        if game.over:
            return game.margins()[0]
        total = 0
        for card, chance in (first, second)[game.seat].on_reference(game).items():
            after = enumeration._copy(game)
            after.act(card)
            total += chance * margin(after, first, second) if chance else 0
        return total

    house = {"optional_capture": True}
    games = [reference.Game(deal, **house) for deal in enumeration._deals("A9", 4, False)]
    in_seat_0 = np.mean([margin(game, *agents) for game in games])
    in_seat_1 = -np.mean([margin(game, *agents[::-1]) for game in games])
    found = training.expected_margin(*agents, rules=Rules(ranks="A9", **house))
    assert found == pytest.approx((in_seat_0, in_seat_1), abs=1e-9)


def test_a_response_answers_in_states_that_neither_seat_would_reach():
    response = training.exploitability("greedy", **WITH_A_LAYOUT).response
    env, random = BatchEnv(500, seed=0, **WITH_A_LAYOUT), training.load_agent("random", seed=0)
    step = env.reset()
    for _ in range(8):
        found = response.probabilities(step.observation, step.action_mask, env.history())
        assert found.sum(axis=1) == pytest.approx(1) and not found[step.action_mask == 0].any()
        step = env.step(random.act(step.observation, step.action_mask))


def test_in_a_large_game_a_response_is_worked_out_when_needed_and_notices_a_change(monkeypatch):
    class Learning:
        name = "greedy"

        def probabilities(self, *seen):
            return training.load_agent(self.name).probabilities(*seen)

        def act(self, *seen):
            return training.load_agent(self.name).act(*seen)

    agent = Learning()
    kept = training.exploitability(agent, **TINY)
    monkeypatch.setattr(exploitability, "_SMALL_GAME", 0)
    early, late = (training.exploitability(agent, **TINY) for _ in range(2))
    assert training.expected_margin(early.response, agent, **TINY) == pytest.approx(early.by_seat)
    agent.name = "random"
    assert training.expected_margin(kept.response, "greedy", **TINY) == pytest.approx(kept.by_seat)
    with pytest.raises(RuntimeError, match="has changed since its audit"):
        training.expected_margin(late.response, "greedy", **TINY)


def test_an_exact_margin_is_refused_where_suits_matter_and_the_tree_is_too_large():
    with pytest.raises(ValueError, match="suits of like cards matter to agent Highest"):
        training.expected_margin("greedy", Highest(), rules="medium", capture="best")
