"""The versioned module, registration, the Parallel form, and what importing the package loads."""

import importlib
import subprocess
import sys

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import ten_chinese_env
from ten_chinese_env import chinese_ten_v0

OPTIONS = [{}, {"dense": True, "rules": "optional_capture"}, {"match": ten_chinese_env.Match(2)}]


@pytest.mark.filterwarnings("error", "ignore:reset.. ignores the option")
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("players", [2, 3, 4])
def test_parallel_api_test(players, options):
    env = chinese_ten_v0.parallel_env(players, **options)
    for agent in env.possible_agents:
        env.action_space(agent).seed(0)
    parallel_api_test(env)


@pytest.mark.filterwarnings("ignore:reset.. ignores the option")
def test_parallel_seed_test():
    parallel_seed_test(lambda: chinese_ten_v0.parallel_env(on_illegal="forfeit"))


@pytest.mark.parametrize("options", OPTIONS)
def test_the_parallel_form_pays_every_seat_what_the_aec_env_does(options):
    parallel, aec = chinese_ten_v0.parallel_env(3, **options), chinese_ten_v0.raw_env(3, **options)
    observations, infos = parallel.reset(seed=4)
    aec.reset(seed=4)
    while parallel.agents:
        assert [agent for agent in infos if infos[agent]["to_move"]] == [aec.agent_selection]
        action = infos[aec.agent_selection]["action_mask"].argmax()
        actions = dict.fromkeys(parallel.agents, "ignored") | {aec.agent_selection: action}
        observations, rewards, over, _, infos = parallel.step(actions)
        aec.step(action)
        assert (rewards, over) == (aec.rewards, aec.terminations)
        for agent in aec.possible_agents:
            np.testing.assert_equal(observations[agent], aec.observe(agent))
            assert infos[agent].keys() == {"action_mask", "to_move"}
    assert all(aec.terminations.values())


def test_the_parallel_form_names_misuse():
    env = ten_chinese_env.parallel_env()
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({})
    env.reset(seed=0)
    with pytest.raises(ValueError, match="player_0"):
        env.step({"player_1": 0})


def test_the_module_is_named_for_the_envs_version():
    assert chinese_ten_v0.__name__.endswith(chinese_ten_v0.env().metadata["name"])


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")
def test_pettingzoo_makes_both_forms():
    for kind, base in (("aec", pettingzoo.AECEnv), ("parallel", pettingzoo.ParallelEnv)):
        env = pettingzoo.make(kind, "chinese_ten_v0", num_players=3)
        assert isinstance(env, base)
        assert len(env.possible_agents) == 3


@pytest.mark.parametrize(
    ("extra", "library"), [("sb3", "stable_baselines3"), ("openspiel", "pyspiel")]
)
def test_a_missing_extra_gets_its_install_command(extra, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"ten_chinese_env.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        importlib.import_module(f"ten_chinese_env.{extra}")


@pytest.mark.slow
def test_gymnasium_finds_the_env_by_its_id_and_no_framework_is_imported():
    script = """
import sys, gymnasium
gymnasium.make_vec("ten_chinese_env:ChineseTen-v0", 2).reset()
import training
print(*sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    frameworks = {"torch", "stable_baselines3", "torchrl", "tianshou", "ray", "pyspiel"}
    assert not frameworks & set(run.stdout.split())
