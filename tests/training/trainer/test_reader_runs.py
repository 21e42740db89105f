"""`architecture="reader"`, and the noisy past that it trains against."""

import numpy as np
import pytest
import torch

import training
from ten_chinese_env import views
from ten_chinese_env.core import all_rows, histories
from tests.training.positions import observed, positions_against, random_positions
from tests.training.trainer.own_method import Recall, mirror_descent
from tests.training.trainer.runs import flags, log_of, same_weights, tiny
from tests.training.trainer.test_update import CPU, card_batch, played
from training.networks.reader import Reader
from training.trainer.log import RunLog
from training.trainer.ppo.actor import Actor
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.losses import true_places

READER = {"architecture": "reader", "eval_every": 10, "eval_deals": 2}


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr(RunLog, "plot", lambda _: None)


def test_a_run_resumes_identically_and_its_checkpoint_needs_no_class(tmp_path):
    settings = READER | {"players": [2, 3], "opponents": ["past", "noisy-past"], "self_play": 0.5}
    whole = training.train(tiny(tmp_path / "whole", deals=60, **settings))
    with training.Trainer(tiny(tmp_path / "parts", deals=60, **settings)) as trainer:
        assert next(trainer)["deals"] < 60 and trainer.agent().sample
    assert same_weights(whole, training.resume(tmp_path / "parts"))
    agent = training.load_agent(whole)
    assert type(agent.module) is Reader and agent.sample and agent.wants_history
    assert not training.load_agent(whole, sample=False).sample
    assert training.advise("9S 3C KH", "AH KD", agent=agent).moves


def test_the_beliefs_learn_to_read_an_opponent_under_any_loss(tmp_path):
    config = tiny(tmp_path, architecture="reader", deals=400, num_envs=64, opponents="greedy")
    agent = training.load_agent(training.train(config, loss=mirror_descent))
    games = positions_against("greedy", agent, size=400)
    observations, masks = observed(games)
    held, unseen = true_places(games) == 0, views(observations)["unseen"]
    unread = unseen * held.sum(1, keepdims=True) / unseen.sum(1, keepdims=True)
    read = agent.beliefs(observations, masks, histories(games, all_rows(games)))[:, 0]
    assert np.square(read - held).sum() < 0.95 * np.square(unread - held).sum()
    assert all(entry["belief_loss"] > 0 for entry in log_of(tmp_path))


def test_the_update_gets_the_tokens_of_its_own_decisions():
    reader = Reader(16)
    actor = Actor(reader, CPU)
    rollout, minibatch = played(tiny(None), actor, 8)
    batch = card_batch(rollout, minibatch)
    expected = reader.heads(*reader.encode(batch.observations, batch.histories))
    torch.testing.assert_close(actor.outputs(rollout, minibatch, None, None), tuple(expected))


def test_the_command_makes_a_reader_of_a_rank_net_and_goes_on_from_a_reader(tmp_path, cli):
    first, second = tmp_path / "first", tmp_path / "second"
    start = training.save_checkpoint(training.RankNet(16, 2), tmp_path / "start.safetensors")
    assert cli("train", *flags(deals=10, init=start, out=first, **READER)).code == 0
    assert cli("train", *flags(deals=10, init=first, out=second)).code == 0
    for run in (first, second):
        module = training.load_agent(run).module
        assert (type(module), module.width, module.blocks) == (Reader, 16, 2)


def test_a_network_of_ones_own_cannot_be_a_reader(tmp_path):
    with pytest.raises(ValueError, match=r"'reader' cannot go with a network of your own \(Recall"):
        training.train(tiny(tmp_path / "run", **READER), network=Recall)
    assert not (tmp_path / "run").exists()


def test_the_noisy_past_moves_at_random_15_times_in_100():
    network = training.load_agent("pretrained").module
    arena = Arena(tiny(None, opponents=["past", "noisy-past"]), CPU, network, None, None)
    observations, masks = observed(random_positions())
    past, noisy = (
        player.agent.probabilities(observations, masks)
        for player, _ in arena.opponent_moves(np.ones(len(arena.games), bool))
    )
    np.testing.assert_array_equal(past, training.NetworkAgent(network).policy(observations, masks))
    np.testing.assert_allclose(
        noisy, 0.85 * past + 0.15 * masks / masks.sum(1, keepdims=True), atol=1e-6
    )
