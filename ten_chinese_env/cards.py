"""Card names: ours (`"TH"`), and the ones that people type. This is the only card parser."""

import functools
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np

RANKS = "A23456789TJQK"
SUITS = "CDHS"
SUIT_SYMBOLS = "♣♦♥♠"
CARD_NAMES = tuple(rank + suit for rank in RANKS for suit in SUITS)
CARD_INDEX = {name: card for card, name in enumerate(CARD_NAMES)}

_SUIT_LETTERS = str.maketrans(SUIT_SYMBOLS + "♧♢♡♤", SUITS * 2, "\ufe0e\ufe0f\ufeff")
_SEPARATORS = re.compile(r"[\s,;、\ufeff]+")


def parse_card(name: str) -> int:
    """The index of a card written as `TH`, `10h`, `♥10` or `10♥`, in either case."""
    if not isinstance(name, str):
        raise ValueError(f"a card is a name such as 'TH', not {name!r:.40}")
    if name in CARD_INDEX:
        return CARD_INDEX[name]
    text = _fold(name).translate(_SUIT_LETTERS).strip().upper().replace("10", "T")
    for spelling in (text, text[::-1]):
        if spelling in CARD_INDEX:
            return CARD_INDEX[spelling]
    if len(text) == 1 and text in RANKS:
        problem = "it has no suit; add C, D, H or S"
    elif len(text) == 1 and text in SUITS:
        problem = "it has no rank; write rank and suit with no space between them"
    elif len(text) == 2 and text.strip(SUITS) == "1":
        problem = "1 could be an ace or a ten; write A or 10"
    else:
        problem = "write a rank (A, 2 to 10, J, Q, K) and a suit (C, D, H or S), as in 10H"
    raise ValueError(f"cannot read the card {name!r:.40}: {problem}")


def parse_cards(names: str | Iterable[str]) -> list[int]:
    """The indices of distinct cards, from a list of names or one text with commas or spaces."""
    if isinstance(names, list):
        try:  # A record file has millions of lists, and most hold only our own names.
            if len(set(names)) == len(names):
                return [CARD_INDEX[name] for name in names]
        except (KeyError, TypeError):
            pass
    if isinstance(names, str):
        names = [name for name in _SEPARATORS.split(_fold(names)) if name]
    elif not np.iterable(names) or isinstance(names, Mapping | bytes):
        raise ValueError(f"cards are a list of names such as ['TH', '5C'], not {names!r:.40}")
    cards: list[int] = []
    for card in map(parse_card, names):
        if card in cards:
            raise ValueError(f"the card {CARD_NAMES[card]} is repeated")
        cards.append(card)
    return cards


def parse_ranks(names: str | Iterable[str | int]) -> list[int]:
    """The indices of distinct ranks, from a text such as `A95K` or `a, 9, 10`, or from a list."""
    if isinstance(names, list | tuple | set | frozenset):
        names = " ".join(map(str, names))
    if not isinstance(names, str):
        raise ValueError(f"ranks are a text such as 'A95K', not {names!r:.40}")
    ranks: list[int] = []
    for letter in _SEPARATORS.sub("", _fold(names).upper().replace("10", "T")):
        if letter not in RANKS:
            raise ValueError(f"{letter!r} is not a rank; write A, 2 to 10, J, Q or K")
        if RANKS.index(letter) in ranks:
            raise ValueError(f"the rank {letter} is repeated")
        ranks.append(RANKS.index(letter))
    return ranks


def card_names(cards: Iterable[int]) -> list[str]:
    return [CARD_NAMES[card] for card in cards]


def card_label(card: int) -> str:
    """A card as players write it: `10♥`, or `10H` where standard output cannot hold the suits."""
    suits = _printable_suits(getattr(sys.stdout, "encoding", None) or "utf-8")
    return RANKS[card // 4].replace("T", "10") + suits[card % 4]


def cards_in(card_set: int) -> list[int]:
    """The cards of a bitboard, in order."""
    cards, rest = [], int(card_set) & ((1 << len(CARD_NAMES)) - 1)
    while rest:
        cards.append((rest & -rest).bit_length() - 1)
        rest &= rest - 1
    return cards


@functools.cache
def _printable_suits(encoding: str) -> str:
    return SUIT_SYMBOLS if SUIT_SYMBOLS.encode(encoding, "ignore").decode(encoding) else SUITS


def _fold(text: str) -> str:
    """Chinese keyboards type full-width letters, digits and commas."""
    return unicodedata.normalize("NFKC", text)
