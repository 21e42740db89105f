"""OpenSpiel's ISMCTS beats greedy, with no training. Needs: pip install ".[openspiel]"."""

import argparse
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python.algorithms import ismcts

import training
from ten_chinese_env.openspiel import GreedyEvaluator  # the import registers the game


class Player:
    """An OpenSpiel bot as an agent. It is never given the true state, so it cannot cheat."""

    wants_history = True

    def __init__(self, simulations: int, players: int, seed: int) -> None:
        self.game = pyspiel.load_game("chinese_ten", {"players": players})
        self.generator = np.random.default_rng(seed)
        self.bot = ismcts.ISMCTSBot(
            self.game,
            GreedyEvaluator(rollouts=8, seed=seed),
            uct_c=0.2,  # returns are in units of par
            max_simulations=simulations,
            max_world_samples=max(simulations // 6, 1),
            random_state=np.random.RandomState(seed),
            child_selection_policy=ismcts.ChildSelectionPolicy.PUCT,
        )
        # The bot's own resampler cannot be seeded.
        self.bot.set_resampler(
            lambda state, player: state.resample_from_infostate(player, self.generator.random)
        )

    def act(self, observations: np.ndarray, masks: np.ndarray, histories: np.ndarray) -> np.ndarray:
        states = (
            self.game.resample(observation, history, seed=self.generator)
            for observation, history in zip(observations, histories, strict=True)
        )
        return np.array([self.bot.step(state) for state in states])


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100, help="for each decision")
    parser.add_argument("--deals", type=int, default=120, help="deals to evaluate on")
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    agent = Player(args.simulations, args.players, args.seed)
    result = training.evaluate(
        agent, "greedy", num_players=args.players, deals=args.deals, seed=args.seed
    )
    print(f"margin against greedy: {result.margin:+.2f} ± {result.margin_ci95:.2f} points")
    return result


if __name__ == "__main__":
    main()
