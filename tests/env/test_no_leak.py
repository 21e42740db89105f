"""What a seat is shown does not depend on the cards that it has not seen."""

import random

import numpy as np

import ten_chinese_env
from tests.env.scenarios import Scenario, deal_with, named
from tests.reference import INDEX


def reshuffled(deal, hidden, draw):
    swap = dict(zip(hidden, draw.sample(hidden, len(hidden)), strict=True))
    return {
        "hands": [[swap.get(card, card) for card in hand] for hand in deal["hands"]],
        "layout": deal["layout"],
        "stock": [swap.get(card, card) for card in deal["stock"]],
    }


def shown_to(env, agent):
    seen = env.observe(agent)
    shown = [seen["observation"].tobytes(), seen["action_mask"].tobytes(), env.history().tobytes()]
    return [*shown, env.agent_selection, env.infos, env.rewards, env.terminations, env.scores]


def test_reshuffling_unseen_cards_changes_nothing_for_any_observer_in_any_phase():
    cases, differing = set(), 0
    for seed in range(48):
        scenario = Scenario(seed)
        deal, twin, actions = scenario.deal(), scenario.env(), []
        env, game = scenario.env(deal), scenario.reference(deal)
        while not game.over:
            for seat, agent in enumerate(env.agents):
                other = reshuffled(deal, game.hidden_from(seat), scenario.random)
                twin.reset(options={"deal": other})
                for action in actions:
                    twin.step(action)
                assert shown_to(twin, agent) == shown_to(env, agent), seed
                differing += not np.array_equal(twin.state(), env.state())
                phase = game.waiting and game.waiting[1]
                cases.add((phase, seat == game.seat, bool(game.peeked(seat))))
            game.act(card := scenario.random.choice(game.legal()))
            env.step(INDEX[card])
            actions.append(INDEX[card])
    assert len(cases) == 3 * 2 * 2 and differing > 3000


def test_reshuffling_unseen_cards_changes_no_row_of_a_batch_and_no_baseline_choice():
    for seed in range(18):
        scenario = Scenario(seed)
        deal, batch, actions = scenario.deal(), scenario.batch(4), []
        game = scenario.reference(deal)
        while not game.over:
            hidden = game.hidden_from(game.seat)
            step = batch.reset(deals=[reshuffled(deal, hidden, scenario.random) for _ in range(4)])
            for action in actions:
                step = batch.step([action] * 4)
            odds = ten_chinese_env.baseline("greedy", 0).probabilities(*step[:2])
            for array in (*step, batch.history(), odds):
                assert (array == array[0]).all(), seed
            game.act(card := scenario.random.choice(game.legal()))
            actions.append(INDEX[card])


def test_only_the_last_seat_learns_the_bottom_card_and_only_under_peek_bottom():
    for players in (2, 3, 4):
        deal = deal_with(random.Random(players), players)
        for rules in ("standard", "peek_bottom"):
            env = ten_chinese_env.env(players, rules)
            env.reset(options={"deal": deal})
            for seat, agent in enumerate(env.agents):
                parts = ten_chinese_env.views(env.observe(agent))
                knows = rules == "peek_bottom" and seat == players - 1
                assert named(parts["peeked"]) == ({deal["stock"][-1]} if knows else set())
                assert (deal["stock"][-1] in named(parts["unseen"])) != knows
