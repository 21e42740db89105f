"""One match as an episode of the AEC env: named agents, their observations and their rewards."""

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import fields, results
from ten_chinese_env.core.state import NUM_TURNS, Game
from ten_chinese_env.display.text import Captions
from ten_chinese_env.matches import Match, Scoreboard


class MatchEpisode:
    """`seated` names the agent in each seat of the deal in progress."""

    def __init__(self, match: Match, agents: list[str]) -> None:
        self.board = Scoreboard(match, len(agents))
        self._agents = agents
        self._earned = np.zeros(len(agents))  # the rewards of finished deals, by player
        self._update()

    def fill(self, vector: NDArray[np.float32], seat: int) -> None:
        """Write the match fields into an observation or a state of `seat`."""
        vector[fields.STANDINGS : fields.OBSERVATION_SIZE] = self._fields[seat]

    def captions(self) -> Captions:
        standings = self.board.standings[0, self._players].tolist()
        return Captions(self.board.describe(), self.seated, standings)

    def settle(self, game: Game, reward: int, owed: NDArray[np.float64]) -> bool:
        """Count a finished deal, and say whether the match goes on.

        `owed`, by seat, holds what the deal's last step would pay on its own, and is changed to
        what it pays in the match.
        """
        board, players = self.board, self._players
        if game["turn"] < NUM_TURNS:  # a forfeit fixes the total of the whole episode
            owed -= self._earned[players]
            return False
        board.add(game["scores"], 0)
        self._update()
        if reward != results.WIN:
            self._earned[players] += game["paid"][: len(players)]
        elif board.over[0]:
            shares = board.win_shares()[0, players]
            owed[:] = [results.win_reward(share, len(players)) for share in shares]
        else:
            owed[:] = 0
        return not board.over[0]

    def _update(self) -> None:
        seats = np.arange(len(self._agents))
        self._players = self.board.player_at(seats, 0)
        self.seated = [self._agents[player] for player in self._players]
        blank = np.zeros((len(seats), fields.OBSERVATION_SIZE), np.float32)
        blank[:, fields.SEAT] = seats
        self.board.fill(blank, np.zeros_like(seats))
        self._fields = blank[:, fields.STANDINGS :].copy()
