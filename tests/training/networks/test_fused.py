"""The compiled networks against the torch modules that they stand in for."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.utils import parametrizations, prune

import training
from ten_chinese_env.core import all_rows, histories
from ten_chinese_env.core.results import REWARDS
from tests.training.positions import observed, random_positions
from training.networks import critic as critic_module
from training.networks.critic import Critic
from training.networks.features import describe, list_options, representatives
from training.networks.fused import FusedRankNet, fuse_critic, fuse_policy
from training.networks.outcomes import GROUP_TOKEN_SIZE

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def rank_net(width, blocks):
    torch.manual_seed(0)
    network = training.RankNet(width, blocks)
    torch.nn.init.normal_(network.head.weight, std=0.2)
    return network


@pytest.mark.parametrize(("players", "rules"), [(2, None), (4, "optional_capture"), (3, "thai")])
@pytest.mark.parametrize(("width", "blocks"), [(32, 1), (64, 3)])
def test_the_policy_has_torchs_outputs_and_gradients(width, blocks, players, rules):
    network, seen = rank_net(width, blocks), observed(random_positions(players, rules))[0]
    heads = network.heads(*network.encode(torch.from_numpy(seen)))
    grads = [torch.randn_like(each).contiguous() for each in heads]
    expected = torch.autograd.grad(heads, FusedRankNet.parameters(network), grads)

    fused, gradients = fuse_policy(network), []
    for part in (slice(0, 21), slice(21, 21), slice(21, None)):
        inputs = describe(seen[part])
        hidden = fused.new_activations(len(seen[part]))
        for found in (fused.forward(*inputs, None, hidden), fused.forward(*inputs)):
            torch.testing.assert_close(
                list(map(torch.from_numpy, found)), [each[part] for each in heads], **CLOSE
            )
        gradients.append(
            fused.backward(*inputs, None, hidden, [each[part].numpy() for each in grads])
        )
    torch.testing.assert_close(fused.by_parameter(gradients), list(expected), **CLOSE)


@pytest.mark.parametrize(("width", "blocks"), [(32, 1), (64, 3)])
def test_the_options_logits_need_no_other_ranks_last_block(width, blocks):
    seen, masks = observed(random_positions(rules="optional_capture"))
    fused, inputs = fuse_policy(rank_net(width, blocks)), describe(seen)
    options = list_options(representatives(seen, masks))
    expected = np.take_along_axis(fused.forward(*inputs)[0], options, 1) * (options >= 0)
    assert (fused.logits(*inputs, options) == expected).all()


@pytest.mark.parametrize(
    ("players", "rules"),
    [
        *[(2, None), (3, "thai"), (4, None), (2, "small")],
        (2, {"peek_bottom": True, "optional_capture": True}),
    ],
)
def test_the_reader_has_torchs_beliefs_and_outputs(players, rules):
    network = training.load_agent("reader", players).module
    games = random_positions(players, rules, size=300)
    seen = observed(games)[0], histories(games, all_rows(games))
    fused, tensors = fuse_policy(network), list(map(torch.from_numpy, seen))
    tokens, cheapness, beliefs = fused.read(*seen)
    encoded = network.encode(*tensors)
    np.testing.assert_allclose(beliefs, network.beliefs(*tensors).detach(), atol=1e-5)
    np.testing.assert_allclose(tokens, encoded[0].transpose(0, 1), **CLOSE)
    found = list(map(torch.from_numpy, fused.forward(tokens, cheapness)))
    torch.testing.assert_close(found, list(network.heads(*encoded)), **CLOSE)


@pytest.mark.parametrize(
    ("column", "number"), [(0, 2), (1, 52), (1, 256 + 5), (1, np.nan), (1, 0.5), (2, 2), (3, -2)]
)
def test_a_number_that_no_history_holds_is_refused(column, number):
    agent, games = training.load_agent("reader"), random_positions()
    history = histories(games, all_rows(games)).astype(type(number))
    agent.act(*observed(games), history)
    history[7, 2, column] = number
    for method in (agent.act, agent.values, agent.beliefs):
        with pytest.raises(ValueError, match="row 7 of the histories"):
            method(*observed(games), history)


def test_any_cards_in_a_history_give_a_legal_action():
    agent, (seen, masks) = training.load_agent("reader"), observed(random_positions())
    history = np.random.default_rng(0).integers(-1, [2, 52, 2, 52, 52, 52], (len(seen), 48, 6))
    assert masks[np.arange(len(seen)), agent.act(seen, masks, history)].all()


@pytest.mark.parametrize("name", ["rank.weight", "move.2.bias", "place", "head.weight"])
def test_a_weight_of_the_hand_reader_that_is_not_a_number_is_not_hidden(name):
    agent, games = training.load_agent("reader"), random_positions()
    agent.module.hands.get_parameter(name).data[0] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        agent.act(*observed(games), histories(games, all_rows(games)))


@pytest.mark.parametrize("name", ["embed.weight", "own.0.weight", "shared.0.bias", "head.weight"])
def test_a_weight_that_is_not_a_number_is_not_hidden(name):
    network = rank_net(32, 1)
    network.get_parameter(name).data[0] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        training.NetworkAgent(network).act(*observed(random_positions()))


@pytest.mark.parametrize(
    "change",
    [
        lambda net: prune.l1_unstructured(net.own[0], "weight", 0.5),
        lambda net: prune.remove(prune.l1_unstructured(net.shared[0], "weight", 0.5), "weight"),
        lambda net: net.own[0].register_forward_hook(lambda layer, inputs, output: -output),
        lambda net: parametrizations.orthogonal(net.own[0]),
        lambda net: setattr(net.own[0], "weight", net.shared[0].weight),
        lambda net: setattr(net.own[0], "forward", torch.neg),
        lambda net: setattr(net, "head", torch.nn.Linear(32, 5)),
    ],
    ids=["pruning", "pruned", "hooked", "parametrized", "tied", "patched", "rebuilt"],
)
def test_a_network_whose_layers_were_changed_plays_as_torch_computes_it(change):
    network, (seen, masks) = rank_net(32, 1), observed(random_positions())
    change(network)
    agent, wrapped = (
        training.NetworkAgent(network),
        training.NetworkAgent(torch.nn.Sequential(network)),
    )
    np.testing.assert_allclose(agent.policy(seen, masks), wrapped.policy(seen, masks), **CLOSE)


@pytest.mark.parametrize("size", [0, 1, 32, 77])
@pytest.mark.parametrize("width", [32, 64])
def test_the_critic_reads_tokens_with_torchs_outputs_and_gradients(width, size):
    torch.manual_seed(0)
    critic, tokens = Critic(width), torch.randn(3, size, GROUP_TOKEN_SIZE)
    tokens[tokens.abs() < 0.7] = 0
    found, expected = critic.read(tokens), critic.group(tokens)
    torch.testing.assert_close(found, expected, **CLOSE)
    grads, weights = torch.randn_like(expected), list(critic.group.parameters())
    gradients = (torch.autograd.grad(each, weights, grads) for each in (found, expected))
    torch.testing.assert_close(*gradients, **CLOSE)


@pytest.mark.parametrize("reward", range(len(REWARDS)))
@pytest.mark.parametrize("width", [32, 64])
def test_the_critic_gives_torchs_values(monkeypatch, width, reward):
    torch.manual_seed(0)
    critic, games = Critic(width), random_positions(3)
    options = list_options(representatives(*observed(games)))
    chances = ((options >= 0) / (options >= 0).sum(1, keepdims=True)).astype(np.float32)
    arguments = games, options, chances, options[:, 0].astype(np.int64), reward
    found = critic.evaluate_step(*arguments).values
    monkeypatch.setattr(critic_module, "fuse_critic", lambda *_: None)
    expected = critic.evaluate_step(*arguments).values
    for name in found.dtype.names:
        np.testing.assert_allclose(found[name], expected[name], **CLOSE)


def test_the_kernels_take_only_what_they_were_written_for():
    def fused(width, dtype=torch.float32, device="cpu"):
        network, critic = training.RankNet(width).to(device, dtype), Critic(width).to(device)
        return [bool(fuse_policy(network)), bool(fuse_critic(critic.group, critic.head, dtype))]

    assert [width for width in range(8, 136, 8) if any(fused(width))] == [32, 64]
    assert fused(32) == fused(64) == [True, True]
    assert not any(fused(32, torch.bfloat16) + fused(32, device="meta"))


def test_the_weights_are_packed_again_only_after_a_change_of_any_kind():
    network, (seen, masks) = rank_net(32, 1), observed(random_positions())
    agent, fused = training.NetworkAgent(network), fuse_policy(network)
    assert fuse_policy(network) is fused
    before = agent.policy(seen, masks)
    network.head.weight.detach().numpy()[0] *= -1  # torch does not see this
    expected = training.NetworkAgent(torch.nn.Sequential(network)).policy(seen, masks)
    np.testing.assert_allclose(agent.policy(seen, masks), expected, **CLOSE)
    assert not np.allclose(before, expected, **CLOSE)


@pytest.mark.parametrize("dropout", [False, True], ids=["fused", "in training mode"])
def test_threads_can_share_an_agent(dropout):
    own = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(594, 52))
    agent = training.NetworkAgent(own if dropout else rank_net(32, 1))
    seen, masks = (np.tile(each, (20, 1)) for each in observed(random_positions()))
    starts = range(0, 1200, 50)

    def ask(start):
        return agent.policy(seen[start:], masks[start:])

    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(ask, starts))
    assert all((each == ask(start)).all() for each, start in zip(found, starts, strict=True))
    assert agent.module.training


@pytest.mark.parametrize("through", ["the agent", "a shallow copy", "a new module"])
def test_a_loaded_agent_follows_a_change_to_its_module(through):
    agent, seen = training.load_agent("pretrained"), observed(random_positions())
    before = agent.policy(*seen)
    if through == "a new module":
        agent.module = rank_net(32, 1)
    else:
        (agent if through == "the agent" else copy.copy(agent)).module.head.weight.data *= -1
    found = agent.policy(*seen)
    assert not np.allclose(found, before, **CLOSE)
    np.testing.assert_array_equal(found, training.NetworkAgent(agent.module).policy(*seen))
