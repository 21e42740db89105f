"""Plays a batch of games to their end, and measures the luck of their flips on the way."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import AddStandings
from ten_chinese_env.core import (
    FLIP,
    MAX_PLAYERS,
    NUM_TURNS,
    OVER,
    Games,
    Rows,
    decide,
    flip,
    kernel,
    legal,
    lowest,
    margin,
    par_result,
    several,
    win_share,
)
from ten_chinese_env.support.tasks import Task, offer, results

_FLIPS_PER_TASK, _MAX_TASKS = 1024, 24  # a task holds a copy of its games


class Mover(Protocol):
    """What `play_out` needs of a `Player`."""

    def promises(self, trait: str, /) -> bool: ...

    def choose(self, games: Games, rows: Rows, add_standings: AddStandings | None, /) -> Rows: ...


class LuckMeter(Protocol):
    def flip_luck(self, games: Games, rows: Rows | None = None, /) -> NDArray[np.float64]:
        """Return how much better than the average card the next flip is for each seat: [B, 4]."""
        ...


def play_out(
    games: Games,
    players: Sequence[Mover],
    seating: NDArray[np.int64],
    critic: LuckMeter | None = None,
    add_standings: AddStandings | None = None,
) -> NDArray[np.float64]:
    """Finish every game, with `players[seating[row, seat]]` in each seat.

    Returns the luck of each game's flips by seat, [len(games), 4]: zero without a critic.
    """
    luck = np.zeros((len(games), MAX_PLAYERS))
    # No move depends on the luck, so other threads can measure it while this one plays on.
    measuring: list[tuple[Rows, Task[NDArray[np.float64]]]] = []

    def add_luck() -> None:
        found = results([task for _, task in measuring])
        for (rows, _), of_rows in zip(measuring, found, strict=True):
            luck[rows] += of_rows
        measuring.clear()

    while (games["phase"] != OVER).any():
        for number, player in enumerate(players):
            # A user's agent is asked about forced moves too, as it may fail there.
            rows = _rows_to_ask(games, seating, number, player.promises("skips_forced_moves"))
            if len(rows):
                decide_rows(games, rows, player.choose(games, rows, add_standings))
        rows = np.flatnonzero(games["phase"] == FLIP).astype(np.int64)
        if critic is not None:
            uncertain = rows[games["turn"][rows] < NUM_TURNS - 1]  # the last flip has no luck
            for start in range(0, len(uncertain), _FLIPS_PER_TASK):
                some = uncertain[start : start + _FLIPS_PER_TASK]
                measuring.append((some, offer(critic.flip_luck, games.take(some))))
                if len(measuring) == _MAX_TASKS:
                    add_luck()
        _flip(games, rows)
    add_luck()
    return luck


@kernel
def read_results(games: Games, seats: NDArray[np.int64]) -> NDArray[Any]:
    """Return one seat's margin, its share of the win, and whether it made par: [3, games]."""
    found = np.empty((3, len(games)))
    for row in range(len(games)):
        game, seat = games[row], seats[row]
        found[0, row] = margin(game.scores, game.players, seat)
        found[1, row] = win_share(game.scores, game.players, seat)
        found[2, row] = par_result(game, seat) > 0
    return found


@kernel
def _rows_to_ask(games: Games, seating: NDArray[np.int64], player: int, make_forced: bool) -> Rows:
    """Return the games that wait for a player. With `make_forced`, play its forced moves."""
    rows, size = np.empty(len(games), np.int64), 0
    for row in range(len(games)):
        game = games[row]
        actions = legal(game)
        if actions and seating[row, game.seat] == player:
            if make_forced and not several(actions):
                decide(game, lowest(actions))
            else:
                rows[size] = row
                size += 1
    return rows[:size]


@kernel
def decide_rows(games: Games, rows: Rows, actions: NDArray[np.int64]) -> None:
    for index, row in enumerate(rows):
        decide(games[row], actions[index])


@kernel
def _flip(games: Games, rows: Rows) -> None:
    for row in rows:
        flip(games[row])
