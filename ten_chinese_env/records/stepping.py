"""Playing a game again on the core, play by play or action by action."""

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import NO_CARD, only
from ten_chinese_env.core.game import flip, is_legal, start
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.play import captured, decide, step
from ten_chinese_env.core.state import GAME, Games

UNSETTLED = -1  # in place of the set that a play took, where its player forfeited instead


def follow(game: Games, cards: NDArray[np.int64], taken: NDArray[np.int64]) -> tuple[Games, int]:
    """Deal the deck of `game`, an array of one, and make at most 48 plays.

    Args:
        cards: each play's card.
        taken: the set of cards that each play took. Only the last may be UNSETTLED.

    Returns:
        The deal and the position after each play; and how many plays the rules allow. If that is
        k and not all, position k + 1 shows what the rules made of the next play.
    """
    found = np.zeros(len(cards) + 1, GAME)
    return found, _follow(game, cards, taken, found)


def positions(game: Games) -> Games:
    """The deal of a finished game, an array of one, and the position after each play."""
    found, _ = follow(game, *_plays(game))
    found[-1:] = game  # which differs after a forfeit
    return found


def decisions(game: Games) -> tuple[Games, NDArray[np.int64]]:
    """The positions before each action of a game, an array of one, and the actions."""
    actions = game["actions"][0, : game["num_actions"][0]].astype(np.int64)
    found = np.zeros(len(actions) + 1, GAME)
    _retrace(game, actions, found)
    return found[:-1], actions


@kernel
def _follow(dealt: Games, cards: NDArray[np.int64], taken: NDArray[np.int64], found: Games) -> int:
    found[0] = dealt[0]
    start(found[0])
    for play, card in enumerate(cards):
        found[play + 1] = found[play]
        game = found[play + 1]
        if play % 2:
            flip(game)
        elif is_legal(game, card):
            decide(game, card)
        if game.shown[play] != card:
            return play
        if taken[play] == UNSETTLED:
            return play if game.pending == NO_CARD else play + 1
        if game.pending != NO_CARD:
            choice = lowest(taken[play] or only(card))
            if not is_legal(game, choice):
                return play
            decide(game, choice)
        if captured(game, play) != taken[play]:
            return play
    return len(cards)


@kernel
def _plays(games: Games) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    game = games[0]
    count = 0
    while count < len(game.shown) and game.shown[count] != NO_CARD:
        count += 1
    cards, taken = np.empty(count, np.int64), np.empty(count, np.int64)
    for play in range(count):
        cards[play] = game.shown[play]
        taken[play] = UNSETTLED if cards[play] == game.pending else captured(game, play)
    return cards, taken


@kernel
def _retrace(dealt: Games, actions: NDArray[np.int64], found: Games) -> None:
    found[0] = dealt[0]
    start(found[0])
    for index, action in enumerate(actions):
        found[index + 1] = found[index]
        step(found[index + 1], action)
