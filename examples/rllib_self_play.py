"""RLlib's PPO learns to beat greedy by self-play on the AEC env. Needs: pip install ".[rllib]".

On starting, Ray probes a public address and cloud metadata addresses. So this script starts itself
again in a network namespace that has only loopback, which needs Linux, `unshare` and `ip`.
"""

import argparse
import os
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv

import ten_chinese_env
import training

BATCH = 2048
NAMESPACE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
OFFLINE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: use 127.0.0.1 without probing
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_enable_worker_prestart": "0",  # none is used, and on a busy machine Ray hangs on them
    "RAY_prestart_worker_first_driver": "0",
    "PYTHONHASHSEED": "0",  # RLlib keeps agents in sets
}


class Env(PettingZooEnv):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(ten_chinese_env.env(config["players"], dense=True, on_illegal="raise"))

    def step(self, actions: dict[str, Any]) -> tuple[Any, ...]:
        observations, rewards, *rest = super().step(actions)
        # From units of par to about tens of points.
        return observations, {agent: 10 * reward for agent, reward in rewards.items()}, *rest


class Module(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        self.network = training.RankNet()

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        logits, _ = self.network(batch[Columns.OBS]["observation"])
        illegal = batch[Columns.OBS]["action_mask"] == 0  # all are, in an agent's last observation
        return {Columns.ACTION_DIST_INPUTS: logits.masked_fill(illegal, -1e9)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.network(batch[Columns.OBS]["observation"])[1]


class Player:
    """All that `training.evaluate` needs of a policy is `act`."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        seen = {
            "observation": torch.tensor(observations),
            "action_mask": torch.tensor(action_masks),
        }
        logits = self.module.forward_inference({Columns.OBS: seen})[Columns.ACTION_DIST_INPUTS]
        return logits.argmax(dim=1).numpy()


def configure(steps: int, players: int, seed: int) -> PPOConfig:
    return (
        PPOConfig()
        .environment(Env, env_config={"players": players}, disable_env_checking=True)  # no masks
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32, batch_mode="complete_episodes")
        .multi_agent(policies={"all_seats"}, policy_mapping_fn=lambda *_, **__: "all_seats")
        .rl_module(rl_module_spec=RLModuleSpec(module_class=Module))
        .training(
            lr=[[0, 5e-3], [steps, 0.0]],
            train_batch_size_per_learner=BATCH,
            minibatch_size=256,
            num_epochs=1,
            gamma=1.0,
            lambda_=0.5,
            entropy_coeff=0.02,
            vf_loss_coeff=0.5,
            use_kl_loss=False,
            grad_clip=0.5,
        )
        .debugging(seed=seed)
    )


def is_offline() -> bool:
    interfaces = [name for _, name in socket.if_nameindex()]
    return interfaces == ["lo"] and OFFLINE.items() <= os.environ.items()


def can_go_offline() -> bool:
    probe = [sys.executable, "-c", "import socket; assert len(socket.if_nameindex()) == 1"]
    found = shutil.which("unshare") is not None
    return found and subprocess.run([*NAMESPACE, *probe], capture_output=True).returncode == 0


def run_offline(arguments: list[str]) -> int:
    """Run Python with these arguments where nothing can reach a network."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud this is
        env = os.environ | OFFLINE | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        return subprocess.run([*NAMESPACE, sys.executable, *arguments], env=env).returncode


def start_ray() -> None:
    ray.init(address="local", _node_ip_address="127.0.0.1", include_dashboard=False, num_gpus=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=2_000, help="deals to evaluate on")
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--allow-network", action="store_true", help="run without the namespace")
    args = parser.parse_args()
    if not (args.allow_network or is_offline()):
        if not can_go_offline():
            sys.exit("cannot make a network namespace here; --allow-network runs Ray without one")
        sys.exit(run_offline(sys.argv))
    start_ray()
    algorithm = configure(args.steps, args.players, args.seed).build_algo()
    sampled = 0
    while sampled < args.steps:
        sampled = algorithm.train()["num_env_steps_sampled_lifetime"]
    agent = Player(algorithm.get_module("all_seats"))
    algorithm.stop()
    ray.shutdown()
    result = training.evaluate(
        agent, "greedy", num_players=args.players, deals=args.deals, seed=args.seed
    )
    print(f"margin against greedy: {result.margin:+.2f} ± {result.margin_ci95:.2f} points")


if __name__ == "__main__":
    main()
