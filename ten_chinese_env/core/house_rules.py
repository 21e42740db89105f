"""Every house rule, declared once. What a rule does is written in `game.py`.

A declaration gives the rule its slot in `game.rules`, the check of its setting, its place in the
observation, and its effect on which cards play alike. Code that takes a shortcut past `game.py`
lists the rules that the shortcut is right for, as a `rule_set`, and so refuses a new one, or falls
back on the core, until someone has checked.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import MAX_VALUE, RED_FIVES
from ten_chinese_env.core.jit import inlined


class HouseRule(NamedTuple):
    name: str  # of the field of `Rules`
    # The observation field that shows the setting. Two rules may share one, with opposite signs,
    # and then exclude each other. None is for a rule that has no effect once the cards are dealt.
    shown_in: str | None
    sign: int = 1
    is_payment: bool = False  # the setting is points that each opponent pays once, and not a flag
    marks: int = 0  # the cards that it tells from others of the same rank and value
    is_private: bool = False  # it lets a seat know more than its own hand

    @property
    def maximum(self) -> int:
        return MAX_VALUE if self.is_payment else 1


HOUSE_RULES: list[HouseRule] = []


def _declare(rule: HouseRule) -> int:
    HOUSE_RULES.append(rule)
    return len(HOUSE_RULES) - 1


# Each constant is the rule's index in `game.rules`.
OPTIONAL_CAPTURE = _declare(HouseRule("optional_capture", "optional_capture"))
PEEK_BOTTOM = _declare(HouseRule("peek_bottom", "peek_bottom", is_private=True))
RED_FIVES_BONUS = _declare(
    HouseRule("red_fives_bonus", "red_fives_bonus", is_payment=True, marks=RED_FIVES)
)
ANY_FOUR_TO_DEALER = _declare(HouseRule("any_four_to_dealer", "any_four_to_dealer"))
RED_FIVES_CAPTURE = _declare(
    HouseRule("red_fives_capture", "red_fives_bonus", sign=-1, is_payment=True, marks=RED_FIVES)
)
REDEAL = _declare(HouseRule("redeal", shown_in=None))

# The same facts as arrays, which kernels can read.
NUM_RULES = len(HOUSE_RULES)
SIGNS = np.array([rule.sign for rule in HOUSE_RULES])
MAXIMA = np.array([rule.maximum for rule in HOUSE_RULES])
MARKS = np.array([rule.marks for rule in HOUSE_RULES], np.int64)
PUBLIC_RULES = tuple(index for index, rule in enumerate(HOUSE_RULES) if not rule.is_private)


def rule_set(*rules: int) -> int:
    """These rules as a set of bits, together with those that have no effect after the deal."""
    return sum(
        1 << index
        for index, rule in enumerate(HOUSE_RULES)
        if index in rules or rule.shown_in is None
    )


@inlined
def uses_only(game: Any, handled: int) -> bool:
    """Whether every house rule in force is in `handled`, which is a `rule_set`."""
    in_force = 0
    for rule in range(NUM_RULES):
        in_force |= (game.rules[rule] != 0) << rule
    return in_force & ~handled == 0


def rows_using_only(games: NDArray[Any], handled: int) -> NDArray[np.bool_]:
    """`uses_only` for each game."""
    return np.asarray(~_unhandled(games, handled).any(axis=1))


def refuse_other_rules(games: NDArray[Any], handled: int, who: str) -> None:
    """Raise a ValueError that names the first rule in force that `who` does not handle."""
    for index in np.flatnonzero(_unhandled(games, handled).any(axis=0)):
        raise ValueError(f"{who} does not support the house rule {HOUSE_RULES[index].name}")


def _unhandled(games: NDArray[Any], handled: int) -> NDArray[np.bool_]:
    return np.asarray((games["rules"] != 0) & (handled >> np.arange(NUM_RULES) & 1 == 0))
