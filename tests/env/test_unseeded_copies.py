"""Copies of one unseeded object, as process pools make them, each get their own randomness."""

import pickle

import gymnasium
import pytest

import ten_chinese_env


def first_deal(env):
    first = env.reset()
    return pickle.dumps(env.observe("player_0") if first is None else first[0])


@pytest.mark.parametrize(
    "make",
    [
        ten_chinese_env.env,
        ten_chinese_env.parallel_env,
        lambda: ten_chinese_env.BatchEnv(2),
        lambda: gymnasium.make("ChineseTen-v0").unwrapped,
        lambda: gymnasium.make_vec("ChineseTen-v0", 2),
    ],
    ids=["aec", "parallel", "batch", "gymnasium", "vector"],
)
def test_copies_deal_apart_before_the_first_reset_and_alike_after_it(make):
    env = make()
    assert len({first_deal(pickle.loads(pickle.dumps(env))) for _ in range(4)}) == 4
    env.reset()
    assert len({first_deal(pickle.loads(pickle.dumps(env))) for _ in range(4)}) == 1


@pytest.mark.parametrize("name", ["random", "greedy", "search:1"])
def test_copies_of_an_agent_break_ties_apart_until_it_has_played(name):
    agent, step = ten_chinese_env.baseline(name), ten_chinese_env.BatchEnv(256, seed=0).reset()

    def moves_of_copies():
        return {pickle.loads(pickle.dumps(agent)).act(*step[:2]).tobytes() for _ in range(4)}

    assert len(moves_of_copies()) == 4
    agent.act(*step[:2])
    assert len(moves_of_copies()) == 1
