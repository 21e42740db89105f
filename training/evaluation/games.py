"""Playing many games at once: who sits where on which deal, and what each game gives them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import AddStandings, Player
from ten_chinese_env.core import (
    FLIP,
    MAX_MATCH_DEALS,
    MAX_PLAYERS,
    OVER,
    Games,
    Rows,
    all_rows,
    deal_numbered,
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
from ten_chinese_env.matches import Match, Scoreboard
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.table import Table
from training.evaluation.display import without_folders


class LuckMeter(Protocol):
    def flip_luck(self, games: Games, rows: Rows, /) -> NDArray[np.float64]:
        """Return how much better than the average card the next flip is for each seat: [B, 4]."""
        ...


class Chunk(NamedTuple):
    """The agent's results, each of shape [rounds, seats].

    For matches, they are totals over the match, by the agent's seat in the first deal.
    """

    margins: NDArray[np.float64]
    wins: NDArray[np.float64]
    pars: NDArray[np.float64]
    luck: NDArray[np.float64]
    games: NDArray[np.int64]
    match_wins: NDArray[np.float64] | None = None


@dataclasses.dataclass(frozen=True)
class Contest:
    """The games of one agent, `players[0]`, against the others.

    The others follow it round the table, and a single one takes all of the other seats.
    A *round* is one game, or one match, for each seat that the agent can take. They have the same
    cards if `duplicate`. A round's cards depend on `key` and its number alone.
    """

    table: Table
    players: Sequence[Player]
    key: int
    duplicate: bool = True
    critic: LuckMeter | None = None
    match: Match | None = None
    writer: RecordWriter | None = None

    def play(self, first: int, rounds: int) -> Chunk:
        """Play the rounds that are numbered from `first` on."""
        n = self.table.num_players
        rows = np.arange(rounds * n, dtype=np.int64)
        seats, numbers = rows % n, first + rows // n if self.duplicate else first * n + rows
        if self.match is None:
            margins, wins, pars, luck = self._play_deals(numbers, seats)[0].reshape(4, rounds, n)
            return Chunk(margins, wins, pars, luck, np.ones((rounds, n), np.int64))

        board, sums = Scoreboard(self.match, n, len(rows)), np.zeros((4, len(rows)))
        while len(live := rows[~board.over]):
            results, games = self._play_deals(
                numbers[live] * MAX_MATCH_DEALS + board.played[live],
                board.seat_of(seats[live], live),
                lambda observations, some: board.fill(observations, live[some]),
            )
            sums[:, live] += results
            board.add(games["scores"], live)
        margins, wins, pars, luck = sums.reshape(4, rounds, n)
        match_wins = board.win_shares()[rows, seats].reshape(rounds, n)
        return Chunk(margins, wins, pars, luck, board.played.reshape(rounds, n), match_wins)

    def _play_deals(
        self, numbers: Rows, seats: Rows, add_standings: AddStandings | None = None
    ) -> tuple[NDArray[np.float64], Games]:
        """Return the first four fields of a `Chunk` as [4, games], and the finished games."""
        n, games = self.table.num_players, self.table.new_games(len(numbers))
        rows = all_rows(games)
        deal_numbered(games, rows, self.key, numbers)
        seating = np.minimum((np.arange(n) - seats[:, None]) % n, len(self.players) - 1)
        luck = play_out(games, self.players, seating, self.critic, add_standings)
        if self.writer:
            shown = [without_folders(player.name) for player in self.players]
            names = [[shown[index] for index in row] for row in seating]
            infos = [
                {"deal": int(number), "agent_seat": int(seat)}
                for number, seat in zip(numbers, seats, strict=True)
            ]
            self.writer.write(games, names, infos)
        return np.vstack([read_results(games, seats), luck[rows, seats]]), games


def play_out(
    games: Games,
    players: Sequence[Player],
    seating: NDArray[np.int64],
    critic: LuckMeter | None = None,
    add_standings: AddStandings | None = None,
) -> NDArray[np.float64]:
    """Finish every game, with `players[seating[row, seat]]` in each seat.

    Returns the luck of each game's flips by seat, [len(games), 4]: zero without a critic.
    """
    luck = np.zeros((len(games), MAX_PLAYERS))
    while (games["phase"] != OVER).any():
        for number, player in enumerate(players):
            # A user's agent is asked about forced moves too, as it may fail there.
            rows = _rows_to_ask(games, seating, number, player.promises("skips_forced_moves"))
            if len(rows):
                _decide(games, rows, player.choose(games, rows, add_standings))
        rows = np.flatnonzero(games["phase"] == FLIP).astype(np.int64)
        if critic is not None and len(rows):
            luck[rows] += critic.flip_luck(games, rows)
        _flip(games, rows)
    return luck


@kernel
def read_results(games: Games, seats: NDArray[np.int64]) -> NDArray[Any]:
    """Return one seat's margin, its share of the win, and whether it made par: [3, games]."""
    results = np.empty((3, len(games)))
    for row in range(len(games)):
        game, seat = games[row], seats[row]
        results[0, row] = margin(game.scores, game.players, seat)
        results[1, row] = win_share(game.scores, game.players, seat)
        results[2, row] = par_result(game, seat) > 0
    return results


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
def _decide(games: Games, rows: Rows, actions: NDArray[np.int64]) -> None:
    for index, row in enumerate(rows):
        decide(games[row], actions[index])


@kernel
def _flip(games: Games, rows: Rows) -> None:
    for row in rows:
        flip(games[row])
