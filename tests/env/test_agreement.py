"""Both envs against the second implementation, over drawn combinations of every option."""

import collections

import numpy as np
import pytest

import ten_chinese_env
from tests import reference
from tests.env.scenarios import (
    Scenario,
    expected_history,
    expected_state,
    expected_views,
    listed_views,
    named,
)
from tests.reference import DECK, INDEX


def test_masks_captures_scores_and_rewards_agree():
    met = collections.Counter()
    for seed in range(500):
        scenario = Scenario(seed)
        for env, game in scenario.positions():
            if game.acted:
                assert list(env.rewards.values()) == pytest.approx(scenario.pay(game)), seed
            assert env.scores == game.scores(), seed
            assert set(env.terminations.values()) == {game.over}, seed
            if not game.over:
                assert env.agent_selection == f"player_{game.seat}", seed
                assert named(env.last()[0]["action_mask"]) == set(game.legal()) != set(), seed
                met[f"choice for {game.waiting and game.waiting[1]}"] += 1
        assert env.history().tolist() == expected_history(game), seed
        met.update(f"sweep from {play.source}" for play in game.plays if len(play.took) == 3)
        met["dealer's four"] += not game.plays[0].before
        met["cards left"] += bool(game.layout)
        met["red fives"] += any({"5D", "5H"} <= set(pile) for pile in game.piles)
        met["equal scores"] += len(set(game.scores())) < game.players
    # The agreement is worth something only if the rare cases came up.
    assert len(met) == 9 and min(met.values()) >= 20, met


@pytest.mark.parametrize("seed", range(36))
def test_every_view_of_every_seat_and_the_state_and_history_agree(seed):
    for env, game in Scenario(seed).positions():
        for seat, agent in enumerate(env.possible_agents):
            seen = env.observe(agent)
            assert listed_views(seen) == expected_views(game, seat)
            assert named(seen["action_mask"]) == set(game.legal() if seat == game.seat else ())
            assert env.observation_space(agent).contains(seen)
        assert listed_views(env.state()) == expected_state(game)
        assert env.state_space.contains(env.state())
        assert env.history().tolist() == expected_history(game)


@pytest.mark.parametrize("seed", range(24))
def test_the_batch_agrees_through_restarts_and_forfeits(seed):
    scenario = Scenario(seed, on_illegal="forfeit" if seed % 2 else "raise")
    batch, deals = scenario.batch(3), [scenario.deal() for _ in range(3)]
    step, games = batch.reset(deals=deals), [scenario.reference(deal) for deal in deals]
    restarts = 0
    while restarts < 4:
        actions = []
        for game, mask in zip(games, step.action_mask, strict=True):
            assert named(mask) == set(game.legal())
            if seed % 2 and scenario.random.random() < 0.02:
                actions.append(scenario.random.choice([-1, 52, 2**40, int(mask.argmin())]))
                game.forfeit()
            else:
                game.act(card := scenario.random.choice(game.legal()))
                actions.append(INDEX[card])
        step = batch.step(actions)
        for row, game in enumerate(games):
            assert step.rewards[row].tolist() == pytest.approx(scenario.pay(game), abs=1e-5)
            assert (step.done[row], step.scores[row].tolist()) == (game.over, game.scores())
            if game.over:
                deck = [DECK[card] for card in batch.save()["decks"][row]]
                games[row] = game = scenario.reference(reference.deal_from(deck, game.players))
                restarts += 1
            assert step.seat[row] == game.seat
        row = scenario.random.randrange(3)
        assert listed_views(step.observation[row]) == expected_views(games[row], games[row].seat)
        assert listed_views(batch.state()[row]) == expected_state(games[row])
        assert batch.history()[row].tolist() == expected_history(games[row])


def test_a_forfeit_in_any_phase_pays_its_total_and_leaves_the_cards_where_they_were():
    phases = set()
    for seed in range(90):
        scenario = Scenario(seed, on_illegal="forfeit")
        totals = np.zeros(scenario.players)
        for env, game in scenario.positions():
            totals += list(env.rewards.values())
            if not game.over and scenario.random.random() < (0.3 if game.waiting else 0.03):
                phases.add(game.waiting and game.waiting[1])
                env.step(int(env.last()[0]["action_mask"].argmin()))
                game.forfeit()
                assert totals + list(env.rewards.values()) == pytest.approx(game.payoffs("win"))
                assert all(env.terminations.values())
                assert listed_views(env.state()) == expected_state(game)
    assert phases == {None, "hand", "stock"}


@pytest.mark.parametrize(("players", "total"), [(2, 210), (3, 240), (4, 280)])
def test_every_card_is_in_one_place_and_the_scores_sum_to_the_deck(players, total):
    batch, player = ten_chinese_env.BatchEnv(64, players, 1), ten_chinese_env.baseline("random", 1)
    step, finished = batch.reset(), 0
    while finished < 200:
        parts = ten_chinese_env.views(batch.state())
        places = parts["hand"] + parts["layout"] + parts["pending"] + parts["other_hands"].sum(1)
        assert (places + (parts["piles"] > 0) + (parts["stock"] > 0) == 1).all()
        step = batch.step(player.act(step.observation, step.action_mask))
        assert (step.scores[step.done].sum(axis=1) == total).all()
        finished += step.done.sum()
