"""Self-play PPO with masked actions, or magnetic mirror descent, in one file.

    python examples/ppo.py --seconds 180 --out runs/ppo
    python examples/ppo.py --mmd --rules small --capture best --out runs/mmd

PPO is from Schulman et al. (arXiv 1707.06347). Magnetic mirror descent, from Sokota et al. (arXiv
2206.05825), adds two penalties to it: the KL divergence from the policy that played the deals, and
that from a uniform "magnet", which is a larger entropy bonus. One network plays every seat.
"""

import argparse
import dataclasses
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import training
from ten_chinese_env import BatchEnv, BatchStep, like_cards

REWARD_SCALE = 10  # the env pays in units of par, and RankNet suits numbers of about this size


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is also a flag."""

    out: str = "runs/ppo"  # a new folder for the checkpoints
    rules: str = "standard"  # a preset, such as small, or a TOML file
    capture: str = "choose"
    players: int = 2
    seed: int = 0
    seconds: float = 180.0  # the budget, in CPU time
    decisions: int = 0  # if not 0, the budget in place of seconds
    checkpoints: int = 10

    num_envs: int = 256  # deals between updates
    batch_size: int = 512
    epochs: int = 1
    learning_rate: float = 0.03  # it falls to 0
    gae_lambda: float = 0.8
    clip: float = 0.2
    value_weight: float = 0.5
    entropy_bonus: float = 0.01
    mmd: bool = False
    magnet_weight: float = 0.05  # with mmd, in place of the entropy bonus
    kl_weight: float = 0.05  # with mmd


class Batch(NamedTuple):
    """N decisions, by all seats."""

    observations: Tensor  # [N, D]
    masks: Tensor  # [N, 52]
    actions: Tensor  # [N]
    log_policies: Tensor  # [N, 52], when the move was made
    advantages: Tensor  # [N]
    returns: Tensor  # [N]


def distinct_actions(step: BatchStep) -> np.ndarray:
    """The mask with one of any cards that play alike. A loaded checkpoint chooses among these."""
    kinds = like_cards(step.observation).reshape(-1, 13, 4)
    masks = step.action_mask.reshape(-1, 13, 4) != 0
    for suit in range(1, 4):
        for lower in range(suit):
            masks[..., suit] &= ~masks[..., lower] | (kinds[..., suit] != kinds[..., lower])
    return masks.reshape(-1, 52)


def log_policy(logits: Tensor, masks: Tensor) -> Tensor:
    return logits.masked_fill(~masks, -1e9).log_softmax(1)


@torch.no_grad()
def play(env: BatchEnv, network: nn.Module, gae_lambda: float) -> tuple[Batch, int]:
    """Play one deal in each env, and count the decisions that were simulated.

    Forced moves count, but are not learned from. An env whose deal is over only waits for the rest.
    """
    step, playing, steps, simulated = env.reset(), np.ones(env.num_envs, bool), [], 0
    while playing.any():
        simulated += int(playing.sum())
        masks = distinct_actions(step)
        rows = np.flatnonzero(playing & (masks.sum(1) > 1))
        observations, allowed = torch.tensor(step.observation[rows]), torch.tensor(masks[rows])
        logits, values = network(observations)
        log_policies = log_policy(logits, allowed)
        chosen = torch.multinomial(log_policies.exp(), 1)[:, 0]
        actions, seats = masks.argmax(1), step.seat[rows]
        actions[rows] = chosen.numpy()
        step = env.step(actions)
        rewards = REWARD_SCALE * step.rewards * playing[:, None]
        steps.append((rows, seats, rewards, values, (observations, allowed, chosen, log_policies)))
        playing &= ~step.done

    # Generalised advantage estimation, seat by seat. A decision earns all that its seat is paid
    # until that seat's next decision, whoever is moving at the time.
    ahead, batches = np.zeros((env.num_envs, env.num_players), np.float32), []
    for rows, seats, rewards, values, decisions in reversed(steps):
        ahead += rewards
        returns = torch.tensor(ahead[rows, seats])
        batches.append((*decisions, returns - values, returns))
        ahead[rows, seats] = torch.lerp(values, returns, gae_lambda).numpy()
    return Batch(*map(torch.cat, zip(*batches, strict=True))), simulated


def loss(network: nn.Module, batch: Batch, config: Config) -> Tensor:
    logits, values = network(batch.observations)
    log_policies = log_policy(logits, batch.masks)
    policies, log_ratios = log_policies.exp(), log_policies - batch.log_policies
    ratios = log_ratios.gather(1, batch.actions[:, None])[:, 0].exp()
    clipped = ratios.clamp(1 - config.clip, 1 + config.clip)
    gain = torch.minimum(ratios * batch.advantages, clipped * batch.advantages)
    entropy = -(policies * log_policies).sum(1)
    if config.mmd:
        kl = (policies * log_ratios).sum(1)
        gain = gain + config.magnet_weight * entropy - config.kl_weight * kl
    else:
        gain = gain + config.entropy_bonus * entropy
    return (config.value_weight * (values - batch.returns).square() / 2 - gain).mean()


def train(config: Config) -> list[Path]:
    """Train in self-play, and return the paths of the checkpoints."""
    if not (config.decisions or config.seconds) > 0 or config.checkpoints < 1:
        raise ValueError("the budget and the number of checkpoints must be above 0")
    if any(Path(config.out).glob("*")):
        raise ValueError(f"{config.out} is not empty; give another --out")
    torch.manual_seed(config.seed)
    options = {"rules": config.rules, "capture": config.capture, "dense": True}
    env = BatchEnv(config.num_envs, config.players, config.seed, **options)
    Path(config.out).mkdir(parents=True, exist_ok=True)
    network, group = training.RankNet(), "mmd" if config.mmd else "ppo"
    optimizer = torch.optim.Adam(network.parameters(), config.learning_rate, eps=1e-5, fused=True)
    # One deal, which is thrown away, compiles the game before the clock starts.
    play(BatchEnv(1, config.players, 0, **options), network, config.gae_lambda)

    paths, deals, decisions, done, start = [], 0, 0, 0.0, time.process_time()
    while done < 1:
        optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - done)
        batch, simulated = play(env, network, config.gae_lambda)
        decisions += simulated
        spread, mean = torch.std_mean(batch.advantages)
        batch = batch._replace(advantages=(batch.advantages - mean) / (spread + 1e-8))
        size = len(batch.actions)
        for _ in range(config.epochs):
            for rows in torch.randperm(size).tensor_split(max(size // config.batch_size, 1)):
                optimizer.zero_grad()
                loss(network, Batch(*(part[rows] for part in batch)), config).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 0.5)
                optimizer.step()

        deals, seconds = deals + config.num_envs, time.process_time() - start
        done = decisions / config.decisions if config.decisions else seconds / config.seconds
        if done >= (len(paths) + 1) / config.checkpoints:
            paths.append(Path(config.out, f"{deals:010}.safetensors"))
            made = {"seed": config.seed, "deals": deals, "decisions": decisions, "seconds": seconds}
            made |= {"rules": config.rules, "capture": config.capture}
            training.save_checkpoint(network, paths[-1], group=group, sample=True, **made)
            print(f"{paths[-1]}: {deals:,} deals, {seconds:.0f} s", flush=True)
    return paths


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for field in dataclasses.fields(Config):
        flag = "--" + field.name.replace("_", "-")
        kind = {"action": "store_true"} if field.type is bool else {"type": field.type}
        parser.add_argument(flag, default=field.default, help="%(default)s", **kind)
    torch.set_num_threads(1)  # a second thread would cost more CPU time than it saves
    try:
        train(Config(**vars(parser.parse_args(arguments))))
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
