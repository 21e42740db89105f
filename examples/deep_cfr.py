"""Deep CFR in one file, for two players.

    python examples/deep_cfr.py --rules small --seconds 240

From Brown et al. (arXiv 1811.00164). External sampling collects each action's advantage, a network
learns their mean over all iterations, and regret matching on its outputs is the next strategy. A
second network learns the average strategy, which is the agent. Iteration t has weight t in both.

It differs from the paper in two ways that save time: both seats share the networks, and the
advantage network goes on from its last weights. The game is played under capture="best".
"""

import argparse
import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import training
from ten_chinese_env import States, like_cards

POINTS = 10  # the unit of the advantages, which keeps them near 1
BATCH_SIZE = 512
STEPS = 24  # gradient steps for the advantage network in each iteration
AVERAGE_STEPS = 6  # for the average strategy, for each iteration; they are taken at checkpoints


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is also a flag."""

    out: str = ""  # a new folder for the checkpoints; without one, the last network is audited
    rules: str = "small"  # a small deck's preset, or a TOML file
    capture: str = "best"
    seed: int = 0
    seconds: float = 240.0  # the budget, in CPU time
    decisions: int = 0  # if not 0, the budget in place of seconds
    checkpoints: int = 5

    deals: int = 256  # for each seat in an iteration
    memory: int = 300_000  # rows in each reservoir
    learning_rate: float = 0.004  # it falls to 0
    weight_power: float = 1.0  # iteration t has weight t to this power


class Reservoir:
    """A uniform sample of all the rows that it was given. Each row takes 1.5 kB."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.seen = capacity, 0
        self.columns: list[np.ndarray] = []

    def add(self, *columns: np.ndarray) -> None:
        if not self.columns:
            self.columns = [np.empty((self.capacity, *c.shape[1:]), c.dtype) for c in columns]
        numbers = self.seen + np.arange(len(columns[0]))
        drawn = (torch.rand(len(numbers), dtype=torch.float64).numpy() * (numbers + 1)).astype(int)
        slots = np.where(numbers < self.capacity, numbers, drawn)
        kept = slots < self.capacity
        for stored, column in zip(self.columns, columns, strict=True):
            stored[slots[kept]] = column[kept]
        self.seen += len(numbers)

    def sample(self) -> list[Tensor]:
        rows = torch.randint(min(self.seen, self.capacity), (BATCH_SIZE,)).numpy()
        return [torch.from_numpy(column[rows]) for column in self.columns]


