"""Policy-space response oracles (PSRO) in one file, on a small deck.

    python examples/psro.py --rules small --seconds 150

This is the method of Lanctot et al. (arXiv 1711.00832). With exact best responses and payoffs it is
the double oracle algorithm: keep a population for each seat, solve the matrix game between the two,
and add each seat's best response to the other's equilibrium mixture.
"""

import argparse
import dataclasses
import time

import numpy as np
import scipy.optimize

import training
from ten_chinese_env import views


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is also a flag."""

    rules: str = "small"  # a small deck's preset, or a TOML file
    capture: str = "best"
    seconds: float = 150.0  # no iteration begins after this much CPU time
    target: float = 1e-6  # stop at this exploitability


class BySeat:
    """An agent that plays one mixture in seat 0 and another in seat 1."""

    wants_history = reads_int16 = True

    def __init__(self, mixtures: list[training.Mixture]) -> None:
        self.mixtures = mixtures

    def act(self, *inputs: np.ndarray) -> np.ndarray:
        return self._ask("act", np.zeros(len(inputs[0]), np.int64), inputs)

    def probabilities(self, *inputs: np.ndarray) -> np.ndarray:
        return self._ask("probabilities", np.zeros(inputs[1].shape), inputs)

    def _ask(self, method: str, answers: np.ndarray, inputs: tuple[np.ndarray, ...]) -> np.ndarray:
        for seat, mixture in enumerate(self.mixtures):
            if (rows := views(inputs[0])["seat"] == seat).any():
                answers[rows] = getattr(mixture, method)(*(each[rows] for each in inputs))
        return answers


def maximin(payoffs: np.ndarray) -> np.ndarray:
    """The mixture of rows that guarantees the most against every column, by linear programming."""
    positive = payoffs - payoffs.min() + 1
    rows, columns = positive.shape
    solution = scipy.optimize.linprog(np.ones(rows), A_ub=-positive.T, b_ub=-np.ones(columns))
    weights = solution.x.clip(min=0)
    return weights / weights.sum()


def train(config: Config) -> BySeat:
    """The least exploitable agent that was found."""
    # Merging like cards makes the tree smaller, and is exact for agents that ignore their suits.
    game = {"rules": config.rules, "capture": config.capture, "like_cards": "merged"}
    # A best response plays either seat, so one list serves as both populations.
    population = [training.load_agent("greedy")]
    payoffs = np.zeros((0, 0))  # [i, j]: the margin of member i in seat 0 against member j
    started, least = time.process_time(), np.inf
    while True:
        payoffs = np.pad(payoffs, (0, 1))
        for index, member in enumerate(population):
            as_first, as_second = training.expected_margin(population[-1], member, **game)
            payoffs[-1, index], payoffs[index, -1] = as_first, -as_second
        equilibrium = maximin(payoffs), maximin(-payoffs.T)
        agent = BySeat([training.Mixture(population, weights) for weights in equilibrium])
        found = training.exploitability(agent, **game)
        if found.exploitability < least:  # it does not fall at every iteration
            best, least = agent, found.exploitability
        size, seconds = len(population), time.process_time() - started
        print(f"{size:4} members {seconds:6.1f} s  exploitability {found.exploitability:.4f}")
        if least <= config.target or seconds >= config.seconds:
            return best
        population.append(found.response)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for field in dataclasses.fields(Config):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    try:
        config = Config(**vars(parser.parse_args(arguments)))
        print(training.exploitability(train(config), rules=config.rules, capture=config.capture))
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
