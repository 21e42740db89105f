"""Playing many games at once: who sits where on which deal, and what each game gives them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import AddStandings, Player
from ten_chinese_env.core import MAX_MATCH_DEALS, Games, Rows, all_rows, deal_numbered
from ten_chinese_env.matches import Match, Scoreboard
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.table import Table
from training.evaluation.display import without_folders
from training.planning.playing import LuckMeter, play_out, read_results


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
