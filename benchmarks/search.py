"""`search:N`: its speed beside OpenSpiel's C++ ISMCTS, and its strength against `greedy`.

python benchmarks/search.py [speed | strength]      # speed needs pip install ".[openspiel]"
"""

import argparse
import itertools

import numpy as np
from common import compare, cpu_name

import training
from ten_chinese_env import BatchEnv, baseline, views
from ten_chinese_env.agents.search import SearchAgent
from ten_chinese_env.support.extras import require

SIMULATIONS = 256


def our_search(players):
    """Searches the positions of whole greedy deals, and counts the playouts that really run."""
    batch, greedy = BatchEnv(8, players, seed=0, capture="best"), baseline("greedy", 0)
    step, seen, masks = batch.reset(), [], []
    for _ in range(24):
        seen.append(step.observation.copy())
        masks.append(step.action_mask.copy())
        step = batch.step(greedy.act(step.observation, step.action_mask))
    seen, masks = np.concatenate(seen), np.concatenate(masks)
    values = views(seen)["values"][0]
    kinds = [len({(card // 4, values[card]) for card in np.flatnonzero(mask)}) for mask in masks]
    playouts = SIMULATIONS * sum(count for count in kinds if count > 1)
    agent = SearchAgent(SIMULATIONS, 0, threads=1)

    def work():
        agent.act(seen, masks)
        return playouts

    return work


def ismcts(name):
    """Searches the positions of whole random deals that offer a choice."""
    pyspiel = require("pyspiel", "openspiel")
    game, generator, deals = pyspiel.load_game(name), np.random.default_rng(0), []
    for _ in range(16):
        state = game.new_initial_state()
        while not state.is_terminal():
            if not state.is_chance_node() and len(state.legal_actions()) > 1:
                deals.append(state.clone())
            state.apply_action(generator.choice(state.legal_actions()))
    generator.shuffle(deals)
    positions = itertools.cycle(deals)
    bot = pyspiel.ISMCTSBot(0, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, SIMULATIONS)

    def work():
        bot.step(next(positions))
        return SIMULATIONS

    return work


def speed():
    peer = "OpenSpiel ISMCTS, `oh_hell`"
    works = {f"`search:{SIMULATIONS}`, {n} players": our_search(n) for n in (2, 3, 4)}
    works[peer] = ismcts("oh_hell")
    works[f"{peer} of 24 cards"] = ismcts("oh_hell(players=3,num_tricks_fixed=8)")
    rates = compare(works, seconds=1.5)
    fastest = max(rate for name, rate in rates.items() if name.startswith(peer))
    print(f"{cpu_name()}, one thread. A simulation is one playout to the end of the deal.\n")
    print("| Search | Simulations per CPU second | Times the faster peer |\n|---|--:|--:|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / fastest:.1f} |")


def strength():
    print("| Against `greedy` | Deals | 2 players | 3 players | 4 players |\n|---|--:|--:|--:|--:|")
    for agent, deals in (("search:32", 10_000), ("search:256", 3000)):
        results = [
            training.evaluate(
                agent, num_players=n, deals=deals, capture="best", estimator="duplicate"
            )
            for n in (2, 3, 4)
        ]
        cells = " | ".join(f"{each.margin:+.2f} ± {each.margin_ci95:.2f}" for each in results)
        print(f"| `{agent}` | {deals:,} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["speed", "strength"])
    chosen = parser.parse_args().part
    for part in (speed, strength):
        if chosen in (None, part.__name__):
            part()
            print()
