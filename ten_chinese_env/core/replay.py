"""Playing a deal again, from its actions or from its plays. All replays go through here."""

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS, as_int, only
from ten_chinese_env.core.chance import deck_place
from ten_chinese_env.core.game import flip, is_legal, is_misdeal, start
from ten_chinese_env.core.intrinsics import count, lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.play import captured, decide
from ten_chinese_env.core.state import FLIP, GAME, MAX_ACTIONS, NUM_TURNS, Game, Games

UNSETTLED = -1  # in place of the set that a play took, where its player has not chosen


@kernel
def advance(game: Game, actions: NDArray[np.int8]) -> bool:
    """Flip if that is due, or else take the next of a deal's `actions`; False if it cannot be."""
    if game.phase == FLIP:
        flip(game)
        return True
    action = as_int(actions[game.num_actions]) if game.num_actions < len(actions) else NO_CARD
    if not is_legal(game, action):
        return False
    decide(game, action)
    return True


@kernel
def replay_actions(games: Games, actions: NDArray[np.int8], turns: NDArray[np.int64]) -> None:
    """Deal each game's deck again, and take its row of `actions` until its turn in `turns` begins.

    It stops sooner at an action that is not legal, such as the padding.
    """
    for row in range(len(games)):
        start(games[row])
        while games[row].turn < turns[row] and advance(games[row], actions[row]):
            pass


def rewind(games: Games, turns: NDArray[np.int64]) -> None:
    """Take games back to the start of a turn that they have reached."""
    replay_actions(games, games["actions"].copy(), turns)


def timeline(games: Games) -> tuple[Games, NDArray[np.int64]]:
    """The deal of a game, an array of one, and the position after each decision and each flip.

    Also returns the action that was taken at each of these moments: NO_CARD before a flip and at
    the last. A game that goes on only adds moments.
    """
    moments = np.zeros(1 + MAX_ACTIONS + NUM_TURNS, GAME)
    moments = moments[: _record_moments(games, moments)]
    moments[-1:] = games  # which differs after a forfeit
    actions = np.full(len(moments), NO_CARD, np.int64)
    decided = np.flatnonzero(np.diff(moments["num_actions"]))
    actions[decided] = games["actions"][0, : len(decided)]
    return moments, actions


@kernel
def replay_plays(game: Game, cards: NDArray[np.int64], taken: NDArray[np.int64]) -> int:
    """Deal the game's deck and make plays: each a hand card or a flip, and the set that it took.

    Returns how many the rules allow. If that is not all, the game shows what the rules made of the
    next one. There may be no more plays than the deal has, and only the last may be UNSETTLED.
    """
    start(game)
    for index, card in enumerate(cards):
        play = 2 * game.first_turn + index
        if play % 2:
            flip(game)
        elif is_legal(game, card):
            decide(game, card)
        if card == NO_CARD or game.shown[play] != card:
            return index
        if taken[index] == UNSETTLED:
            return index + (game.pending != NO_CARD)
        if game.pending != NO_CARD:
            choice = lowest(taken[index] or only(card))
            if not is_legal(game, choice):
                return index
            decide(game, choice)
        if captured(game, play) != taken[index]:
            return index
    return len(cards)


@kernel
def first_bad_deck(games: Games) -> int:
    """The first game whose deck could not have been dealt under its rules, or -1."""
    for row in range(len(games)):
        if not _has_each_card_once(games[row]) or is_misdeal(games[row]):
            return row
    return -1


@inlined
def _has_each_card_once(game: Game) -> bool:
    found = 0
    for index in range(count(game.cards)):
        card = game.deck[deck_place(game, index)]
        found |= only(card) if 0 <= card < NUM_CARDS else 0
    return bool(found == game.cards)


@kernel
def _record_moments(games: Games, moments: Games) -> int:
    game, now = games[0], 0
    moments[0] = game
    start(moments[0])
    while moments[now].num_actions != game.num_actions or moments[now].phase != game.phase:
        moments[now + 1] = moments[now]
        if not advance(moments[now + 1], game.actions):
            break
        now += 1
    return now + 1
