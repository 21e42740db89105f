"""How quickly the agents play, and how long an evaluation takes."""

import itertools
import json
import subprocess
import tempfile
import time

import numpy as np

import training
from benchmarks.common import (
    CHINESE_TEN,
    compare,
    cpu_name,
    pin_to_one_core,
    print_header,
    print_row,
    watching_memory,
)
from ten_chinese_env import BatchEnv, baseline, views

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
    agent = baseline(f"search:{SIMULATIONS}", 0)

    def work():
        agent.act(seen, masks)
        return playouts

    return work


def ismcts(name):
    """Searches the positions of whole random deals that offer a choice."""
    import pyspiel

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


def search(seconds: float = 1.5) -> None:
    """`search:N` beside OpenSpiel's C++ ISMCTS. A simulation is one playout to a deal's end."""
    print(f"{pin_to_one_core()}\n")
    peer = "OpenSpiel ISMCTS, `oh_hell`"
    works = {f"`search:{SIMULATIONS}`, {n} players": our_search(n) for n in (2, 3, 4)}
    works[peer] = ismcts("oh_hell")
    works[f"{peer} of 24 cards"] = ismcts("oh_hell(players=3,num_tricks_fixed=8)")
    rates = compare(works, seconds)
    fastest = max(rate for name, rate in rates.items() if name.startswith(peer))
    print_header("Search", "Simulations a CPU second", "Times the faster peer")
    for name, rate in rates.items():
        print_row(name, f"{rate:,.0f}", f"{rate / fastest:.1f}")


def self_play(name):
    agent, games = training.load_agent(name, seed=0), BatchEnv(1024, 2, seed=0)

    def work():
        step, finished = games.reset(), 0
        while finished < games.num_envs:
            history = [games.history()] if agent.wants_history else []
            step = games.step(agent.act(step.observation, step.action_mask, *history))
            finished += step.done.sum()
        return finished

    return work


def networks(seconds: float = 5) -> None:
    """The games a second that each released network plays against itself."""
    print(f"{pin_to_one_core()}\n")
    works = {name: self_play(name) for name in ("reader", "pretrained")}
    for name, games in compare(works, seconds).items():
        print(f"{name}: {games:,.0f} games a second")


def evaluation(precision: float = 0.1, deals: int = 4096, train_deals: int = 30_000) -> None:
    """Whole `eval` commands: the time to a precision, and memory at ten times the deals.

    Each runs in a fresh process on all cores, so that starting up is counted. The second network
    is a default run of --train-deals.
    """
    print(f"{cpu_name()}\n")
    with tempfile.TemporaryDirectory() as run:
        training.train(training.TrainConfig(deals=train_deals, threads=1, snapshots=0, out=run))
        commands = {
            f"A second network, `--precision {precision}`": [run, f"--precision={precision}"],
            f"`greedy`, `--deals {deals}`": ["greedy", f"--deals={deals}"],
            f"`greedy`, `--deals {10 * deals}`": ["greedy", f"--deals={10 * deals}"],
        }
        print_header("`eval pretrained` against", "Games", "Interval", "Seconds", "Peak MB")
        for label, arguments in commands.items():
            command = [*CHINESE_TEN, "eval", "pretrained", "--json", "--against", *arguments]
            start = time.perf_counter()
            with (
                subprocess.Popen(command, stdout=subprocess.PIPE) as process,
                watching_memory(process.pid) as peak,
            ):
                result = json.loads(process.communicate()[0])
            spent, interval = time.perf_counter() - start, f"±{result['margin_ci95']:.2f}"
            print_row(label, f"{result['games']:,}", interval, f"{spent:.1f}", f"{peak():.0f}")
