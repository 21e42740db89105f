"""The policy's hand-worked slopes against autograd, and the batches that they are taken on."""

import numpy as np
import pytest
import torch

import training
from tests.training.positions import observed
from tests.training.trainer.runs import same_weights, tiny
from training.networks.critic import Critic
from training.trainer.hardware import Hardware, open_hardware
from training.trainer.ppo.actor import FusedPolicy, Policy, new_policy
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.fast_path import REPORTED, Objective
from training.trainer.ppo.minibatches import minibatches, rows_of
from training.trainer.ppo.rollout import assemble, keep_what_happened, play_step

CPU = Hardware(torch.device("cpu"), torch.float32)
CLIP, BONUS = 0.2, 0.05


def plain_loss(decisions, logits, value, advantages):
    part = {name: torch.from_numpy(decisions[name].copy()) for name in decisions.dtype.names}
    legal, cards, old = part["options"] >= 0, part["options"].clamp(min=0), part["probabilities"]
    logs = logits.gather(1, cards.long()).masked_fill(~legal, -1e4).log_softmax(1)
    ratio = logs.exp() / old.clamp(min=1e-12)
    weights = old * part["advantages"]
    weights[torch.arange(len(old)), part["pick"].long()] += part["surprise"]
    gains, bounded = ratio * weights, ratio.clamp(1 - CLIP, 1 + CLIP) * weights
    entropy = -(logs.exp() * logs).sum(1).mean()
    errors = ((advantages.gather(1, cards.long()) - part["advantages"]) * legal).square().sum(1)
    fit = (errors + (value - part["value"]).square()).mean()
    report = {
        "policy_loss": -gains.sum(1).mean(),
        "entropy": entropy,
        "kl": (torch.xlogy(old, old) - old * logs).sum(1).mean(),
        "clip_fraction": (old * (bounded < gains)).sum(1).mean(),
    }
    return -gains.minimum(bounded).sum(1).mean() - BONUS * entropy + 0.1 * fit, report


@pytest.mark.parametrize("kind", [Policy, FusedPolicy])
def test_the_gradient_and_the_report_are_those_of_the_loss_written_out(kind):
    torch.manual_seed(0)
    network, critic, config = training.RankNet(32, 2), Critic(16), tiny(None, players=[2, 4])
    arena, policy = Arena(config, CPU, network, None, None), kind(network, CPU)
    generator = np.random.default_rng(0)
    steps, judged = [play_step(arena, policy.decider(), generator) for _ in range(6)], []
    for step in steps:
        judgement = critic.judge(step.games, step.options, step.probabilities, step.actions)
        judged.append(keep_what_happened(judgement, np.arange(4)))
    decisions, inputs = assemble(steps, judged, 0.8)[0], [step.inputs for step in steps]
    torch.nn.init.normal_(network.head.weight, std=0.3)  # far enough for the clip to bind

    runs = next(minibatches([len(grades) for _, grades in inputs], config, generator))
    gradient, sums = policy.gradient(inputs, runs, Objective(decisions, CLIP, BONUS))

    chosen, rows = (
        np.concatenate([observed(step.games)[0][step.chosen] for step in steps]),
        rows_of(runs),
    )
    heads = network.heads(*network.encode(torch.from_numpy(chosen[rows])))
    loss, report = plain_loss(decisions[rows], *heads)
    assert 0.02 < report["clip_fraction"] < 0.9
    expected = torch.autograd.grad(loss, list(network.parameters()))
    torch.testing.assert_close(list(gradient.values()), list(expected), rtol=1e-4, atol=1e-5)
    assert sums.tolist() == pytest.approx([report[name].item() for name in REPORTED], abs=1e-5)


def test_only_a_plain_rank_net_of_a_fitting_width_is_fused():
    class Changed(training.RankNet):
        pass

    asked_for_bfloat16 = Hardware(torch.device("cpu"), torch.bfloat16, may_fuse=False)
    assert type(new_policy(training.RankNet(32), CPU)) is FusedPolicy
    assert type(new_policy(training.RankNet(48), CPU)) is Policy
    assert type(new_policy(Changed(32), CPU)) is Policy
    assert type(new_policy(training.RankNet(32), asked_for_bfloat16)) is Policy


@pytest.mark.parametrize("sizes", [[500, 0, 37, 512], [3, 1], [0, 0], [40] * 9, [2] * 4])
@pytest.mark.parametrize("parts", [1, 4, 12])
def test_a_pass_takes_every_row_once_in_batches_of_equal_size(sizes, parts):
    config = tiny(None, minibatches=parts, epochs=2)
    batches = list(minibatches(sizes, config, np.random.default_rng(0)))
    assert len(batches) == 2 * parts
    places = [(step, row) for step, size in enumerate(sizes) for row in range(size)]
    for one_pass in (batches[:parts], batches[parts:]):
        runs = [run for batch in one_pass for run in batch]
        taken = [(run.step, row) for run in runs for row in range(run.first, run.end)]
        assert taken == [place for run in runs for place in places[run.rows]]
        assert sorted(taken) == places
        assert np.ptp([sum(run.end - run.first for run in batch) for batch in one_pass]) <= 1


def test_rows_that_pad_a_bfloat16_batch_add_nothing_to_its_gradient():
    torch.manual_seed(0)
    network, config = training.RankNet(32), tiny(None, num_envs=5, minibatches=1)
    found = []
    for dtype in (torch.float32, torch.bfloat16):
        hardware = Hardware(torch.device("cpu"), dtype)
        policy, generator = Policy(network, hardware), np.random.default_rng(0)
        step = play_step(Arena(config, hardware, network, None, None), policy.decider(), generator)
        if not found:
            judgement = Critic(16).judge(step.games, step.options, step.probabilities, step.actions)
            decisions = assemble([step], [keep_what_happened(judgement, np.arange(1))], 1)[0]
        runs = next(minibatches([len(decisions)], config, generator))
        gradient = policy.gradient([step.inputs], runs, Objective(decisions, CLIP, BONUS))[0]
        found.append(torch.cat([each.flatten() for each in gradient.values()]))
    assert (found[1] - found[0]).norm() < 0.05 * found[0].norm()


def test_bfloat16_products_use_the_latest_weights():
    layer, inputs = torch.nn.Linear(4, 4, bias=False), torch.ones(4)
    with open_hardware(tiny(None, precision="bfloat16")) as hardware:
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
