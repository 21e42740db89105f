"""A game as text that a card player can read."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ten_chinese_env.cards import card_label, cards_in
from ten_chinese_env.core.bits import NO_CARD
from ten_chinese_env.core.game import capture_payment, peeked, stock
from ten_chinese_env.core.play import captured
from ten_chinese_env.core.state import NUM_TURNS, OVER, Game
from ten_chinese_env.table import turn_number


class Captions(NamedTuple):
    """What a game does not know of itself, for text and pictures. The lists are by seat."""

    title: str = ""
    names: Sequence[str] | None = None
    standings: Sequence[float] | None = None

    def of_seat(self, seat: int) -> str:
        """Who sits there, and how they stand in the match. It may be empty."""
        parts = [printable(self.names[seat])] if self.names else []
        if self.standings is not None:
            parts.append(f"match {round(self.standings[seat], 2):.10g}")
        return ", ".join(parts)


NO_CAPTIONS = Captions()


def render_text(game: Game, viewer: int | None = None, captions: Captions = NO_CAPTIONS) -> str:
    """The table as seat `viewer` sees it, or with all hands open."""
    players, over = int(game["players"]), game["phase"] == OVER
    lines = [captions.title] if captions.title else []
    lines.append(
        f"{describe_stage(game)}, par {game['total'] / players:g}, stock {stock(game).bit_count()}"
    )
    lines += [describe_play(game, play) for play in plays_shown(game)[-2:]]
    lines.append(f"Layout: {card_labels(cards_in(game['layout']))}")
    if bottom := bottom_card(game, viewer):
        lines.append(f"Bottom of the stock: {card_labels(bottom)}")
    for seat in range(players):
        hand = cards_in(game["hands"][seat])
        marker = ">" if seat == game["seat"] and not over else " "
        held = card_labels(hand) if viewer in (None, seat) else f"{len(hand)} hidden"
        who = f"   ({caption})" if (caption := captions.of_seat(seat)) else ""
        lines.append(f"{marker} Seat {seat}: {game['scores'][seat]:>3} points   hand: {held}{who}")
        lines.append(f"{'':23}pile: {card_labels(cards_in(game['piles'][seat]))}")
    return "\n".join(lines)


def describe_stage(game: Game) -> str:
    if game["phase"] != OVER:
        return f"Turn {turn_number(game)} of {NUM_TURNS - game['first_turn']}"
    return "Deal over" if game["turn"] == NUM_TURNS else f"Deal over: seat {game['seat']} forfeits"


def describe_play(game: Game, play: int) -> str:
    """One play of the game's history as a sentence."""
    card = game["shown"][play]
    start = f"{describe_player(game, play)} {card_label(card)}"
    if card == game["pending"]:
        return f"{start} and has a choice of captures"
    taken = cards_in(captured(game, play))
    if not taken:
        return f"{start}, which stays"
    paid = f", and {payment} from each opponent" if (payment := payment_won(game, play)) else ""
    return f"{start} and takes {card_labels(taken)} ({points_won(game, play):+d}{paid})"


def describe_player(game: Game, play: int) -> str:
    return f"Seat {play // 2 % game['players']} {'flips' if play % 2 else 'plays'}"


def points_won(game: Game, play: int) -> int:
    """The worth of a capture: the card played and those that it took."""
    return int(game["values"][[game["shown"][play], *cards_in(captured(game, play))]].sum())


def payment_won(game: Game, play: int) -> int:
    """What each opponent paid for a capture, under a house rule."""
    return capture_payment(game, int(game["shown"][play]), captured(game, play))


def plays_shown(game: Game) -> list[int]:
    return [play for play, card in enumerate(game["shown"].tolist()) if card != NO_CARD]


def bottom_card(game: Game, viewer: int | None) -> list[int]:
    """The stock's bottom card, if this view shows it."""
    return cards_in(peeked(game, int(game["players"]) - 1 if viewer is None else viewer))


def card_labels(cards: Iterable[int]) -> str:
    return " ".join(map(card_label, cards)) or "-"


def printable(text: str) -> str:
    """Text from a file, without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
