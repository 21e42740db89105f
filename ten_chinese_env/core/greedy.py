"""The `greedy` baseline's choice, which reads only what the seat to move can see."""

from ten_chinese_env.core.bits import matches, only, points, several, without_lowest
from ten_chinese_env.core.chance import pick
from ten_chinese_env.core.game import best_capture
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined
from ten_chinese_env.core.state import PLAY, Game

_ANY_CAPTURE = 10_000  # more than any card values can make up for


@inlined
def greedy_actions(game: Game, actions: int) -> int:
    """Those of the legal `actions` that `greedy` likes best, all equally."""
    if game.phase == PLAY:  # any capture beats any discard, so only captures need a closer look
        actions = _capturing(game, actions) or actions
    best, best_worth = 0, -2 * _ANY_CAPTURE
    while actions:
        action = lowest(actions)
        worth = greedy_worth(game, action)
        if worth > best_worth:
            best, best_worth = 0, worth
        if worth == best_worth:
            best |= only(action)
        actions = without_lowest(actions)
    return best


@inlined
def greedy_action(game: Game, actions: int) -> int:
    """One of the best `actions`, drawn from the game's own stream."""
    best = greedy_actions(game, actions)
    return pick(game, best) if several(best) else lowest(best)


@inlined
def greedy_worth(game: Game, action: int) -> int:
    """Greedy takes the action for which this is highest."""
    value = game.values[action]
    if game.phase != PLAY:
        return -_ANY_CAPTURE if action == game.pending else value
    taken = best_capture(game, action)
    return _ANY_CAPTURE + value + points(taken, game.values) if taken else -value


@inlined
def _capturing(game: Game, cards: int) -> int:
    """Those of `cards` that can capture."""
    found = 0
    while cards:
        found |= only(lowest(cards)) * (matches(lowest(cards), game.layout) != 0)
        cards = without_lowest(cards)
    return found
