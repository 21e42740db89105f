"""The three readings of a result, and the rewards that are paid on them."""

from typing import Any

from numpy.typing import NDArray

from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import OVER, PLAY, Game

REWARDS = ("margin", "win", "par")
MARGIN, WIN, PAR, DENSE_MARGIN = range(4)


@inlined
def margin(scores: NDArray[Any], players: int, seat: int) -> float:
    """A seat's points over the table's mean, which is par unless cards are left over."""
    total = 0
    for other in range(players):
        total += scores[other]
    return float(scores[seat] - total / players)


@kernel
def win_share(scores: NDArray[Any], players: int, seat: int) -> float:
    """1 / k for each of k top scorers, and 0 for the others."""
    leaders = 0
    for other in range(players):
        if scores[other] > scores[seat]:
            return 0.0
        leaders += scores[other] == scores[seat]
    return 1 / leaders


@inlined
def win_reward(share: float, players: int) -> float:
    return (players * share - 1) / (players - 1)


@kernel
def par_result(game: Game, seat: int) -> int:
    """1 for making par, 0 for a two-player draw, else -1."""
    surplus = game.scores[seat] * game.players - game.total
    if game.players > 2:
        return 1 if surplus >= 0 else -1
    if game.scores[0] == game.scores[1]:
        return 0
    return 1 if surplus > 0 else -1


@kernel
def payoff(game: Game, reward: int, seat: int) -> float:
    """A seat's reward for the whole deal, were it to end with these scores."""
    if reward == WIN:
        return win_reward(win_share(game.scores, game.players, seat), game.players)
    if reward == PAR:
        return float(par_result(game, seat))
    return float(margin(game.scores, game.players, seat) * game.players / game.total)


@inlined
def pay(game: Game, reward: int, rewards: NDArray[Any]) -> None:
    """Write what each seat is owed after an action."""
    for seat in range(game.players):
        # Some frameworks drop what an agent earns before its first action, so that is held back.
        has_acted = seat < game.turn - game.first_turn + (game.phase != PLAY)
        if game.phase == OVER or (reward == DENSE_MARGIN and has_acted):
            _pay_up_to(game, seat, payoff(game, reward, seat), rewards)
        else:
            rewards[seat] = 0


@kernel
def forfeit(game: Game, rewards: NDArray[Any]) -> None:
    """End the deal against the seat to move."""
    for seat in range(game.players):
        _pay_up_to(game, seat, -1.0 if seat == game.seat else 1 / (game.players - 1), rewards)
    game.phase = OVER


@inlined
def _pay_up_to(game: Game, seat: int, total: float, rewards: NDArray[Any]) -> None:
    rewards[seat] = total - game.paid[seat]
    game.paid[seat] = total
