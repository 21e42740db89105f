"""Thousands of deals at once, all seats, in preallocated buffers."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.agents.protocol import checked_actions
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NUM_CARDS, holds
from ten_chinese_env.core.chance import shuffle_deck
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.game import is_legal, legal, start
from ten_chinese_env.core.intrinsics import borrowed
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.observe import write_mask, write_observation
from ten_chinese_env.core.play import step
from ten_chinese_env.core.results import forfeit, pay
from ten_chinese_env.core.state import MAX_PLAYERS, NUM_TURNS, OVER, Games
from ten_chinese_env.deals import Deal
from ten_chinese_env.envs.saves import restore_games, save_games
from ten_chinese_env.envs.states import DEALS_PER_ROW, MAX_ENVS, States
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.support.tasks import MAX_THREADS, share_rows
from ten_chinese_env.table import Table, describe_illegal

SAVE_VERSION = 1


class BatchStep(NamedTuple):
    """A step of B games of n players. The next step writes into the same arrays.

    A finished game restarts at once: `rewards`, `done` and `scores` are then the old game's, and
    the rest the new one's.
    """

    observation: NDArray[np.int16]  # [B, D], of the seat to move
    action_mask: NDArray[np.int8]  # [B, 52]
    seat: NDArray[np.int64]  # [B]
    rewards: NDArray[np.float32]  # [B, n]
    done: NDArray[np.bool_]  # [B]
    scores: NDArray[np.int32]  # [B, n]


class BatchEnv:
    """`num_envs` games for self-play. The other arguments are those of `ten_chinese_env.env`.

    A row's deals depend on the seed and the row alone; row 0 has those of the AEC env.
    `threads` share each step's rows, if each gets 1,024 or more. Their number changes no result.
    """

    def __init__(
        self,
        num_envs: int = 1024,
        num_players: int = 2,
        seed: int | None = None,
        *,
        rules: RulesLike = None,
        reward: str = "margin",
        dense: bool = False,
        capture: str = "choose",
        on_illegal: str = "raise",
        record: StrPath | None = None,
        threads: int = 1,
    ) -> None:
        self._table = Table(
            num_players, rules, reward=reward, dense=dense, capture=capture, on_illegal=on_illegal
        )
        self.num_envs = size = checks.whole_number("num_envs", num_envs, 1, MAX_ENVS)
        self.num_players = self._table.num_players
        self._games = self._table.new_games(size)
        self._threads = checks.whole_number("threads", threads, 1, MAX_THREADS)
        self._allowed = np.zeros(size, np.int64)  # each mask as a set, which no caller can edit
        self._started = False
        self._seeded = False  # without a seed, the first reset draws one, so earlier copies differ
        if seed is not None:
            self._reseed(seed)
        self._step = BatchStep(
            observation=np.zeros((size, OBSERVATION_SIZE), np.int16),
            action_mask=np.zeros((size, NUM_CARDS), np.int8),
            seat=np.zeros(size, np.int64),
            rewards=np.zeros((size, num_players), np.float32),
            done=np.zeros(size, np.bool_),
            scores=np.zeros((size, num_players), np.int32),
        )
        self._writer = None if record is None else RecordWriter(record, self._table)

    def reset(self, seed: int | None = None, *, deals: Sequence[Deal] | None = None) -> BatchStep:
        """Start new games: on `deals`, one for each row, or else on shuffled ones."""
        decks = None if deals is None else self._parse_deals(deals)
        if seed is not None or not self._seeded:
            self._reseed(seed)
        if decks is None:
            arrays.deal_numbered(self._games, self._rows, self._key, self._next_deals)
            self._next_deals += 1
        else:
            self._games["deck"] = decks
            arrays.deal_decks(self._games)
        return self._first_step()

    def step(self, actions: ArrayLike) -> BatchStep:
        """Take one action in every game. One illegal action refuses the whole step."""
        self._require_reset("step")
        cards = checked_actions(actions, self.num_envs)
        strict = self._table.on_illegal == "raise"
        if strict and (row := _first_refused(self._allowed, cards)) >= 0:
            raise ValueError(f"row {row}: {describe_illegal(self._games[row], cards[row])}")
        finished = None if self._writer is None else _finished_by(self._games, cards)
        by_row: tuple[Any, ...] = self._games, cards, self._next_deals, self._allowed, *self._step
        shared = self._table.reward_code, self._key
        if self._threads == 1:
            _step(*shared, *by_row)
        else:
            share_rows(
                lambda rows: _step(*shared, *[each[rows] for each in by_row]),
                len(cards),
                self._threads,
            )
        if self._writer is not None and finished is not None:
            self._writer.write(finished)
        return self._step

    def state(self) -> NDArray[np.int16]:
        """Each mover's observation, the other hands and the stock: for a critic, never a player."""
        self._require_reset("state")
        return arrays.states(self._games)

    def history(self) -> NDArray[np.int8]:
        """The plays so far in each game: [B, 48, 6], padded with -1."""
        self._require_reset("history")
        return arrays.histories(self._games, self._rows)

    def states(self) -> States:
        """A copy of the games in progress, hidden cards included."""
        self._require_reset("states")
        return States(self._games.take(self._rows), self.num_players)

    def save(self) -> dict[str, NDArray[Any]]:
        """The games in progress and the deals to come, as arrays for `np.savez` or safetensors."""
        self._require_reset("save")
        return save_games(self._games) | {
            "version": np.array([SAVE_VERSION]),
            "options": np.frombuffer(self._options(), np.uint8).copy(),
            "key": np.array([self._key], np.int64),
            "next_deals": self._next_deals.copy(),
        }

    def restore(self, saved: Mapping[str, NDArray[Any]]) -> BatchStep:
        """Go on from what `save` gave in an env with the same options."""
        for name in ("version", "options", "key", "next_deals"):
            if name not in saved or np.asarray(saved[name]).dtype.kind not in "iu":
                raise ValueError(f"this is not a saved BatchEnv: it has no integer array {name!r}")
        if (version := np.ravel(saved["version"]).tolist()) != [SAVE_VERSION]:
            newer = len(version) == 1 and version[0] > SAVE_VERSION
            reason = "from a newer release" if newer else "which no release has written"
            raise ValueError(f"the saved games have format {version}, {reason}")
        if (options := np.asarray(saved["options"]).tobytes()) != self._options():
            raise ValueError(
                f"the games were saved with {options.decode(errors='replace')}, "
                f"but this env has {self._options().decode()}"
            )
        if np.shape(saved["key"]) != (1,) or np.shape(saved["next_deals"]) != (self.num_envs,):
            raise ValueError("the saved games' key or next_deals has the wrong shape")
        for name, end in (("key", 1 << 63), ("next_deals", MAX_ENVS * DEALS_PER_ROW)):
            if not 0 <= int(np.min(saved[name])) <= int(np.max(saved[name])) < end:
                raise ValueError(f"the saved games' {name} must be at least 0 and below {end}")
        blank = self._table.new_games(self.num_envs)
        self._games = restore_games(blank, saved, self._table.reward_code)
        self._key = int(saved["key"][0])
        self._next_deals = np.array(saved["next_deals"], np.int64)
        self._seeded = True
        return self._first_step()

    @property
    def _rows(self) -> arrays.Rows:
        return arrays.all_rows(self._games)

    def _reseed(self, seed: int | None) -> None:
        self._key = stream_key(seed, Stream.ENVIRONMENT)
        self._next_deals = self._rows * DEALS_PER_ROW
        self._seeded = True

    def _parse_deals(self, deals: Sequence[Deal]) -> list[NDArray[np.int8]]:
        if not isinstance(deals, Sequence) or len(deals) != self.num_envs:
            raise ValueError(f"deals must be a list of {self.num_envs}, one for each env")
        decks = []
        for row, deal in enumerate(deals):
            try:
                decks.append(self._table.parse_deal(deal))
            except ValueError as error:
                raise ValueError(f"row {row}: {error}") from error
        return decks

    def _first_step(self) -> BatchStep:
        self._started = True
        games, out = self._games, self._step
        out.observation[:], out.action_mask[:] = arrays.observe_rows(games, self._rows)
        self._allowed[:] = out.action_mask @ (1 << np.arange(NUM_CARDS))
        out.seat[:], out.scores[:] = games["seat"], games["scores"][:, : self.num_players]
        out.rewards[:], out.done[:] = 0, False
        return out

    def _options(self) -> bytes:
        options = vars(self._table) | {"rules": self._table.rules.to_dict()}
        return json.dumps(options | {"num_envs": self.num_envs}, sort_keys=True).encode()

    def _require_reset(self, method: str) -> None:
        if not self._started:
            raise RuntimeError(f"call reset() before {method}()")


