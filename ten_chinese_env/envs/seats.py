"""One seat in each of many games, with the other seats played for it.

The single and the vector Gymnasium envs are both thin wrappers around `Seats`.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ten_chinese_env import observation
from ten_chinese_env.agents.player import BadAnswer, Player
from ten_chinese_env.agents.protocol import quantiles
from ten_chinese_env.core.arrays import Rows, all_rows, first_illegal, observe_rows
from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.core.chance import below, pick, seed_rng, shuffle_deck, uniform
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.game import is_legal, legal, start
from ten_chinese_env.core.greedy import greedy_action
from ten_chinese_env.core.intrinsics import borrowed, fill
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.observe import write_mask, write_observation
from ten_chinese_env.core.play import step
from ten_chinese_env.core.results import forfeit, pay
from ten_chinese_env.core.state import GAME, MAX_PLAYERS, NUM_TURNS, OVER, Game, Games
from ten_chinese_env.envs.batch import DEALS_PER_ROW
from ten_chinese_env.envs.opponents import GREEDY, RANDOM, Opponent, Pool
from ten_chinese_env.support import checks
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.support.tasks import MAX_THREADS, share_rows
from ten_chinese_env.table import Table, describe_illegal

_ANY_SEAT = -1
_SHUFFLED = np.zeros(0, np.int8)  # in place of a given deck

_LEARNER = np.dtype(
    [
        ("key", np.int64),
        ("next_deal", np.int64),
        ("seat", np.int64),
        ("opponents", np.int64, (MAX_PLAYERS,)),  # codes of a Pool, by seat
        ("reward", np.float64),  # earned since the learner's last action
        ("owed", np.float64, (MAX_PLAYERS,)),  # scratch
        ("forfeited", np.bool_),
    ],
    align=True,
)


class Seats:
    """Between calls, every game is over or waits for its learner."""

    def __init__(
        self,
        size: int,
        table: Table,
        opponent: Opponent,
        seat: int | None,
        flat: bool,
        threads: int = 1,
    ) -> None:
        self.table = table
        self.games = table.new_games(size)
        self.rows = all_rows(self.games)
        self._flat = checks.flag("flat", flat)
        self._threads = checks.whole_number("threads", threads, 1, MAX_THREADS)
        last = table.num_players - 1
        self._seat = _ANY_SEAT if seat is None else checks.whole_number("seat", seat, 0, last)
        self._pool = Pool(opponent, table.num_players)
        self._learners = np.zeros(size, _LEARNER)
        self._learners["opponents"] = RANDOM
        self._learners["next_deal"] = self.rows * DEALS_PER_ROW
        self._reward_code = table.reward_code
        self._ready = self._warned = self._seeded = False

    def observation_space(self) -> spaces.Space[Any]:
        space = observation.vector_space if self._flat else observation.observation_space
        return space(self.table.rules)

    def set_opponent(self, opponent: Opponent) -> None:
        self._pool.replace(opponent, playing=self._learners["opponents"])

    def reset(self, rows: Rows, seed: Any, options: dict[str, Any] | None) -> None:
        """Deal `rows`. The seed is one number for all of them, or a list with one for each."""
        options = checked_options(options)
        for key in options.keys() - {"deal"}:
            warnings.warn(f"reset() ignores the option {key!r}; it knows 'deal'", stacklevel=3)
        deck = self.table.parse_deal(options["deal"]) if "deal" in options else _SHUFFLED
        if len(rows) < len(self.games):
            self.require_reset("a reset of some envs")
        if not self._seeded:  # not before the first reset, so that earlier copies differ
            self._learners["key"], self._seeded = stream_key(None, Stream.ENVIRONMENT), True
        if isinstance(seed, list | tuple):
            self._seed_each(rows, seed)
        elif seed is not None:
            self._learners["key"][rows] = stream_key(seed, Stream.ENVIRONMENT)
            self._learners["next_deal"][rows] = rows * DEALS_PER_ROW
            self._pool.seed(seed)
        self.deal(rows, deck)

    def deal(self, rows: Rows, deck: NDArray[np.int8] = _SHUFFLED) -> None:
        arguments = (self._seat, self._pool.codes, deck, self._reward_code)
        waits = np.empty(len(rows), np.bool_)
        self._run(_deal, rows, waits, shared=arguments)
        self._play_opponents(rows[waits])

    def step(self, rows: Rows, actions: NDArray[np.int64]) -> None:
        """Act for the learners of `rows`, whose games are not over, and play on."""
        if (index := first_illegal(self.games, rows, actions)) >= 0:
            problem = describe_illegal(self.games[rows[index]], actions[index])
            problem = f"row {rows[index]}: {problem}" if len(self.games) > 1 else problem
            if self.table.on_illegal == "raise":
                raise ValueError(problem)
            if not self._warned:
                warnings.warn(
                    f"{problem}. It forfeits the deal, as later ones will without a warning. "
                    "Choose from the action mask; on_illegal='raise' makes this an error.",
                    stacklevel=3,
                )
                self._warned = True
        self._play_opponents(self._act(rows, actions))

    def observe(self, rows: Rows) -> tuple[Any, dict[str, NDArray[Any]]]:
        """Fresh observations and infos of `rows`, batched."""
        vectors = np.empty((len(rows), OBSERVATION_SIZE), np.float32)
        masks = np.empty((len(rows), NUM_CARDS), np.int8)
        scores = np.empty((len(rows), self.table.num_players), np.int32)
        seats, forfeited = np.empty(len(rows), np.int64), np.empty(len(rows), np.bool_)
        self._run(_observe, rows, vectors, masks, seats, scores, forfeited)
        info: dict[str, Any] = {
            "action_mask": masks,
            "seat": seats,
            "scores": scores,
            "forfeited": forfeited,
        }
        if self._flat:
            return vectors, info
        return {"observation": vectors, "action_mask": masks.copy()}, info

    def masks(self) -> NDArray[np.bool_]:
        self.require_reset("action_masks()")
        return np.asarray(
            observe_rows(self.games, self.rows)[1].view(np.bool_) | self.over()[:, None]
        )

    def rewards(self) -> NDArray[np.float64]:
        return self._learners["reward"].copy()

    def over(self) -> NDArray[np.bool_]:
        return np.asarray(self.games["phase"] == OVER)

    def seat_of(self, row: int) -> int:
        return int(self._learners["seat"][row])

    def require_reset(self, what: str) -> None:
        if not self._ready:
            raise RuntimeError(f"call reset() before {what}")

    def _seed_each(self, rows: Rows, seeds: Sequence[int | None]) -> None:
        if len(seeds) != len(self.games):
            raise ValueError(f"a list of seeds needs {len(self.games)}, not {len(seeds)}")
        given = {row: seed for row in rows.tolist() if (seed := seeds[row]) is not None}
        if given:
            keys = [stream_key(seed, Stream.ENVIRONMENT) for seed in given.values()]
            self._learners["key"][list(given)] = keys
            self._learners["next_deal"][list(given)] = 0
            self._pool.seed(given[min(given)])

    def _act(self, rows: Rows, actions: NDArray[np.int64]) -> Rows:
        """Act for the seats to move, and return the rows that then wait for an agent object."""
        waits = np.empty(len(rows), np.bool_)
        self._run(_act, rows, actions, waits, shared=(self._reward_code,))
        return rows[waits]

    def _run(self, function: Callable[..., None], *by_row: Any, shared: Sequence[Any] = ()) -> None:
        """Call a kernel, with a part of each array in `by_row` on each thread."""
        games, learners = self.games, self._learners
        if self._threads == 1:  # a single env would spend much of its step on sharing out one row
            function(games, learners, *by_row, *shared)
        else:
            share_rows(
                lambda part: function(games, learners, *[each[part] for each in by_row], *shared),
                len(by_row[0]),
                self._threads,
            )

    def _play_opponents(self, waiting: Rows) -> None:
        """Ask each agent object once for all the games that wait for it, until none does."""
        self._ready = False  # If an opponent fails, its games are left on its turn.
        while len(waiting):
            codes = self._learners["opponents"][waiting, self.games["seat"][waiting]]
            actions = np.empty(len(waiting), np.int64)
            for code in sorted(set(codes.tolist())):  # `np.unique` is slow for a single env.
                theirs = codes == code
                actions[theirs] = self._ask(self._pool.player(code), waiting[theirs])
            waiting = self._act(waiting, actions)
        self._ready = True

    def _ask(self, opponent: Player, rows: Rows) -> NDArray[np.int64]:
        try:
            if opponent.promises("acts_by_probabilities"):
                draws = _draws(self.games, self._learners, rows, np.zeros(1, GAME))
                return quantiles(opponent.probabilities(self.games, rows), draws)
            return opponent.choose(self.games, rows)
        except BadAnswer as error:
            problem = error.what.removeprefix("chose the ")
            raise ValueError(f"the opponent {opponent.name} failed: {problem}") from None


def checked_options(options: Any) -> dict[str, Any]:
    if not isinstance(options, Mapping | None):
        raise ValueError(f"options must be a dict, not {options!r:.40}")
    return dict(options or {})


def row_of(batch: Any, row: int) -> Any:
    """One env's part of a batched observation or info."""
    if isinstance(batch, dict):
        return {name: row_of(part, row) for name, part in batch.items()}
    return batch[row] if batch.ndim > 1 else batch.item(row)


