"""A batch of games as a value that can be indexed, stepped and resampled."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.agents.protocol import checked_actions
from ten_chinese_env.cards import CARD_NAMES, cards_in
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NUM_CARDS, holds
from ten_chinese_env.core.branches import possible_flips
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.game import flip, legal, put_on_top
from ten_chinese_env.core.intrinsics import borrowed, store_sets
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.observe import write_observation
from ten_chinese_env.core.play import decide
from ten_chinese_env.core.state import FLIP, GAME, OVER, Game, Games
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table, describe_illegal
from ten_chinese_env.worlds import Seed, draw_worlds, resampling_key

MAX_ENVS = 1 << 26
DEALS_PER_ROW = 1 << 36  # each row has a range of deal numbers to itself
CHANCE = -1  # the `seat` of a row that waits for a flip


class States:
    """B games of n players, with their hidden cards. It never changes: a step makes new `States`.

    `States.deal`, `States.resample` and an env's `states()` make one. Each property computes a new
    array whenever it is read.
    """

    def __init__(self, _games: Games, _num_players: int) -> None:
        self._games, self._num_players = _games, _num_players

    @classmethod
    def deal(
        cls,
        size: int,
        num_players: int = 2,
        seed: int | None = None,
        *,
        rules: RulesLike = None,
        capture: str = "choose",
    ) -> "States":
        """The first deals of a `BatchEnv` with the same arguments."""
        table = Table(num_players, rules, capture=capture)
        games = table.new_games(checks.whole_number("size", size, 1, MAX_ENVS))
        rows, key = arrays.all_rows(games), stream_key(seed, Stream.ENVIRONMENT)
        arrays.deal_numbered(games, rows, key, rows * DEALS_PER_ROW)
        return cls(games, table.num_players)

    @classmethod
    def resample(
        cls,
        observations: ArrayLike,
        histories: ArrayLike | None = None,
        seed: Seed = None,
        *,
        hands: ArrayLike | None = None,
    ) -> "States":
        """For each observation, a world in which the unseen cards are dealt uniformly at random.

        Args:
            observations: [B, D], of any seat. They hold the rules, and one number of players.
            histories: [B, 48, 6]. Without them, each world's own history starts here.
            seed: a number, or a generator to draw one batch after another from.
            hands: [B, 3, 52], 1 for each card that the next three seats hold, and all 0 for a seat
                that the table lacks. Only the order of the stock is then drawn.
        """
        games = draw_worlds(observations, histories, resampling_key(seed), hands)
        players = games["players"]
        for row in np.flatnonzero(players != players[:1]):
            raise ValueError(f"row {row} has {players[row]} players, but row 0 has {players[0]}")
        return cls(games, int(players.max(initial=2)))

    def __len__(self) -> int:
        return len(self._games)

    def __getitem__(self, index: Any) -> "States":
        """The rows that a NumPy index picks, which may repeat. An integer gives a batch of one."""
        if hasattr(index, "__array__"):  # NumPy would read a tensor of one boolean as an integer.
            index = np.asarray(index)
        if not (isinstance(index, np.ndarray) and index.dtype == np.int64):
            index = arrays.all_rows(self._games)[index]
        return States(self._games.take(np.ravel(index)), self._num_players)

    def __repr__(self) -> str:
        return f"<States of {len(self)} games, {self._num_players} players>"

    @property
    def seat(self) -> NDArray[np.int64]:
        """[B]: the seat to move, or -1 before a flip. A finished row has the seat that it shows."""
        seats = np.where(self._games["phase"] == FLIP, CHANCE, self._games["seat"])
        return seats.astype(np.int64)

    @property
    def done(self) -> NDArray[np.bool_]:
        """[B]: whether the deal is over."""
        return np.asarray(self._games["phase"] == OVER)

    @property
    def margins(self) -> NDArray[np.float64]:
        """[B, n]: each seat's points so far, less the mean of the table."""
        scores = self._games["scores"][:, : self._num_players]
        return np.asarray(scores - scores.mean(axis=1, keepdims=True))

    @property
    def observation(self) -> NDArray[np.int16]:
        """[B, D]: what the seat to move knows; before a flip, what the seat that flips knows."""
        observations = np.empty((len(self), OBSERVATION_SIZE), np.int16)
        _write_observations(self._games, observations)
        return observations

    @property
    def action_mask(self) -> NDArray[np.int8]:
        """[B, 52]: the legal actions; before a flip, the equally likely cards that can come."""
        masks = np.empty((len(self), NUM_CARDS), np.int8)
        _write_masks(self._games, masks)
        return masks

    def history(self) -> NDArray[np.int8]:
        """The plays so far in each game: [B, 48, 6], padded with -1."""
        return arrays.histories(self._games, arrays.all_rows(self._games))

    def step(self, actions: ArrayLike, *, flip: bool = True) -> "States":
        """Take one action in each row. A finished row stays as it is, whatever its action.

        A turn's flip is the top card of the row's own stock. With `flip=False` the row stops before
        the flip, and its next action is the card to be flipped.
        """
        _keep_freed_memory()
        cards, games = checked_actions(actions, len(self)), np.empty(len(self), GAME)
        if (row := _step(self._games, cards, checks.flag("flip", flip), games)) < 0:
            return States(games, self._num_players)
        game = self._games[row]
        if game["phase"] != FLIP:
            raise ValueError(f"row {row}: {describe_illegal(game, cards[row])}")
        possible = ", ".join(f"{card} ({CARD_NAMES[card]})" for card in cards_in(edges(game)))
        raise ValueError(f"row {row}: illegal flip {cards[row]}; cards that can come: {possible}")


@functools.cache
def _keep_freed_memory() -> None:
    """glibc returns freed memory to the system, unless it has once seen a larger block freed.

    Each step's new arrays would then fault their pages in again, which doubles its time.
    """
    np.empty(30 << 20, np.uint8)


@inlined
def edges(game: Game) -> int:
    """The cards that lead on from a node of the game tree: legal actions, or possible flips."""
    return possible_flips(game) if game.phase == FLIP else legal(game)


@inlined
def follow_edge(game: Game, card: int) -> None:
    """Go to the next node of the game tree by one of the `edges`."""
    if game.phase == FLIP:
        put_on_top(game, card)
        flip(game)
    else:
        decide(game, card)


@kernel
def _step(games: Games, actions: NDArray[np.int64], flips: bool, stepped: Games) -> int:
    """Fill `stepped`, and return -1 or the first row whose action is illegal."""
    for row in range(len(games)):
        stepped[row] = games[row]
        game, action = stepped[row], actions[row]
        if game.phase == OVER:
            continue
        if not (0 <= action < NUM_CARDS and holds(edges(game), action)):
            return row
        follow_edge(game, action)
        if flips and game.phase == FLIP:
            flip(game)
    return -1


@kernel
def _write_observations(games: Games, observations: NDArray[np.int16]) -> None:
    observations = borrowed(observations)
    for row in range(len(games)):
        write_observation(games[row], games[row].seat, observations[row])


@kernel
def _write_masks(games: Games, masks: NDArray[np.int8]) -> None:
    for row in range(len(games)):
        store_sets(masks[row], 0, (edges(games[row]),))
