"""Given deals, by card name, to and from the decks that the core plays."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import CARD_NAMES, card_names, parse_cards
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS
from ten_chinese_env.core.state import LAYOUT_START, STOCK_START
from ten_chinese_env.rules import STANDARD, Rules, deck_cards, num_turns

Deal = Mapping[str, Any]  # {"hands": [names, ...], "layout": names, "stock": names, top first}

_NAMES = np.array(CARD_NAMES, object)


def parse_deal(deal: Deal, num_players: int, rules: Rules = STANDARD) -> NDArray[np.int8]:
    """The deck of a deal, checked to hold every card once."""
    if not isinstance(deal, Mapping):
        raise ValueError(f"a deal is a mapping of hands, layout and stock, not {deal!r:.40}")
    for key in ("hands", "layout", "stock"):
        if key not in deal:
            raise ValueError(f"the deal has no {key!r}")
    hands = deal["hands"].tolist() if isinstance(deal["hands"], np.ndarray) else deal["hands"]
    if isinstance(hands, str) or not isinstance(hands, Sequence) or len(hands) != num_players:
        raise ValueError(f"the deal needs a list of {num_players} hands, one for each player")
    if isinstance(deal["stock"], Set):
        raise ValueError("the deal's stock needs an order, top card first: give a list, not a set")
    turns, deck = num_turns(rules), []
    for seat, hand in enumerate(hands):
        deck += _part(f"hand {seat}", hand, turns // num_players)
    deck += _part("layout", deal["layout"], rules.layout_size)
    deck += _part("stock", deal["stock"], turns)
    if set(deck) != _deck_set(rules):
        if strangers := card_names(card for card in deck if card not in _deck_set(rules)):
            raise ValueError(f"the deal has {strangers[0]}, but the deck's ranks are {rules.ranks}")
        repeated = card_names(card for card, times in Counter(deck).items() if times > 1)
        missing = card_names(sorted(_deck_set(rules) - set(deck)))
        raise ValueError(
            f"in the deal, {' '.join(repeated)} is repeated and {' '.join(missing)} is missing"
        )
    return lay_out(deck, rules)


def lay_out(cards: Sequence[int], rules: Rules) -> NDArray[np.int8]:
    """The core's deck from all the cards in the order of dealing: hands, layout, then stock."""
    turns, deck = num_turns(rules), [NO_CARD] * NUM_CARDS
    deck[:turns], deck[-turns:] = cards[:turns], cards[-turns:]
    deck[LAYOUT_START : LAYOUT_START + rules.layout_size] = cards[turns:-turns]
    return np.array(deck, np.int8)


def name_deal(deck: NDArray[Any], num_players: int) -> dict[str, Any]:
    """The deal that `parse_deal` would turn into this deck."""
    return next(name_deals(deck[None], num_players))


def name_deals(decks: NDArray[Any], num_players: int) -> Iterator[dict[str, Any]]:
    """`name_deal` for each of some decks that were dealt under the same rules."""
    places = (decks[0] != NO_CARD).nonzero()[0]
    layout, stock = places.searchsorted([LAYOUT_START, STOCK_START]).tolist()
    hands = range(0, layout, layout // num_players)
    for names in _NAMES[decks[:, places]].tolist():
        yield {
            "hands": [names[first : first + hands.step] for first in hands],
            "layout": names[layout:stock],
            "stock": names[stock:],
        }


@functools.lru_cache(maxsize=16)
def _deck_set(rules: Rules) -> frozenset[int]:
    return frozenset(deck_cards(rules))


def _part(name: str, names: Any, size: int) -> list[int]:
    try:
        cards = parse_cards(names)
    except ValueError as error:
        raise ValueError(f"in the deal's {name}, {error}") from error
    if len(cards) != size:
        raise ValueError(f"the deal's {name} needs {size} cards, not {len(cards)}")
    return cards
