"""Moves late in a deal whose result is certain, whatever is hidden and whatever the others do.

The search lets an opponent play any unseen card, and the stock turn up any. So it reads only what
the seat to move knows.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import (
    FLIP,
    NO_CARD,
    NUM_CARDS,
    NUM_TURNS,
    OVER,
    PLAY,
    STOCK_START,
    Game,
    Games,
    decide,
    flip,
    house_rules,
    legal,
    marked_cards,
    peeked,
    rows_using_only,
    rule_set,
)

_LAST_TURNS = 6  # an earlier result is hardly ever certain
_MAX_STEPS = 2000  # some tens of milliseconds; what needs more is left to the agent's estimate

# The house rules under which only a card's value, or its being marked, can change a score.
_HANDLED_RULES = rule_set(
    house_rules.OPTIONAL_CAPTURE,
    house_rules.PEEK_BOTTOM,
    house_rules.ANY_FOUR_TO_DEALER,
    house_rules.RED_FIVES_BONUS,
    house_rules.RED_FIVES_CAPTURE,
)


def certain_margins(games: Games, *, guesses: bool = False) -> NDArray[np.float64]:
    """The mover's final margin after each action, with its best play on: [B, 52].

    It is NaN where that is not certain. Games that are `guesses` at one position share the work.
    """
    margins = np.full((len(games), NUM_CARDS), np.nan)
    search = None
    late = games["turn"] >= NUM_TURNS - _LAST_TURNS
    for row in np.flatnonzero(late & rows_using_only(games, _HANDLED_RULES)):
        game = games[row]
        if search is None or not guesses:
            search = _Search(game)
        for card in cards_in(legal(game)):
            lead = search.lead_after(games[row : row + 1], card, peeked(game, search.seat))
            if lead is not None:
                margins[row, card] = lead / search.players
    return margins


class _Search:
    """A *lead* is the margin times the number of players, which is a whole number."""

    def __init__(self, game: Game) -> None:
        self.seat, self.players = int(game["seat"]), int(game["players"])
        self._values, self._marked = game["values"].tolist(), int(marked_cards(game))
        self._matter = self._marked | sum(
            1 << card for card in np.flatnonzero(self._values).tolist()
        )
        self._to_come: dict[Hashable, int | None] = {}
        self._steps = 0

    def lead_after(self, games: Games, card: int, bottom: int) -> int | None:
        """The final lead, if `card` is the next to be flipped, played or taken in the one game."""
        self._steps += 1
        games = games.take([0])
        game = games[0]
        if game["phase"] == FLIP:
            game["deck"][STOCK_START + game["turn"]] = card
            flip(game)
        else:
            decide(game, card)
        scores = game["scores"].tolist()
        lead: int = self.players * scores[self.seat] - sum(scores)
        if game["phase"] == OVER:
            return lead
        piles = game["piles"].tolist()
        key = (
            *(int(game[name]) for name in ("phase", "pending", "layout", "triple")),
            *(int(game["hands"][self.seat]), sum(piles), bottom),
            *(pile & self._marked for pile in piles),
        )
        if key not in self._to_come:
            final = self._final_lead(games, int(game["cards"]) - sum(piles), bottom)
            self._to_come[key] = None if final is None else final - lead
        to_come = self._to_come[key]
        return None if to_come is None else lead + to_come

    def _final_lead(self, games: Games, in_play: int, bottom: int) -> int | None:
        game = games[0]
        chooses = game["seat"] == self.seat and game["phase"] != FLIP
        options = self._options(game, in_play, bottom)
        leads = set()
        for card in options if in_play & self._matter else options[:1]:
            if self._steps > _MAX_STEPS or (lead := self.lead_after(games, card, bottom)) is None:
                return None
            leads.add(lead)
            if len(leads) > 1 and not chooses:
                return None
        return max(leads)

    def _options(self, game: Game, in_play: int, bottom: int) -> list[int]:
        """The cards that can come next, with one for each set of cards that play alike."""
        pending = int(game["pending"])
        if pending != NO_CARD or (game["phase"] == PLAY and game["seat"] == self.seat):
            cards = legal(game)
        else:
            unseen = in_play & ~int(game["layout"] | game["hands"][self.seat]) & ~bottom
            cards = unseen or bottom
        distinct = {
            (card // 4, self._values[card], self._marked >> card & 1, card == pending): card
            for card in cards_in(cards)
        }
        return list(distinct.values())