@kernel
def _deal(
    games: Games,
    learners: NDArray[Any],
    rows: Rows,
    waits: NDArray[np.bool_],
    seat: int,
    pool: NDArray[np.int64],
    deck: NDArray[np.int8],
    reward: int,
) -> None:
    """Start games. `waits` then says which of them wait for an agent object."""
    for index, row in enumerate(rows):
        game, learner = games[row], learners[row]
        shuffle_deck(game, learner.key, learner.next_deal)
        for place in range(len(deck)):
            game.deck[place] = deck[place]
        start(game)
        learner.next_deal += 1
        learner.reward, learner.forfeited = 0.0, False
        learner.seat = below(game, game.players) if seat == _ANY_SEAT else seat
        for other in range(game.players):
            learner.opponents[other] = pool[below(game, len(pool))]
        waits[index] = _play_on(game, learner, reward)


@kernel
def _act(
    games: Games,
    learners: NDArray[Any],
    rows: Rows,
    actions: NDArray[np.int64],
    waits: NDArray[np.bool_],
    reward: int,
) -> None:
    for index, row in enumerate(rows):
        game, learner = games[row], learners[row]
        if game.seat == learner.seat:
            learner.reward = 0.0
        if is_legal(game, actions[index]):
            _step(game, learner, actions[index], reward)
        else:
            forfeit(game, learner.owed)
            learner.reward, learner.forfeited = learner.owed[learner.seat], True
        waits[index] = _play_on(game, learner, reward)


