"""The example that searches with `reader`'s beliefs."""

import numpy as np
import pytest

import training
from examples import belief_search
from ten_chinese_env import BatchEnv, States, views


@pytest.mark.parametrize("players", [2, 3, 4])
def test_hand_sizes_are_those_of_the_real_hands(players):
    batch = BatchEnv(8, players, seed=0, capture="best")
    step = batch.reset()
    for _ in range(24):
        real = views(batch.state())["other_hands"].reshape(8, 3, 52).sum(axis=2)
        np.testing.assert_equal(belief_search.hand_sizes(step.observation), real)
        step = batch.step(step.action_mask.argmax(axis=1))


def test_hands_hold_each_card_about_as_often_as_believed():
    beliefs = np.zeros((4000, 3, 52))
    beliefs[:, 0, :6] = [0.95, 0.8, 0.6, 0.35, 0.25, 0.05]
    sizes = np.tile([3, 0, 0], (4000, 1))
    hands = belief_search.draw_hands(beliefs, sizes, np.random.default_rng(0))
    np.testing.assert_equal(hands.sum(axis=2), sizes)
    assert hands.mean(axis=0) == pytest.approx(beliefs[0], abs=0.04)


def test_the_search_mends_poor_moves():
    """In place of `reader`'s move, it is offered the lowest card."""
    agent, states = belief_search.BeliefSearch(worlds=32), States.deal(60, seed=0, capture="best")
    for _ in range(19):
        states = states.step(states.action_mask.argmax(axis=1))
    inputs = states.observation, states.action_mask, states.history()
    lowest = states.action_mask.argmax(axis=1)
    chosen = [agent.search(*(each[[row]] for each in inputs), lowest[row]) for row in range(60)]
    gains = agent.play_out(states.step(np.array(chosen))) - agent.play_out(states.step(lowest))
    assert gains[:, 1].mean() > 1


@pytest.mark.parametrize("table", [{"num_players": 3}, {"rules": "tiny"}])
@pytest.mark.filterwarnings("ignore:.*trained under")
def test_it_plays_whole_games_and_repeats_for_a_seed(table):
    def margin():
        agent = belief_search.BeliefSearch(table.get("num_players", 2), worlds=4, last_cards=3)
        return training.evaluate(agent, "random", deals=3, estimator="duplicate", **table).margin

    assert margin() == margin()
