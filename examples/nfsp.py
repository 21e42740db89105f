"""Neural fictitious self-play in one file.

    python examples/nfsp.py --rules small --capture best --seconds 180 --out runs/nfsp

From Heinrich and Silver (arXiv 1603.01121). DQN learns a best response to the other seats, and a
second network learns the average of all such responses so far, which is the policy that is saved.
Here all seats share the two networks, and both learn with Adam.
"""

import argparse
import copy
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

    out: str = "runs/nfsp"  # a new folder for the checkpoints
    rules: str = "standard"  # a preset, such as small, or a TOML file
    capture: str = "choose"
    players: int = 2
    seed: int = 0
    seconds: float = 180.0  # the budget, in CPU time
    decisions: int = 0  # if not 0, the budget in place of seconds
    checkpoints: int = 10

    num_envs: int = 256  # deals between updates
    batch_size: int = 512
    learning_rate: float = 0.01  # of both networks; it falls to 0
    anticipatory: float = 0.1  # the chance that a seat plays a deal by the best response
    epsilon: float = 0.06  # of the best response; it falls to 0
    target_every: int = 20  # DQN steps between copies to the target network
    replay_size: int = 50_000
    reservoir_size: int = 400_000  # 1.3 kB each


class Transitions(NamedTuple):
    """N decisions, each with the next decision of the same seat."""

    observations: Tensor  # [N, D]
    masks: Tensor  # [N, 52]
    actions: Tensor  # [N]
    responding: Tensor  # [N]: whether the best response chose the action
    rewards: Tensor  # [N]
    next_observations: Tensor  # [N, D]
    next_masks: Tensor  # [N, 52]: empty if the seat has no decision left


class Memory:
    """Keeps the latest rows, or as a `reservoir` a uniform sample of all that it was given."""

    def __init__(self, capacity: int, *, reservoir: bool) -> None:
        self.capacity, self.reservoir, self.seen = capacity, reservoir, 0
        self.columns: list[Tensor] = []

    def add(self, *columns: Tensor) -> None:
        if not self.columns:
            self.columns = [each.new_empty(self.capacity, *each.shape[1:]) for each in columns]
        numbers = self.seen + torch.arange(len(columns[0]))
        slots = numbers % self.capacity
        if self.reservoir:
            drawn = (torch.rand(len(numbers), dtype=torch.float64) * (numbers + 1)).long()
            slots = torch.where(numbers < self.capacity, numbers, drawn)
        kept = slots < self.capacity
        for stored, column in zip(self.columns, columns, strict=True):
            stored.numpy()[slots[kept].numpy()] = column[kept].numpy()  # the last write wins
        self.seen += len(numbers)

    def sample(self, size: int) -> list[Tensor]:
        rows = torch.randint(min(self.seen, self.capacity), (size,))
        return [column.index_select(0, rows) for column in self.columns]


def distinct_actions(step: BatchStep) -> np.ndarray:
    """The mask with one of any cards that play alike. A loaded checkpoint chooses among these."""
    kinds = like_cards(step.observation).reshape(-1, 13, 4)
    masks = step.action_mask.reshape(-1, 13, 4) != 0
    for suit in range(1, 4):
        for lower in range(suit):
            masks[..., suit] &= ~masks[..., lower] | (kinds[..., suit] != kinds[..., lower])
    return masks.reshape(-1, 52)


def action_values(network: nn.Module, observations: Tensor) -> Tensor:
    """Q [B, 52], as a state's value plus what each action adds."""
    logits, values = network(observations)
    return values[:, None] + logits


def epsilon_greedy(q_values: Tensor, masks: Tensor, epsilon: float) -> Tensor:
    explore = torch.rand(len(masks), 1) < epsilon
    scores = torch.where(explore, torch.rand(masks.shape), q_values)
    return scores.masked_fill(~masks, -torch.inf).argmax(1)