@kernel
def _play_on(game: Game, learner: Any, reward: int) -> bool:
    """Play the compiled opponents; True if it is then an agent object's turn."""
    while game.phase != OVER and game.seat != learner.seat:
        code = learner.opponents[game.seat]
        if code != GREEDY and code != RANDOM:
            return True
        action = greedy_action(game, legal(game)) if code == GREEDY else pick(game, legal(game))
        _step(game, learner, action, reward)
    return False


@kernel
def _step(game: Game, learner: Any, action: int, reward: int) -> None:
    step(game, action)
    pay(game, reward, learner.owed)
    learner.reward += learner.owed[learner.seat]


@kernel
def _draws(games: Games, learners: NDArray[Any], rows: Rows, scratch: Games) -> NDArray[np.float64]:
    """A uniform number for each row's decision, which does not depend on the other rows."""
    draws = np.empty(len(rows))
    for index, row in enumerate(rows):
        game, learner = games[row], learners[row]
        decision = (learner.next_deal * NUM_TURNS + game.turn) * OVER + game.phase
        seed_rng(scratch[0], ~learner.key, decision)  # the key itself shuffles the decks
        draws[index] = uniform(scratch[0])
    return draws


@kernel
def _observe(
    games: Games,
    learners: NDArray[Any],
    rows: Rows,
    vectors: NDArray[np.float32],
    masks: NDArray[np.int8],
    seats: NDArray[np.int64],
    scores: NDArray[np.int32],
    forfeited: NDArray[np.bool_],
) -> None:
    vectors, masks = borrowed(vectors), borrowed(masks)
    for index, row in enumerate(rows):
        game, learner = games[row], learners[row]
        write_observation(game, learner.seat, vectors[index])
        write_mask(game, learner.seat, masks[index])
        # Frameworks run their policy on the last observation too, where an empty mask means NaN.
        if game.phase == OVER:
            fill(masks[index], 1)
        seats[index], forfeited[index] = learner.seat, learner.forfeited
        for seat in range(game.players):
            scores[index, seat] = game.scores[seat]
