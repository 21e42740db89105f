"""Guesses at how a described position came about.

An agent has only seen observations of real games: piles of the size that the turn demands, and
notes on what everyone played and passed over. So a description is completed to whole games. Each
guess takes back one play after another until the opening is reached, and counts only if the core,
playing it forward, arrives at the position.
"""

import itertools
import random

import numpy as np

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import (
    FULL_LAYOUT,
    NUM_RANKS,
    UNSETTLED,
    Games,
    first_bad_deck,
    replay_plays,
)
from ten_chinese_env.deals import lay_out
from ten_chinese_env.rules import num_turns
from training.advice.position import Position, dealer_takes, may_decline, pair_up, partners

GUESSES = 64
_ATTEMPTS = 1000  # for each seat and kind of opening

Capture = tuple[int, ...]  # the card that was played, then what it took
Owner = int | None  # the seat of a known pile, or None for all the unknown piles together


def complete(position: Position, seats: list[int]) -> Games:
    """Games that stand at the position, for the first of `seats` that it can have arisen for."""
    blank = position.table.new_games(1)
    # Three or four of a kind in the opening are rare, so they are assumed only if they must be.
    for alike, seat in itertools.product((False, True), seats):
        chance = random.Random(0)
        attempts = (_Guess(position, seat, chance).game(blank, alike) for _ in range(_ATTEMPTS))
        found = list(itertools.islice((game for game in attempts if game is not None), GUESSES))
        if found:
            return np.concatenate(found, dtype=blank.dtype)
    raise ValueError(_why_not(position, seats[0]))


