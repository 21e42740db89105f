"""How long the planner thinks."""

import time

import numpy as np

import training
from benchmarks.common import pin_to_one_core, print_header, print_row
from ten_chinese_env import States
from training.threads import using_threads

FIRST_SEED = 2704


def planner(against: str = "reader", games: int = 150) -> None:
    """The planner's CPU time for a game and for a move, one game at a time on one core."""
    print(f"{pin_to_one_core()}\n")
    agents, seconds = [training.load_agent(name) for name in ("planner", against)], []
    with using_threads(1):
        for game in range(-2, games):  # The first two compile.
            states = States.deal(1, seed=FIRST_SEED + game)
            while not states.done[0]:
                agent, started = agents[(states.seat[0] + game) % 2], time.process_time()
                history = [states.history()] * getattr(agent, "wants_history", False)
                actions = agent.act(states.observation, states.action_mask, *history)
                if agent is agents[0] and game >= 0:
                    seconds.append(time.process_time() - started)
                states = states.step(actions)
    print_header("A game", "A move: 99th percentile", "Slowest")
    figures = sum(seconds) / games, np.quantile(seconds, 0.99), max(seconds)
    print_row(*(f"{each:.2f} s" for each in figures))
