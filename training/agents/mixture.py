"""A mixed strategy over agents, as PSRO and fictitious play need."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.core import (
    NUM_CARDS,
    Games,
    Rows,
    all_rows,
    fields,
    observe_rows,
)
from ten_chinese_env.observation import checked_batch
from ten_chinese_env.worlds import draw_worlds
from training.agents.loading import AgentLike, load_agent, name_of_agent
from training.released import NAMED_AGENTS
from training.solver.policies import policy_of
from training.solver.ranges import past_choices


class Mixture(Randomised):
    """An agent that plays as if it drew one of its members for each deal, by the weights.

    An agent keeps no state, so at each decision it weighs every member by how likely that member
    was to make its seat's earlier moves. By Kuhn's theorem, no opponent can tell the difference.
    Where no member would have made those moves, the weights stand.

    Args:
        members: anything that `load_agent` takes. Each must be deterministic, or have
            `probabilities`.
        weights: a number of at least 0 for each member. They are scaled to sum to one.
        seed: fixes the agent's draws.
    """

    wants_history = reads_int16 = skips_forced_moves = acts_by_probabilities = True

    def __init__(
        self, members: Sequence[AgentLike], weights: ArrayLike, *, seed: int | None = None
    ) -> None:
        if isinstance(members, str) or not isinstance(members, Sequence) or not members:
            raise ValueError(f"members must be a list of one agent or more, not {members!r:.60}")
        super().__init__(seed)
        self._names: list[str] = []
        self._members: list[Any] = []  # agents, and names whose weights depend on the player count
        shares: list[float] = []
        for member, weight in zip(members, _checked_weights(weights, len(members)), strict=True):
            agent = load_agent(member)
            name = name_of_agent(member, agent)
            if isinstance(agent, Randomised) and not hasattr(agent, "probabilities"):
                raise _unknown_probabilities(name)
            if weight and type(agent) is Mixture:  # flattened, so that the deal is replayed once
                self._names += agent._names
                self._members += agent._members
                shares += list(weight * agent._weights)
            elif weight:
                self._names.append(name)
                self._members.append(
                    member if isinstance(member, str) and member in NAMED_AGENTS else agent
                )
                shares.append(weight)
        self._weights: NDArray[np.float64] = np.array(shares)
        self._players_by_count: dict[int, list[Player]] = {}

    @property
    def thread_safe(self) -> bool:
        """Whether every member may be asked from several threads at once."""
        return all(player.promises("thread_safe") for player in self._players(2))

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.int64]:
        """One legal action for each row: [B, D] and [B, 52] to [B]."""
        return self.draw(self.probabilities(observations, action_masks, histories))

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: NDArray[Any]
    ) -> NDArray[np.float64]:
        """How likely `act` is to take each action: [B, 52]."""
        seen, masks = checked_batch(observations, action_masks)
        if histories is None:
            raise ValueError("a mixture reads the history, which must follow the action masks")
        # The hidden cards of these games are guesses, but no member is shown them.
        games = draw_worlds(seen, histories, 0)
        if (observe_rows(games, all_rows(games))[1] != masks).any():
            raise ValueError("the action masks are not those of the observations")
        standings = np.asarray(observations)[:, fields.STANDINGS :].astype(np.float32)
        probabilities, has_choice = masks.astype(np.float64), masks.sum(axis=1) > 1
        for count in np.unique(games["players"][has_choice]).tolist():
            rows = np.flatnonzero(has_choice & (games["players"] == count))
            probabilities[rows] = self._mix(self._players(count), games.take(rows), standings[rows])
        return probabilities

    def _mix(
        self, players: list[Player], games: Games, standings: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """The members' probabilities, each weighted by its posterior given the seat's moves."""
        posterior = np.tile(self._weights, (len(games), 1))
        if len(players) > 1:
            choices = past_choices(games, games["seat"], lambda rows: posterior[rows].any(axis=1))
            for past, rows in choices:
                for member, asked, answers in _ask(players, past, rows, posterior, standings):
                    moves = games["actions"][asked, past["num_actions"][asked]]
                    posterior[asked, member] *= answers[all_rows(asked), moves]
            posterior[~posterior.any(axis=1)] = self._weights
            posterior /= posterior.sum(axis=1, keepdims=True)
        mixed = np.zeros((len(games), NUM_CARDS))
        for member, asked, answers in _ask(players, games, all_rows(games), posterior, standings):
            if not (player := players[member]).has("probabilities"):
                again = next(_ask([player], games, asked, np.ones((len(games), 1)), standings))[2]
                if (again != answers).any():
                    raise _unknown_probabilities(player.name)
            mixed[asked] += posterior[asked, member, None] * answers
        return mixed

    def _players(self, count: int) -> list[Player]:
        if count not in self._players_by_count:
            self._players_by_count[count] = [
                Player(name, load_agent(member, count), wraps_errors=False)
                for name, member in zip(self._names, self._members, strict=True)
            ]
        return self._players_by_count[count]


def _unknown_probabilities(name: str) -> ValueError:
    return ValueError(
        f"{name} draws its moves and has no `probabilities`, so a mixture cannot tell how likely "
        "they were"
    )


def _checked_weights(weights: ArrayLike, size: int) -> NDArray[np.float64]:
    numbers = np.asarray(weights)
    if numbers.shape != (size,) or numbers.dtype.kind not in "iuf":
        raise ValueError(
            f"weights must be {size} numbers, one for each member, not {weights!r:.60}"
        )
    numbers = numbers.astype(np.float64)
    if not ((numbers >= 0).all() and 0 < numbers.sum() < np.inf):
        raise ValueError(f"weights must be finite, at least 0 and not all 0, not {weights!r:.60}")
    return np.asarray(numbers / numbers.sum())


def _ask(
    players: list[Player],
    games: Games,
    rows: Rows,
    posterior: NDArray[np.float64],
    standings: NDArray[np.float32],
) -> Iterator[tuple[int, Rows, NDArray[np.float64]]]:
    """Yield each member's index, those of `rows` where it is still possible, and its probabilities.

    Outside a match, a member is asked once about all the rows that it cannot tell apart.
    """

    def add_standings(observations: NDArray[np.float32], some: Rows) -> None:
        observations[:, fields.STANDINGS :] = standings[some]

    for member, player in enumerate(players):
        if len(asked := rows[posterior[rows, member] > 0]):
            if standings.any():
                yield member, asked, player.probabilities(games, asked, add_standings)
            else:
                yield member, asked, policy_of(player)(games, asked)
