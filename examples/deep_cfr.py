"""Deep CFR in one file, for two players.

    python examples/deep_cfr.py --rules small --seconds 240

From Brown et al. (arXiv 1811.00164). External sampling collects each action's advantage, a network
learns their mean over all iterations, and regret matching on its outputs is the next strategy. A
second network learns the average strategy, which is the agent. Iteration t has weight t in both.

It differs from the paper in two ways that save time: both seats share the networks, and the
advantage network goes on from its last weights. The game is played under capture="best".
"""

import argparse
import time
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import training
from ten_chinese_env import States, like_cards

POINTS = 10  # the unit of the advantages, which keeps them near 1
BATCH_SIZE, LEARNING_RATE = 512, 0.004  # the rate falls with the budget
STEPS = 24  # gradient steps for the advantage network in each iteration
CFR_SHARE = 0.8  # of the budget; the rest goes on fitting the average strategy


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
    """The two networks, and their memories of observations, masks, iterations and targets."""

    def __init__(self, capacity: int) -> None:
        self.advantages, self.average = training.RankNet(), training.RankNet()
        self.advantage_memory, self.strategy_memory = Reservoir(capacity), Reservoir(capacity)
        self.iteration = 0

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
            return self.traverse(states.step(masks.argmax(axis=1)), traverser)
        observations = states.observation
        legal = distinct_actions(observations, masks)
        strategy = self.strategy(observations, legal)
        choices, iterations = legal.sum(axis=1) > 1, np.full(len(legal), self.iteration, np.float32)
        kept = observations[choices], legal[choices], iterations[choices]

        if states.seat[0] != traverser:
            self.strategy_memory.add(*kept, strategy[choices])
            actions = torch.multinomial(torch.from_numpy(strategy), 1)[:, 0]
            return self.traverse(states.step(actions.numpy()), traverser)

        parents, cards = np.nonzero(legal)
        action_values = np.zeros(legal.shape, np.float32)
        action_values[legal] = self.traverse(states[parents].step(cards), traverser)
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


def train(rules: str, seconds: float, steps: int, deals: int, memory: int, seed: int) -> nn.Module:
    """Run for `seconds` of CPU time, or for so many gradient `steps` if that is not 0."""
    torch.manual_seed(seed)
    solver, taken = DeepCFR(memory), 0
    weights = [*solver.advantages.parameters(), *solver.average.parameters()]
    optimizer, start = torch.optim.Adam(weights, fused=True), time.process_time()

    def progress() -> float:
        return taken / steps if steps else (time.process_time() - start) / seconds

    while progress() < CFR_SHARE or not solver.iteration:
        solver.iteration += 1
        for traverser in (0, 1):
            deal_seed = int(torch.randint(1 << 62, ()))
            states = States.deal(deals, seed=deal_seed, rules=rules, capture="best")
            solver.traverse(states, traverser)
        for _ in range(STEPS):
            descend(optimizer, solver.advantage_loss(), LEARNING_RATE * (1 - progress()))
        taken += STEPS
    while (left := (1 - progress()) / (1 - CFR_SHARE)) > 0:
        descend(optimizer, solver.average_loss(), 2 * LEARNING_RATE * left)
        taken += 1
    print(f"{solver.iteration:,} iterations of {deals:,} deals, and {taken:,} gradient steps")
    return solver.average


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rules", default="small", help="a small deck, or a TOML file")
    parser.add_argument("--seconds", type=float, default=240, help="the budget, in CPU time")
    parser.add_argument("--steps", type=int, default=0, help="gradient steps, in place of seconds")
    parser.add_argument("--deals", type=int, default=256, help="for each seat in an iteration")
    parser.add_argument("--memory", type=int, default=300_000, help="rows in each reservoir")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)  # a second thread would cost more CPU time than it saves
    agent = training.NetworkAgent(train(**vars(options)), sample=True)
    found = training.exploitability(agent, rules=options.rules, capture="best")
    print(f"exploitability: {found.exploitability:.4f} points a deal")
    return found


if __name__ == "__main__":
    main()
