"""An equilibrium of a two-player zero-sum game in sequence form, by regret minimisation.

The method is predictive CFR+ (Farina, Kroer and Sandholm, 2021), with alternating updates.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import Rows, kernel

_CHECK_EVERY = 8
# How often the other seat is taken to play at random. Without it, a seat learns nothing in the sets
# that only a blunder leads to, and gives the blunder back.
_TREMBLE = 1e-6


class Sets(NamedTuple):
    """One seat's information sets, each after the one that it grows from.

    A *sequence* is an action in a set. Both seats' are numbered together, and 0 is no choice yet.
    """

    starts: Rows  # each set's first sequence
    ends: Rows  # one past its last
    parents: Rows  # the seat's own sequence that leads to it


class Payoffs(NamedTuple):
    size: int  # the number of sequences
    pairs: NDArray[Any]  # [2, entries]: a sequence of each seat
    margins: NDArray[np.float64]  # what seat 0 gains if both are played, times its chance


def solve(
    seats: list[Sets], payoffs: Payoffs, slack: float, max_rounds: int = 2000
) -> NDArray[np.float64]:
    """How likely its seat is to play each sequence, from the first choice on.

    It stops when the best responses to the two strategies win under `slack` on average.
    """
    size = payoffs.size
    regrets, strategy, plan, total = np.zeros((4, size))
    for sets in seats:
        _learn(*sets, np.zeros(size), regrets, strategy)
        _realise(*sets, strategy, plan)
    slips = _TREMBLE * plan
    for done in range(1, max_rounds + 1):
        for seat, sets in enumerate(seats):
            _learn(*sets, _values(seat, payoffs, plan + slips), regrets, strategy)
            _realise(*sets, strategy, plan)
        total += done**4 * plan  # the early rounds are soon forgotten
        is_check = done % _CHECK_EVERY == 0
        if is_check and best_responses(seats, payoffs, total / total[0]).mean() < slack:
            break
    return np.asarray(total / total[0])


def best_responses(
    seats: list[Sets], payoffs: Payoffs, plan: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The margin that each seat gets by its best response to the other's part of `plan`."""
    return np.array([_best(*seats[seat], _values(seat, payoffs, plan)) for seat in (0, 1)])


def _values(seat: int, payoffs: Payoffs, plan: NDArray[np.float64]) -> NDArray[np.float64]:
    """What each of a seat's sequences gains it against `plan`, before any later choice."""
    gains = _sum_payoffs(payoffs.pairs[seat], payoffs.pairs[1 - seat], payoffs.margins, plan)
    return np.negative(gains, out=gains) if seat else gains


@kernel
def _sum_payoffs(
    own: NDArray[Any], other: NDArray[Any], margins: NDArray[np.float64], plan: NDArray[np.float64]
) -> NDArray[np.float64]:
    values = np.zeros(len(plan))
    for index in range(len(own)):
        values[own[index]] += margins[index] * plan[other[index]]
    return values


@kernel
def _learn(
    starts: Rows,
    ends: Rows,
    parents: Rows,
    values: NDArray[np.float64],
    regrets: NDArray[np.float64],
    strategy: NDArray[np.float64],
) -> None:
    """Add this round's regrets, and play in proportion to them as if the round came again."""
    foreseen = values.copy()
    for index in range(len(parents) - 1, -1, -1):
        first, end = starts[index], ends[index]
        expected = guessed = total = 0.0
        for action in range(first, end):
            expected += strategy[action] * values[action]
            guessed += strategy[action] * foreseen[action]
        for action in range(first, end):
            regrets[action] = max(regrets[action] + values[action] - expected, 0)
            strategy[action] = max(regrets[action] + foreseen[action] - guessed, 0)
            total += strategy[action]
        values[parents[index]] += expected
        for action in range(first, end):
            strategy[action] = strategy[action] / total if total > 0 else 1 / (end - first)
            foreseen[parents[index]] += strategy[action] * foreseen[action]


@kernel
def _realise(
    starts: Rows,
    ends: Rows,
    parents: Rows,
    strategy: NDArray[np.float64],
    plan: NDArray[np.float64],
) -> None:
    plan[0] = 1
    for index in range(len(parents)):
        for action in range(starts[index], ends[index]):
            plan[action] = plan[parents[index]] * strategy[action]


@kernel
def _best(starts: Rows, ends: Rows, parents: Rows, values: NDArray[np.float64]) -> float:
    """What the best response gets."""
    for index in range(len(parents) - 1, -1, -1):
        best = values[starts[index]]
        for action in range(starts[index] + 1, ends[index]):
            best = max(best, values[action])
        values[parents[index]] += best
    return float(values[0])
