"""A leaf evaluator for OpenSpiel's tree searches."""

import numpy as np
from numpy.typing import NDArray
from open_spiel.python.algorithms import mcts

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.core.chance import seed_rng, shuffle
from ten_chinese_env.core.game import first_in_stock, flip, legal, move, peeked
from ten_chinese_env.core.greedy import greedy_action, greedy_actions
from ten_chinese_env.core.intrinsics import count
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.results import payoff
from ten_chinese_env.core.state import FLIP, GAME, OVER, Games
from ten_chinese_env.openspiel.state import ChineseTenState
from ten_chinese_env.support import checks
from ten_chinese_env.support.seeds import Stream, stream_key


class GreedyEvaluator(mcts.Evaluator):
    """In place of `mcts.RandomRolloutEvaluator`: compiled playouts, with `greedy` in all seats.

    A state's value is the mean return of `rollouts` playouts, each with a freshly shuffled stock.
    Half of the prior is spread over the legal actions, and half over `greedy`'s choices.
    """

    def __init__(self, rollouts: int = 16, seed: int | None = None) -> None:
        self.rollouts = checks.whole_number("rollouts", rollouts, 1, 1 << 20)
        # Without a seed, the key is drawn at first use, so that copies taken before then differ.
        self._key, self._calls = None if seed is None else stream_key(seed, Stream.AGENT), 0
        self._scratch = np.zeros(1, GAME)

    def evaluate(self, state: ChineseTenState) -> NDArray[np.float64]:
        if state._to_deal:
            raise ValueError("a state has no playouts until its cards are dealt")
        if self._key is None:
            self._key = stream_key(None, Stream.AGENT)
        self._calls += 1
        return _play_out(
            state._games, self._scratch, state._reward, self.rollouts, self._key, self._calls
        )

    def prior(self, state: ChineseTenState) -> list[tuple[int, float]]:
        if state.current_player() < 0:
            return state.chance_outcomes()
        actions, best = cards_in(state._allowed), cards_in(_greedy_choices(state._games))
        return [(card, (1 / len(actions) + (card in best) / len(best)) / 2) for card in actions]


@kernel
def _greedy_choices(games: Games) -> int:
    return greedy_actions(games[0], legal(games[0]))


@kernel
def _play_out(
    games: Games, scratch: Games, reward: int, rollouts: int, key: int, number: int
) -> NDArray[np.float64]:
    game, returns = scratch[0], np.zeros(int(games[0].players))
    for rollout in range(rollouts):
        scratch[0] = games[0]
        seed_rng(game, key, number * rollouts + rollout)
        shuffle(game, first_in_stock(game), NUM_CARDS - count(peeked(game, game.players - 1)))
        while game.phase != OVER:
            if game.phase == FLIP:
                flip(game)
            else:
                move(game, greedy_action(game, legal(game)))
        for seat in range(game.players):
            returns[seat] += payoff(game, reward, seat) / rollouts
    return returns
