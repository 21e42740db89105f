"""Tabular Monte Carlo CFR in one file, for two players.

    python examples/mccfr.py --rules small --seconds 180
    chinese-ten benchmark --train "python mccfr.py" --load mccfr:load --game small --quick

This is external sampling (Lanctot et al., NIPS 2009), on a batch of deals at a time: the traverser
tries each of its actions, while the opponent's moves and the flips are sampled. Iteration t has
weight t in the regrets and in the average strategy, as in linear CFR (Brown and Sandholm, arXiv
1809.04040). Like cards are one action. The game is played under capture="best".
"""

import argparse
import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

import training
from ten_chinese_env import States, information_keys, like_cards, views


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is also a flag."""

    out: str = ""  # a new folder for the tables; without one, the last table is audited
    rules: str = "small"  # a small deck's preset, or a TOML file
    capture: str = "best"
    seed: int = 0
    seconds: float = 180.0  # the budget, in CPU time
    decisions: int = 0  # if not 0, the budget in place of seconds
    checkpoints: int = 5

    deals: int = 512  # for each seat in an iteration
    weight_power: float = 1.0  # iteration t has weight t to this power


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
        self.rules, self.generator = rules, np.random.default_rng(seed)
        self.decisions = 0  # how many have been simulated for it

    def step(self, states: States, actions: np.ndarray) -> States:
        self.decisions += len(states)
        return states.step(actions)

    def save(self, folder: Path) -> None:
        """Write the average strategy, in a file whose name tells the benchmark its decisions."""
        keys = np.fromiter(self.rows, np.uint64)
        sums = self.strategy_sums[: len(keys) + 1].astype(np.float32)
        np.savez(folder / f"{self.decisions}.npz", rules=self.rules, keys=keys, strategy_sums=sums)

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


def load(path: Path) -> Table:
    """The agent that `Table.save` wrote."""
    with np.load(path) as saved:
        table = Table(str(saved["rules"]), seed=0)
        table.rows = {key: row for row, key in enumerate(saved["keys"].tolist(), 1)}
        table.strategy_sums = saved["strategy_sums"].astype(np.float64)
    return table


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
        return traverse(table, table.step(states, masks.argmax(axis=1)), traverser, weight)
    rows = table.add_rows(information_keys(states.observation, states.history()))
    legal = table.count_legal(masks) > 0
    strategy = normalised(table.regrets[rows], legal)

    if states.seat[0] != traverser:
        np.add.at(table.strategy_sums, rows, weight * strategy)
        cards = masks & table.kinds[draw(strategy, table.generator)]
        return traverse(table, table.step(states, cards.argmax(axis=1)), traverser, weight)

    parents, kinds = np.nonzero(legal)
    children = table.step(states[parents], (masks[parents] & table.kinds[kinds]).argmax(axis=1))
    action_values = np.zeros(legal.shape)
    action_values[legal] = traverse(table, children, traverser, weight)
    values = (strategy * action_values).sum(axis=1)
    np.add.at(table.regrets, rows, weight * legal * (action_values - values[:, None]))
    return values


def train(config: Config) -> Table:
    if config.capture != "best":
        raise ValueError("this example needs --capture best, under which the seats take turns")
    table, out = Table(config.rules, config.seed), Path(config.out)
    if config.out and any(out.glob("*")):
        raise ValueError(f"{out} is not empty; give another --out")
    out.mkdir(parents=True, exist_ok=True)

    iteration, saved, done, start = 0, 0, 0.0, time.process_time()
    while done < 1:
        iteration += 1
        for traverser in (0, 1):
            deal_seed = table.generator.integers(1 << 63)
            states = States.deal(config.deals, seed=deal_seed, rules=config.rules, capture="best")
            traverse(table, states, traverser, weight=iteration**config.weight_power)
        seconds = time.process_time() - start
        done = table.decisions / config.decisions if config.decisions else seconds / config.seconds
        if config.out and done >= (saved + 1) / config.checkpoints:
            table.save(out)
            saved += 1
    print(f"{iteration:,} iterations met {len(table.rows):,} information states")
    return table


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for field in dataclasses.fields(Config):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    config = Config(**vars(parser.parse_args(arguments)))
    try:
        table = train(config)
        if config.out:
            return None
        found = training.exploitability(table, rules=config.rules, capture="best")
    except (ValueError, OSError) as error:
        parser.error(str(error))
    print(f"exploitability: {found.exploitability:.4f} points a deal")
    return found


if __name__ == "__main__":
    main()
