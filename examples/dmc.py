"""Deep Monte Carlo in one file.

    python examples/dmc.py --seconds 180 --out runs/dmc

This is the method of DouZero (Zha et al., arXiv 2106.06135): play epsilon-greedily, and fit each
action's value to the return that followed it. Here one network plays every seat, with Adam.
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

    out: str = "runs/dmc"  # a new folder for the checkpoints
    rules: str = "standard"  # a preset, such as small, or a TOML file
    capture: str = "choose"
    players: int = 2
    seed: int = 0
    seconds: float = 180.0  # the budget, in CPU time
    decisions: int = 0  # if not 0, the budget in place of seconds
    checkpoints: int = 10

    num_envs: int = 256  # deals between updates
    batch_size: int = 512
    learning_rate: float = 0.01  # it falls to 0
    epsilon: float = 0.05


class Batch(NamedTuple):
    """N decisions, by all seats."""

    observations: Tensor  # [N, D]
    actions: Tensor  # [N]
    returns: Tensor  # [N]


def distinct_actions(step: BatchStep) -> np.ndarray:
    """The mask with one of any cards that play alike. A loaded checkpoint chooses among these."""
    kinds = like_cards(step.observation).reshape(-1, 13, 4)
    masks = step.action_mask.reshape(-1, 13, 4) != 0
    for suit in range(1, 4):
        for lower in range(suit):
            masks[..., suit] &= ~masks[..., lower] | (kinds[..., suit] != kinds[..., lower])
    return masks.reshape(-1, 52)


def action_values(network: nn.Module, observations: Tensor) -> Tensor:
    """Q [B, 52]. The best action has the highest logit, so a loaded checkpoint takes it."""
    logits, values = network(observations)
    return values[:, None] + logits


def epsilon_greedy(q_values: Tensor, masks: Tensor, epsilon: float) -> Tensor:
    explore = torch.rand(len(masks), 1) < epsilon
    scores = torch.where(explore, torch.rand(masks.shape), q_values)
    return scores.masked_fill(~masks, -torch.inf).argmax(1)


@torch.no_grad()
def play(env: BatchEnv, network: nn.Module, epsilon: float) -> tuple[Batch, int]:
    """Play one deal in each env, and count the decisions that were simulated.

    Forced moves count, but are not learned from. An env whose deal is over only waits for the rest.
    """
    step, playing, steps, simulated = env.reset(), np.ones(env.num_envs, bool), [], 0
    while playing.any():
        simulated += int(playing.sum())
        masks = distinct_actions(step)
        rows = np.flatnonzero(playing & (masks.sum(1) > 1))
        observations, allowed = torch.tensor(step.observation[rows]), torch.tensor(masks[rows])
        chosen = epsilon_greedy(action_values(network, observations), allowed, epsilon)
        actions, seats = masks.argmax(1), step.seat[rows]
        actions[rows] = chosen.numpy()
        step = env.step(actions)
        rewards = REWARD_SCALE * step.rewards * playing[:, None]
        steps.append((rows, seats, rewards, observations, chosen))
        playing &= ~step.done

    # A decision's return is all that its seat is paid from then on, whoever is moving at the time.
    ahead, batches = np.zeros((env.num_envs, env.num_players), np.float32), []
    for rows, seats, rewards, observations, chosen in reversed(steps):
        ahead += rewards
        batches.append((observations, chosen, torch.tensor(ahead[rows, seats])))
    return Batch(*map(torch.cat, zip(*batches, strict=True))), simulated


def loss(network: nn.Module, batch: Batch) -> Tensor:
    taken = action_values(network, batch.observations).gather(1, batch.actions[:, None])[:, 0]
    return (taken - batch.returns).square().mean()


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
    network = training.RankNet()
    optimizer = torch.optim.Adam(network.parameters(), config.learning_rate, fused=True)
    # One deal, which is thrown away, compiles the game before the clock starts.
    play(BatchEnv(1, config.players, 0, **options), network, config.epsilon)

    paths, deals, decisions, done, start = [], 0, 0, 0.0, time.process_time()
    while done < 1:
        optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - done)
        batch, simulated = play(env, network, config.epsilon)
        decisions += simulated
        size = len(batch.actions)
        for rows in torch.randperm(size).tensor_split(max(size // config.batch_size, 1)):
            optimizer.zero_grad()
            loss(network, Batch(*(part[rows] for part in batch))).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 40)
            optimizer.step()

        deals, seconds = deals + config.num_envs, time.process_time() - start
        done = decisions / config.decisions if config.decisions else seconds / config.seconds
        if done >= (len(paths) + 1) / config.checkpoints:
            paths.append(Path(config.out, f"{deals:010}.safetensors"))
            made = {"seed": config.seed, "deals": deals, "decisions": decisions, "seconds": seconds}
            made |= {"rules": config.rules, "capture": config.capture}
            training.save_checkpoint(network, paths[-1], group="dmc", sample=False, **made)
            print(f"{paths[-1]}: {deals:,} deals, {seconds:.0f} s", flush=True)
    return paths


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for field in dataclasses.fields(Config):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    torch.set_num_threads(1)  # a second thread would cost more CPU time than it saves
    try:
        train(Config(**vars(parser.parse_args(arguments))))
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
