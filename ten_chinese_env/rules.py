"""House rules as one immutable value, with presets by name."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ten_chinese_env.cards import CARD_NAMES, RANKS, parse_card, parse_ranks
from ten_chinese_env.core.bits import MAX_VALUE, PARTNERS
from ten_chinese_env.core.house_rules import HOUSE_RULES
from ten_chinese_env.core.state import FULL_LAYOUT, NUM_TURNS
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath, read_toml


def _standard_values(num_players: int) -> dict[str, int]:
    red = {"A": 20, **{rank: int(rank) for rank in "2345678"}, **dict.fromkeys("9TJQK", 10)}
    values = {name: red[name[0]] if name[1] in "DH" else 0 for name in CARD_NAMES}
    return values | {"AS": 30 * (num_players >= 3), "AC": 40 * (num_players == 4)}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Rules:
    """The house rules and the deck of a table. `Rules()` is the standard game.

    Args:
        card_values: points, from -100 to 100, for the cards that differ from the standard ones
            (`{"AS": 30}`), or all 52 in card order.
        optional_capture: a hand card may be laid down although it could capture.
        peek_bottom: the last seat sees the stock's bottom card from the start.
        red_fives_bonus: what each opponent pays to a player who ends with both red fives.
        any_four_to_dealer: the dealer takes an opening four of any rank.
        red_fives_capture: what each opponent pays, at once, to a player who captures one red five
            with the other.
        redeal: shuffle again if the layout has three of 5, 10, J, Q or K, or four of any rank.
        ranks: the ranks in the deck, such as "A95K", each together with the one that it captures.
        layout_size: how many cards are dealt face up, 0 or 4.
    """

    # A pickle from an earlier release lacks the later fields, and so gets these defaults.
    card_values: Any = ()  # kept as a tuple of (name, points)
    optional_capture: bool = False
    peek_bottom: bool = False
    red_fives_bonus: int = 0
    any_four_to_dealer: bool = False
    red_fives_capture: int = 0
    redeal: bool = False
    ranks: str = RANKS
    layout_size: int = FULL_LAYOUT

    def __post_init__(self) -> None:
        vars(self).update(
            _checked_house_rules(self),
            card_values=_changed_values(self.card_values),
            ranks=_checked_ranks(self.ranks),
            layout_size=checks.whole_number("layout_size", self.layout_size, 0, FULL_LAYOUT),
        )
        if self.layout_size not in (0, FULL_LAYOUT):
            raise ValueError(f"layout_size must be 0 or {FULL_LAYOUT}, not {self.layout_size}")
        if not 2 <= (turns := num_turns(self)) <= NUM_TURNS:
            raise ValueError(
                f"{len(deck_cards(self))} cards with a layout of {self.layout_size} cannot be "
                f"dealt: that makes {turns} turns, and a deal has from 2 to {NUM_TURNS}"
            )
        self.values(4)  # The standard values are highest with four players.

    def values(self, num_players: int) -> tuple[int, ...]:
        """The points of the 52 cards at a table of this size; 0 for a card outside the deck."""
        named = _standard_values(num_players) | dict(self.card_values)
        values = tuple(value * (name[0] in self.ranks) for name, value in named.items())
        if (total := sum(values)) <= 0:
            raise ValueError(
                f"card_values must total more than zero, not {total} with {num_players} players"
            )
        return values

    def par(self, num_players: int) -> float:
        """An equal share of the deck's points, at a table of this size."""
        return sum(self.values(num_players)) / num_players

    def to_dict(self) -> dict[str, Any]:
        """What differs from the standard game, as JSON or TOML data that `load` reads."""
        changed = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        }
        return changed | ({"card_values": dict(self.card_values)} if self.card_values else {})

    @classmethod
    def presets(cls) -> dict[str, "Rules"]:
        """The presets that seat two to four players: all but the small decks."""
        return {name: rules for name, rules in _PRESETS.items() if rules.ranks == RANKS}

    @classmethod
    def preset(cls, name: str) -> "Rules":
        """The rules that a preset's name stands for, such as "taiwan" or "small"."""
        if not isinstance(name, str) or name not in _PRESETS:
            raise checks.unknown("rules preset", name, _PRESETS)
        return _PRESETS[name]

    @classmethod
    def load(cls, source: "RulesLike") -> "Rules":
        """Rules from a preset's name, a TOML file, or a mapping; None is the standard game.

        A file or mapping holds the arguments of `Rules`, and may start from a `preset`.
        """
        if source is None or isinstance(source, Rules):
            return source or STANDARD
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
        return f"Rules({', '.join(f'{key}={value!r}' for key, value in self.to_dict().items())})"

    def __str__(self) -> str:
        return next((name for name, rules in _PRESETS.items() if rules == self), repr(self))


