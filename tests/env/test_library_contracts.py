"""What PettingZoo's and Gymnasium's own envs do, and their users and wrappers count on."""

import gymnasium
import numpy as np
import pytest

import ten_chinese_env


def legal_action(env):
    return int(env.last()[0]["action_mask"].argmax())


@pytest.mark.parametrize("ended", ["truncations", "terminations"])
@pytest.mark.parametrize("everyone", [True, False])
def test_an_episode_that_a_wrapper_ends_gives_each_agent_its_dead_step(ended, everyone):
    env = ten_chinese_env.env(3, capture="best")
    env.reset(seed=0)
    env.step(legal_action(env))
    setattr(env, ended, {agent: everyone or agent == "player_1" for agent in env.agents})
    with pytest.raises(ValueError, match="only action is None"):
        env.step(legal_action(env))
    left = []
    for agent in env.agent_iter():
        assert any(env.last()[2:4])
        env.step(None)
        left.append(agent)
    assert left == ["player_1", "player_0", "player_2"] and env.truncations == {}


def test_agent_iter_can_be_iterated_twice():
    env = ten_chinese_env.env(capture="best")
    env.reset(seed=0)
    turns, steps = env.agent_iter(), 0
    assert next(turns) == "player_0"
    for _ in range(2):
        env.reset()
        for _ in turns:
            env.step(None if env.last()[2] else legal_action(env))
            steps += 1
    assert steps == 2 * (24 + 2)


@pytest.mark.parametrize("limit", [3, 500])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_max_episode_steps_truncates_as_in_gymnasiums_own_vector_env(mode, limit):
    options = {"max_episode_steps": limit, "flat": True}
    ours = gymnasium.make_vec("ChineseTen-v0", 2, autoreset_mode=mode, **options)
    theirs = gymnasium.make_vec("ChineseTen-v0", 2, "sync", {"autoreset_mode": mode}, **options)
    (_, info), truncated = ours.reset(seed=[1, 2]), 0
    theirs.reset(seed=[1, 2])
    for _ in range(16):
        actions = info["action_mask"].argmax(axis=1)
        *step, info = ours.step(actions)
        np.testing.assert_equal(step, theirs.step(actions)[:4])
        truncated += step[3].sum()
    assert (truncated >= 8) == (limit == 3)


def test_the_registered_spec_can_be_written_as_json():
    assert "OneSeatEnv" in gymnasium.spec("ChineseTen-v0").to_json()
