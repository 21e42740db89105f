"""Which file an agent comes from, and how it plays outside the conditions of its training."""

import multiprocessing
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import ten_chinese_env
import training
from ten_chinese_env.core import PLAY
from tests.training.positions import observed, random_positions
from training.agents.loading import checkpoint_path
from training.networks.checkpoints import read_metadata


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "best"
    settings = {"deals": 64, "num_envs": 32, "eval_deals": 4, "threads": 1, "device": "cpu"}
    return training.train(training.TrainConfig(capture="best", out=out, **settings))


def capture_choices(rules=None):
    observations, masks = observed(random_positions(rules=rules, size=2000))
    choosing = ten_chinese_env.views(observations)["phase"] != PLAY
    return observations[choosing], masks[choosing]


@pytest.mark.filterwarnings("ignore:.*trained under")
@pytest.mark.parametrize("rules", [None, "optional_capture"])
@pytest.mark.parametrize("sample", [False, True])
def test_a_network_trained_without_choices_takes_the_richest_card(run, sample, rules):
    agent = training.load_agent(run, sample=sample)
    observations, masks = capture_choices(rules)
    seen = ten_chinese_env.views(observations)
    points = np.where(masks & (seen["pending"] == 0), seen["values"], -1)
    richest = points == points.max(1, keepdims=True)
    assert (richest != masks).any(1).sum() > 20
    assert richest[np.arange(len(masks)), agent.act(observations, masks)].all()
    for method in (agent.probabilities, agent.policy):
        np.testing.assert_allclose(method(observations, masks), richest / richest.sum(1)[:, None])
    values = agent.values(observations, masks)
    shortfalls = np.nanmax(values, 1, keepdims=True) - values
    captures = points >= 0
    expected = (points.max(1, keepdims=True) - points) / 2
    np.testing.assert_allclose(shortfalls[captures], expected[captures], atol=1e-3)


def test_a_choice_is_valued_like_the_play_that_led_to_it():
    agent = training.NetworkAgent(training.load_agent("pretrained").module, capture="best")
    env = ten_chinese_env.BatchEnv(1000, seed=0)
    before = [each.copy() for each in env.reset()[:2]]
    actions = agent.act(*before)
    after = env.step(actions)
    rows = np.flatnonzero(ten_chinese_env.views(after.observation)["phase"] == 1)
    found = np.nanmax(agent.values(after.observation[rows], after.action_mask[rows]), 1)
    assert len(rows) > 10
    np.testing.assert_allclose(found, agent.values(*before)[rows, actions[rows]], atol=1e-3)


@pytest.mark.parametrize("capture", ["best", "choose"])
def test_a_module_is_shown_the_capture_option_of_its_training(capture, tmp_path):
    module = torch.nn.Linear(594, 52)
    path = training.save_checkpoint(module, tmp_path / "flat", capture=capture)
    agent = training.load_agent(path, network=module)
    expected = training.NetworkAgent(module).policy(
        *ten_chinese_env.BatchEnv(8, seed=0, capture=capture).reset()[:2]
    )
    for played in ("best", "choose"):
        seen = ten_chinese_env.BatchEnv(8, seed=0, capture=played).reset()[:2]
        np.testing.assert_array_equal(agent.policy(*seen), expected)


def test_save_checkpoint_replaces_only_a_file_that_it_wrote(run, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my notes")
    for path in (notes, run):
        before = path.read_bytes()
        with pytest.raises(FileExistsError, match="save_checkpoint did not write it"):
            training.save_checkpoint(training.RankNet(), path)
        assert path.read_bytes() == before
    for deals in (1, 2):
        path = training.save_checkpoint(training.RankNet(), tmp_path / "own", deals=deals, seed=0)
    assert read_metadata(path).made.deals == 2


def test_save_checkpoint_invents_no_seed(tmp_path):
    path = training.save_checkpoint(training.RankNet(), tmp_path / "own", group="mine")
    assert read_metadata(path).made.config == {"group": "mine"}


def test_a_folder_stands_for_its_newest_weights(run, tmp_path):
    final, latest = tmp_path / "final.safetensors", tmp_path / "latest.safetensors"
    shutil.copy(run, final)
    deals = read_metadata(final).made.deals
    for more, expected in [(-1, final), (0, final), (1, latest)]:
        training.save_checkpoint(training.RankNet(), latest, deals=deals + more)
        assert checkpoint_path(tmp_path) == expected


FORKING = """
import multiprocessing, torch, ten_chinese_env, training

torch.set_num_threads(2)
agent, env = training.load_agent("reader"), ten_chinese_env.BatchEnv(512, seed=0)
inputs = *env.reset()[:2], env.history()

def act():
    return len(agent.act(*inputs))

act()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(act).get(timeout=60), torch.get_num_threads())
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_can_ask_a_network_that_its_parent_has_asked():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    assert done.stdout.split() == ["512", "2"], done.stderr
