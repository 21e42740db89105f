"""Keeping a shortcut away from the house rules that it was not written for.

`handled` is always a `house_rules.rule_set`.
"""

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.house_rules import HOUSE_RULES, NUM_RULES
from ten_chinese_env.core.jit import inlined
from ten_chinese_env.core.state import Game, Games


@inlined
def uses_only(game: Game, handled: int) -> bool:
    """Whether every house rule in force is among the `handled` ones."""
    in_force = 0
    for rule in range(NUM_RULES):
        in_force |= (game.rules[rule] != 0) << rule
    return in_force & ~handled == 0


def rows_using_only(games: Games, handled: int) -> NDArray[np.bool_]:
    """`uses_only` for each game."""
    return np.asarray(~_unhandled(games, handled).any(axis=1))


def refuse_other_rules(games: Games, handled: int, who: str) -> None:
    """Raise a ValueError that names the first rule in force that `who` does not handle."""
    for index in np.flatnonzero(_unhandled(games, handled).any(axis=0)):
        raise ValueError(f"{who} does not support the house rule {HOUSE_RULES[index].name}")


def _unhandled(games: Games, handled: int) -> NDArray[np.bool_]:
    return np.asarray((games["rules"] != 0) & (handled >> np.arange(NUM_RULES) & 1 == 0))
