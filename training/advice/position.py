"""A position as a player describes it, and what can be wrong with one."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from ten_chinese_env.cards import card_names, parse_cards
from ten_chinese_env.core import (
    NUM_CARDS,
    PARTNERS,
    Games,
    deal_decks,
    house_rules,
    outcomes,
    refuse_other_rules,
    rule_set,
    sees_bottom,
)
from ten_chinese_env.deals import lay_out
from ten_chinese_env.rules import deck_cards, num_turns
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table

# A description must have a place for whatever a seat knows in private.
_HANDLED_RULES = rule_set(*house_rules.PUBLIC_RULES, house_rules.PEEK_BOTTOM)

Cards = str | Iterable[str]


@dataclasses.dataclass(frozen=True)
class Position:
    """What the player to move knows. Cards are sorted, so that all spellings are equal."""

    table: Table
    hand: list[int]
    layout: list[int]
    piles: list[list[int] | None]  # from the player on, in playing order; None where not known
    played: list[int]  # the card, if any, that waits for a capture choice
    flipped: list[int]  # the same, if it came from the stock
    bottom: list[int]  # the stock's last card, if the player has seen it

    def turn(self, seat: int) -> int:
        """The turn, from 0, at which this seat holds so many cards."""
        players = self.table.num_players
        held = len(self.hand) + len(self.played + self.flipped)
        return (num_turns(self.table.rules) // players - held) * players + seat

    def plays(self, seat: int) -> int:
        """How many cards have been played or flipped, and settled."""
        return 2 * self.turn(seat) + len(self.flipped)

    def unplaced(self, seat: int) -> int:
        """How many cards have been captured that are in none of the known piles."""
        known = sum(len(pile) for pile in self.piles if pile)
        return self.table.rules.layout_size + self.plays(seat) - len(self.layout) - known

    def unknown(self) -> list[int]:
        """The cards that the description does not mention."""
        parts = [self.hand, self.layout, self.played, self.flipped, self.bottom, *self.piles]
        return sorted(set(deck_cards(self.table.rules)).difference(*(part or () for part in parts)))


def read_position(
    table: Table,
    hand: Cards,
    layout: Cards,
    piles: Sequence[Cards | None] = (),
    played: str | None = None,
    flipped: str | None = None,
    bottom: str | None = None,
) -> Position:
    """A position from card names, checked for all that does not depend on the seat."""
    players = table.num_players
    refuse_other_rules(table.new_games(1), _HANDLED_RULES, "advice on a described position")
    if isinstance(piles, str) or not isinstance(piles, Sequence) or len(piles) > players:
        raise ValueError(f"piles are a list of at most {players}: yours, then the next players'")
    places: dict[int, str] = {}

    def read(part: str, names: Cards | None, most: int = NUM_CARDS) -> list[int]:
        try:
            cards = sorted(parse_cards(() if names is None else names))
        except ValueError as error:
            raise ValueError(f"in {part}, {error}") from error
        if len(cards) > most:
            raise ValueError(f"{part} is one card, not {_names(cards)}")
        for card in cards:
            if card not in deck_cards(table.rules):
                ranks = table.rules.ranks
                raise ValueError(f"{part} has {_names([card])}, but the deck's ranks are {ranks}")
            if places.setdefault(card, part) != part:
                raise ValueError(f"{_names([card])} is given twice: in {places[card]} and {part}")
        return cards

    padded = [*piles, *[None] * (players - len(piles))]
    position = Position(
        table,
        read("the hand", hand),
        read("the layout", layout),
        [None if pile is None else read(f"pile {n}", pile) for n, pile in enumerate(padded, 1)],
        read("the played card", played, 1),
        read("the flipped card", flipped, 1),
        read("the bottom card", bottom, 1),
    )
    for check in (_check_hand, _check_layout, _check_piles, _check_choice):
        check(position)
    return position


def possible_seats(position: Position, seat: int | None) -> list[int]:
    """The seats for which the numbers of cards add up, of all or of the one given."""
    last = position.table.num_players - 1
    seats = [*range(last + 1)] if seat is None else [checks.whole_number("seat", seat, 0, last)]
    if position.bottom:
        if last not in seats or not sees_bottom(position.table.new_games(1)[0], last):
            raise ValueError("only the last seat sees the bottom card, and only under peek_bottom")
        seats = [last]
    complete = None not in position.piles
    missing = {seat: position.unplaced(seat) for seat in seats}
    fitting = [seat for seat in seats if missing[seat] == 0 or (missing[seat] > 0 and not complete)]
    if not fitting:
        given = len(position.layout) + sum(len(pile or ()) for pile in position.piles)
        raise ValueError(
            f"with {len(position.hand)} cards in hand, the layout and all piles together hold "
            f"{' or '.join(str(given + missing[seat]) for seat in seats)} cards, "
            f"but {given} are given"
        )
    return fitting


def partners(card: int, cards: Iterable[int]) -> list[int]:
    """The others of `cards` that `card` would capture."""
    return [other for other in cards if other != card and other // 4 == PARTNERS[card // 4]]


def pair_up(cards: Iterable[int]) -> tuple[list[tuple[int, int]], list[int]]:
    """As many captures as the cards can make, each card with the first that fits; and the rest."""
    pairs = []
    single: list[int] = []
    for card in cards:
        if found := partners(card, single):
            single.remove(found[0])
            pairs.append((found[0], card))
        else:
            single.append(card)
    return pairs, single


@functools.lru_cache(maxsize=256)
def dealer_takes(table: Table, *cards: int) -> bool:
    """Whether these cards, dealt as the layout, go to the dealer."""
    return (
        len(cards) == table.rules.layout_size > 0 and not _opened_with(table, [*cards])["layout"][0]
    )


@functools.lru_cache(maxsize=16)
def may_decline(table: Table) -> bool:
    """Whether a hand card that could capture may be left on the layout."""
    games, ace = table.new_games(1), 0
    games["layout"] = 1 << 4 * PARTNERS[ace]
    return bool(outcomes(games[0], ace, False) >> ace & 1)


def _opened_with(table: Table, cards: list[int]) -> Games:
    """A game that is dealt with these cards on its layout, beside cards of other ranks."""
    ranks = {card // 4 for card in cards}
    rest = sorted(
        set(deck_cards(table.rules)) - set(cards), key=lambda card: card // 4 not in ranks
    )
    layout = cards + [rest.pop() for _ in range(table.rules.layout_size - len(cards))]
    games, turns = table.new_games(1), num_turns(table.rules)
    games["deck"] = lay_out([*rest[:turns], *layout, *rest[turns:]], table.rules)
    deal_decks(games)
    return games


def _check_hand(position: Position) -> None:
    players, waiting = position.table.num_players, position.played + position.flipped
    if len(waiting) > 1:
        raise ValueError("give the played card or the flipped one: only one can wait for a choice")
    if not position.hand and not waiting:
        raise ValueError("the hand is empty, so there is nothing to play")
    if len(position.hand) > (most := num_turns(position.table.rules) // players - len(waiting)):
        raise ValueError(
            f"with {players} players a hand holds at most {most} cards"
            f"{' once one is played' if waiting else ''}, not {len(position.hand)}"
        )


def _check_layout(position: Position) -> None:
    layout = position.layout
    if len(layout) % 2 != len(position.flipped):
        when = "odd when a card is flipped" if position.flipped else "even when a turn starts"
        raise ValueError(
            f"the number of layout cards is always {when}, and here it is {len(layout)}; "
            "one is missing or too many"
        )
    if may_decline(position.table):
        return
    matching = [card for card in layout if partners(card, layout)]
    if len(matching) > (dealt := position.table.rules.layout_size):
        raise ValueError(
            f"on the layout, {_names(matching)} would have captured each other; "
            f"only the {dealt} cards dealt there can match"
        )
    if dealer_takes(position.table, *matching):
        raise ValueError(f"{_names(matching)} cannot lie on the layout: the dealer takes them")


def _check_piles(position: Position) -> None:
    for number, pile in enumerate(position.piles, 1):
        single = pair_up(pile or ())[1]
        if single and not dealer_takes(position.table, *single):
            raise ValueError(
                f"in pile {number}, {_names(single)} has no partner; "
                "cards are captured in pairs, so give the black ones too"
            )


def _check_choice(position: Position) -> None:
    may_leave = bool(position.played) and may_decline(position.table)
    for card in position.played + position.flipped:
        if position.table.capture == "best":
            raise ValueError('under capture="best" the richest card is taken, without a choice')
        found = partners(card, position.layout)
        if len(found) + may_leave < 2:
            can = f"can only capture {_names(found)}" if found else "captures nothing"
            raise ValueError(f"{_names([card])} {can}, so there is no choice to make")
        # Unless captures may be declined, cards that match each other lie as they were dealt.
        dealt = len(found) <= position.table.rules.layout_size and not may_decline(position.table)
        if dealt and _opened_with(position.table, found)["triple"][0]:
            raise ValueError(f"{_names([card])} takes all of {_names(found)}, without a choice")


def _names(cards: Iterable[int]) -> str:
    return " ".join(card_names(cards))