@torch.no_grad()
def play(
    env: BatchEnv, response: nn.Module, average: nn.Module, anticipatory: float, epsilon: float
) -> tuple[Transitions, int]:
    """Play one deal in each env, and count the decisions that were simulated.

    Forced moves count, but are not learned from. An env whose deal is over only waits for the rest.
    """
    by_seat = (env.num_envs, env.num_players)
    responders = torch.rand(by_seat) < anticipatory
    step, playing, steps, simulated = env.reset(), np.ones(env.num_envs, bool), [], 0
    while playing.any():
        simulated += int(playing.sum())
        masks = distinct_actions(step)
        rows = np.flatnonzero(playing & (masks.sum(1) > 1))
        observations, allowed = torch.tensor(step.observation[rows]), torch.tensor(masks[rows])
        actions, seats = masks.argmax(1), step.seat[rows]
        responding = responders[rows, seats]
        logits = average(observations)[0].masked_fill(~allowed, -torch.inf)
        chosen = torch.multinomial(logits.softmax(1), 1)[:, 0]
        q_values = action_values(response, observations[responding])
        chosen[responding] = epsilon_greedy(q_values, allowed[responding], epsilon)
        actions[rows] = chosen.numpy()
        step = env.step(actions)
        rewards = torch.tensor(REWARD_SCALE * step.rewards * playing[:, None])
        steps.append((rows, seats, rewards, (observations, allowed, chosen, responding)))
        playing &= ~step.done

    # A decision earns all that its seat is paid until that seat's next decision, whoever is moving
    # at the time. After a seat's last decision, the next mask is empty.
    earned, batches = torch.zeros(by_seat), []
    next_observations = torch.zeros(*by_seat, step.observation.shape[1], dtype=torch.int16)
    next_masks = torch.zeros(*by_seat, 52, dtype=torch.bool)
    for rows, seats, rewards, decisions in reversed(steps):
        earned += rewards
        movers = rows, seats
        batches.append((*decisions, earned[movers], next_observations[movers], next_masks[movers]))
        earned[movers], next_observations[movers], next_masks[movers] = 0, *decisions[:2]
    return Transitions(*map(torch.cat, zip(*batches, strict=True))), simulated


def response_loss(response: nn.Module, target: nn.Module, batch: Transitions) -> Tensor:
    with torch.no_grad():
        later = action_values(target, batch.next_observations)
        best = later.masked_fill(~batch.next_masks, -torch.inf).amax(1)
        targets = batch.rewards + torch.where(batch.next_masks.any(1), best, 0)
    taken = action_values(response, batch.observations).gather(1, batch.actions[:, None])[:, 0]
    return (taken - targets).square().mean()


def average_loss(
    average: nn.Module, observations: Tensor, masks: Tensor, actions: Tensor
) -> Tensor:
    logits = average(observations)[0].masked_fill(~masks, -torch.inf)
    return nn.functional.cross_entropy(logits, actions)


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
    response, average = training.RankNet(), training.RankNet()
    target, updates = copy.deepcopy(response), 0
    weights = [*response.parameters(), *average.parameters()]
    optimizer = torch.optim.Adam(weights, config.learning_rate, fused=True)
    replay = Memory(config.replay_size, reservoir=False)
    reservoir = Memory(config.reservoir_size, reservoir=True)
    # One deal, which is thrown away, compiles the game before the clock starts.
    play(BatchEnv(1, config.players, 0, **options), response, average, config.anticipatory, 0)

    paths, deals, decisions, done, start = [], 0, 0, 0.0, time.process_time()
    while done < 1:
        optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - done)
        epsilon = config.epsilon * (1 - done)
        played, simulated = play(env, response, average, config.anticipatory, epsilon)
        decisions += simulated
        replay.add(*played)
        reservoir.add(*(part[played.responding] for part in played[:3]))
        for _ in range(max(len(played.actions) // config.batch_size, 1)):
            optimizer.zero_grad()
            batch = Transitions(*replay.sample(config.batch_size))
            response_loss(response, target, batch).backward()
            if reservoir.seen:
                average_loss(average, *reservoir.sample(config.batch_size)).backward()
            optimizer.step()
            if (updates := updates + 1) % config.target_every == 0:
                target.load_state_dict(response.state_dict())

        deals, seconds = deals + config.num_envs, time.process_time() - start
        done = decisions / config.decisions if config.decisions else seconds / config.seconds
        if done >= (len(paths) + 1) / config.checkpoints:
            paths.append(Path(config.out, f"{deals:010}.safetensors"))
            made = {"seed": config.seed, "deals": deals, "decisions": decisions, "seconds": seconds}
            made |= {"rules": config.rules, "capture": config.capture}
            training.save_checkpoint(average, paths[-1], group="nfsp", sample=True, **made)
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
