"""Matches of several deals: their terms, and the bookkeeping. Nothing here plays a card.

A *player* keeps their number through a match while their *seat* moves. Player k starts in seat k,
and the deal then passes to the next player, who is the one that has just played first.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.state import MAX_PLAYERS
from ten_chinese_env.support import checks

_WHOLE_WIN = 12  # wins are counted in twelfths, so that halves, thirds and quarters add up exactly

Index = int | slice | NDArray[np.integer[Any]]
_ALL = slice(None)


@dataclasses.dataclass(frozen=True)
class Match:
    """When a match ends, and what decides it. The leader wins, and equal leaders share the win.

    Args:
        deals: how many deals are played, at most 1,000; by default, one for each player. With a
            target it is the cap, which is 1,000 by default.
        target: end after the first deal that brings anyone's standing to this or more.
        by: "points" adds up the scores. "deals" counts deals won, with 1 / k for each of k equal
            top scorers.
    """

    deals: int | None = None
    _: dataclasses.KW_ONLY
    target: int | None = None
    by: str = "points"

    def __post_init__(self) -> None:
        checks.one_of("by", self.by, ("points", "deals"))
        most = fields.MAX_MATCH_DEALS * (fields.MAX_SCORE if self.by == "points" else 1)
        for name, high in (("deals", fields.MAX_MATCH_DEALS), ("target", most)):
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = checks.whole_number(f"a match's {name}", value, 1, high)

    def max_deals(self, num_players: int) -> int:
        """The most deals that the match can take, at a table of this size."""
        return self.deals or (fields.MAX_MATCH_DEALS if self.target else num_players)


class Scoreboard:
    """The standings of `size` matches on the same terms.

    `rows` picks matches as NumPy would: all by default, an array of distinct ones, or one int.
    """

    def __init__(self, match: Match, num_players: int, size: int = 1) -> None:
        if not isinstance(match, Match):
            raise ValueError(f"match must be a Match, such as Match(deals=4), not {match!r:.40}")
        self.match = match
        self.num_players = checks.whole_number("num_players", num_players, 2, MAX_PLAYERS)
        self.played = np.zeros(size, np.int64)  # finished deals
        self.over = np.zeros(size, np.bool_)
        self._unit = 1 if match.by == "points" else _WHOLE_WIN
        self._totals = np.zeros((size, num_players), np.int64)

    @property
    def standings(self) -> NDArray[np.float64]:
        """Points or deals won in the finished deals: [size, n], by player."""
        return self._totals / self._unit

    def seat_of(self, players: ArrayLike, rows: Index = _ALL) -> Any:
        """Where players sit in the deal in progress, or in the last deal of a finished match."""
        return (np.asarray(players) - self._deal(rows)) % self.num_players

    def player_at(self, seats: ArrayLike, rows: Index = _ALL) -> Any:
        return (np.asarray(seats) + self._deal(rows)) % self.num_players

    def add(self, scores: ArrayLike, rows: Index = _ALL) -> None:
        """Count a finished deal, and pass the deal on. `scores` is [rows, n or more], by seat."""
        chosen = np.atleast_1d(np.arange(len(self.over))[rows])
        gains = np.array(scores, np.int64, ndmin=2)[:, : self.num_players]
        if gains.shape != (len(chosen), self.num_players):
            raise ValueError(f"scores must have shape [{len(chosen)}, {self.num_players}]")
        if self.over[chosen].any():
            raise ValueError("a match that is over takes no more deals")
        if self.match.by == "deals":
            gains = np.rint(_win_shares(gains) * _WHOLE_WIN).astype(np.int64)
        for seat in range(self.num_players):
            self._totals[chosen, self.player_at(seat, chosen)] += gains[:, seat]
        self.played[chosen] += 1
        over = self.played[chosen] == self.match.max_deals(self.num_players)
        if self.match.target:
            over |= self._totals[chosen].max(axis=1) >= self.match.target * self._unit
        self.over[chosen] = over

    def win_shares(self) -> NDArray[np.float64]:
        """1 / k for each of k leaders and 0 for the others: [size, n], by player."""
        return _win_shares(self._totals)

    def fill(self, observations: NDArray[Any], rows: Index = _ALL) -> None:
        """Write the match fields into float32 observations: [rows, D], or [D] for one int."""
        if observations.dtype.kind != "f":
            raise ValueError(f"standings do not fit in observations of {observations.dtype}")
        observers = self.player_at(observations[..., fields.SEAT].astype(np.int64), rows)
        by_place = (observers[..., None] + np.arange(self.num_players)) % self.num_players
        standings = np.take_along_axis(self._totals[rows], by_place, axis=-1) / self._unit
        left = self.match.max_deals(self.num_players) - self.played[rows]
        observations[..., fields.STANDINGS : fields.STANDINGS + self.num_players] = standings
        observations[..., fields.DEALS_LEFT] = left * ~self.over[rows]
        observations[..., fields.TARGET] = self.match.target or 0
        observations[..., fields.BY_POINTS] = self.match.by == "points"

    def describe(self, row: int = 0) -> str:
        """Where a match stands, for a heading: `Deal 2 of 4 in a match on points`."""
        match, deal = self.match, self._deal(row) + 1
        what = "points" if match.by == "points" else "deals won"
        if match.target:
            return f"Deal {deal} of a match to {match.target} {what}"
        return f"Deal {deal} of {match.max_deals(self.num_players)} in a match on {what}"

    def _deal(self, rows: Index) -> Any:
        return self.played[rows] - self.over[rows]


def _win_shares(totals: NDArray[np.int64]) -> NDArray[np.float64]:
    leaders = totals == totals.max(axis=1, keepdims=True)
    return np.asarray(leaders / leaders.sum(axis=1, keepdims=True))
