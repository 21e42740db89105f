"""Records as arrays for offline learning."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import arrays, results
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.play import HISTORY_SHAPE
from ten_chinese_env.core.replay import timeline
from ten_chinese_env.core.state import GAME, NUM_TURNS, STOCK_START, Game
from ten_chinese_env.records.reading import read_records
from ten_chinese_env.records.record import Record
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath


def record_arrays(
    records: StrPath | Iterable[Record], *, reward: str = "margin", history: bool = False
) -> dict[str, NDArray[Any]]:
    """One row for each of the N decisions in a file, or in some of what `read_records` gives.

    Returns:
        observations: int16 [N, D], what the deciding seat knew, as `BatchEnv` gives it.
        action_masks: int8 [N, 52].
        actions: int64 [N].
        returns: float32 [N], that seat's `reward` for the whole deal.
        seats: int64 [N].
        games: int64 [N], which record the row comes from, counted from 0.
        deals: int64 [N], which deal, counted from 0. An evaluation plays each deal once from every
            seat, so split by this, and not by `games`, to keep test data apart.
        histories: int8 [N, 48, 6], as an agent with `wants_history` gets them; only if `history`.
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
    size = int(games["num_actions"].sum())
    found: dict[str, NDArray[Any]] = {
        "observations": np.empty((size, OBSERVATION_SIZE), np.int16),
        "action_masks": np.empty((size, NUM_CARDS), np.int8),
        "actions": np.empty(size, np.int64),
        "returns": np.empty(size, np.float32),
        "seats": np.empty(size, np.int64),
        "games": np.repeat(np.arange(len(games), dtype=np.int64), games["num_actions"]),
    }
    if history:
        found["histories"] = np.empty((size, *HISTORY_SHAPE), np.int8)
    deals: dict[bytes, int] = {}
    rows, deal_of_game = slice(0, 0), []
    for index, game in enumerate(games):
        moments, actions = timeline(games[index : index + 1])
        before, actions = moments[actions != NO_CARD], actions[actions != NO_CARD]
        deal_of_game.append(deals.setdefault(_deal_key(moments[0]), len(deals)))
        rows = slice(rows.stop, rows.stop + len(actions))
        seen = arrays.observe_rows(before, arrays.all_rows(before))
        found["observations"][rows], found["action_masks"][rows] = seen
        if history:
            found["histories"][rows] = arrays.histories(before, arrays.all_rows(before))
        found["actions"][rows], found["seats"][rows] = actions, before["seat"]
        found["returns"][rows] = _payoffs(game, code)[before["seat"]]
    return found | {"deals": np.array(deal_of_game, np.int64).repeat(games["num_actions"])}


def _deal_key(dealt: Game) -> bytes:
    """The same for equal deals, in whatever order a record lists the cards of a hand."""
    return bytes(dealt["hands"].tobytes() + dealt["deck"][STOCK_START:].tobytes())


def _payoffs(game: Game, reward: int) -> NDArray[np.float64]:
    """What each seat is paid for a finished game. The game's own account of that is reset."""
    paid = np.zeros(game["players"])
    game["paid"] = 0
    if game["turn"] < NUM_TURNS:
        results.forfeit(game, paid)
    else:
        results.pay(game, reward, paid)
    return paid
