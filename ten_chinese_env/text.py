"""A game as text that a card player can read."""

from collections.abc import Iterable

from ten_chinese_env.cards import card_label, cards_in
from ten_chinese_env.core.bits import NO_CARD
from ten_chinese_env.core.game import peeked, stock
from ten_chinese_env.core.play import captured
from ten_chinese_env.core.state import NUM_TURNS, OVER, Game


def render_text(game: Game, viewer: int | None = None) -> str:
    """The table as seat `viewer` sees it, or with all hands open."""
    players, over = int(game["players"]), game["phase"] == OVER
    heading = "Deal over" if over else f"Turn {game['turn'] + 1} of {NUM_TURNS}"
    lines = [f"{heading}, par {game['total'] / players:g}, stock {stock(game).bit_count()}"]
    shown = [play for play, card in enumerate(game["shown"]) if card != NO_CARD]
    lines += [describe_play(game, play) for play in shown[-2:]]
    lines.append(f"Layout: {_labels(cards_in(game['layout']))}")
    if bottom := peeked(game, players - 1 if viewer is None else viewer):
        lines.append(f"Bottom of the stock: {_labels(cards_in(bottom))}")
    for seat in range(players):
        hand = cards_in(game["hands"][seat])
        marker = ">" if seat == game["seat"] and not over else " "
        held = _labels(hand) if viewer in (None, seat) else f"{len(hand)} hidden"
        lines.append(f"{marker} Seat {seat}: {game['scores'][seat]:>3} points   hand: {held}")
        lines.append(f"{'':23}pile: {_labels(cards_in(game['piles'][seat]))}")
    return "\n".join(lines)


def describe_play(game: Game, play: int) -> str:
    """One play of the game's history as a sentence."""
    card = game["shown"][play]
    start = (
        f"Seat {play // 2 % game['players']} {'flips' if play % 2 else 'plays'} {card_label(card)}"
    )
    if card == game["pending"]:
        return f"{start} and has a choice of captures"
    taken = cards_in(captured(game, play))
    if not taken:
        return f"{start}, which stays"
    return f"{start} and takes {_labels(taken)} ({game['values'][[card, *taken]].sum():+d})"


def _labels(cards: Iterable[int]) -> str:
    return " ".join(map(card_label, cards)) or "-"
