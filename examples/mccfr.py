"""Tabular Monte Carlo CFR in one file, for two players.

    python examples/mccfr.py --rules small --seconds 180

This is external sampling (Lanctot et al., NIPS 2009), on a batch of deals at a time: the traverser
tries each of its actions, while the opponent's moves and the flips are sampled. Iteration t has
weight t in the regrets and in the average strategy, as in linear CFR (Brown and Sandholm, arXiv
1809.04040). Like cards are one action. The game is played under capture="best".
"""

import argparse
import time
from typing import Any

import numpy as np

import training
from ten_chinese_env import States, information_keys, like_cards, views


class Table:
    """Regrets and strategy sums by information state and kind of card. It is also an agent.

    The agent plays the average strategy, and uniformly in a state that was never met.
    """

    wants_history = reads_int16 = True

    def __init__(self, rules: str, seed: int) -> None:
        observation = States.deal(1, rules=rules, capture="best").observation
        seen, labels = views(observation[0]), like_cards(observation)[0]
        in_deck = seen["hand"] + seen["layout"] + seen["unseen"] + seen["piles"] > 0
        self.kinds = labels == np.unique(labels[in_deck])[:, None]  # [K, 52]: each kind's cards
        self.rows: dict[int, int] = {}  # by key; row 0 stays zero, and stands for an unknown key
        self.regrets, self.strategy_sums = np.zeros((2, 1024, len(self.kinds)))
        self.generator = np.random.default_rng(seed)

    def count_legal(self, masks: np.ndarray) -> np.ndarray:
        """[B, K]: how many cards of each kind are legal."""
        return masks.astype(np.float32) @ self.kinds.T.astype(np.float32)

    def add_rows(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key. A new key gets a new row."""
        rows = [self.rows.setdefault(key, len(self.rows) + 1) for key in keys.tolist()]
        while len(self.rows) >= len(self.regrets):
            more = ((0, len(self.regrets)), (0, 0))
            self.regrets = np.pad(self.regrets, more)
            self.strategy_sums = np.pad(self.strategy_sums, more)
        return np.array(rows, np.int64)

    def probabilities(
        self, observations: np.ndarray, masks: np.ndarray, histories: np.ndarray
    ) -> np.ndarray:
        rows = [self.rows.get(key, 0) for key in information_keys(observations, histories).tolist()]
        counts = self.count_legal(masks)
        strategy = normalised(self.strategy_sums[rows], counts > 0)
        return (strategy / counts.clip(1)) @ self.kinds * masks

    def act(self, observations: np.ndarray, masks: np.ndarray, histories: np.ndarray) -> np.ndarray:
        return draw(self.probabilities(observations, masks, histories), self.generator)


def normalised(weights: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """Probabilities in proportion to the positive weights, or uniform ones if there are none."""
    positive = weights.clip(0) * legal
    positive = np.where(positive.any(axis=1, keepdims=True), positive, legal)
    return positive / positive.sum(axis=1, keepdims=True)


def draw(probabilities: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    totals = probabilities.cumsum(axis=1)
    return (totals > generator.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1)


def traverse(table: Table, states: States, traverser: int, weight: float) -> np.ndarray:
    """Update the table below each row, and return the row's sampled value to the traverser.

    Under capture="best" the seats take turns, so all rows have the same seat to move.
    """
    if states.done.all():
        return states.margins[:, traverser]
    masks = states.action_mask
    if np.count_nonzero(masks) == len(masks):  # the last card of a hand
        return traverse(table, states.step(masks.argmax(axis=1)), traverser, weight)
    rows = table.add_rows(information_keys(states.observation, states.history()))
    legal = table.count_legal(masks) > 0
    strategy = normalised(table.regrets[rows], legal)

    if states.seat[0] != traverser:
        np.add.at(table.strategy_sums, rows, weight * strategy)
        cards = masks & table.kinds[draw(strategy, table.generator)]
        return traverse(table, states.step(cards.argmax(axis=1)), traverser, weight)

    parents, kinds = np.nonzero(legal)
    children = states[parents].step((masks[parents] & table.kinds[kinds]).argmax(axis=1))
    action_values = np.zeros(legal.shape)
    action_values[legal] = traverse(table, children, traverser, weight)
    values = (strategy * action_values).sum(axis=1)
    np.add.at(table.regrets, rows, weight * legal * (action_values - values[:, None]))
    return values


def train(rules: str, seconds: float, iterations: int, deals: int, seed: int) -> Table:
    """Run for `seconds` of CPU time, or for `iterations` if that is not 0."""
    table = Table(rules, seed)
    iteration, start = 0, time.process_time()
    while iteration < iterations if iterations else time.process_time() - start < seconds:
        iteration += 1
        for traverser in (0, 1):
            deal_seed = table.generator.integers(1 << 63)
            states = States.deal(deals, seed=deal_seed, rules=rules, capture="best")
            traverse(table, states, traverser, weight=iteration)
    print(f"{iteration:,} iterations of {deals:,} deals met {len(table.rows):,} information states")
    return table


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rules", default="small", help="a small deck, or a TOML file")
    parser.add_argument("--seconds", type=float, default=180, help="the budget, in CPU time")
    parser.add_argument("--iterations", type=int, default=0, help="a budget in place of seconds")
    parser.add_argument("--deals", type=int, default=512, help="for each seat in an iteration")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    table = train(**vars(options))
    found = training.exploitability(table, rules=options.rules, capture="best")
    print(f"exploitability: {found.exploitability:.4f} points a deal")
    return found


if __name__ == "__main__":
    main()
