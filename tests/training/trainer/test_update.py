"""The loss by hand, its gradient through the fused kernels, and the minibatches."""

import dataclasses
import math

import numpy as np
import pytest
import torch

import training
from tests.training.trainer.own_method import mirror_descent
from tests.training.trainer.runs import same_weights, tiny
from training.networks.critic import Critic
from training.trainer.hardware import Hardware, join_workers
from training.trainer.ppo.actor import Actor
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.batch import Batch, by_card, make_batch, minibatches
from training.trainer.ppo.losses import UserLoss, ppo_loss, value_head_loss
from training.trainer.ppo.rollout import assemble, keep_what_happened, play_step
from training.trainer.ppo.update import Update

CPU = Hardware(torch.device("cpu"), torch.float32)
CLIP, BONUS = 0.2, 0.05


def played(config, actor, length):
    """A rollout, and its first minibatch."""
    network, decide = actor.network, actor.decide
    torch.manual_seed(0)
    critic, generator = Critic(16), np.random.default_rng(0)
    arena = Arena(config, CPU, network, None, None)
    steps, evaluated = [play_step(arena, decide, generator) for _ in range(length)], []
    for step in steps:
        values = critic.evaluate_step(step.games, step.options, step.probabilities, step.actions)
        evaluated.append(keep_what_happened(values, np.arange(4)))
    rollout = assemble(steps, evaluated, 0.8)
    return rollout, next(minibatches([len(rows) for rows in rollout.rows], config, generator))


def card_batch(rollout, minibatch):
    return by_card(*make_batch(rollout, minibatch, CLIP, BONUS, CPU.device))


def flat_gradient(loss, network):
    return torch.cat(
        [each.flatten() for each in torch.autograd.grad(loss, [*network.parameters()])]
    )


def plain_gradient(network, batch, loss=ppo_loss):
    """By torch alone, with a column for each card."""
    heads = network.heads(*network.encode(batch.observations))
    return flat_gradient(loss(heads.logits, batch) + value_head_loss(*heads[1:], batch), network)


def test_the_loss_of_one_decision_worked_out_by_hand():
    def row(first, second):
        return torch.tensor([[first, second] + [0.0] * 50])

    batch = Batch(
        observations=torch.zeros(1, 594),
        histories=None,
        action_masks=row(1, 1) > 0,
        actions=torch.tensor([1]),
        probabilities=row(0.5, 0.5),
        advantages=row(2, -2),
        td_errors=torch.tensor([3.0]),
        returns=torch.zeros(1),
        clip=CLIP,
        entropy_bonus=BONUS,
    )
    logits = row(math.log(3), 0)
    logits[0, 2:] = 100  # illegal, so of no account
    # The ratios are 1.5, clipped to 1.2, and 0.5. They weigh 0.5 * 2, and 0.5 * -2 + 3.
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert ppo_loss(logits, batch).item() == pytest.approx(-(1.2 * 1 + 0.5 * 2) - BONUS * entropy)


@pytest.mark.parametrize("own", [False, True], ids=["ppo", "own"])
@pytest.mark.parametrize("width", [16, 32], ids=["torch", "fused"])
def test_an_update_has_the_plain_gradient_and_statistics(width, own, monkeypatch):
    def user_loss(logits, batch):
        illegal, penalty = logits.square().mean(), network.embed.weight.square().sum()
        return mirror_descent(logits * 1, batch) + illegal + penalty

    torch.manual_seed(0)
    network, config = training.RankNet(width, 2), tiny(None, players=[2, 4])
    actor = Actor(network, CPU)
    update = Update(config, CPU, actor, Critic(16), UserLoss(user_loss) if own else None)
    with actor.iteration(), monkeypatch.context() as patch:
        rollout, minibatch = played(config, actor, 6)
        torch.nn.init.normal_(network.head.weight, std=0.5)  # far enough for the clip to bind
        assert bool(actor.fused) == (width == 32)
        if actor.fused:  # what a loss does not read is not computed
            patch.setattr("training.trainer.ppo.batch.observe_rows", None)
        loss, statistics = update.policy_loss(rollout, BONUS, minibatch)
    batch = card_batch(rollout, minibatch)
    expected = plain_gradient(network, batch, user_loss if own else ppo_loss)
    torch.testing.assert_close(flat_gradient(loss, network), expected, rtol=1e-4, atol=1e-5)

    masks, old = batch.action_masks, batch.probabilities
    new = network(batch.observations)[0].detach().masked_fill(~masks, -torch.inf).softmax(1)
    weights = old * batch.advantages + torch.eye(52)[batch.actions] * batch.td_errors[:, None]
    old, new, weights = old[masks], new[masks], weights[masks]
    clipped = torch.where(weights > 0, new / old > 1 + CLIP, new / old < 1 - CLIP)
    by_option = {
        "policy_loss": -new / old * weights,
        "entropy": -new * new.log(),
        "kl": old * (old / new).log(),
        "clip_fraction": old * clipped,
    }
    assert 0.02 < statistics["clip_fraction"] < 0.9
    for name, each in by_option.items():
        assert float(statistics[name]) == pytest.approx(float(each.sum()) / len(masks), abs=1e-4)