@kernel
def _first_refused(allowed: NDArray[np.int64], actions: NDArray[np.int64]) -> int:
    """The first row whose action is illegal, or -1. Reading the games would take much longer."""
    for row in range(len(actions)):
        if not (0 <= actions[row] < NUM_CARDS and holds(allowed[row], actions[row])):
            return row
    return -1


@kernel
def _finished_by(games: Games, actions: NDArray[np.int64]) -> Games:
    """Copies of the games that these actions end, as they end: `_step` deals over them at once."""
    finished, count = np.empty_like(games), 0
    unpaid = np.empty(MAX_PLAYERS)
    for row in range(len(games)):
        allowed = is_legal(games[row], actions[row])
        if allowed and games[row].turn < NUM_TURNS - 1:
            continue
        finished[count] = games[row]
        if allowed:
            step(finished[count], actions[row])
        else:
            forfeit(finished[count], unpaid)
        count += finished[count].phase == OVER
    return finished[:count]


@kernel
def _step(
    reward: int,
    key: int,
    games: Games,
    actions: NDArray[np.int64],
    next_deals: NDArray[np.int64],
    allowed: NDArray[np.int64],
    observations: NDArray[np.int16],
    masks: NDArray[np.int8],
    seats: NDArray[np.int64],
    rewards: NDArray[np.float32],
    done: NDArray[np.bool_],
    scores: NDArray[np.int32],
) -> None:
    observations, masks, rewards = borrowed(observations), borrowed(masks), borrowed(rewards)
    for row in range(len(games)):
        game = games[row]
        if is_legal(game, actions[row]):
            step(game, actions[row])
            pay(game, reward, rewards[row])
        else:
            forfeit(game, rewards[row])
        for seat in range(game.players):
            scores[row, seat] = game.scores[seat]
        done[row] = game.phase == OVER
        if done[row]:
            shuffle_deck(game, key, next_deals[row])
            next_deals[row] += 1
            start(game)
        seats[row] = game.seat
        allowed[row] = legal(game)
        write_observation(game, game.seat, observations[row])
        write_mask(game, game.seat, masks[row])
