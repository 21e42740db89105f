"""The loss by hand, the fast path against it, and the minibatches that both are taken on."""

import dataclasses
import math

import numpy as np
import pytest
import torch

import training
from tests.training.trainer.runs import same_weights, tiny
from training.networks.critic import Critic
from training.trainer.hardware import Hardware, join_workers
from training.trainer.ppo.actor import Actor
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.batch import Batch, make_batch
from training.trainer.ppo.fast_path import FastPath
from training.trainer.ppo.minibatches import minibatches
from training.trainer.ppo.optimizer import gradient_of
from training.trainer.ppo.rollout import assemble, keep_what_happened, play_step
from training.trainer.ppo.update import (
    VALUE_WEIGHT,
    _means,
    policy_gradient,
    ppo_loss,
    value_head_loss,
)

CPU = Hardware(torch.device("cpu"), torch.float32)
CLIP, BONUS = 0.2, 0.05


def played(config, network, decide, length):
    """A rollout, and its first minibatch."""
    torch.manual_seed(0)
    critic, generator = Critic(16), np.random.default_rng(0)
    arena = Arena(config, CPU, network, None, None)
    steps, evaluated = [play_step(arena, decide, generator) for _ in range(length)], []
    for step in steps:
        values = critic.evaluate_step(step.games, step.options, step.probabilities, step.actions)
        evaluated.append(keep_what_happened(values, np.arange(4)))
    rollout = assemble(steps, evaluated, 0.8)
    return rollout, next(minibatches([len(rows) for rows in rollout.rows], config, generator))


def test_the_loss_of_one_decision_worked_out_by_hand():
    def by_card(first, second):
        return torch.tensor([[first, second] + [0.0] * 50])

    batch = Batch(
        observations=torch.zeros(1, 594),
        histories=None,
        action_masks=by_card(1, 1) > 0,
        actions=torch.tensor([1]),
        probabilities=by_card(0.5, 0.5),
        advantages=by_card(2, -2),
        td_errors=torch.tensor([3.0]),
        returns=torch.zeros(1),
        clip=CLIP,
        entropy_bonus=BONUS,
    )
    logits = by_card(math.log(3), 0)
    logits[0, 2:] = 100  # illegal, so of no account
    # The ratios are 1.5, clipped to 1.2, and 0.5. They weigh 0.5 * 2, and 0.5 * -2 + 3.
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert ppo_loss(logits, batch).item() == pytest.approx(-(1.2 * 1 + 0.5 * 2) - BONUS * entropy)


def test_the_fast_path_has_the_gradient_and_the_statistics_of_the_torch_loss():
    torch.manual_seed(0)
    network, config = training.RankNet(32, 2), tiny(None, players=[2, 4])
    actor, fast_path = Actor(network, CPU), FastPath.of(network, CPU)
    rollout, minibatch = played(config, network, actor.decide, 6)
    fast_rollout, _ = played(config, network, fast_path.decide, 6)
    torch.nn.init.normal_(network.head.weight, std=0.3)  # far enough for the clip to bind
    fast_path.refresh()

    expected = policy_gradient(actor, make_batch(rollout, minibatch, CLIP, BONUS, CPU.device))
    gradient, statistics = fast_path.gradient(fast_rollout, minibatch, CLIP, BONUS, VALUE_WEIGHT)
    assert 0.02 < statistics["clip_fraction"] < 0.9
    assert statistics == pytest.approx(_means([expected[1]]), abs=1e-5)
    torch.testing.assert_close(
        list(gradient.values()), list(expected[0].values()), rtol=1e-4, atol=1e-5
    )


def test_a_batch_holds_the_decisions_as_they_were_made():
    network = training.RankNet(16)
    rollout, minibatch = played(tiny(None), network, Actor(network, CPU).decide, 4)
    batch = make_batch(rollout, minibatch, CLIP, BONUS, CPU.device)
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


def test_only_a_plain_rank_net_of_a_fitting_width_takes_the_fast_path():
    class Changed(training.RankNet):
        pass

    asked_for_bfloat16 = Hardware(torch.device("cpu"), torch.bfloat16, dtype_required=True)
    assert FastPath.of(training.RankNet(32), CPU)
    assert FastPath.of(training.RankNet(48), CPU) is None
    assert FastPath.of(Changed(32), CPU) is None
    assert FastPath.of(training.RankNet(32), asked_for_bfloat16) is None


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
    rollout, minibatch = played(config, network, Actor(network, CPU).decide, 1)
    batch = make_batch(rollout, minibatch, CLIP, BONUS, CPU.device)
    heads = network.heads(*network.encode(batch.observations))
    loss = ppo_loss(heads.logits, batch) + VALUE_WEIGHT * value_head_loss(*heads[1:], batch)
    actor = Actor(network, Hardware(CPU.device, torch.bfloat16))
    gradients = gradient_of(loss, network), policy_gradient(actor, batch)[0]
    found = [torch.cat([each.flatten() for each in gradient.values()]) for gradient in gradients]
    assert (found[1] - found[0]).norm() < 0.05 * found[0].norm()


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
