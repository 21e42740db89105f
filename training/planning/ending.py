"""The rest of a two-player deal, exactly: what a policy expects, and the best response to one.

The tree is kept in sequence form. Worlds and flips are visited once, a chunk at a time, and each
finished line adds its weighted margin to the responder's last choice on it. All that stays in
memory is the responder's own tree of *information sets*: its choices, as far as it can tell them
apart.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import GAME, NUM_CARDS, Games, Rows, kernel, observe_rows
from training.planning.beliefs import ENDING_START, Beliefs
from training.planning.branching import LINK, Links, expand
from training.planning.lookahead import NOBODY, new_scratch
from training.planning.policies import Policy, distinct

_CHUNK = 4096  # nodes
_FIRST_PLAY = 2 * ENDING_START


class Response(NamedTuple):
    """What each action is worth, with the best play after it, in each information set.

    Set i is position i, and there the values are expected final margins. In later sets they only
    rank the actions. Choices that are settled in every world have no set.
    """

    values: NDArray[np.float64]  # [sets, 52], -inf where illegal
    sets: dict[bytes, int]  # by `set_names`


def best_response(beliefs: Beliefs, opponent: Policy) -> Response:
    """The best play for the seat to move in each position, if the other plays by `opponent`."""
    tree = _Tree(beliefs, opponent, responds=True)
    parents, positions, masks = (np.concatenate(part) for part in zip(*tree.found, strict=True))
    margins = tree.margins[: masks.size].reshape(masks.shape) * _signs(beliefs)[positions, None]
    return Response(_back_up(np.where(masks, margins, -np.inf), parents), tree.sets)


def expected_margins(beliefs: Beliefs, policy: Policy) -> NDArray[np.float64]:
    """The final margin that the seat to move expects in each position, if both play by `policy`."""
    return _Tree(beliefs, policy, responds=False).margins * _signs(beliefs)


def set_names(games: Games, rows: Rows, positions: Rows) -> tuple[list[bytes], Rows, Rows]:
    """The rows' information sets: their names, the first row in each, and the set of every row."""
    plays = [games[field][rows, _FIRST_PLAY:] for field in ("shown", "took")]
    keys = np.hstack([positions.astype(np.int32)[:, None].view(np.int8), *plays])
    firsts, groups = distinct(keys.view(np.uint32))
    return keys[firsts].view(f"V{keys.shape[1]}").ravel().tolist(), rows[firsts], groups


class _Tree:
    """One walk over all lines of play. With no responder, a line's sequence is its position."""

    def __init__(self, beliefs: Beliefs, policy: Policy, *, responds: bool) -> None:
        self.margins = np.zeros(beliefs.positions[-1] + 1)  # seat 0's, by sequence
        self.sets: dict[bytes, int] = {}
        self.found: list[tuple[Rows, Rows, NDArray[np.int8]]] = []  # parents, positions and masks
        self._policy = policy
        self._spare: list[tuple[Games, Links]] = []
        self._scratch = new_scratch()
        links = np.empty(len(beliefs.worlds), LINK)
        links["weight"], links["position"] = beliefs.weights, beliefs.positions
        links["sequence"] = -1 if responds else beliefs.positions
        links["responder"] = beliefs.worlds["seat"] if responds else NOBODY
        self._grow(beliefs.worlds, links)

    def _grow(self, nodes: Games, links: Links) -> None:
        responds = nodes["seat"] == links["responder"]
        sets, chances = np.empty(len(nodes), np.int64), np.empty((len(nodes), NUM_CARDS))
        if len(rows := np.flatnonzero(responds)):
            sets[rows] = self._identify(nodes, links, rows)
        if len(rows := np.flatnonzero(~responds)):
            chances[rows] = self._policy(nodes, rows)
        buffers = (
            self._spare.pop() if self._spare else (np.empty(_CHUNK, GAME), np.empty(_CHUNK, LINK))
        )
        done = 0
        while done < len(nodes):
            done, size = expand(
                nodes,
                links,
                sets,
                chances,
                done,
                self.margins,
                buffers[0],
                buffers[1],
                *self._scratch,
            )
            if size:
                self._grow(buffers[0][:size], buffers[1][:size])
        self._spare.append(buffers)

    def _identify(self, nodes: Games, links: Links, rows: Rows) -> Rows:
        names, firsts, groups = set_names(nodes, rows, links["position"][rows])
        known = len(self.sets)
        numbers = np.array([self.sets.setdefault(name, len(self.sets)) for name in names])
        new = firsts[numbers >= known]
        masks = observe_rows(nodes, new)[1]
        self.found.append((links["sequence"][new], links["position"][new], masks))
        if len(self.margins) < len(self.sets) * NUM_CARDS:
            self.margins = np.pad(self.margins, (0, len(self.sets) * NUM_CARDS))
        return numbers[groups]


def _signs(beliefs: Beliefs) -> NDArray[np.float64]:
    """By position, what turns seat 0's margin into that of the seat to move."""
    signs = np.empty(beliefs.positions[-1] + 1)
    signs[beliefs.positions] = 1 - 2 * beliefs.worlds["seat"]
    return signs


@kernel
def _back_up(values: NDArray[np.float64], parents: Rows) -> NDArray[np.float64]:
    """A set always has a higher number than the one that it grew from."""
    for index in range(len(values) - 1, -1, -1):
        if parents[index] >= 0:
            values[parents[index] // NUM_CARDS, parents[index] % NUM_CARDS] += values[index].max()
    return values
