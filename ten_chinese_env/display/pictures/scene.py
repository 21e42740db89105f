"""Where everything lies on the table. One seat is at the bottom, and the others along the top."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pygame
from numpy.typing import NDArray
from pygame import Rect, Surface

from ten_chinese_env.cards import cards_in
from ten_chinese_env.core.bits import NO_CARD
from ten_chinese_env.core.game import legal, stock
from ten_chinese_env.core.play import captured
from ten_chinese_env.core.results import margin, win_share
from ten_chinese_env.core.state import LAYOUT_START, NUM_TURNS, OVER, Game
from ten_chinese_env.display.pictures import sprites
from ten_chinese_env.display.pictures.sprites import GOLD, Colour, Size, lettering
from ten_chinese_env.display.text import (
    NO_CAPTIONS,
    Captions,
    bottom_card,
    describe_player,
    describe_stage,
    payment_won,
    plays_shown,
    points_won,
)

WIDTH, HEIGHT = 1024, 688  # multiples of 16, as video encoders want

FELT = (24, 100, 72)  # flat, because a GIF would turn shading into bands
WHITE, PALE = (244, 246, 240), (176, 210, 192)
SHADE, SHEEN, OUTLINE = (0, 22, 14, 92), (255, 255, 255, 10), (255, 255, 255, 36)

LARGE, MEDIUM, SMALL, CHIP = (60, 84), (52, 73), (43, 60), (19, 27)

_MARGIN, _PADDING = 16, 12
_FAR_SEATS = Rect(_MARGIN, 44, WIDTH - 2 * _MARGIN, 174)
_LAYOUT = Rect(200, 230, WIDTH - _MARGIN - 200, 204)
_LAST_TURN = Rect(200, 444, _LAYOUT.width, 76)
_NEAR_SEAT = Rect(_MARGIN, 532, WIDTH - 2 * _MARGIN, 140)
_PILE_TRAY = Rect(0, 0, 13 * (CHIP[0] + 2) + 8, 4 * (CHIP[1] + 2) + 8)  # room for all 52
# Card size, columns and rows. The standard game leaves at most 23 cards on the layout, and
# optional_capture 47.
_GRIDS = ((LARGE, 12, 2), (SMALL, 16, 3))


class Piece(NamedTuple):
    """A plate lies under other pieces; no two others may touch."""

    sprite: Surface
    rect: Rect
    is_plate: bool = False


def draw(
    game: Game, viewer: int | None = None, captions: Captions = NO_CAPTIONS
) -> NDArray[np.uint8]:
    """The table as seat `viewer` sees it, or with all hands open: [HEIGHT, WIDTH, 3]."""
    canvas = Surface((WIDTH, HEIGHT), depth=32)
    canvas.fill(FELT)
    canvas.blits([(piece.sprite, piece.rect) for piece in pieces(game, viewer, captions)])
    pixels = np.frombuffer(pygame.image.tobytes(canvas, "RGB"), np.uint8)
    return pixels.reshape(HEIGHT, WIDTH, 3).copy()


def pieces(game: Game, viewer: int | None, captions: Captions) -> Iterator[Piece]:
    players, near = int(game["players"]), viewer or 0
    yield _text(describe_stage(game), 26, WHITE, midleft=(_MARGIN + 2, 23))
    yield _text(captions.title, 22, PALE, 440, center=(WIDTH // 2, 23))
    par = f"Par {round(game['total'] / players, 1):g}"
    yield _text(par, 22, PALE, midright=(WIDTH - _MARGIN - 2, 23))
    yield from _seat(game, near, viewer, captions, _NEAR_SEAT)
    for place, area in enumerate(_columns(_FAR_SEATS, players - 1), 1):
        yield from _seat(game, (near + place) % players, viewer, captions, area)
    yield from _stock(game, viewer)
    yield from _layout(game)
    turn = max(plays_shown(game), default=0) // 2
    for flipped, area in enumerate(_columns(_LAST_TURN, 2)):
        yield from _play(game, 2 * turn + flipped, area)


def _seat(
    game: Game, seat: int, viewer: int | None, captions: Captions, area: Rect
) -> Iterator[Piece]:
    """A seat is lit while it is to move, and at the end if it has the top score."""
    scores, players, finished = game["scores"], game["players"], game["turn"] == NUM_TURNS
    to_move = seat == game["seat"] and game["phase"] != OVER
    lit = win_share(scores, players, seat) > 0 if finished else to_move
    yield Piece(sprites.plate(area.size, SHADE, GOLD if lit else None), area, is_plate=True)
    inner = area.inflate(-20, -20)
    if area.width > WIDTH // 2:  # the pile lies beside the hand, and otherwise below it
        inner.height, inner.centery = 120, area.centery
        tray = _PILE_TRAY.move_to(midright=inner.midright)
        yield Piece(sprites.plate(tray.size, SHEEN, radius=8), tray, is_plate=True)
        inner.width -= tray.width + 10
        size, top, pile_area = MEDIUM, inner.top + 42, tray.inflate(-10, -10)
    else:
        size, top, pile_area = SMALL, inner.top + 32, inner.move(0, 98)
    yield from _seat_heading(game, seat, captions, GOLD if lit else WHITE, inner)
    hand, pile = cards_in(game["hands"][seat]), cards_in(game["piles"][seat])
    for card, rect in zip(hand, _rows(inner.move_to(top=top), size, 5, len(hand)), strict=True):
        yield Piece(_face(game, card, size) if viewer in (None, seat) else sprites.back(size), rect)
    for card, rect in zip(pile, _rows(pile_area, CHIP, 2, len(pile)), strict=True):
        yield Piece(sprites.chip(card, CHIP, bool(game["values"][card])), rect)
    if finished:
        result = f"{'Top score, margin' if lit else 'Margin'} "
        result += f"{round(margin(scores, players, seat), 1):+g}"
        yield _text(result, 30, GOLD if lit else PALE, midleft=(inner.left + 2, top + 30))


def _seat_heading(
    game: Game, seat: int, captions: Captions, colour: Colour, area: Rect
) -> Iterator[Piece]:
    line = area.top + 13
    yield (name := _text(f"Seat {seat}", 24, colour, midleft=(area.left + 2, line)))
    yield (score := _text(str(game["scores"][seat]), 36, colour, midright=(area.right - 2, line)))
    caption = captions.of_seat(seat) or ("dealer" if seat == game["players"] - 1 else "")
    room = score.rect.left - name.rect.right - 16
    yield _text(caption, 19, PALE, room, midleft=(name.rect.right + 8, line + 1))


def _stock(game: Game, viewer: int | None) -> Iterator[Piece]:
    middle, count = (_MARGIN + _LAYOUT.left - _PADDING) // 2, stock(game).bit_count()
    sprite = sprites.back((80, 112)) if count else sprites.plate((80, 112), (0, 0, 0, 0), OUTLINE)
    yield (top := Piece(sprite, sprite.get_rect(center=(middle, _LAYOUT.centery - 12))))
    yield _text(f"Stock {count}", 22, PALE, midtop=(middle, top.rect.bottom + 10))
    for card in bottom_card(game, viewer):
        yield _text("Bottom", 22, PALE, midright=(middle + 2, _LAST_TURN.centery))
        rect = Rect((0, 0), SMALL).move_to(midleft=(middle + 12, _LAST_TURN.centery))
        yield Piece(_face(game, card, SMALL), rect)


def _layout(game: Game) -> Iterator[Piece]:
    """The cards that may be captured are marked during a choice, and otherwise the newest."""
    yield Piece(sprites.plate(_LAYOUT.size, SHEEN, OUTLINE), _LAYOUT, is_plate=True)
    cards = cards_in(game["layout"])
    size, columns, rows = next(grid for grid in _GRIDS if len(cards) <= grid[1] * grid[2])
    spots = _spots(game)
    if max(spots.values(), default=0) >= columns * rows:
        spots = {card: spot for spot, card in enumerate(cards)}
    shown = plays_shown(game)
    newest = [game["shown"][play] for play in shown if play // 2 == shown[-1] // 2]
    marked = newest if game["pending"] == NO_CARD else cards_in(legal(game))
    for card, spot in spots.items():
        step, row = divmod(spot, rows)
        across = (step // 2 + 0.5) * (1 if step % 2 else -1)  # from the middle outward
        x = _LAYOUT.centerx + across * (size[0] + 6)
        y = _LAYOUT.centery + (row - (rows - 1) / 2) * (size[1] + 6)
        rect = Rect((0, 0), size).move_to(center=(x, y))
        yield Piece(_face(game, card, size, card in marked), rect)


def _spots(game: Game) -> dict[int, int]:
    """A number for each layout card: the lowest that was free when it came, so that none moves."""
    spots: dict[int, int] = {}

    def lay(cards: Sequence[int]) -> None:
        for card in cards:
            spots.setdefault(card, min(set(range(len(spots) + 1)) - set(spots.values())))

    def keep(cards: int) -> None:
        for card in set(spots) - set(cards_in(cards)):
            del spots[card]

    lay(game["deck"][LAYOUT_START : LAYOUT_START + game["layout_size"]].tolist())
    for play in plays_shown(game):
        if taken := captured(game, play):
            keep(~taken)
        else:
            lay([int(game["shown"][play])])
    keep(game["layout"])  # a resampled game may not know how it began
    lay(cards_in(game["layout"]))
    return spots


def _play(game: Game, play: int, area: Rect) -> Iterator[Piece]:
    yield Piece(sprites.plate(area.size, SHADE), area, is_plate=True)
    if (card := int(game["shown"][play])) == NO_CARD:
        return
    taken, line = cards_in(captured(game, play)), area.centery
    yield _text(describe_player(game, play), 20, WHITE, midleft=(area.left + _PADDING, line))
    rect = Rect((0, 0), SMALL).move_to(midleft=(area.left + 104, line))
    yield Piece(_face(game, card, SMALL), rect)
    verb = "takes" if taken else "must choose" if card == game["pending"] else "stays"
    yield (said := _text(verb, 20, PALE, midleft=(rect.right + 8, line)))
    row = Rect(said.rect.right + 8, rect.top, area.width, 0)
    for other, place in zip(taken, _rows(row, SMALL, 3, len(taken)), strict=True):
        yield Piece(_face(game, other, SMALL), place)
    if taken:
        paid = payment_won(game, play) * (int(game["players"]) - 1)
        gain = f"{points_won(game, play) + paid:+d}"
        yield _text(gain, 28, GOLD, midright=(area.right - _PADDING + 2, line))


def _face(game: Game, card: int, size: Size, marked: bool = False) -> Surface:
    return sprites.face(card, size, int(game["values"][card]), marked)


def _text(text: str, size: int, colour: Colour, width: int = WIDTH, **where: Any) -> Piece:
    sprite = lettering(text, size, colour, width)
    return Piece(sprite, sprite.get_rect(**where))


def _columns(area: Rect, count: int) -> list[Rect]:
    pitch = (area.width + _PADDING) // count
    return [
        Rect(area.left + column * pitch, area.top, pitch - _PADDING, area.height)
        for column in range(count)
    ]


def _rows(area: Rect, size: Size, gap: int, count: int) -> list[Rect]:
    """Places from the top left of `area`, in as many rows of its width as they need."""
    across, down = size[0] + gap, size[1] + gap
    columns = (area.width + gap) // across
    return [
        Rect((area.left + index % columns * across, area.top + index // columns * down), size)
        for index in range(count)
    ]
