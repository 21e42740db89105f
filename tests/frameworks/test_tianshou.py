"""The Tianshou example."""

# ruff: noqa: E402

import numpy as np
import pytest

from tests.frameworks.credit import check_episode

pytest.importorskip("tianshou")
pytestmark = pytest.mark.slow

from tianshou.utils.torch_utils import policy_within_training_step

from examples import tianshou_ppo as example


def test_the_learners_targets_are_its_own_seats_and_its_actions_legal():
    algorithm, collector = example.build(steps=1, players=3, seed=0)
    algorithm.gae_lambda = 1.0
    with policy_within_training_step(algorithm.policy):
        collector.collect(n_episode=example.NUM_ENVS, reset_before_collect=True)
    batch, indices = collector.buffer.sample(0)
    batch = algorithm._preprocess_batch(batch, collector.buffer, indices)
    seats = set()
    for steps in np.split(np.arange(len(batch)), np.flatnonzero(batch.done)[:-1] + 1):
        deal = batch[steps]
        seats.add(check_episode(deal.obs.obs, deal.obs_next.obs[-1], deal.act, deal.returns))
    assert seats == {0, 1, 2}


def test_a_short_run_of_the_example_learns():
    assert example.main(["--steps=16000", "--deals=300"]).margin > -6  # random play loses 24
