"""House rules as one immutable value, with presets by name."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ten_chinese_env.cards import CARD_NAMES, parse_card
from ten_chinese_env.core.fields import MAX_VALUE
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath, read_toml


def _standard_values(num_players: int) -> dict[str, int]:
    red = {"A": 20, **{rank: int(rank) for rank in "2345678"}, **dict.fromkeys("9TJQK", 10)}
    values = {name: red[name[0]] if name[1] in "DH" else 0 for name in CARD_NAMES}
    return values | {"AS": 30 * (num_players >= 3), "AC": 40 * (num_players == 4)}


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Rules:
    """The house rules of a table. `Rules()` is the standard game.

    Args:
        card_values: points, from -100 to 100, for the cards that differ from the standard table
            (`{"AS": 30}`), or all 52 in card order.
        optional_capture: a hand card may be laid down although it could capture.
        peek_bottom: the last seat sees the stock's bottom card from the start.
        red_fives_bonus: what each opponent pays to a player who ends with both red fives.
        any_four_to_dealer: the dealer takes an opening four of any rank.
    """

    card_values: tuple[tuple[str, int], ...]
    optional_capture: bool
    peek_bottom: bool
    red_fives_bonus: int
    any_four_to_dealer: bool

    def __init__(
        self,
        *,
        card_values: Mapping[str, int] | Sequence[int] | Sequence[tuple[str, int]] = (),
        optional_capture: bool = False,
        peek_bottom: bool = False,
        red_fives_bonus: int = 0,
        any_four_to_dealer: bool = False,
    ) -> None:
        vars(self).update(
            card_values=_changed_values(card_values),
            optional_capture=checks.flag("optional_capture", optional_capture),
            peek_bottom=checks.flag("peek_bottom", peek_bottom),
            red_fives_bonus=checks.whole_number("red_fives_bonus", red_fives_bonus, 0, MAX_VALUE),
            any_four_to_dealer=checks.flag("any_four_to_dealer", any_four_to_dealer),
        )
        self.values(4)  # The standard table is richest with four players.

    def values(self, num_players: int) -> tuple[int, ...]:
        """The points of the 52 cards at a table of this size."""
        values = _standard_values(num_players) | dict(self.card_values)
        if (total := sum(values.values())) <= 0:
            raise ValueError(
                f"card_values must total more than zero, not {total} with {num_players} players"
            )
        return tuple(values.values())

    def par(self, num_players: int) -> float:
        return sum(self.values(num_players)) / num_players

    def to_dict(self) -> dict[str, Any]:
        """What differs from the standard game, as JSON or TOML data that `load` reads."""
        changed = {name: value for name, value in vars(self).items() if value}
        return changed | ({"card_values": dict(self.card_values)} if self.card_values else {})

    @classmethod
    def presets(cls) -> dict[str, "Rules"]:
        return dict(_PRESETS)

    @classmethod
    def preset(cls, name: str) -> "Rules":
        if not isinstance(name, str) or name not in _PRESETS:
            raise checks.unknown("rules preset", name, _PRESETS)
        return _PRESETS[name]

    @classmethod
    def load(cls, source: "RulesLike") -> "Rules":
        """Rules from a preset's name, a TOML file, or a mapping; None is the standard game.

        A file or mapping holds the arguments of `Rules`, and may start from a `preset`.
        """
        if source is None or isinstance(source, Rules):
            return source or _PRESETS["standard"]
        if isinstance(source, Mapping):
            return _from_mapping(source)
        if not isinstance(source, str | os.PathLike):
            raise ValueError(f"rules must be Rules, a preset or a TOML file, not {source!r:.40}")
        looks_like_a_path = any(mark in str(source) for mark in "./\\")
        if str(source) in _PRESETS or not (looks_like_a_path or os.path.exists(source)):
            return cls.preset(str(source))
        if not (settings := read_toml(source)):
            raise ValueError(f'{source} sets no rule; the standard game is preset = "standard"')
        try:
            return _from_mapping(settings)
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from error

    def __repr__(self) -> str:
        return f"Rules({', '.join(f'{key}={value}' for key, value in self.to_dict().items())})"

    def __str__(self) -> str:
        return next((name for name, rules in _PRESETS.items() if rules == self), repr(self))


RulesLike = Rules | StrPath | Mapping[str, Any] | None

_KEYS = ["preset", *(field.name for field in dataclasses.fields(Rules))]


def _from_mapping(settings: Mapping[str, Any]) -> Rules:
    for key in settings:
        if key not in _KEYS:
            raise checks.unknown("rule", key, _KEYS)
    changes = dict(settings)
    base = Rules.preset(changes.pop("preset", "standard"))
    values = dict(base.card_values) | _named_values(changes.pop("card_values", ()))
    return dataclasses.replace(base, card_values=tuple(values.items()), **changes)


def _named_values(table: Any) -> dict[str, int]:
    table = table.tolist() if isinstance(table, np.ndarray) else table
    if isinstance(table, Mapping):
        pairs = list(table.items())
    elif not isinstance(table, list | tuple):
        raise ValueError(f"card_values must map card names to points, not {table!r:.40}")
    elif all(isinstance(entry, tuple) and len(entry) == 2 for entry in table):
        pairs = list(table)
    elif len(table) == len(CARD_NAMES):
        pairs = list(zip(CARD_NAMES, table, strict=True))
    else:
        raise ValueError(f"a list of card_values needs 52 numbers, not {len(table)}")
    values: dict[str, int] = {}
    for spelling, value in pairs:
        if isinstance(spelling, str) and spelling in _KEYS:
            raise ValueError(f"{spelling} is not a card; in a file, put it above [card_values]")
        name = CARD_NAMES[parse_card(spelling)]
        if name in values:
            raise ValueError(f"card_values names the card {name} twice")
        values[name] = checks.whole_number(f"the value of {name}", value, -MAX_VALUE, MAX_VALUE)
    return values


def _changed_values(table: Any) -> tuple[tuple[str, int], ...]:
    """The entries that change anything, in card order, so that equal rules compare equal."""
    values, fewest, most = _named_values(table), _standard_values(2), _standard_values(4)
    return tuple(
        (name, values[name])
        for name in CARD_NAMES
        if name in values and not values[name] == fewest[name] == most[name]
    )


_THAI_VALUES = {
    name: min(card // 4 + 1, 10) if name[1] in "CS" else 0 for card, name in enumerate(CARD_NAMES)
} | {"AS": 50, "AC": 0}

_PRESETS = {
    "standard": Rules(),
    "spade_ace": Rules(card_values={"AS": 30}),
    "no_black_aces": Rules(card_values={"AS": 0, "AC": 0}),
    "red_nine": Rules(card_values={"9D": 9, "9H": 9}),
    "thai": Rules(card_values=_THAI_VALUES),
    "optional_capture": Rules(optional_capture=True),
    "peek_bottom": Rules(peek_bottom=True),
    "red_fives": Rules(red_fives_bonus=10),
    "any_four_to_dealer": Rules(any_four_to_dealer=True),
}
