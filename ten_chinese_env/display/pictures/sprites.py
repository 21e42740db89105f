"""Cards, suits, plates and lettering. They are cached, so callers must not draw on them.

pygame does not smooth the edges of filled shapes, so they are drawn large and scaled down.
"""

import functools
import math

import pygame
from pygame import Rect, Surface

from ten_chinese_env.cards import card_label

Colour = tuple[int, ...]
Size = tuple[int, int]

PAPER, EDGE = (253, 251, 245), (190, 186, 172)
RED, BLACK = (200, 32, 44), (28, 30, 38)
GOLD, BRONZE = (247, 200, 88), (140, 104, 20)
BACK, BACK_PATTERN = (146, 34, 46), (196, 92, 84)
FADED_PAPER = (168, 186, 174)

_ZOOM = 4
_CLUBS, _DIAMONDS, _HEARTS, _SPADES = range(4)


@functools.lru_cache(maxsize=1024)
def lettering(text: str, size: int, colour: Colour, width: int = 2000) -> Surface:
    """One line of text, which ends in dots if it would be wider than `width`."""
    if not pygame.font.get_init():
        pygame.font.init()
    # Small type is spaced unevenly. The font is not kept, as it would not survive pygame.quit().
    font = pygame.font.Font(None, size * _ZOOM)
    shown = text = "".join(letter if letter <= "\u052f" else "?" for letter in text[:100])
    while text and font.size(shown)[0] > width * _ZOOM:
        text = text[:-1]
        shown = text.rstrip() + "..."
    large = font.render(shown or " ", True, colour)
    return pygame.transform.smoothscale_by(large, 1 / _ZOOM)


@functools.lru_cache(maxsize=64)
def plate(size: Size, fill: Colour, border: Colour | None = None, radius: int = 12) -> Surface:
    """A rounded rectangle. Its colours may be translucent."""
    large = Surface((size[0] * 2, size[1] * 2), pygame.SRCALPHA)
    large.fill((*(border or fill)[:3], 0))
    pygame.draw.rect(large, fill, large.get_rect(), border_radius=radius * 2)
    if border:
        pygame.draw.rect(large, border, large.get_rect(), 4, border_radius=radius * 2)
    return pygame.transform.smoothscale(large, size)


@functools.lru_cache(maxsize=1024)
def face(card: int, size: Size, points: int = 0, marked: bool = False) -> Surface:
    """A card with its rank, its suit and, unless that is 0, its worth."""
    large = _blank(size, PAPER, GOLD if marked else EDGE, 3.5 if marked else 1)
    width, height = large.get_size()
    _write(
        large, _rank(card), height * 0.46, _ink(card), 0.62, topleft=(width * 0.11, height * 0.09)
    )
    _draw_suit(large, card % 4, (width * 0.61, height * 0.68), width * 0.28)
    if points:
        corner = (width * 0.1, height * 0.93)
        _write(large, str(points), height * 0.21, BRONZE, 0.27, bottomleft=corner)
    return pygame.transform.smoothscale(large, size)


@functools.lru_cache(maxsize=256)
def chip(card: int, size: Size, scores: bool) -> Surface:
    """A captured card, as small as it can be read. One that is worth nothing is faded."""
    paper = PAPER if scores else FADED_PAPER
    large = _blank(size, paper, paper, 1)
    width, height = large.get_size()
    _write(large, _rank(card), height * 0.6, _ink(card), 0.86, center=(width / 2, height * 0.29))
    _draw_suit(large, card % 4, (width / 2, height * 0.73), height * 0.19)
    return pygame.transform.smoothscale(large, size)


@functools.lru_cache(maxsize=8)
def back(size: Size) -> Surface:
    """A card face down: a lattice around 十, which is ten."""
    large = _blank(size, PAPER, EDGE, 1)
    width, height = large.get_size()
    field = large.get_rect().inflate(-width // 7, -width // 7)
    pygame.draw.rect(large, BACK, field, border_radius=width // 16)
    large.set_clip(field.inflate(-width // 12, -width // 12))
    for start in range(-height, width + height, width // 6):
        for slant in (-height, height):
            pygame.draw.line(large, BACK_PATTERN, (start, 0), (start + slant, height), _ZOOM)
    large.set_clip(None)
    pygame.draw.circle(large, BACK, field.center, width * 0.27)
    pygame.draw.circle(large, GOLD, field.center, width * 0.25, _ZOOM + 1)
    for stroke in ((0.3, 0.055), (0.055, 0.3)):
        bar = Rect(0, 0, width * stroke[0], width * stroke[1])
        large.fill(GOLD, bar.move_to(center=field.center))
    return pygame.transform.smoothscale(large, size)


def _rank(card: int) -> str:
    return card_label(card)[:-1]


def _ink(card: int) -> Colour:
    return RED if card % 4 in (_DIAMONDS, _HEARTS) else BLACK


def _blank(size: Size, paper: Colour, edge: Colour, thickness: float) -> Surface:
    large = Surface((size[0] * _ZOOM, size[1] * _ZOOM), pygame.SRCALPHA)
    large.fill((*edge, 0))
    radius, inset = large.get_width() // 8, round(thickness * _ZOOM)
    pygame.draw.rect(large, edge, large.get_rect(), border_radius=radius)
    inner = large.get_rect().inflate(-2 * inset, -2 * inset)
    pygame.draw.rect(large, paper, inner, border_radius=max(radius - inset, _ZOOM))
    return large


def _write(
    large: Surface, text: str, size: float, ink: Colour, share: float, **where: tuple[float, float]
) -> None:
    """Letter a card, narrowing the text to a `share` of its width if need be."""
    letters = lettering(text, round(size), ink)
    letters = letters.subsurface(letters.get_bounding_rect())
    if letters.get_width() > (room := int(large.get_width() * share)):
        letters = pygame.transform.smoothscale(letters, (room, letters.get_height()))
    large.blit(letters, letters.get_rect(**where))


def _draw_suit(large: Surface, suit: int, centre: tuple[float, float], radius: float) -> None:
    for outline in _outlines(suit):
        corners = [(centre[0] + x * radius, centre[1] + y * radius) for x, y in outline]
        pygame.draw.polygon(large, _ink(suit), corners)


def _outlines(suit: int) -> list[list[tuple[float, float]]]:
    """The polygons of a suit, within the square from -1 to 1, with y downward."""
    circle = [
        (math.sin(step * math.tau / 64), math.cos(step * math.tau / 64)) for step in range(64)
    ]
    if suit == _DIAMONDS:
        return [[(0.8 * _power(x, 2.3), _power(y, 2.3)) for x, y in circle]]
    heart = [(0.95 * _power(x, 2.4), _heart_height(math.acos(y))) for x, y in circle]
    if suit == _HEARTS:
        return [heart]
    stem = [(-0.05, 0.1), (0.05, 0.1), (0.13, 0.72), (0.36, 1), (-0.36, 1), (-0.13, 0.72)]
    if suit == _SPADES:
        return [[(0.92 * x, -0.88 * y - 0.14) for x, y in heart], stem]
    leaves = ((0, -0.54, 0.43), (-0.49, 0.2, 0.43), (0.49, 0.2, 0.43), (0, 0, 0.22))
    return [*([(a + r * x, b + r * y) for x, y in circle] for a, b, r in leaves), stem]


def _heart_height(angle: float) -> float:
    waves = sum(size * math.cos(turns * angle) for turns, size in enumerate((13, -5, -2, -1), 1))
    return -(waves + 2.5) / 15


def _power(value: float, exponent: float) -> float:
    return math.copysign(abs(value) ** exponent, value)
