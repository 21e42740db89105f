"""The TorchRL example."""

# ruff: noqa: E402

import pytest

from tests.frameworks.credit import check_episode

pytest.importorskip("torchrl")
pytestmark = pytest.mark.slow

import torch
from torchrl.envs import PettingZooWrapper

from examples import torchrl_ppo as example
from ten_chinese_env import env, parallel_env


def test_the_learners_targets_are_its_own_seats_and_its_actions_legal():
    collector, gae, _ = example.build(steps=1, players=3, seed=0)
    gae.lmbda.fill_(1.0)
    with torch.no_grad():
        (rollout,) = map(gae, collector)
    seats = set()
    for row in rollout.unbind(0):
        if (done := row["next", "done"][:, 0]).any():
            deal = row[: int(done.int().argmax()) + 1]
            last, targets = deal["next", "observation"][-1], deal["value_target"][:, 0]
            seats.add(check_episode(deal["observation"], last, deal["action"], targets))
    assert seats == {0, 1, 2}


def test_a_short_run_of_the_example_learns():
    assert example.main(["--steps=16000", "--deals=300"]).margin > -6  # random play loses 24


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL")
@pytest.mark.parametrize(
    "make", [env, lambda: parallel_env(simultaneous=True)], ids=["aec", "parallel"]
)
def test_the_pettingzoo_wrapper_rolls_out_a_whole_deal(make):
    rollout = PettingZooWrapper(make(), use_mask=True, categorical_actions=True).rollout(200)
    assert len(rollout) >= 24 and rollout["next", "done"][-1].all()