def test_the_gradient_is_that_of_ppos_minimum():
    rollout, minibatch = played(tiny(None), Actor(training.RankNet(16), CPU), 4)
    batch = card_batch(rollout, minibatch)
    logits = torch.randn(batch.probabilities.shape, requires_grad=True)
    policy = torch.distributions.Categorical(logits=logits.masked_fill(~batch.action_masks, -1e9))
    ratios = policy.probs / batch.probabilities.clamp(min=1e-12)
    weights = batch.probabilities * batch.advantages
    weights += torch.eye(52)[batch.actions] * batch.td_errors[:, None]
    surrogate = torch.minimum(ratios * weights, ratios.clamp(1 - CLIP, 1 + CLIP) * weights)
    losses = ppo_loss(logits, batch), -(surrogate.sum(1) + BONUS * policy.entropy()).mean()
    torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in losses))


def test_a_batch_holds_the_decisions_as_they_were_made():
    network = training.RankNet(16)
    batch = card_batch(*played(tiny(None), Actor(network, CPU), 4))
    masks = batch.action_masks
    assert {field.name for field in dataclasses.fields(batch)} == {
        *("observations", "histories", "action_masks", "actions", "probabilities"),
        *("advantages", "td_errors", "returns", "clip", "entropy_bonus"),
    }
    policy = network(batch.observations)[0].masked_fill(~masks, -torch.inf).softmax(1)
    torch.testing.assert_close(batch.probabilities, policy)
    assert masks.gather(1, batch.actions[:, None]).all()
    assert batch.advantages[masks].any() and not batch.advantages[~masks].any()
    assert (batch.probabilities * batch.advantages).sum(1).abs().max() < 1e-4


def test_only_a_plain_rank_net_of_a_fitting_width_takes_the_fused_kernels():
    class Changed(training.RankNet):
        pass

    def is_fused(network, hardware=CPU):
        actor = Actor(network, hardware)
        with actor.iteration():
            return actor.fused is not None

    asked_for_bfloat16 = Hardware(torch.device("cpu"), torch.bfloat16, dtype_required=True)
    assert is_fused(training.RankNet(32))
    assert not is_fused(training.RankNet(48))
    assert not is_fused(Changed(32))
    assert not is_fused(training.RankNet(32), asked_for_bfloat16)


@pytest.mark.parametrize("sizes", [[500, 0, 37, 512], [3, 1], [0, 0], [40] * 9, [2] * 4])
@pytest.mark.parametrize("parts", [1, 4, 12])
def test_a_pass_takes_every_row_once_in_batches_of_equal_size(sizes, parts):
    config = tiny(None, minibatches=parts, epochs=2)
    batches = list(minibatches(sizes, config, np.random.default_rng(0)))
    assert len(batches) == 2 * parts
    places = [(step, row) for step, size in enumerate(sizes) for row in range(size)]
    for one_pass in (batches[:parts], batches[parts:]):
        spans = [span for batch in one_pass for span in batch]
        taken = [(span.step, row) for span in spans for row in range(span.first, span.end)]
        assert taken == [place for span in spans for place in places[span.rows]]
        assert sorted(taken) == places
        assert np.ptp([sum(span.end - span.first for span in batch) for batch in one_pass]) <= 1


def test_rows_that_pad_a_bfloat16_batch_add_nothing_to_its_gradient():
    torch.manual_seed(0)
    network, config = training.RankNet(32), tiny(None, num_envs=5, minibatches=1)
    rollout, minibatch = played(config, Actor(network, CPU), 1)
    expected = plain_gradient(network, card_batch(rollout, minibatch))
    hardware = Hardware(CPU.device, torch.bfloat16)
    update = Update(config, hardware, Actor(network, hardware), Critic(16))
    found = flat_gradient(update.policy_loss(rollout, BONUS, minibatch)[0], network)
    assert (found - expected).norm() < 0.05 * expected.norm()


def test_bfloat16_products_use_the_latest_weights():
    layer, inputs = torch.nn.Linear(4, 4, bias=False), torch.ones(4)
    hardware = Hardware(CPU.device, torch.bfloat16)
    with join_workers(tiny(None)):
        for value in (1, 2):
            torch.nn.init.constant_(layer.weight, value)
            with hardware.autocast():
                assert layer(inputs).tolist() == [4 * value] * 4


def test_a_run_in_bfloat16_is_repeatable_and_is_not_the_fused_one(tmp_path):
    settings = {"width": 32, "critic_width": 32, "deals": 10, "reward": "win"}
    first = training.train(tiny(tmp_path / "a", precision="bfloat16", threads=1, **settings))
    second = training.train(tiny(tmp_path / "b", precision="bfloat16", threads=2, **settings))
    fused = training.train(tiny(tmp_path / "c", **settings))
    assert same_weights(first, second)
    assert not same_weights(first, fused)
