"""What can be dealt from a small deck, with like cards counted as one kind."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import (
    NO_CARD,
    Game,
    Games,
    alike_among,
    cards_each,
    deal_decks,
    is_misdeal,
    refuse_other_rules,
)
from ten_chinese_env.deals import lay_out
from ten_chinese_env.rules import deck_cards, num_turns
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table
from training.planning.positions import POSITION_RULES

NO_HAND = -1


class Hands(NamedTuple):
    """Every hand that the kinds can make, numbered from the smallest up. Hand 0 is empty."""

    counts: NDArray[np.int64]  # [hands, kinds]: how many cards of each kind it holds
    without: NDArray[np.int64]  # [hands, kinds]: the hand after playing that kind, or NO_HAND
    firsts: NDArray[np.int64]  # the hands of s cards are numbered from firsts[s] to firsts[s + 1]


class Opening(NamedTuple):
    games: Games  # an array of one, dealt with this layout and the other cards in any order
    hidden: int  # the set of the other cards
    chance: float


class Deck:
    """A two-player table's cards. With `like_cards="apart"`, each is a kind of its own.

    Args:
        purpose: names the caller in refusals.
    """

    def __init__(self, table: Table, like_cards: str, purpose: str) -> None:
        checks.one_of("like_cards", like_cards, ("merged", "apart"))
        if table.num_players != 2:
            raise ValueError(f"{purpose} is for two players, not {table.num_players}")
        self.table, self.blank, self.purpose = table, table.new_games(1), purpose
        refuse_other_rules(self.blank, POSITION_RULES, purpose)
        game = self.blank[0].copy()
        game["pending"] = NO_CARD
        kinds = {
            _like_cards(game, card) if like_cards == "merged" else 1 << card
            for card in deck_cards(table.rules)
        }
        self.kinds = np.array(sorted(kinds, key=cards_in), np.int64)
        self._sizes, self._hand_size = np.bitwise_count(self.kinds).tolist(), cards_each(game)

    @functools.cached_property
    def num_openings(self) -> int:
        return self._count_ways(self.table.rules.layout_size, 0, 0)

    @functools.cached_property
    def num_states(self) -> int:
        """The information states in which a seat has unlike cards to play; no capture choices."""
        layout = self.table.rules.layout_size
        return sum(
            self._count_ways(layout, 2 * turn, self._hand_size - turn // 2)
            for turn in range(num_turns(self.table.rules) - 2)
        )

    @functools.cached_property
    def hands(self) -> Hands:
        by_size = [list(self._multisets(size)) for size in range(self._hand_size + 1)]
        counts = np.array(list(itertools.chain(*by_size)), np.int64)
        numbers = {hand.tobytes(): number for number, hand in enumerate(counts)}
        played = np.eye(len(self.kinds), dtype=np.int64)
        without = [
            [numbers.get(rest.tobytes(), NO_HAND) for rest in hand - played] for hand in counts
        ]
        return Hands(
            counts, np.array(without, np.int64), np.cumsum([0, *map(len, by_size)], dtype=np.int64)
        )

    @functools.cached_property
    def openings(self) -> list[Opening]:
        rules, found = self.table.rules, []
        for counts in self._multisets(rules.layout_size):
            parts = (cards_in(kind)[:size] for kind, size in zip(self.kinds, counts, strict=True))
            layout = list(itertools.chain(*parts))
            rest, turns = sorted(set(deck_cards(rules)) - set(layout)), num_turns(rules)
            games = self.blank.copy()
            games["deck"] = lay_out([*rest[:turns], *layout, *rest[turns:]], rules)
            if not is_misdeal(games[0]):
                deal_decks(games)
                ways = math.prod(map(math.comb, self._sizes, counts))
                found.append(Opening(games, sum(1 << card for card in rest), ways))
        total = sum(opening.chance for opening in found)
        return [opening._replace(chance=opening.chance / total) for opening in found]

    def _multisets(self, size: int) -> Iterator[list[int]]:
        """The ways to take `size` cards, as counts by kind."""
        kinds = range(len(self.kinds))
        for chosen in itertools.combinations_with_replacement(kinds, size):
            counts = [chosen.count(kind) for kind in kinds]
            if all(count <= most for count, most in zip(counts, self._sizes, strict=True)):
                yield counts

    def _count_ways(self, layout: int, shown: int, hand: int) -> int:
        """The ways to take a layout, an ordered series of cards, and a hand of several kinds."""
        # Counted as if the series had no order, with 1 / k! for each k like cards in it.
        ways = np.zeros((layout + 1, shown + 1, hand + 1))
        ways[0, 0, 0] = 1
        for size in self._sizes:
            before, ways = ways, np.zeros_like(ways)
            for a, b, c in itertools.product(
                *(range(min(size, n) + 1) for n in (layout, shown, hand))
            ):
                if a + b + c <= size and not 0 < c == hand:
                    fitting = before[: layout + 1 - a, : shown + 1 - b, : hand + 1 - c]
                    ways[a:, b:, c:] += fitting / math.factorial(b)
        return round(ways[-1, -1, -1] * math.factorial(shown))


def _like_cards(game: Game, card: int) -> int:
    """The cards that can stand for `card` in every respect."""
    alike = alike_among(game, card, game["cards"])
    # capture="best" breaks a tie of values by suit, so an unlike card of the same value that lies
    # between two like ones tells them apart.
    low, *_, high = cards_in(alike) * 2
    between = [other for other in range(low, high) if not alike >> other & 1]
    tied = any(game["values"][other] == game["values"][card] for other in between)
    return 1 << card if game["take_best"] and tied else alike