def distinct_actions(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The masks with only the lowest legal card of each kind, as `NetworkAgent` reads them."""
    kinds, legal = like_cards(observations).reshape(-1, 13, 4), masks.reshape(-1, 13, 4) != 0
    for suit in range(1, 4):
        for lower in range(suit):
            legal[..., suit] &= ~legal[..., lower] | (kinds[..., suit] != kinds[..., lower])
    return legal.reshape(-1, 52)


class DeepCFR:
    """The two networks, and their memories of observations, masks, weights and targets."""

    def __init__(self, capacity: int) -> None:
        self.advantages, self.average = training.RankNet(), training.RankNet()
        self.advantage_memory, self.strategy_memory = Reservoir(capacity), Reservoir(capacity)
        self.weight = 1.0  # of the present iteration
        self.decisions = 0  # how many have been simulated

    def step(self, states: States, actions: np.ndarray) -> States:
        self.decisions += len(states)
        return states.step(actions)

    @torch.no_grad()
    def strategy(self, observations: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """Regret matching. Where no advantage is positive, it takes the largest."""
        advantages = np.where(legal, self.advantages(torch.from_numpy(observations))[0], -np.inf)
        positive, best = advantages.clip(0), advantages == advantages.max(axis=1, keepdims=True)
        weights = np.where(positive.any(axis=1, keepdims=True), positive, best)
        return weights / weights.sum(axis=1, keepdims=True)

    def traverse(self, states: States, traverser: int) -> np.ndarray:
        """Fill the memories below each row, and return the row's sampled value to the traverser.

        Under capture="best" the seats take turns, so all rows have the same seat to move.
        """
        if states.done.all():
            return states.margins[:, traverser].astype(np.float32) / POINTS
        masks = states.action_mask
        if np.count_nonzero(masks) == len(masks):  # the last card of a hand
            return self.traverse(self.step(states, masks.argmax(axis=1)), traverser)
        observations = states.observation
        legal = distinct_actions(observations, masks)
        strategy = self.strategy(observations, legal)
        choices, weights = legal.sum(axis=1) > 1, np.full(len(legal), self.weight, np.float32)
        kept = observations[choices], legal[choices], weights[choices]

        if states.seat[0] != traverser:
            self.strategy_memory.add(*kept, strategy[choices])
            actions = torch.multinomial(torch.from_numpy(strategy), 1)[:, 0]
            return self.traverse(self.step(states, actions.numpy()), traverser)

        parents, cards = np.nonzero(legal)
        action_values = np.zeros(legal.shape, np.float32)
        action_values[legal] = self.traverse(self.step(states[parents], cards), traverser)
        values = (strategy * action_values).sum(axis=1)
        self.advantage_memory.add(*kept, (action_values - values[:, None])[choices])
        return values

    def advantage_loss(self) -> Tensor:
        observations, legal, weights, targets = self.advantage_memory.sample()
        errors = ((self.advantages(observations)[0] - targets) * legal).square().sum(1)
        return (weights * errors).sum() / weights.sum()

    def average_loss(self) -> Tensor:
        observations, legal, weights, targets = self.strategy_memory.sample()
        logits = self.average(observations)[0].masked_fill(~legal, -1e9)
        errors = nn.functional.cross_entropy(logits, targets, reduction="none")
        return (weights * errors).sum() / weights.sum()


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, learning_rate: float) -> None:
    optimizer.param_groups[0]["lr"] = learning_rate
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(config: Config) -> nn.Module:
    """Return the network of the average strategy."""
    if config.capture != "best":
        raise ValueError("this example needs --capture best, under which the seats take turns")
    if config.out and any(Path(config.out).glob("*")):
        raise ValueError(f"{config.out} is not empty; give another --out")
    torch.manual_seed(config.seed)
    solver, game = DeepCFR(config.memory), {"rules": config.rules, "capture": config.capture}
    weights = [*solver.advantages.parameters(), *solver.average.parameters()]
    optimizer = torch.optim.Adam(weights, fused=True)

    iteration, fitted_at, saved, done, start = 0, 0, 0, 0.0, time.process_time()
    while done < 1:
        iteration += 1
        solver.weight = iteration**config.weight_power
        for traverser in (0, 1):
            deal_seed = int(torch.randint(1 << 62, ()))
            solver.traverse(States.deal(config.deals, seed=deal_seed, **game), traverser)
        for _ in range(STEPS):
            descend(optimizer, solver.advantage_loss(), config.learning_rate * (1 - done))
        seconds = time.process_time() - start
        done = solver.decisions / config.decisions if config.decisions else seconds / config.seconds
        if done < (saved + 1) / config.checkpoints:
            continue
        for left in np.linspace(1, 0, AVERAGE_STEPS * (iteration - fitted_at), endpoint=False):
            descend(optimizer, solver.average_loss(), 2 * config.learning_rate * float(left))
        fitted_at, saved, deals = iteration, saved + 1, 2 * config.deals * iteration
        if config.out:
            made = {"seed": config.seed, "deals": deals, "decisions": solver.decisions, **game}
            path = Path(config.out, f"{deals:010}.safetensors")
            training.save_checkpoint(solver.average, path, group="deep-cfr", sample=True, **made)
    print(f"{iteration:,} iterations simulated {solver.decisions:,} decisions")
    return solver.average


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for field in dataclasses.fields(Config):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    config = Config(**vars(parser.parse_args(arguments)))
    torch.set_num_threads(1)  # a second thread would cost more CPU time than it saves
    try:
        agent = training.NetworkAgent(train(config), sample=True)
        if config.out:
            return None
        found = training.exploitability(agent, rules=config.rules, capture="best")
    except (ValueError, OSError) as error:
        parser.error(str(error))
    print(f"exploitability: {found.exploitability:.4f} points a deal")
    return found


if __name__ == "__main__":
    main()
