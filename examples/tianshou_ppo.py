"""Tianshou's PPO learns to beat greedy. Needs: pip install ".[tianshou]"."""

import argparse
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import TransformObservation, TransformReward
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory, LRSchedulerFactoryLinear
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams

import training

NUM_ENVS, BATCH = 64, 2048


class Actor(torch.nn.Module):
    """Tianshou's PPO never looks at a mask, so the actor applies it."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Batch, state: Any = None, info: Any = None) -> tuple[torch.Tensor, Any]:
        logits, _ = self.network(torch.as_tensor(obs.obs))
        return logits.masked_fill(torch.as_tensor(obs.mask) == 0, -torch.inf), state


class Critic(Actor):
    def forward(self, obs: Batch) -> torch.Tensor:
        return self.network(torch.as_tensor(obs.obs))[1]


class Player:
    """All that `training.evaluate` needs of a policy is `act`."""

    def __init__(self, policy: DiscreteActorPolicy) -> None:
        self.policy = policy

    @torch.no_grad()
    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        batch = Batch(obs=Batch(obs=observations, mask=action_masks), info={})
        return self.policy(batch).act.numpy()


def rename(parts: Any) -> dict[str, Any]:
    """Tianshou's names, under which its DQN finds the mask too."""
    return {"obs": parts["observation"], "mask": parts["action_mask"]}


def make_env(players: int) -> gymnasium.Env:
    # One seat: on an AEC env, Tianshou would credit only the seat that moved last.
    env = gymnasium.make(
        "ten_chinese_env:ChineseTen-v0",
        num_players=players,
        opponent="greedy",
        dense=True,
        on_illegal="raise",
    )
    env = TransformObservation(env, rename, gymnasium.spaces.Dict(rename(env.observation_space)))
    return TransformReward(env, lambda reward: 10 * reward)  # from par to about tens of points


def build(steps: int, players: int, seed: int) -> tuple[PPO, Collector]:
    torch.manual_seed(seed)
    np.random.seed(seed)
    envs = DummyVectorEnv([lambda: make_env(players)] * NUM_ENVS)
    envs.seed(seed * NUM_ENVS)
    network = training.RankNet()
    policy = DiscreteActorPolicy(
        actor=Actor(network), action_space=envs.action_space[0], deterministic_eval=True
    )
    falling = LRSchedulerFactoryLinear(1, steps, BATCH)
    algorithm = PPO(
        policy=policy,
        critic=Critic(network),
        optim=AdamOptimizerFactory(lr=5e-3).with_lr_scheduler_factory(falling),
        gamma=1.0,
        gae_lambda=0.5,
        ent_coef=0.02,
        max_grad_norm=0.5,
    )
    return algorithm, Collector(algorithm, envs, VectorReplayBuffer(BATCH, NUM_ENVS))


def train(steps: int, players: int, seed: int) -> Player:
    algorithm, collector = build(steps, players, seed)
    algorithm.run_training(
        OnPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=BATCH,
            update_step_num_repetitions=1,
            batch_size=256,
            show_progress=False,
            verbose=False,
        )
    )
    return Player(algorithm.policy)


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
