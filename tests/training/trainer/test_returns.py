"""Returns and advantages against cases worked out by hand, and against real deals."""

import numpy as np
import pytest
import torch

import training
from ten_chinese_env.core.results import REWARDS, payoff
from ten_chinese_env.core.state import CHOOSE_FOR_FLIP, CHOOSE_FOR_PLAY
from tests.training.trainer.runs import tiny
from training.networks.critic import STEP_VALUES, Critic
from training.trainer.hardware import Hardware
from training.trainer.ppo.actor import Actor
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.returns import compute_returns
from training.trainer.ppo.rollout import assemble, keep_what_happened, play_step


def returns_of(gae_lambda, *steps):
    """A step is (seat, action mean, action taken, flip mean, flip drawn, done), by seat."""
    values = np.zeros((len(steps), 1), STEP_VALUES)
    for row, step in zip(values[:, 0], steps, strict=True):
        for name, by_seat in zip(STEP_VALUES.names[1:], step[1:5], strict=True):
            row[name][: len(by_seat)] = by_seat
    seats, flipped, done = np.array([(s[0], bool(s[3]), s[5]) for s in steps]).T[..., None]
    found = compute_returns(values, seats, flipped == 1, done == 1, gae_lambda)
    return [array[:, 0] for array in found]


def test_two_seats_to_the_end_of_a_deal():
    before_flip, after, td_errors = returns_of(
        0.5,
        (0, (1, -1), (2, -2), (3, -3), (7, -7), False),  # a flip 4 luckier than its mean
        (1, (6, -6), (4, -4), (10, -10), (10, -10), True),  # the deal ends 10 to -10
    )
    # Step 1 came out 6 over the critic's 4. So step 0 leads to 6 + 6 / 2 = 9, or 5 without luck.
    assert after[:, 0].tolist() == [9, 10]
    assert before_flip[:, 0].tolist() == [5, 10]
    assert td_errors.tolist() == [5 - 2, -10 + 4]


def test_a_capture_choice_keeps_the_seat_and_has_no_flip_before_it():
    *_, td_errors = returns_of(
        0.5,
        (1, (0, 0), (-1, 1), (), (), False),  # seat 1 plays a card with two captures
        (1, (-2, 2), (-3, 3), (-3, 3), (-8, 8), False),  # chooses; the flip has two as well
        (1, (-6, 6), (-8, 8), (), (), True),  # chooses again, which ends the deal
    )
    # Backwards for seat 1: no error; 6 - 5 of luck - 3 = -2; 2 + -2 / 2 - 1 = 0.
    assert td_errors.tolist() == [0, -2, 0]


@pytest.mark.parametrize("payoffs", [(1, 10, 100), (1, 10, 100, 1000)])
def test_each_seat_is_credited_with_its_own_payoff(payoffs):
    nothing = (0,) * len(payoffs)
    steps = [(seat, nothing, nothing, nothing, nothing, False) for seat in range(len(payoffs) - 1)]
    last = (len(payoffs) - 1, nothing, nothing, payoffs, payoffs, True)
    assert returns_of(1, *steps, last)[2].tolist() == list(payoffs)
    halved = [each / 2 ** (len(payoffs) - 1 - seat) for seat, each in enumerate(payoffs)]
    assert returns_of(0.5, *steps, last)[2].tolist() == halved


def test_a_deal_that_crosses_the_rollouts_end_stops_at_the_critics_value():
    before_flip, _, td_errors = returns_of(
        1,
        (2, (0, 0, 0), (1, 1, -2), (5, 5, -10), (5, 5, -10), True),  # nothing flows back into this
        (0, (0, 0, 0), (2, -1, -1), (4, -2, -2), (6, -3, -3), False),
        (1, (8, -4, -4), (2, 2, -4), (0, 6, -6), (50, -50, 0), False),  # the last flip is pure luck
    )
    assert before_flip[:, :3].tolist() == [[5, 5, -10], [4, 1, -5], [0, 6, -6]]
    assert td_errors.tolist() == [-8, 2, 4]


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize(
    ("players", "rules"), [(2, "optional_capture"), (3, None), (4, "red_fives")]
)
def test_at_lambda_one_real_deals_average_to_their_payoffs_whatever_the_critic(
    players, rules, reward
):
    """The first position's target plus all the luck after it is exactly the deal's payoff."""
    torch.manual_seed(0)
    network, critic = training.RankNet(16), Critic(16)
    config = tiny(None, players=players, rules=rules, reward=reward)
    hardware = Hardware(torch.device("cpu"), torch.float32)
    arena, actor = Arena(config, hardware, network, None, None), Actor(network, hardware)
    generator, code = np.random.default_rng(0), REWARDS.index(reward)
    steps, evaluated, paid = [], [], {}
    while len(paid) < 32:
        step = play_step(arena, actor.decide, generator)
        evaluation = critic.evaluate_step(
            step.games, step.options, step.probabilities, step.actions, code
        )
        steps.append(step)
        evaluated.append(keep_what_happened(evaluation, np.arange(32)))
        for row in np.flatnonzero(step.done):
            result = [payoff(arena.games[row], code, seat) for seat in range(players)]
            paid.setdefault(row, (len(steps), result))
        arena.deal_finished()
    assert {CHOOSE_FOR_PLAY, CHOOSE_FOR_FLIP} <= {p for s in steps for p in s.games["phase"]}

    positions = assemble(steps, evaluated, 1).positions
    values = np.stack([each.values for each in evaluated])
    luck = values["flip_drawn"] - values["flip_mean"]
    luck[1:] += (values["action_taken"] - values["action_mean"])[1:]
    unit = 21 / players if reward == "margin" else 2
    for row, (length, result) in paid.items():
        target = (positions.targets + positions.banked)[row, 0]
        found = target + luck[:length, row].sum(axis=0)
        assert found[:players] == pytest.approx(unit * np.array(result), abs=1e-3)
