"""sb3-contrib's MaskablePPO learns to beat greedy. Needs: pip install ".[sb3]"."""

import argparse
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import Tensor, nn

import training
from ten_chinese_env.sb3 import VecEnv


class Network(training.RankNet):
    """RankNet with the two further methods that SB3 calls."""

    def forward_actor(self, observations: Tensor) -> Tensor:
        return self(observations)[0]

    def forward_critic(self, observations: Tensor) -> Tensor:
        return self(observations)[1]


class Policy(MaskableActorCriticPolicy):
    """RankNet gives logits and a value itself, so SB3's heads have nothing to add."""

    def _build(self, lr_schedule: Any) -> None:
        self.mlp_extractor = Network()
        self.action_net, self.value_net = nn.Identity(), nn.Unflatten(0, (-1, 1))
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1))


class TensOfPoints(VecEnvWrapper):
    """The env pays in units of par, about 100 points; values learn faster at ten times that."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, done, infos = self.venv.step_wait()
        return observations, 10 * rewards, done, infos


class Player:
    """All that `training.evaluate` needs of a policy is `act`."""

    def __init__(self, model: MaskablePPO) -> None:
        self.model = model

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        return self.model.predict(observations, action_masks=action_masks, deterministic=True)[0]


def build(players: int, seed: int) -> MaskablePPO:
    env = VecEnv(128, players, opponent="greedy", flat=True, dense=True, on_illegal="raise")
    return MaskablePPO(
        Policy,
        TensOfPoints(env),
        learning_rate=lambda remaining: 5e-3 * max(remaining, 0),
        n_steps=16,
        batch_size=256,
        n_epochs=1,
        gamma=1.0,
        gae_lambda=0.5,
        ent_coef=0.02,
        seed=seed,
        device="cpu",
    )


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=2_000, help="deals to evaluate on")
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    agent = Player(build(args.players, args.seed).learn(args.steps))
    result = training.evaluate(
        agent, "greedy", num_players=args.players, deals=args.deals, seed=args.seed
    )
    print(f"margin against greedy: {result.margin:+.2f} ± {result.margin_ci95:.2f} points")
    return result


if __name__ == "__main__":
    main()
