"""Python's way to work on arrays of games. `rows` is an int64 array of indices into `games`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.core.chance import shuffle_deck
from ten_chinese_env.core.fields import OBSERVATION_SIZE, STATE_SIZE
from ten_chinese_env.core.game import is_legal, start
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.observe import write_mask, write_observation, write_state
from ten_chinese_env.core.play import HISTORY_SHAPE, step, write_history
from ten_chinese_env.core.state import Games

Rows = NDArray[np.int64]
_FLOAT32, _INT8 = np.dtype(np.float32), np.dtype(np.int8)  # NumPy would look these up at each call


@kernel
def deal_numbered(games: Games, rows: Rows, key: int, numbers: NDArray[np.int64]) -> None:
    """Start game `rows[i]` on deal `numbers[i]` of `key`."""
    for index, row in enumerate(rows):
        shuffle_deck(games[row], key, numbers[index])
        start(games[row])


@kernel
def deal_decks(games: Games) -> None:
    """Start every game on the deck that `games["deck"]` already holds."""
    for row in range(len(games)):
        start(games[row])


@kernel
def observe_rows(games: Games, rows: Rows) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
    """Fresh observations and masks of the seats to move."""
    observations = np.empty((len(rows), OBSERVATION_SIZE), np.int16)
    masks = np.empty((len(rows), NUM_CARDS), np.int8)
    for index, row in enumerate(rows):
        game = games[row]
        write_observation(game, game.seat, observations[index])
        write_mask(game, game.seat, masks[index])
    return observations, masks


def observe_seat(games: Games, row: int, seat: int) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
    """A fresh float32 observation and mask of any seat of one game."""
    # NumPy makes them in half the time that a kernel takes to hand its own arrays to Python.
    observation, mask = np.empty(OBSERVATION_SIZE, _FLOAT32), np.empty(NUM_CARDS, _INT8)
    _write_seat(games, row, seat, observation, mask)
    return observation, mask


@kernel
def _write_seat(
    games: Games, row: int, seat: int, observation: NDArray[np.float32], mask: NDArray[np.int8]
) -> None:
    write_observation(games[row], seat, observation)
    write_mask(games[row], seat, mask)


@kernel
def histories(games: Games, rows: Rows) -> NDArray[np.int8]:
    found = np.empty((len(rows), HISTORY_SHAPE[0], HISTORY_SHAPE[1]), np.int8)
    for index, row in enumerate(rows):
        write_history(games[row], found[index])
    return found


@kernel
def states(games: Games) -> NDArray[np.int16]:
    found = np.empty((len(games), STATE_SIZE), np.int16)
    for row in range(len(games)):
        write_state(games[row], found[row])
    return found


@kernel
def first_illegal(games: Games, rows: Rows, actions: NDArray[np.int64]) -> int:
    """The index of the first action that its row does not allow, or -1."""
    for index, row in enumerate(rows):
        if not is_legal(games[row], actions[index]):
            return index
    return -1


@kernel
def step_rows(games: Games, rows: Rows, actions: NDArray[np.int64]) -> int:
    """Step distinct rows and return -1; or change nothing and return an illegal action's index."""
    refused = first_illegal(games, rows, actions)
    if refused < 0:
        for index, row in enumerate(rows):
            step(games[row], actions[index])
    return refused


def all_rows(games: NDArray[Any]) -> Rows:
    return np.arange(len(games), dtype=np.int64)
