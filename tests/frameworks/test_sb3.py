"""Stable-Baselines3: its checker, our VecEnv beside its own, and the example."""

# ruff: noqa: E402

import gymnasium
import numpy as np
import pytest

from tests import reference
from tests.frameworks.credit import check_episode

pytest.importorskip("sb3_contrib")
pytestmark = pytest.mark.slow

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from examples import sb3_maskable_ppo as example
from ten_chinese_env import parse_cards, views
from ten_chinese_env.sb3 import VecEnv

ID = "ten_chinese_env:ChineseTen-v0"


@pytest.mark.filterwarnings("ignore:illegal action")
@pytest.mark.parametrize("flat", [False, True])
def test_sb3_check_env(flat):
    check_env(gymnasium.make(ID, flat=flat))


@pytest.mark.parametrize("flat", [False, True])
def test_it_plays_as_dummy_vec_env_does(flat):
    options = {"num_players": 3, "flat": flat, "dense": True}
    ours, theirs = VecEnv(4, **options), DummyVecEnv([lambda: gymnasium.make(ID, **options)])
    ours.seed(3)
    theirs.seed(3)
    ours.reset()
    theirs.reset()
    for _ in range(30):
        masks = np.stack(ours.env_method("action_masks"))
        observations, rewards, done, infos = ours.step(masks.argmax(axis=1))
        first = (
            observations[:1] if flat else {name: part[:1] for name, part in observations.items()}
        )
        expected = theirs.step(masks[:1].argmax(axis=1))
        np.testing.assert_equal((first, rewards[:1], done[:1], infos[:1]), expected)
        np.testing.assert_equal(ours.reset_infos[:1], theirs.reset_infos)


def test_options_reach_their_env_and_shared_things_are_not_set_for_some():
    envs = VecEnv(2, seat=0, flat=True)
    envs.set_options([{}, {"deal": reference.deal_from(reference.DECK, 2)}])
    hands = views(envs.reset())["hand"]
    assert np.flatnonzero(hands[1]).tolist() == parse_cards(reference.DECK[:12])
    assert (hands[0] != hands[1]).any()
    assert envs.env_method("set_opponent", "random") == [None, None]
    with pytest.raises(ValueError, match="share 'set_opponent'"):
        envs.env_method("set_opponent", "random", indices=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: VecMonitor(VecEnv(2, on_illegal="raise")),
        lambda: make_vec_env(ID, 2, env_kwargs={"on_illegal": "raise"}),
    ],
)
def test_the_stock_policy_trains_and_is_evaluated_on_a_strict_env(make):
    model = MaskablePPO("MultiInputPolicy", make(), n_steps=32, n_epochs=1, seed=0).learn(64)
    _, lengths = evaluate_policy(model, make(), 4, return_episode_rewards=True)
    assert min(lengths) >= 12


def test_the_learners_targets_are_its_own_seats_and_its_actions_legal():
    ends, seats = {}, set()

    class Watch(BaseCallback):
        def _on_step(self):
            for row in np.flatnonzero(self.locals["dones"]):
                last = self.locals["infos"][row]["terminal_observation"]
                ends.setdefault(row, (self.locals["n_steps"] + 1, last))
            return True

        def _on_rollout_end(self):
            buffer = self.model.rollout_buffer
            for row, (end, last) in ends.items():
                parts = buffer.observations, buffer.actions[..., 0], buffer.returns
                observations, actions, targets = (part[:end, row] for part in parts)
                seats.add(check_episode(observations, last, actions, targets))

    model = example.build(players=3, seed=0)
    model.rollout_buffer.gae_lambda = 1.0
    model.learn(1, Watch())
    assert seats == {0, 1, 2}


def test_a_short_run_of_the_example_learns():
    assert example.main(["--steps=16000", "--deals=300"]).margin > -6  # random play loses 24


def test_the_vec_env_reports_a_time_limit():
    from ten_chinese_env.sb3 import VecEnv

    envs = VecEnv(2, max_episode_steps=1, on_illegal="raise")
    envs.reset()
    _, _, done, infos = envs.step(envs.action_masks().argmax(axis=1))
    assert done.all() and all(info["TimeLimit.truncated"] for info in infos)
