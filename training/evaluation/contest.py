"""One agent against a table: who sits where on which deal, and what each game gives it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.arrays import all_rows, deal_numbered
from ten_chinese_env.core.state import Games
from ten_chinese_env.table import Table
from training.evaluation.games import LuckMeter, play_out, read_results
from training.evaluation.players import Player

_FIRST_CHUNK = 64  # deals
_LARGEST_CHUNK = 4096  # games


class Chunk(NamedTuple):
    """The agent's results, each as [deals, the seat that it took]."""

    margins: NDArray[np.float64]
    luck: NDArray[np.float64]
    wins: NDArray[np.float64]
    pars: NDArray[np.float64]


class Contest:
    """`players[0]` is measured. The others follow it round the table; a single one fills it."""

    def __init__(
        self,
        table: Table,
        players: Sequence[Player],
        key: int,
        *,
        duplicate: bool = True,
        critic: LuckMeter | None = None,
    ) -> None:
        self.table, self.players, self.key = table, players, key
        self.duplicate, self.critic = duplicate, critic

    def next_size(self, done: int) -> int:
        """Chunks start small, so that a slow agent has a result early, and grow to a fixed size."""
        return min(max(done // 2, _FIRST_CHUNK), _LARGEST_CHUNK // self.table.num_players)

    def play(self, first: int, deals: int) -> tuple[Chunk, Games]:
        """Play the deals numbered from `first` on, once for each seat that the agent can take."""
        n = self.table.num_players
        games = self.table.new_games(deals * n)
        rows = all_rows(games)
        seats = rows % n
        numbers = first + rows // n if self.duplicate else first * n + rows
        deal_numbered(games, rows, self.key, numbers)
        luck = play_out(games, self.players, self.seating(seats), self.critic)[rows, seats]
        margins, wins, pars = read_results(games, seats).reshape(3, deals, n)
        return Chunk(margins, luck.reshape(deals, n), wins, pars), games

    def seating(self, seats: NDArray[np.int64]) -> NDArray[np.int64]:
        """The player in each seat, [games, n], of games in which the agent has these seats."""
        n = self.table.num_players
        places = (np.arange(n) - seats[:, None]) % n
        return np.minimum(places, len(self.players) - 1, dtype=np.int64)
