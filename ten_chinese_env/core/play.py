"""Makes a move as the environments do: it applies the rules, and keeps the history and notes."""

from typing import Any

from numpy.typing import NDArray

from ten_chinese_env.core.bits import (
    NO_CARD,
    matches,
    only,
    points,
    rank_of,
    whole_rank,
    without_lowest,
)
from ten_chinese_env.core.game import flip, move
from ten_chinese_env.core.intrinsics import count_ranks, fill, lowest, raise_ranks
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import (
    DISCARDED,
    FLIP,
    FORGONE,
    NUM_PLAYS,
    PASSED,
    PLAYED,
    Game,
)

# The columns of a history: seat, card, whether it was flipped, and up to three captured cards.
SEAT, CARD, FLIPPED, TOOK = range(4)
HISTORY_SHAPE = (NUM_PLAYS, TOOK + 3)


@kernel
def step(game: Game, action: int) -> None:
    """Take a legal action, and play on to the next decision."""
    decide(game, action)
    if game.phase == FLIP:
        flip(game)


@inlined
def decide(game: Game, action: int) -> None:
    """Take a legal action, and stop before the flip that may follow."""
    game.actions[game.num_actions] = action
    game.num_actions += 1
    move(game, action)
    if game.phase == FLIP:
        _take_notes(game)


@inlined
def captured(game: Game, play: int) -> int:
    """The layout cards that a play took."""
    if game.took[play] == NO_CARD:
        return 0
    if play == game.swept:
        return whole_rank(rank_of(game.took[play])) & ~only(game.shown[play])
    return only(game.took[play])


@kernel
def write_history(game: Game, history: NDArray[Any]) -> None:
    """Fill an array of HISTORY_SHAPE with the plays so far, and the rest with -1."""
    fill(history, NO_CARD)
    for play in range(NUM_PLAYS):
        if game.shown[play] == NO_CARD:
            continue
        history[play, SEAT] = play // 2 % game.players
        history[play, CARD] = game.shown[play]
        history[play, FLIPPED] = play % 2
        cards, column = captured(game, play), TOOK
        while cards:
            history[play, column] = lowest(cards)
            cards, column = without_lowest(cards), column + 1


@inlined
def _take_notes(game: Game) -> None:
    """Update the public statistics, by rank, that hint at what the mover still holds.

    PLAYED counts the cards played from the hand, and DISCARDED those that captured nothing. PASSED
    counts the turns in which the player left a rank on the layout without capturing from it.
    FORGONE is the most by which such a card was worth more than what the player took instead.
    """
    seat, card = game.seat, game.shown[2 * game.turn]
    taken = captured(game, 2 * game.turn)
    passed = game.layout & ~only(card)
    gain = 0
    game.notes[PLAYED, seat, rank_of(card)] += 1
    if taken:
        passed &= ~matches(card, passed)
        gain = max(points(taken, game.values), 0)
    else:
        game.notes[DISCARDED, seat, rank_of(card)] += 1
    count_ranks(game.notes[PASSED, seat], passed)
    raise_ranks(game.notes[FORGONE, seat], passed, game.values, gain)
