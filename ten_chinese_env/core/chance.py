"""Each game's own random stream (SplitMix64). A deal is a function of a key and a number."""

from typing import Any

import numpy as np

from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS, as_int, nth, without_lowest
from ten_chinese_env.core.game import is_misdeal
from ten_chinese_env.core.intrinsics import count, lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import LAYOUT_START, NUM_TURNS, Game

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@inlined
def seed_rng(game: Game, key: int, number: int) -> None:
    """Start stream `number` of `key`. Neighbouring numbers give unrelated streams."""
    game.rng = mix(np.uint64(key) ^ mix(np.uint64(number) * _GAMMA + _GAMMA))


@inlined
def below(game: Game, bound: int) -> int:
    """A uniform integer under a small `bound`; the bias is less than bound / 2**48."""
    fraction: Any = np.int64(_next(game) >> np.uint64(16))
    return fraction * bound >> 48


@inlined
def uniform(game: Game) -> float:
    """A uniform number in [0, 1)."""
    return float((_next(game) >> np.uint64(11)) * 2.0**-53)


@inlined
def pick(game: Game, cards: int) -> int:
    """A uniformly drawn card of a set that is not empty."""
    return nth(cards, below(game, count(cards)))


@inlined
def shuffle(game: Game, first: int, end: int) -> None:
    """Shuffle `game.deck[first:end]` in place."""
    for place in range(first + 1, end):
        other = first + below(game, place - first + 1)
        game.deck[place], game.deck[other] = game.deck[other], game.deck[place]


@kernel
def shuffle_deck(game: Game, key: int, number: int) -> None:
    """Make the game's deck deal `number` of `key`."""
    seed_rng(game, key, number)
    while True:
        cards, size = game.cards, count(game.cards)
        for place in range(size):
            game.deck[place], cards = lowest(cards), without_lowest(cards)
        shuffle(game, as_int(0), size)
        if size < NUM_CARDS:
            for index in range(size - 1, -1, -1):
                card, game.deck[index] = game.deck[index], NO_CARD
                game.deck[deck_place(game, index)] = card
        if not is_misdeal(game):
            return


@inlined
def deck_place(game: Game, index: int) -> int:
    """Where in `game.deck` the card lies that is dealt `index`-th: hands, layout, then stock."""
    turns = NUM_TURNS - game.first_turn
    if index < turns:
        return index
    if index < turns + game.layout_size:
        return LAYOUT_START + index - turns
    return NUM_CARDS - count(game.cards) + index


@inlined
def _next(game: Game) -> Any:
    game.rng += _GAMMA
    return mix(game.rng)


@inlined
def mix(bits: Any) -> Any:
    """Scramble a uint64, so that each bit of it affects every bit of the result."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
