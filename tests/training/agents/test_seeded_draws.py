"""Networks draw evenly among like cards, and a program's seed covers those draws."""

import pickle

import gymnasium
import numpy as np
import pytest
import torch

import ten_chinese_env
import training
from ten_chinese_env.agents.protocol import quantiles
from tests.training.positions import observed, random_positions
from training.networks.features import representatives

ENV = "ten_chinese_env:ChineseTen-v0"


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def act(self, observations, action_masks):
        return self.inner.act(observations, action_masks)


AGENTS = {
    "pretrained": lambda: training.load_agent("pretrained"),
    "sampling": lambda: training.load_agent("pretrained", sample=True),
    "seeded": lambda: ten_chinese_env.baseline("random", seed=5),
    "wrapped": lambda: Wrapper(training.load_agent("pretrained", sample=True)),
}


@pytest.mark.parametrize("build", [training.RankNet, lambda: torch.nn.Linear(594, 52)])
def test_a_network_draws_evenly_among_like_cards(build):
    torch.manual_seed(0)
    agent = training.NetworkAgent(build())
    observations, masks = observed(random_positions(size=100))
    stated, first = agent.probabilities(observations, masks), representatives(observations, masks)
    alike = first == stated.argmax(1)[:, None]
    assert (alike.sum(1) > 1).any()
    np.testing.assert_allclose(stated, alike / alike.sum(1, keepdims=True))
    drawn = agent.act(np.tile(observations, (300, 1)), np.tile(masks, (300, 1)))
    np.testing.assert_allclose(np.eye(52)[drawn].reshape(300, 100, 52).mean(0), stated, atol=0.11)


def test_a_network_that_takes_its_best_action_repeats_without_a_seed():
    seen = observed(random_positions(size=300))
    first, second = (training.load_agent("pretrained").act(*seen) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("kind", AGENTS)
def test_the_seed_of_an_evaluation_covers_an_object_and_leaves_it_alone(kind, tmp_path):
    agent, records = AGENTS[kind](), [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    before = pickle.dumps(getattr(agent, "inner", agent)._generator)
    for record, threads in zip(records, (1, 2), strict=True):
        training.evaluate(agent, agent, deals=20, estimator="plain", record=record, threads=threads)
    assert records[0].read_text() == records[1].read_text()
    assert pickle.dumps(getattr(agent, "inner", agent)._generator) == before


def test_an_agent_that_is_built_with_a_seed_to_choose_a_move_keeps_that_seed():
    class Rebuilding:
        def act(self, observations, action_masks):
            first, second = (
                ten_chinese_env.baseline("random", 0).act(observations, action_masks)
                for _ in range(2)
            )
            np.testing.assert_array_equal(first, second)
            return first

    assert training.evaluate(Rebuilding(), deals=8, estimator="plain").deals == 8


def play_deals(env, seed, count=6):
    histories = []
    for deal in range(count):
        info, over = env.reset(seed=None if deal else seed)[1], False
        while not over:
            _, _, over, _, info = env.step(info["action_mask"].argmax())
        histories.append(env.unwrapped.history())
    return np.array(histories)


@pytest.mark.parametrize("kind", AGENTS)
def test_the_seed_of_a_reset_covers_an_opponent_object(kind):
    env = gymnasium.make(ENV, opponent=AGENTS[kind]())
    np.testing.assert_array_equal(play_deals(env, 3), play_deals(env, 3))


def test_under_a_list_of_seeds_each_env_meets_a_network_as_a_single_env_would():
    agent, seeds = AGENTS["sampling"](), [4, 5, 6]
    envs = gymnasium.make_vec(ENV, 3, opponent=agent, capture="best")
    info = envs.reset(seed=seeds)[1]
    for _ in range(12):
        info = envs.step(info["action_mask"].argmax(1))[-1]
    env = gymnasium.make(ENV, opponent=agent, capture="best")
    alone = [play_deals(env, seed, 1)[0] for seed in seeds]
    np.testing.assert_array_equal(envs.unwrapped.history(), alone)


def test_a_quantile_is_the_column_at_which_the_running_sum_passes_it():
    weights = np.array([[0, 1, 0, 3], [0, 1, 0, 3], [0, 0, 0, 0]])
    assert quantiles(weights, np.array([0, 0.25, 0.5])).tolist() == [1, 3, 0]
    assert quantiles(weights[:1], np.array([0.2, 0.9])).tolist() == [1, 3]