RulesLike = Rules | StrPath | Mapping[str, Any] | None

_KEYS = ["preset", *(field.name for field in dataclasses.fields(Rules))]


def deck_cards(rules: Rules) -> list[int]:
    return [card for card, name in enumerate(CARD_NAMES) if name[0] in rules.ranks]


def num_turns(rules: Rules) -> int:
    """The turns of a deal, which is also the size of the stock, and of all hands together."""
    return (4 * len(rules.ranks) - rules.layout_size) // 2


def _checked_house_rules(rules: Rules) -> dict[str, int]:
    settings: dict[str, int] = {}
    shown: dict[str, str] = {}  # the rule that each observation field is showing
    for rule in HOUSE_RULES:
        name, setting = rule.name, getattr(rules, rule.name)
        if rule.is_payment:
            settings[name] = checks.whole_number(name, setting, 0, rule.maximum)
        else:
            settings[name] = checks.flag(name, setting)
        if setting and rule.shown_in and shown.setdefault(rule.shown_in, name) != name:
            raise ValueError(f"{shown[rule.shown_in]} and {name} cannot go together; choose one")
    return settings


def _checked_ranks(names: Any) -> str:
    """In the order of RANKS, so that equal decks compare equal."""
    ranks = parse_ranks(names)
    for rank in ranks:
        if PARTNERS[rank] not in ranks:
            lone, missing = RANKS[rank], RANKS[PARTNERS[rank]]
            raise ValueError(f"ranks has {lone} but not {missing}, the only rank that it captures")
    return "".join(RANKS[rank] for rank in sorted(ranks))


def _from_mapping(settings: Mapping[str, Any]) -> Rules:
    for key in settings:
        if key not in _KEYS:
            raise checks.unknown("rule", key, _KEYS)
    changes = dict(settings)
    base = Rules.preset(changes.pop("preset", "standard"))
    values = dict(base.card_values) | _named_values(changes.pop("card_values", ()))
    return dataclasses.replace(base, card_values=tuple(values.items()), **changes)


def _named_values(given: Any) -> dict[str, int]:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif not isinstance(given, list | tuple):
        raise ValueError(f"card_values must map card names to points, not {given!r:.40}")
    elif all(isinstance(entry, tuple) and len(entry) == 2 for entry in given):
        pairs = list(given)
    elif len(given) == len(CARD_NAMES):
        pairs = list(zip(CARD_NAMES, given, strict=True))
    else:
        raise ValueError(f"a list of card_values needs 52 numbers, not {len(given)}")
    values: dict[str, int] = {}
    for spelling, value in pairs:
        if isinstance(spelling, str) and spelling in _KEYS:
            raise ValueError(f"{spelling} is not a card; in a file, put it above [card_values]")
        name = CARD_NAMES[parse_card(spelling)]
        if name in values:
            raise ValueError(f"card_values names the card {name} twice")
        values[name] = checks.whole_number(f"the value of {name}", value, -MAX_VALUE, MAX_VALUE)
    return values


def _changed_values(given: Any) -> tuple[tuple[str, int], ...]:
    """The entries that change anything, in card order, so that equal rules compare equal."""
    values, fewest, most = _named_values(given), _standard_values(2), _standard_values(4)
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
    "taiwan": Rules(peek_bottom=True, redeal=True, red_fives_capture=20),
    "tiny": Rules(ranks="A9", layout_size=0),
    "small": Rules(ranks="A95", layout_size=0),
    "medium": Rules(ranks="A95K"),
}
STANDARD = _PRESETS["standard"]
SMALL_DECKS = tuple(name for name in _PRESETS if name not in Rules.presets())
