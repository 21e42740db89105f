"""How much of a flaw of known cost each audit finds. Prints the tables of docs/evidence.md.

    python benchmarks/audits.py            # about 25 CPU minutes; --scale 4 halves the intervals

The good agent is trained here from a fixed seed, so the figures do not move with `pretrained`.
"""

import argparse
import math
import tempfile
from pathlib import Path

from common import pin_to_one_core

pin_to_one_core()

import numpy as np  # noqa: E402

import training  # noqa: E402
from ten_chinese_env import views  # noqa: E402
from ten_chinese_env.agents.player import Player  # noqa: E402
from ten_chinese_env.core.state import PLAY  # noqa: E402
from ten_chinese_env.support.seeds import Stream, stream_key  # noqa: E402
from ten_chinese_env.table import Table  # noqa: E402
from training.audits.exact import ending_positions, exact_gains, mean_gain  # noqa: E402
from training.audits.learned import learn_response  # noqa: E402
from training.evaluation.display import points  # noqa: E402
from training.evaluation.statistics import Estimate, RunningMean  # noqa: E402
from training.planning.policies import policy_of  # noqa: E402

AGENT_DEALS, RESPONSE_DEALS = 30_000, {"scratch": 15_000, "weights": 8_000}
EVALUATION_DEALS = 4_000
ENDINGS = (24, 400)  # by the responder's seat
SEED = 1  # for the audits; the agent's is 0


class Flawed:
    """A good agent that, at some `rate`, takes one of the actions that `mistakes` allows."""

    reads_int16 = True

    def __init__(self, good, rate, mistakes):
        self.good, self.rate, self.mistakes = good, rate, mistakes
        self.generator = np.random.default_rng(SEED)

    def act(self, observations, masks):
        cumulative = self.probabilities(observations, masks).cumsum(axis=1)
        drawn = self.generator.random((len(masks), 1)) * cumulative[:, -1:]
        return (cumulative > drawn).argmax(axis=1)

    def probabilities(self, observations, masks):
        best = self.good.probabilities(observations, masks)
        wrong = self.mistakes(observations, masks, best)
        return (1 - self.rate) * best + self.rate * wrong / wrong.sum(axis=1, keepdims=True)


def any_move(observations, masks, best):
    return masks


def wrong_card_of_last_two(observations, masks, best):
    seen = views(observations)
    last_two = (seen["hand"].sum(axis=1) == 2) & (seen["phase"] == PLAY)
    return np.where(last_two[:, None], masks - best, best)


FLAWS = {
    "a random move, 1% of the time": (0.01, any_move),
    "a random move, 3% of the time": (0.03, any_move),
    "a random move, 10% of the time": (0.10, any_move),
    "the wrong one of its last two cards, 25% of the time": (0.25, wrong_card_of_last_two),
}


def ending_gains(player, scale):
    """By seat, the exact audit's gain in each deal. All agents get the same deals."""
    policy, gains = policy_of(player), []
    for seat, deals in enumerate(ENDINGS):
        numbers = np.arange(math.ceil(deals * scale))
        key, seats = stream_key(SEED, Stream.AUDIT, seat), np.full(len(numbers), seat)
        positions = ending_positions(player, Table(2), key, numbers, seats, 3)
        parts = np.array_split(positions, len(positions) // 32 + 1)
        gains.append(np.concatenate([exact_gains(part, policy) for part in parts]))
    return gains


def over_seats(gains):
    seats = [RunningMean() for _ in gains]
    for seat, found in zip(seats, gains, strict=True):
        seat.add(found)
    return mean_gain(seats)


def learned(player, weights, folder, deals):
    found = []
    for start, budget in RESPONSE_DEALS.items():
        out = Path(tempfile.mkdtemp(dir=folder))
        config = training.TrainConfig(deals=budget, seed=SEED, out=out, snapshots=0, threads=1)
        init = weights if start == "weights" else None
        audit = learn_response(player, config, weights=init, network=None, deals=deals, keep=False)
        found.append(Estimate(audit.margin, audit.margin_ci95))
    return found


def show(figure, cost=None):
    text = points(*figure)
    return text if cost is None else f"{text} ({figure.mean / cost.mean:z.0%})"


def row(*cells):
    return "| " + " | ".join(cells) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the deals measured")
    scale = parser.parse_args().scale
    deals = math.ceil(EVALUATION_DEALS * scale)
    with tempfile.TemporaryDirectory() as folder:
        config = training.TrainConfig(
            deals=AGENT_DEALS, seed=0, out=Path(folder, "good"), threads=1
        )
        weights = training.train(config)
        good = training.load_agent(weights)
        strength = training.evaluate(good, "greedy", deals=deals, seed=SEED)
        print(f"The agent: {AGENT_DEALS:,} deals from seed 0, ", end="")
        print(f"{show(Estimate(strength.margin, strength.margin_ci95))} against greedy.\n")

        audits = ["exact", *(f"learned from {start}" for start in RESPONSE_DEALS)]
        print(row("Flaw", "Its cost", *audits), row(*["---"] * 5), sep="\n")
        player = Player("good", good)
        base_gains, base = ending_gains(player, scale), learned(player, weights, folder, deals)
        print(row("none", "", *map(show, [over_seats(base_gains), *base])), flush=True)
        shares = []
        for name, flaw in FLAWS.items():
            player = Player(name, Flawed(good, *flaw))
            result = training.evaluate(good, player.agent, deals=4 * deals, seed=SEED + 1)
            cost = Estimate(result.margin, result.margin_ci95)
            gains, found = ending_gains(player, scale), learned(player, weights, folder, deals)
            print(row(name, *map(show, [cost, over_seats(gains), *found])), flush=True)
            rises = [over_seats([now - was for now, was in zip(gains, base_gains, strict=True)])]
            for now, was in zip(found, base, strict=True):
                rises.append(Estimate(now.mean - was.mean, math.hypot(now.ci95, was.ci95)))
            shares.append(row(name, *(show(rise, cost) for rise in rises)))
    print("\nThe rise over the agent without a flaw, and its share of the flaw's cost:\n")
    print(row("Flaw", *audits), row(*["---"] * 4), *shares, sep="\n")


if __name__ == "__main__":
    main()
