"""From what one seat knows to a playable world that agrees with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS, only, read_set, without_lowest
from ten_chinese_env.core.chance import seed_rng
from ten_chinese_env.core.game import cards_each, first_in_stock, stock
from ten_chinese_env.core.intrinsics import count, lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.observe import write_observation
from ten_chinese_env.core.play import CARD, HISTORY_SHAPE, TOOK, write_history
from ten_chinese_env.core.replay import UNSETTLED, replay_plays
from ten_chinese_env.core.state import (
    CHOOSE_FOR_FLIP,
    FLIP,
    GAME,
    LAYOUT_START,
    OVER,
    PLAY,
    STOCK_START,
    Game,
    Games,
)
from ten_chinese_env.core.worlds import deal_unseen, rebuild
from ten_chinese_env.envs.aec import ChineseTenEnv
from ten_chinese_env.observation import compact_exactly
from ten_chinese_env.support.seeds import Stream, next_key, stream_key
from ten_chinese_env.table import rules_of

_IMPOSSIBLE, _FINISHED, _OTHER_HISTORY = range(3)
_PROBLEMS = (
    "this is not an observation that a game can give; was it rescaled?",
    "the observed deal is over, so there is nothing left to play",
    "the history does not lead to the observation; take both at the same step",
)


def resample(
    observation: Any,
    history: ArrayLike | None = None,
    *,
    seed: int | np.random.Generator | None = None,
    reward: str = "margin",
    dense: bool = False,
    on_illegal: str = "raise",
    render_mode: str | None = None,
) -> ChineseTenEnv:
    """An AEC env at the observed position, with the unseen cards dealt uniformly at random.

    It is ready to step, and its rewards add up to the payoffs of the whole deal. Of a match, it
    is the current deal alone.

    Args:
        observation: any seat's, as a dict or a vector. It holds the player count and the rules,
            but for `redeal`, which only a later `reset` of the new env would notice.
        history: the env's `history()`. Without it, the world's own history starts here.
        seed: a number, or a generator to draw one world after another from.

    The other arguments are those of `ten_chinese_env.env`.
    """
    world = draw_world(observation, history, resampling_key(seed))
    game = world[0]
    if game["phase"] == FLIP:
        raise ValueError("the observation waits for a flip, so no seat is to move")
    env = ChineseTenEnv(
        int(game["players"]),
        rules_of(game),
        reward=reward,
        dense=dense,
        capture="best" if game["take_best"] else "choose",
        on_illegal=on_illegal,
        render_mode=render_mode,
    )
    env._resume(world)
    return env


def resampling_key(seed: int | np.random.Generator | None) -> int:
    if isinstance(seed, np.random.Generator):
        return next_key(seed)
    return stream_key(seed, Stream.RESAMPLING)


def draw_world(observation: Any, history: ArrayLike | None, key: int) -> Games:
    """`draw_worlds` for one observation, as a dict or a vector."""
    if isinstance(observation, Mapping):
        observation = observation.get("observation")
    if (shape := np.shape(observation)) != (fields.OBSERVATION_SIZE,):
        raise ValueError(
            f"resampling takes one observation of {fields.OBSERVATION_SIZE} numbers, "
            f"not shape {list(shape)}"
        )
    histories = None if history is None else np.asarray(history)[None]
    return draw_worlds(np.asarray(observation)[None], histories, key)


def draw_worlds(observations: ArrayLike, histories: ArrayLike | None, key: int) -> Games:
    """For each observation, a game that agrees with it.

    Given histories, each is a whole deal that was played to this point. Otherwise it has no past,
    and its deck starts with NO_CARD to say so.
    """
    rows = compact_exactly(observations)
    plays = np.zeros((0, *HISTORY_SHAPE), np.int8)
    if histories is not None:
        given = np.asarray(histories)
        if given.shape != (len(rows), *HISTORY_SHAPE) or given.dtype.kind not in "iu":
            raise ValueError(
                f"each observation's history must be integers of shape {list(HISTORY_SHAPE)}, "
                f"not {given.dtype} of shape {list(given.shape[1:])}"
            )
        plays = np.ascontiguousarray(given.astype(np.int64).clip(-2, NUM_CARDS), np.int8)
    worlds = np.zeros(len(rows), GAME)
    row, problem = _draw(rows, plays, key, worlds)
    if row >= 0:
        raise ValueError(f"row {row}: " * (len(rows) > 1) + _PROBLEMS[problem])
    return worlds


@kernel
def _draw(
    rows: NDArray[np.int16], histories: NDArray[np.int8], key: int, worlds: Games
) -> tuple[int, int]:
    """Fill `worlds`. Return -1, or the first row that has none and its problem."""
    seen, told = np.empty(fields.OBSERVATION_SIZE, np.int16), np.empty(HISTORY_SHAPE, np.int8)
    for index in range(len(rows)):
        row, game = rows[index], worlds[index]
        if not rebuild(row, game):
            return index, _IMPOSSIBLE
        if game.phase == OVER:
            return index, _FINISHED
        seed_rng(game, key, index)
        deal_unseen(game, row[fields.SEAT], read_set(row, fields.UNSEEN))
        game.deck[0] = NO_CARD
        if not _shows(game, row, seen):
            return index, _IMPOSSIBLE
        if len(histories):
            if not (_replay(game, histories[index]) and _shows(game, row, seen)):
                return index, _OTHER_HISTORY
            write_history(game, told)
            if not _alike(told.ravel(), histories[index].ravel(), told.size):
                return index, _OTHER_HISTORY
    return -1, 0


@kernel
def _shows(game: Game, row: NDArray[np.int16], scratch: NDArray[np.int16]) -> bool:
    write_observation(game, row[fields.SEAT], scratch)
    return _alike(scratch, row, fields.STANDINGS)


@inlined
def _alike(these: NDArray[Any], those: NDArray[Any], size: int) -> bool:
    same = True
    for index in range(size):
        same &= these[index] == those[index]
    return same


@kernel
def _replay(game: Game, history: NDArray[np.int8]) -> bool:
    """Give a guessed world its past: deal it afresh, and make the plays of `history`."""
    first = 2 * game.first_turn
    size = 2 * game.turn + (game.phase != PLAY) + (game.phase == CHOOSE_FOR_FLIP) - first
    cards, taken = np.empty(size, np.int64), np.zeros(size, np.int64)
    for index in range(size):
        cards[index] = history[first + index, CARD]
        if not 0 <= cards[index] < NUM_CARDS:
            return False
        for card in history[first + index, TOOK:]:
            taken[index] |= only(card) if card >= 0 else 0
    if game.pending != NO_CARD:
        taken[size - 1] = UNSETTLED
    return _undeal(game, cards) and replay_plays(game, cards, taken) == size


@kernel
def _undeal(game: Game, shown: NDArray[np.int64]) -> bool:
    """Put the cards shown so far back where they were dealt; False if that makes no deck."""
    placed = stock(game)
    game.deck[: first_in_stock(game)] = NO_CARD
    for index, card in enumerate(shown):
        placed |= only(card)
        if index % 2:
            game.deck[STOCK_START + game.first_turn + index // 2] = card
        else:
            game.hands[index // 2 % game.players] |= only(card)
    for seat in range(game.players):
        if not _lay(game, seat * cards_each(game), cards_each(game), game.hands[seat]):
            return False
        placed |= game.hands[seat]
    return _lay(game, LAYOUT_START, game.layout_size, game.cards & ~placed)


@kernel
def _lay(game: Game, first: int, size: int, cards: int) -> bool:
    if count(cards) != size:
        return False
    for place in range(first, first + size):
        game.deck[place] = lowest(cards)
        cards = without_lowest(cards)
    return True
