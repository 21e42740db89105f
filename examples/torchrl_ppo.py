"""TorchRL's PPO learns to beat greedy. Needs: pip install ".[torchrl]"."""

import argparse
import math
from typing import Any

import gymnasium
import numpy as np
import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import (
    ActionMask,
    Compose,
    DTypeCastTransform,
    GymWrapper,
    RewardScaling,
    TransformedEnv,
)
from torchrl.envs.utils import ExplorationType, set_exploration_type
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import training

NUM_ENVS, ROLLOUT, MINIBATCH = 128, 16, 256


class Network(training.RankNet):
    def forward(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits, value = super().forward(observations)
        return logits, value[..., None]  # TorchRL's values are [..., 1]


class Player:
    """All that `training.evaluate` needs of a policy is `act`."""

    def __init__(self, actor: ProbabilisticActor) -> None:
        self.actor = actor

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        seen = {"observation": observations, "action_mask": action_masks != 0}
        with torch.no_grad(), set_exploration_type(ExplorationType.MODE):
            return self.actor(TensorDict(seen, [len(observations)]))["action"].numpy()


def make_env(players: int, seed: int) -> TransformedEnv:
    envs = gymnasium.make_vec(
        "ten_chinese_env:ChineseTen-v0",
        NUM_ENVS,
        num_players=players,
        opponent="greedy",
        dense=True,
        on_illegal="raise",
        autoreset_mode="Disabled",  # TorchRL resets the finished envs itself
    )
    transforms = Compose(
        DTypeCastTransform(torch.int8, torch.bool, in_keys=["action_mask"], in_keys_inv=[]),
        ActionMask(),
        RewardScaling(loc=0.0, scale=10.0),  # from units of par to about tens of points
    )
    env = TransformedEnv(GymWrapper(envs, categorical_action_encoding=True), transforms)
    env.set_seed(seed)
    return env


def build(steps: int, players: int, seed: int) -> tuple[Collector, GAE, ClipPPOLoss]:
    torch.manual_seed(seed)
    network = Network()
    actor = ProbabilisticActor(
        TensorDictModule(network, ["observation"], ["logits", "_"]),
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(network, ["observation"], ["_", "state_value"])
    batch = NUM_ENVS * ROLLOUT
    collector = Collector(
        make_env(players, seed),
        actor,
        frames_per_batch=batch,
        total_frames=math.ceil(steps / batch) * batch,
        auto_register_policy_transforms=False,
    )
    gae = GAE(gamma=1.0, lmbda=0.5, value_network=critic, average_gae=True)
    loss = ClipPPOLoss(
        actor, critic, entropy_coeff=0.02, critic_coeff=0.5, loss_critic_type="l2", functional=False
    )
    return collector, gae, loss


def train(steps: int, players: int, seed: int) -> Player:
    collector, gae, loss = build(steps, players, seed)
    optimizer = torch.optim.Adam(loss.parameters(), lr=5e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(collector))
    for rollout in collector:
        with torch.no_grad():
            decisions = gae(rollout).reshape(-1)
        for rows in torch.randperm(len(decisions)).split(MINIBATCH):
            parts = loss(decisions[rows])
            optimizer.zero_grad()
            (parts["loss_objective"] + parts["loss_critic"] + parts["loss_entropy"]).backward()
            torch.nn.utils.clip_grad_norm_(loss.parameters(), 0.5)
            optimizer.step()
        schedule.step()
    collector.shutdown()
    return Player(loss.actor_network)


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=2_000, help="deals to evaluate on")
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    agent = train(args.steps, args.players, args.seed)
    result = training.evaluate(
        agent, "greedy", num_players=args.players, deals=args.deals, seed=args.seed
    )
    print(f"margin against greedy: {result.margin:+.2f} ± {result.margin_ci95:.2f} points")
    return result


if __name__ == "__main__":
    main()
