"""The distinct ways in which a game can go on, for code that looks ahead."""

from typing import Any

from numpy.typing import NDArray

from ten_chinese_env.core.bits import RED_FIVES, holds, only, rank_of, whole_rank, without_lowest
from ten_chinese_env.core.game import peeked, stock
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined
from ten_chinese_env.core.state import Game


@inlined
def possible_flips(game: Game) -> int:
    """The cards that the next flip could be. One that has been peeked at comes last."""
    cards = stock(game)
    return (cards & ~peeked(game, game.players - 1)) or cards


@inlined
def plays_alike(values: NDArray[Any], red_fives_bonus: int, card: int, other: int) -> bool:
    """Whether it makes no difference to the game which of two cards of one rank is where."""
    same_bonus = red_fives_bonus == 0 or holds(RED_FIVES, card) == holds(RED_FIVES, other)
    return bool(values[card] == values[other] and same_bonus)


@inlined
def alike_among(game: Game, card: int, cards: int) -> int:
    """Those of `cards` that no rule tells from `card`, such as the two black sevens."""
    alike, cards = 0, cards & whole_rank(rank_of(card))
    while cards:
        other = lowest(cards)
        same = plays_alike(game.values, game.red_fives_bonus, card, other)
        alike |= only(other) * (same and (card == game.pending) == (other == game.pending))
        cards = without_lowest(cards)
    return alike
