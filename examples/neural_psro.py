"""PSRO with learned best responses and simulated payoffs, in one file.

    python examples/neural_psro.py --rules small --decisions 5000000 --out runs/psro
    chinese-ten benchmark --train "python neural_psro.py" --load neural_psro:load --game small

This is the method of Lanctot et al. (arXiv 1711.00832) as it is used where the tree is too large
to walk; psro.py is the exact form. Each iteration trains a response to the population's equilibrium
mixture, plays it against every member, and solves the matrix game again. Every member plays both
seats, and starts from the weights of the member before it.
"""

import argparse
import copy
import dataclasses
import json
from pathlib import Path

import numpy as np
import scipy.optimize

import training

PAYOFF_SHARE = 0.2  # of the budget; the rest trains the responses
DECISIONS_IN_A_DEAL = {"tiny": 4, "small": 6, "medium": 6, "standard": 24}  # under capture="best"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Each field is also a flag."""

    out: str = "runs/psro"  # a new folder for the members and their mixtures
    rules: str = "small"  # a preset
    capture: str = "best"  # In either game, the members always take the richest capture.
    seed: int = 0
    decisions: int = 5_000_000  # the budget

    member_decisions: int = 333_000  # about so much of it goes on each member; there are at least 2
    learning_rate: float = 0.02


def maximin(payoffs: np.ndarray) -> np.ndarray:
    """The mixture of rows that guarantees the most against every column, by linear programming."""
    positive = payoffs - payoffs.min() + 1
    ones = np.ones(len(positive))
    weights = scipy.optimize.linprog(ones, A_ub=-positive.T, b_ub=-ones).x.clip(min=0)
    return weights / weights.sum()


def load(path: Path) -> training.Mixture:
    """The mixture that `train` saved in a file, as a weight for each member's folder."""
    weights = json.loads(path.read_text())
    return training.Mixture([path.parent / name for name in weights], list(weights.values()))


def train(config: Config) -> Path:
    """Return the file of the last mixture. Each file is named by the decisions simulated so far."""
    if config.rules not in DECISIONS_IN_A_DEAL:
        raise ValueError(f"--rules must be one of {', '.join(DECISIONS_IN_A_DEAL)}")
    if config.member_decisions < 1:
        raise ValueError("--member-decisions must be at least 1")
    game, out = {"rules": config.rules, "capture": "best"}, Path(config.out)
    generator = np.random.default_rng(config.seed)
    size = max(round(config.decisions / config.member_decisions), 2)
    # Each pair of members plays so many deals, and plays each of them twice, from both seats.
    pairs, in_a_deal = size * (size - 1) // 2, 2 * DECISIONS_IN_A_DEAL[config.rules]
    deals = max(int(PAYOFF_SHARE * config.decisions / pairs / in_a_deal), 2)
    left_for_training = config.decisions - pairs * deals * in_a_deal

    population, payoffs, decisions = [], np.zeros((size, size)), 0
    mixture, network = training.load_agent("random"), None
    for new in range(size):
        settings = training.TrainConfig(
            decisions=max(left_for_training // (size - new), 1),
            learning_rate=config.learning_rate,
            seed=generator.integers(1 << 62),
            out=out / f"member-{new}",
            threads=1,
            snapshots=0,
            eval_opponent="random",  # The log's evaluations are not used, so they are kept cheap.
            eval_deals=2,
            eval_openings=0,
            **game,
        )
        with training.Trainer(settings, network=network, opponent=mixture) as trainer:
            spent = list(trainer)[-1]["simulated_decisions"]
            member, network = trainer.agent(), copy.deepcopy(trainer.network)
        left_for_training -= spent
        decisions += spent + new * deals * in_a_deal

        for old, rival in enumerate(population):
            options = {"deals": deals, "seed": generator.integers(1 << 62), **game}
            margin = training.evaluate(member, rival, estimator="duplicate", **options).margin
            payoffs[new, old], payoffs[old, new] = margin, -margin
        population.append(member)
        weights = maximin(payoffs[: new + 1, : new + 1])
        mixture, path = training.Mixture(population, weights), out / f"{decisions}.json"
        path.write_text(json.dumps({f"member-{k}": each for k, each in enumerate(weights)}))
        print(f"{path}: weights {weights.round(2)}", flush=True)
    return path


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for field in dataclasses.fields(Config):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    try:
        train(Config(**vars(parser.parse_args(arguments))))
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
