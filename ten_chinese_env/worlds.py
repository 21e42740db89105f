"""Draws worlds: whole games that agree with all that one seat knows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import (
    ALL_CARDS,
    NO_CARD,
    NUM_CARDS,
    as_int,
    only,
    read_set,
    without_lowest,
)
from ten_chinese_env.core.chance import seed_rng
from ten_chinese_env.core.game import cards_each, first_in_stock, stock
from ten_chinese_env.core.intrinsics import borrowed, count, find_cards, lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.observe import seat_at, write_observation
from ten_chinese_env.core.play import CARD, HISTORY_SHAPE, TOOK, write_history
from ten_chinese_env.core.replay import UNSETTLED, replay_plays
from ten_chinese_env.core.state import (
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    GAME,
    LAYOUT_START,
    MAX_PLAYERS,
    NUM_PLAYS,
    NUM_TURNS,
    OVER,
    PLAY,
    STOCK_START,
    Game,
    Games,
)
from ten_chinese_env.core.worlds import deal_unseen, hand_size, rebuild, shuffle_into_stock
from ten_chinese_env.observation import compact_exactly, views
from ten_chinese_env.support.seeds import Stream, next_key, stream_key

Seed = int | np.random.Generator | None

_IMPOSSIBLE, _OTHER_HISTORY, _IMPOSSIBLE_HANDS = range(3)
_PROBLEMS = (
    "this is not an observation that a game can give; was it rescaled?",
    "the history does not lead to the observation; take both at the same step",
    "the hands are impossible: each seat must hold its own number of unseen cards, and none twice",
)
_HANDS_SHAPE = (MAX_PLAYERS - 1, NUM_CARDS)


def resampling_key(seed: Seed) -> int:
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


def draw_worlds(
    observations: ArrayLike, histories: ArrayLike | None, key: int, hands: ArrayLike | None = None
) -> Games:
    """For each observation, a game that agrees with it, and in which the others hold `hands`.

    Given histories, each is a whole deal that was played to this point. Otherwise it has no past,
    and its deck starts with NO_CARD to say so.
    """
    rows = compact_exactly(observations)
    plays = _as_int8("histories", histories, len(rows), HISTORY_SHAPE)
    held = _as_int8("hands", hands, len(rows), _HANDS_SHAPE)
    forfeits = np.flatnonzero(rows[:, fields.PHASE] == OVER)
    forfeits = forfeits[rows[forfeits, fields.TURN] < NUM_TURNS]
    if len(forfeits):
        if histories is None:
            raise ValueError(f"row {forfeits[0]}: the deal is over by a forfeit; give its history")
        # Draw the position in which the seat forfeited. That turn's plays tell its phase.
        rows, shown = rows.copy(), (plays[forfeits, :, CARD] != NO_CARD).sum(axis=1)
        phases = np.where(shown % 2, CHOOSE_FOR_PLAY, CHOOSE_FOR_FLIP)
        choosing = views(rows[forfeits])["pending"].any(axis=1)
        rows[forfeits, fields.PHASE] = np.where(choosing, phases, PLAY)
    worlds = np.zeros(len(rows), GAME)
    row, problem = _draw(rows, plays, held, key, worlds)
    if row >= 0:
        raise ValueError(f"row {row}: {_PROBLEMS[problem]}")
    worlds["phase"][forfeits] = OVER
    return worlds


def _as_int8(
    name: str, given: ArrayLike | None, size: int, shape: tuple[int, int]
) -> NDArray[np.int8]:
    """The array as `_draw` reads it: empty for None, and with -2 for what int8 cannot hold."""
    if given is None:
        return np.zeros((0, *shape), np.int8)
    array = np.asarray(given)
    if array.shape != (size, *shape) or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be numbers of shape {[size, *shape]}, "
            f"not {array.dtype} of shape {list(array.shape)}"
        )
    with np.errstate(invalid="ignore"):
        narrow = np.ascontiguousarray(array, np.int8)
    if array.dtype not in (np.int8, np.bool_):
        narrow[narrow != array] = -2
    return narrow


@kernel
def _draw(
    rows: NDArray[np.int16],
    histories: NDArray[np.int8],
    hands: NDArray[np.int8],
    key: int,
    worlds: Games,
) -> tuple[int, int]:
    """Fill `worlds`. Return -1, or the first row that has none and its problem."""
    seen, told = np.empty(fields.OBSERVATION_SIZE, np.int16), np.empty(HISTORY_SHAPE, np.int8)
    cards, taken = np.empty(NUM_PLAYS, np.int64), np.empty(NUM_PLAYS, np.int64)
    rows, histories, hands = borrowed(rows), borrowed(histories), borrowed(hands)
    for index in range(len(rows)):
        row, game = rows[index], worlds[index]
        if not rebuild(row, game):
            return index, _IMPOSSIBLE
        seed_rng(game, key, index)
        observer, unseen = as_int(row[fields.SEAT]), read_set(row, fields.UNSEEN)
        if not len(hands):
            deal_unseen(game, observer, unseen)
        elif not _deal_hands(game, observer, unseen, hands[index]):
            return index, _IMPOSSIBLE_HANDS
        game.deck[0] = NO_CARD
        if not len(histories):
            if not _shows(game, row, seen):
                return index, _IMPOSSIBLE
            continue
        if not (_replay(game, histories[index], cards, taken) and _shows(game, row, seen)):
            return index, _OTHER_HISTORY
        write_history(game, told)
        if not _alike(told.ravel(), histories[index].ravel(), told.size):
            return index, _OTHER_HISTORY
    return -1, 0


@inlined
def _deal_hands(game: Game, observer: int, unseen: int, hands: NDArray[np.int8]) -> bool:
    """Give out `hands`, by place, and shuffle the rest; False if the seats cannot hold them."""
    for place in range(1, MAX_PLAYERS):
        seat, hand = seat_at(game, observer, place), find_cards(hands[place - 1], 0, 1)
        size = hand_size(game, seat) if place < game.players else 0
        only_ones = hand | find_cards(hands[place - 1], 0, 0) == ALL_CARDS
        if not only_ones or hand & ~unseen or count(hand) != size:
            return False
        game.hands[seat] = hand
        unseen &= ~hand
    shuffle_into_stock(game, observer, unseen)
    return True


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
def _replay(
    game: Game, history: NDArray[np.int8], cards: NDArray[np.int64], taken: NDArray[np.int64]
) -> bool:
    """Deal a drawn world afresh, and make the plays of `history`. It fills `cards` and `taken`."""
    first = 2 * game.first_turn
    size = 2 * game.turn + (PLAY < game.phase < OVER) + (game.phase == CHOOSE_FOR_FLIP) - first
    for index in range(size):
        cards[index], taken[index] = history[first + index, CARD], 0
        if not 0 <= cards[index] < NUM_CARDS:
            return False
        for column in range(TOOK, HISTORY_SHAPE[1]):
            card = as_int(history[first + index, column])
            taken[index] |= only(card) if 0 <= card < NUM_CARDS else 0
    if game.pending != NO_CARD and size > 0:
        taken[size - 1] = UNSETTLED
    return _undeal(game, cards[:size]) and replay_plays(game, cards[:size], taken) == size


@kernel
def _undeal(game: Game, shown: NDArray[np.int64]) -> bool:
    """Put the cards shown so far back where they were dealt; False if that makes no deck."""
    placed = stock(game)
    for place in range(first_in_stock(game)):
        game.deck[place] = NO_CARD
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
    return _lay(game, as_int(LAYOUT_START), as_int(game.layout_size), game.cards & ~placed)


@kernel
def _lay(game: Game, first: int, size: int, cards: int) -> bool:
    if count(cards) != size:
        return False
    for place in range(first, first + size):
        game.deck[place] = lowest(cards)
        cards = without_lowest(cards)
    return True
