"""A small deck's whole two-player game, as one subgame for each opening layout."""

import collections
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import (
    LAYOUT_START,
    Games,
    Rows,
    cards_each,
    deal_decks,
    is_misdeal,
    like_sets,
    refuse_other_rules,
)
from ten_chinese_env.deals import lay_out
from ten_chinese_env.rules import deck_cards, num_turns
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table
from training.solver.kinds import CARDS_APART
from training.solver.ranges import MERGING_RULES, uniform_range
from training.solver.subgame import Subgame

_MAX_OPENING = 3e7  # A best response in so many information sets takes under 4 GB.

OpeningKey = tuple[int, ...]  # For each card of the layout, in order, the lowest card of its kind.


class Opening(NamedTuple):
    root: Games  # One game that was dealt this layout, and the other cards in any order.
    probability: float


class SmallGame:
    """The game of a two-player table, with like cards "merged" or "apart".

    Args:
        purpose: names the caller in errors.
        max_size: a game with more information sets than this is refused.
        walked: if only so many openings will be walked, `max_size` applies to those.
        max_opening: a game with more information sets in one opening is refused too.
    """

    def __init__(
        self,
        table: Table,
        like_cards: str,
        purpose: str,
        max_size: float,
        walked: int | None = None,
        max_opening: float = _MAX_OPENING,
    ) -> None:
        checks.one_of("like_cards", like_cards, ("merged", "apart"))
        if table.num_players != 2:
            raise ValueError(f"{purpose} is for two players, not {table.num_players}")
        self.table, self.like_cards, self.blank = table, like_cards, table.new_games(1)
        refuse_other_rules(self.blank, MERGING_RULES, purpose)
        game, cards = self.blank[0], deck_cards(table.rules)
        self.kinds = like_sets(game) if like_cards == "merged" else CARDS_APART
        # Each kind is named by its lowest card.
        self._names = np.array([cards_in(kind)[0] for kind in self.kinds.tolist()])
        self._sizes = collections.Counter(self._names[cards].tolist())

        # `num_states` is the published count: the information sets in which a seat has unlike cards
        # to play. `size` estimates those that are walked, which include capture choices.
        layout = table.rules.layout_size
        self.num_states = sum(
            self._count_ways(layout, 2 * turn, cards_each(game) - turn // 2)
            for turn in range(num_turns(table.rules) - 2)
        )
        self.size = self._checked_size(purpose, max_size, walked, max_opening)

    @functools.cached_property
    def openings(self) -> dict[OpeningKey, Opening]:
        """The layouts that can be dealt."""
        rules, found = self.table.rules, {}
        for names in itertools.combinations_with_replacement(self._sizes, rules.layout_size):
            counts = collections.Counter(names)
            if ways := math.prod(math.comb(self._sizes[name], n) for name, n in counts.items()):
                layout = [
                    card for name in counts for card in cards_in(self.kinds[name])[: counts[name]]
                ]
                rest, turns = sorted(set(deck_cards(rules)) - set(layout)), num_turns(rules)
                root = self.blank.copy()
                root["deck"] = lay_out([*rest[:turns], *layout, *rest[turns:]], rules)
                if not is_misdeal(root[0]):
                    deal_decks(root)
                    found[names] = Opening(root, ways)
        total = sum(ways for _, ways in found.values())
        return {names: Opening(root, ways / total) for names, (root, ways) in found.items()}

    def subgame(self, opening: Opening) -> Subgame:
        ranges = uniform_range(opening.root, 0), uniform_range(opening.root, 1)
        return Subgame(opening.root, ranges, self.kinds)

    def opening_names(self, games: Games) -> Rows:
        """For each game, the key in `openings` of the layout that it was dealt, as a row."""
        dealt = games["deck"][:, LAYOUT_START : LAYOUT_START + self.table.rules.layout_size]
        return np.sort(self._names[dealt], axis=1)

    def _checked_size(
        self, purpose: str, max_size: float, walked: int | None, max_opening: float
    ) -> float:
        """About how many information sets the trees have, which decides the time and the memory.

        Capture choices can multiply `num_states` many times, so one opening is measured too.
        """
        num_openings = self._count_ways(self.table.rules.layout_size, 0, 0)
        if walked is not None and walked < num_openings:
            max_size *= num_openings / walked
        size, limit = float(self.num_states), min(max_size, max_opening * num_openings)
        counted = f"{self.num_states:,}" if size < 1e12 else f"{size:.1e}"
        if size <= limit:
            likeliest = max(self.openings.values(), key=lambda opening: opening.probability)
            size = self.subgame(likeliest).count_infosets() * len(self.openings)
            counted = f"about {size:,.0f}"
        if size > limit:
            raise ValueError(
                f"the game is too large for {purpose}: with the rules {self.table.rules} and "
                f"capture {self.table.capture!r} it has {counted} information states, and the "
                f"limit is {limit:,.0f}. The three presets are within it under capture 'best'"
            )
        return size

    def _count_ways(self, layout: int, shown: int, hand: int) -> int:
        """The ways to take a layout, an ordered series of cards, and a hand of several kinds."""
        # `ways[a, b, c]` counts the ways to fill a, b and c places of the three from the kinds so
        # far. The series is counted as if it had no order, with 1 / k! for k like cards in it.
        ways = np.zeros((layout + 1, shown + 1, hand + 1))
        ways[0, 0, 0] = 1
        for size in self._sizes.values():
            before, ways = ways, np.zeros_like(ways)
            limits = (range(min(size, most) + 1) for most in (layout, shown, hand))
            for a, b, c in itertools.product(*limits):
                hand_is_one_kind = c > 0 and c == hand
                if a + b + c <= size and not hand_is_one_kind:
                    fitting = before[: layout + 1 - a, : shown + 1 - b, : hand + 1 - c]
                    ways[a:, b:, c:] += fitting / math.factorial(b)
        return round(ways[-1, -1, -1] * math.factorial(shown))