def _why_not(position: Position, seat: int) -> str:
    needed, pairs = position.unplaced(seat), len(pair_up(position.unknown())[0])
    if needed > 2 * pairs:
        return (
            f"with {len(position.hand)} in hand, {needed} more cards have been captured, but the "
            f"others make only {pairs} pairs: too few turns are left to clear the hand and layout"
        )
    players, plays = position.table.num_players, position.plays(seat)
    if needed > 2 * plays:
        return f"the layout is too small: {plays} plays cannot have captured {needed} cards"
    for place, pile in enumerate(position.piles):
        made = sum(play // 2 % players == (seat + place) % players for play in range(plays))
        if pile and len(pile) > 2 * made:
            return f"pile {place + 1} holds {len(pile)} cards, but its player made {made} plays"
    return (
        "no order of plays was found that leads to this layout and these piles; "
        "note that cards which match on the layout were dealt there, and not since captured"
    )


class _Guess:
    """One attempt at a history."""

    def __init__(self, position: Position, seat: int, chance: random.Random) -> None:
        self.position, self.seat, self.chance = position, seat, chance
        self.players = position.table.num_players
        self.layout = list(position.layout)
        self.piles: dict[Owner, list[int]] = {None: position.unknown()}
        for place, pile in enumerate(position.piles):
            if pile is not None:
                self.piles[(seat + place) % self.players] = list(pile)
        for cards in self.piles.values():
            chance.shuffle(cards)
        self.captures: dict[Owner, list[Capture]] = {owner: [] for owner in self.piles}
        self.dealers_four: list[int] = []
        self.unplaced = position.unplaced(seat)

    def game(self, blank: Games, alike: bool) -> Games | None:
        """The game, as an array of one, or None if this attempt leads nowhere."""
        if (alike and not self._set_four_aside()) or not self._pair_piles():
            return None
        plays = self._take_back(blank["values"][0].tolist())
        if plays is None:
            return None
        waiting = self.position.played + self.position.flipped
        cards = [play[0] for play in plays] + waiting
        taken = [sum(1 << card for card in play[1:]) for play in plays] + [UNSETTLED] * len(waiting)
        if (deck := self._deck(cards)) is None:
            return None
        found = blank.copy()
        found["deck"] = lay_out(deck, self.position.table.rules)
        if first_bad_deck(found) >= 0:
            return None
        allowed = replay_plays(found[0], np.array(cards, np.int64), np.array(taken, np.int64))
        arrived = allowed == len(cards) and cards_in(found["layout"][0]) == self.position.layout
        return found if arrived else None

    def _owner(self, seat: int) -> Owner:
        return seat if seat in self.piles else None

    def _set_four_aside(self) -> bool:
        """Let four of a rank be the dealer's opening four, or the sweep of a dealt triple."""
        fours = [
            (owner, rank)
            for owner, pile in self.piles.items()
            for rank in range(NUM_RANKS)
            if (owner is not None or self.unplaced >= FULL_LAYOUT)
            and sum(card // 4 == rank for card in pile) == FULL_LAYOUT
            and dealer_takes(self.position.table, *range(4 * rank, 4 * rank + 4))
        ]
        if not fours:
            return False
        owner, rank = self.chance.choice(fours)
        four = [card for card in self.piles[owner] if card // 4 == rank]
        self.piles[owner] = [card for card in self.piles[owner] if card not in four]
        if owner == self._owner(self.players - 1) and self.chance.random() < 0.5:
            self.dealers_four = four
        else:
            self.captures[owner].append(tuple(four))
        self.unplaced -= FULL_LAYOUT * (owner is None)
        return True

    def _pair_piles(self) -> bool:
        """Split the known piles into captures, and draw the other captures from unknown cards."""
        for owner, cards in self.piles.items():
            pairs, single = pair_up(cards)
            if owner is None:
                wanted = self.unplaced // 2
                self.chance.shuffle(pairs)
                # Ranks that lie matched on the layout have seldom been played.
                pairs.sort(key=self._is_matched)
                if len(pairs) < wanted:
                    return False
                del pairs[wanted:]
            elif single:
                return False
            self.captures[owner] += pairs
        return True

    def _is_matched(self, pair: Capture) -> bool:
        return any(partners(card, self.layout) for card in partners(pair[0], self.layout))

    def _take_back(self, values: list[int]) -> list[Capture] | None:
        """Undo every play, which leaves the opening on the layout; return them, first to last."""
        owners = [
            self._owner(play // 2 % self.players) for play in range(self.position.plays(self.seat))
        ]
        plays = []
        while owners:
            owner, from_hand = owners[-1], len(owners) % 2 == 1
            captures, spare = self.captures[owner], owners.count(owner) - len(self.captures[owner])
            if spare < 0:
                return None
            laid = self._could_be_laid(from_hand) if spare else []
            play = None
            if captures and (
                not laid or self.chance.random() * owners.count(owner) < len(captures)
            ):
                play = self._undo_capture(captures, must=not laid)
            if play is None:
                if not laid:
                    return None
                # Players discard cheap cards, and a rich card does not lie for long.
                weights = [(1 + max(values[card], 0)) ** (-1 if from_hand else 1) for card in laid]
                play = (self.chance.choices(laid, weights)[0],)
                self.layout.remove(play[0])
            plays.append(play)
            owners.pop()
        return None if any(self.captures.values()) else plays[::-1]

    def _could_be_laid(self, from_hand: bool) -> list[int]:
        matched = [card for card in self.layout if partners(card, self.layout)]
        if matched and from_hand and may_decline(self.position.table):
            return matched
        return [card for card in self.layout if card not in matched]

    def _undo_capture(self, captures: list[Capture], must: bool) -> Capture | None:
        """Put a captured card back, if possible one that could have lain beside the others."""
        self.chance.shuffle(captures)
        for tidy in (True, False) if must else (True,):
            for index, capture in enumerate(captures):
                for play in self.chance.sample((capture, capture[::-1]), 2):
                    if not (tidy and partners(play[1], self.layout)):
                        del captures[index]
                        self.layout += play[1:]
                        return play
        return None

    def _deck(self, cards: list[int]) -> list[int] | None:
        """The deal in which `cards` are played in this order. Unseen cards fill the gaps."""
        hands = [cards[2 * seat :: 2 * self.players] for seat in range(self.players)]
        hands[self.seat] += self.position.hand
        opening, stock, bottom = self.layout + self.dealers_four, cards[1::2], self.position.bottom
        rules = self.position.table.rules
        if len(stock + bottom) > num_turns(rules) or len(opening) != rules.layout_size:
            return None
        unseen = sorted(set(self.position.unknown()).difference(cards, opening))
        self.chance.shuffle(unseen)
        for hand in hands:
            hand += [unseen.pop() for _ in range(num_turns(rules) // self.players - len(hand))]
        return [*itertools.chain(*hands), *opening, *stock, *unseen, *bottom]
