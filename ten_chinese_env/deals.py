"""Given deals, by card name, to and from the decks that the core plays."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import CARD_NAMES, card_names, parse_cards
from ten_chinese_env.core.state import LAYOUT_START, NUM_TURNS, STOCK_START

Deal = Mapping[str, Any]  # {"hands": [names, ...], "layout": names, "stock": names, top first}


def parse_deal(deal: Deal, num_players: int) -> NDArray[np.int8]:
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
    deck: list[int] = []
    for seat, hand in enumerate(hands):
        deck += _part(f"hand {seat}", hand, NUM_TURNS // num_players)
    deck += _part("layout", deal["layout"], STOCK_START - LAYOUT_START)
    deck += _part("stock", deal["stock"], NUM_TURNS)
    if len(set(deck)) < len(deck):
        repeated = card_names(card for card, times in Counter(deck).items() if times > 1)
        missing = card_names(sorted(set(range(len(CARD_NAMES))) - set(deck)))
        raise ValueError(
            f"in the deal, {' '.join(repeated)} is repeated and {' '.join(missing)} is missing"
        )
    return np.array(deck, np.int8)


def name_deal(deck: NDArray[Any], num_players: int) -> dict[str, Any]:
    """The deal that `parse_deal` would turn into this deck."""
    return {
        "hands": [card_names(hand) for hand in deck[:LAYOUT_START].reshape(num_players, -1)],
        "layout": card_names(deck[LAYOUT_START:STOCK_START]),
        "stock": card_names(deck[STOCK_START:]),
    }


def _part(name: str, names: Any, size: int) -> list[int]:
    try:
        cards = parse_cards(names)
    except ValueError as error:
        raise ValueError(f"in the deal's {name}, {error}") from error
    if len(cards) != size:
        raise ValueError(f"the deal's {name} needs {size} cards, not {len(cards)}")
    return cards
