"""Records as arrays for offline learning."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import arrays, results
from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.game import start
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.observe import write_mask, write_observation
from ten_chinese_env.core.play import HISTORY_SHAPE, step, write_history
from ten_chinese_env.core.state import GAME, MAX_PLAYERS, NUM_TURNS, STOCK_START, Games
from ten_chinese_env.records.reading import read_records
from ten_chinese_env.records.record import Record
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath


def record_arrays(
    records: StrPath | Iterable[Record], *, reward: str = "margin", history: bool = False
) -> dict[str, NDArray[Any]]:
    """One row for each of the N decisions in a file, or in some of what `read_records` gives.

    The result is a dict of these arrays.

    - `observations`: int16 [N, D], what the deciding seat knew, as `BatchEnv` gives it.
    - `action_masks`: int8 [N, 52].
    - `actions`: int64 [N].
    - `returns`: float32 [N], that seat's `reward` for the whole deal.
    - `seats`: int64 [N].
    - `games`: int64 [N], which record the row comes from, counted from 0.
    - `deals`: int64 [N], which deal, counted from 0. An evaluation plays each deal once from every
      seat, so split by this, and not by `games`, to keep test data apart.
    - `histories`: int8 [N, 48, 6], as an agent with `wants_history` gets them; only if `history`.
    """
    code = results.REWARDS.index(checks.one_of("reward", reward, results.REWARDS))
    if isinstance(records, str | os.PathLike):
        records = read_records(records)
    # A game takes a fiftieth of the memory of its rows, so the rows are counted first and
    # allocated once.
    packed = bytearray()
    for record in records:
        if not isinstance(record, Record):
            raise ValueError(f"records must be a path or come from read_records: {record!r:.40}")
        packed += record.games.tobytes()
    games = np.frombuffer(packed, GAME)
    counts = games["num_actions"].astype(np.int64)
    size = int(counts.sum())
    found: dict[str, NDArray[Any]] = {
        "observations": np.empty((size, OBSERVATION_SIZE), np.int16),
        "action_masks": np.empty((size, NUM_CARDS), np.int8),
        "actions": np.empty(size, np.int64),
        "returns": np.empty(size, np.float32),
        "seats": np.empty(size, np.int64),
    }
    histories = np.empty((size if history else 0, *HISTORY_SHAPE), np.int8)
    _replay(games, code, np.empty(1, GAME), histories, *found.values())
    found["games"] = arrays.all_rows(games).repeat(counts)
    if history:
        found["histories"] = histories
    arrays.deal_decks(games)
    return found | {"deals": _deal_numbers(games).repeat(counts)}


def _deal_numbers(dealt: Games) -> NDArray[np.int64]:
    """The same for equal deals, in whatever order a record lists the cards of a hand."""
    keys = np.hstack([dealt["hands"].view(np.int8), dealt["deck"][:, STOCK_START:]])
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(key.tobytes(), len(numbers)) for key in keys], np.int64)


@kernel
def _replay(
    games: Games,
    reward: int,
    scratch: Games,
    histories: NDArray[np.int8],
    observations: NDArray[np.int16],
    masks: NDArray[np.int8],
    actions: NDArray[np.int64],
    returns: NDArray[np.float32],
    seats: NDArray[np.int64],
) -> None:
    """Fill a row for each decision of finished games. `histories` may be empty."""
    payoffs, row = np.empty(MAX_PLAYERS), 0
    for index in range(len(games)):
        scratch[0] = games[index]
        finished, game = games[index], scratch[0]
        start(game)
        for seat in range(MAX_PLAYERS):
            finished.paid[seat] = 0  # so that the whole reward is paid again
        if finished.turn < NUM_TURNS:
            results.forfeit(finished, payoffs)
        else:
            results.pay(finished, reward, payoffs)
        for decision in range(finished.num_actions):
            write_observation(game, game.seat, observations[row])
            write_mask(game, game.seat, masks[row])
            if len(histories):
                write_history(game, histories[row])
            actions[row], seats[row] = finished.actions[decision], game.seat
            returns[row] = payoffs[game.seat]
            step(game, actions[row])
            row += 1
