"""The deal as a series of chance nodes: the order in which cards are drawn, and their odds."""

import functools
import itertools
import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core.game import is_misdeal, sees_bottom
from ten_chinese_env.core.house_rules import PEEK_BOTTOM, PUBLIC_RULES, refuse_other_rules, rule_set
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.state import BOTTOM, LAYOUT_START, NUM_TURNS, STOCK_START, Games
from ten_chinese_env.table import Table

# Whatever a seat knows in private must be drawn by a chance node, and be in its information state.
_HANDLED_RULES = rule_set(*PUBLIC_RULES, PEEK_BOTTOM)


class Dealing:
    """`places` are the places of the deck that chance fills before the first turn, in order.

    That is the hands, the layout, and the bottom card if a seat sees it. Where some layouts are
    dealt again, the layout comes first, so that the hands can still be drawn uniformly.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.blank = table, table.new_games(1)
        refuse_other_rules(self.blank, _HANDLED_RULES, "the OpenSpiel game")
        game = self.blank[0]
        hands = [*range(NUM_TURNS - game["first_turn"])]
        layout = [*range(LAYOUT_START, LAYOUT_START + game["layout_size"])]
        bottom = [BOTTOM] if sees_bottom(game, table.num_players - 1) else []
        self._cards = cards_in(game["cards"])
        self._misdeals = self._list_misdeals(layout)
        self.places = [*layout, *hands, *bottom] if self._misdeals else [*hands, *layout, *bottom]

    def outcomes(self, dealt: bytes) -> list[tuple[int, float]]:
        """The cards that may be dealt after these, and their probabilities."""
        cards = [card for card in self._cards if card not in dealt]
        if self._is_uniform(dealt):
            return [(card, 1 / len(cards)) for card in cards]
        ways = {card: self._count_good_layouts({*dealt, card}) for card in cards}
        return [(card, ways[card] / sum(ways.values())) for card in cards if ways[card]]

    def allows(self, dealt: bytes, card: int) -> bool:
        if card not in self._cards or card in dealt:
            return False
        return self._is_uniform(dealt) or self._count_good_layouts({*dealt, card}) > 0

    def deck(self, dealt: bytes) -> NDArray[np.int8]:
        """The core's deck once all `places` are filled. The rest of the stock is in card order."""
        deck: NDArray[np.int8] = self.blank["deck"][0].copy()
        stock, top = (
            sorted(set(self._cards) - set(dealt)),
            STOCK_START + self.blank["first_turn"][0],
        )
        deck[self.places], deck[top : top + len(stock)] = list(dealt), stock
        return deck

    def _is_uniform(self, dealt: bytes) -> bool:
        return not self._misdeals or len(dealt) >= self.table.rules.layout_size

    def _count_good_layouts(self, held: set[int]) -> int:
        """How many layouts with these cards are not dealt again."""
        missing = self.table.rules.layout_size - len(held)
        return math.comb(len(self._cards) - len(held), missing) - self._misdeals[frozenset(held)]

    def _list_misdeals(self, places: list[int]) -> Counter[frozenset[int]]:
        """For each set of cards, how many of the layouts that are dealt again hold it."""
        found: Counter[frozenset[int]] = Counter()
        for layout in _misdealt_layouts(self.blank.copy(), np.array(self._cards)) if places else ():
            for size in range(1, len(places) + 1):
                found.update(map(frozenset, itertools.combinations(layout, size)))
        return found

    def __deepcopy__(self, memo: object) -> "Dealing":
        return self  # it never changes, and OpenSpiel deep-copies a state's attributes

    def __reduce__(self) -> tuple[object, ...]:
        return dealing_for, (self.table,)


@functools.lru_cache(maxsize=16)
def dealing_for(table: Table) -> Dealing:
    return Dealing(table)


@kernel
def _misdealt_layouts(games: Games, cards: NDArray[np.int64]) -> list[tuple[int, int, int, int]]:
    game, found = games[0], []
    for a in range(len(cards)):
        for b in range(a):
            for c in range(b):
                for d in range(c):
                    layout = cards[a], cards[b], cards[c], cards[d]
                    for index, card in enumerate(layout):
                        game.deck[LAYOUT_START + index] = card
                    if is_misdeal(game):
                        found.append(layout)
    return found
