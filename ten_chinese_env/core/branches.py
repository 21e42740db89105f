"""The distinct ways in which a game can go on, for code that looks ahead."""

from typing import Any

from numpy.typing import NDArray

from ten_chinese_env.core.bits import as_int, holds, only, rank_of, whole_rank, without_lowest
from ten_chinese_env.core.fields import RULE_COLUMNS
from ten_chinese_env.core.game import peeked, stock
from ten_chinese_env.core.house_rules import MARKS, NUM_RULES, SIGNS
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined
from ten_chinese_env.core.state import Game


@inlined
def possible_flips(game: Game) -> int:
    """The cards that the next flip could be. One that has been peeked at comes last."""
    cards = stock(game)
    return (cards & ~peeked(game, game.players - 1)) or cards


@inlined
def alike_among(game: Game, card: int, cards: int) -> int:
    """Those of `cards` that no rule tells from `card`, such as the two black sevens."""
    return like_cards(game.values, marked_cards(game), as_int(game.pending), card, cards)


@inlined
def like_cards(values: NDArray[Any], marked: int, pending: int, card: int, cards: int) -> int:
    """The same as `alike_among`, for a caller that has an observation and no game."""
    alike, cards = 0, cards & whole_rank(rank_of(card))
    while cards:
        other = lowest(cards)
        same = values[card] == values[other] and holds(marked, card) == holds(marked, other)
        alike |= only(other) * (same and (card == pending) == (other == pending))
        cards = without_lowest(cards)
    return alike


@inlined
def marked_cards(game: Game) -> int:
    """The cards that a house rule in force tells from others of their rank and value."""
    marked = 0
    for rule in range(NUM_RULES):
        marked |= MARKS[rule] if game.rules[rule] else 0
    return marked


@inlined
def marked_cards_shown(observation: NDArray[Any]) -> int:
    """`marked_cards` under the rules that an observation shows."""
    marked = 0
    for rule in range(NUM_RULES):
        if RULE_COLUMNS[rule] >= 0 and SIGNS[rule] * observation[RULE_COLUMNS[rule]] > 0:
            marked |= MARKS[rule]
    return marked
