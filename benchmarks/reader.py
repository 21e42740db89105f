"""How well `reader`'s beliefs are calibrated, and its speed beside `pretrained`'s."""

import argparse

from common import compare, pin_to_one_core

SET_UP = pin_to_one_core()

import numpy as np  # noqa: E402

import ten_chinese_env  # noqa: E402
import training  # noqa: E402

SEED = 1229  # used for nothing else
OTHER_HANDS = slice(594, 750)  # of the state
CHANCES = np.arange(1, 10) / 10  # each stands for those within 0.05 of it


def act(agent, games, step):
    history = [games.history()] if getattr(agent, "wants_history", False) else []
    return agent.act(step.observation, step.action_mask, *history)


def beliefs_and_truth(reader, opponent, deals):
    """Play a batch of deals, with `reader` in each seat of half.

    At each of its decisions, yield which games those are, its beliefs, and the hidden hands.
    """
    games = ten_chinese_env.BatchEnv(deals, 2, seed=SEED)
    step, over = games.reset(), np.zeros(deals, bool)
    while not over.all():
        its_move = step.seat == np.arange(deals) % 2
        rows = np.flatnonzero(its_move & ~over)
        seen = step.observation[rows], step.action_mask[rows], games.history()[rows]
        yield rows, reader.beliefs(*seen)[:, 0], games.state()[rows, OTHER_HANDS][:, :52]
        step = games.step(np.where(its_move, act(reader, games, step), act(opponent, games, step)))
        over |= step.done


def calibration(name, deals):
    print("| Against |", " | ".join(f"{chance:.0%}" for chance in CHANCES), "|")
    print("|---|" + "--:|" * len(CHANCES))
    for opponent in (name, "greedy"):
        reader = training.load_agent(name, seed=SEED)
        other = training.load_agent(opponent, seed=SEED + 1)
        given, held = np.zeros((2, deals, len(CHANCES)))
        for rows, beliefs, hands in beliefs_and_truth(reader, other, deals):
            near = np.abs(beliefs[:, :, None] - CHANCES) < 0.05
            given[rows] += near.sum(1)
            held[rows] += (near * hands[:, :, None]).sum(1)
        # The cards of one deal are not independent, so the interval is a ratio's, over deals.
        share = held.sum(0) / given.sum(0)
        ci95 = 1.96 * np.sqrt(np.square(held - share * given).sum(0)) / given.sum(0)
        cells = (f"{100 * a:.1f} ± {100 * b:.1f}" for a, b in zip(share, ci95, strict=True))
        print(f"| `{opponent}` |", " | ".join(cells), "|", flush=True)


def self_play(name):
    agent = training.load_agent(name, seed=SEED)
    games = ten_chinese_env.BatchEnv(1024, 2, seed=SEED)

    def work():
        step, finished = games.reset(), 0
        while finished < games.num_envs:
            step = games.step(act(agent, games, step))
            finished += step.done.sum()
        return finished

    return work


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", default="reader", help="or a checkpoint of that architecture")
    parser.add_argument("--deals", type=int, default=4000)
    options = parser.parse_args()
    print("Of the cards given each chance, the % that the opponent held:\n")
    calibration(options.agent, options.deals)
    print(f"\nGames a second against itself ({SET_UP}):")
    works = {name: self_play(name) for name in (options.agent, "pretrained")}
    for name, games in compare(works, seconds=5).items():
        print(f"{name}: {games:,.0f}")


if __name__ == "__main__":
    main()
