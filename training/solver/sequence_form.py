"""Values, best responses and equilibria of a two-player zero-sum game in sequence form.

A *sequence* is an action in an information set, and stands for all of the seat's own choices that
lead up to it. Both seats' sequences are numbered together. The first few are empty: one for each
root of the game, shared by both seats. A strategy is given by its *reach*, which is the probability
that the seat makes all the choices of each sequence.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import kernel
from training.solver.policies import Records

Floats = NDArray[np.float64]

INFOSET = np.dtype(
    [
        ("parent", np.int32),  # The seat's own sequence that leads to the set.
        ("first", np.int32),  # Its actions are the sequences from `first` up to `end`.
        ("end", np.int32),
        ("seat", np.int32),
        # The tree says with these what the seat knows. Nothing in this module reads them.
        ("node", np.int32),
        ("view_id", np.int32),
    ]
)
# What seat 0 gains if each seat plays its sequence, times the probability of the cards.
PAYOFF = np.dtype([("sequences", np.int32, (2,)), ("value", np.float64)])

_MAX_ITERATIONS = 20_000
_CHECK_EVERY = 8  # CFR measures its exploitability after every so many iterations.
# In CFR, each seat expects the other to play at random with this probability. Otherwise it would
# learn nothing in the sets that only a mistake leads to, and would not punish that mistake.
_TREMBLE = 1e-6


class SequenceForm(NamedTuple):
    num_roots: int
    num_sequences: int
    infosets: Records  # Each comes after the set that holds its parent.
    payoffs: list[Records]  # It is kept in parts, because joining them would double the memory.


def counterfactual_values(game: SequenceForm, seat: int, reach: Floats) -> Floats:
    """What each of a seat's sequences gains it before its next choice, against `reach`."""
    values = np.zeros(game.num_sequences)
    for payoffs in game.payoffs:
        add_payoffs(payoffs, seat, reach, values)
    return values


def expected_margins(game: SequenceForm, seat: int, values: Floats, reach: Floats) -> Floats:
    """A seat's margin at each root if it plays by `reach`, given its counterfactual `values`."""
    weighted = values * reach
    _sum_up(game.infosets, seat, weighted)
    return weighted[: game.num_roots].copy()


def best_response(game: SequenceForm, seat: int, values: Floats, out_reach: Floats) -> Floats:
    """The margin at each root of a seat's best response, given its counterfactual `values`.

    The response is written into the seat's part of `out_reach`, and `values` become its Q-values.
    """
    _choose_best(game.infosets, seat, values, out_reach)
    # That wrote each action's probability, which this turns into its reach in place.
    out_reach[: game.num_roots] = 1
    _write_reach(game.infosets, seat, out_reach, out_reach)
    return values[: game.num_roots].copy()


def exploitability(game: SequenceForm, reach: Floats) -> Floats:
    """At each root, the mean of what the two best responses to `reach` win."""
    unused = np.empty(game.num_sequences)
    first, second = (
        best_response(game, seat, counterfactual_values(game, seat, reach), unused)
        for seat in (0, 1)
    )
    return (first + second) / 2


def equilibrium(game: SequenceForm, tolerance: float) -> Floats:
    """The reach of strategies for both seats that are exploitable by less than `tolerance`.

    The method is predictive CFR+ (Farina, Kroer and Sandholm, 2021), with alternating updates.
    """
    # The arrays are used again in each iteration, as fresh memory would cost more than the work.
    regrets, strategy, reach, average, values, scratch = np.zeros((6, game.num_sequences))
    reach[: game.num_roots] = 1
    own = [game.infosets.compress(game.infosets["seat"] == seat) for seat in (0, 1)]

    def update(seat: int) -> None:
        scratch[:] = values
        _update_strategy(own[seat], values, scratch, regrets, strategy)
        _write_reach(own[seat], seat, strategy, reach)
        values[:] = 0

    # Without regrets, regret matching starts both seats on the uniform strategy.
    for seat in (0, 1):
        update(seat)
    tremble = _TREMBLE * reach

    for iteration in range(1, _MAX_ITERATIONS + 1):
        for seat in (0, 1):
            trembling = np.add(reach, tremble, out=scratch)
            for payoffs in game.payoffs:
                add_payoffs(payoffs, seat, trembling, values)
            update(seat)
        # Late iterations count for far more than early ones.
        average += np.multiply(iteration**4, reach, out=scratch)
        if iteration % _CHECK_EVERY == 0:
            left = exploitability(game, average / average[0]).max()
            if left < tolerance:
                return np.asarray(average / average[0])
    raise RuntimeError(f"after {iteration:,} iterations, CFR is still exploitable by {left:.4f}")


@kernel
def add_payoffs(payoffs: Records, seat: int, reach: Floats, values: Floats) -> None:
    """Add payoffs to a seat's counterfactual values, each weighted by the other seat's reach."""
    sign = 1 - 2 * seat
    for index in range(len(payoffs)):
        sequences = payoffs[index].sequences
        values[sequences[seat]] += sign * payoffs[index].value * reach[sequences[1 - seat]]


@kernel
def _sum_up(infosets: Records, seat: int, values: Floats) -> None:
    """From the last choice back, add the values of a set's actions to that of its parent."""
    for index in range(len(infosets) - 1, -1, -1):
        infoset = infosets[index]
        if infoset.seat == seat:
            for action in range(infoset.first, infoset.end):
                values[infoset.parent] += values[action]


@kernel
def _choose_best(infosets: Records, seat: int, q_values: Floats, strategy: Floats) -> None:
    """From the last choice back, take each set's best action and add its value to the parent's."""
    for index in range(len(infosets) - 1, -1, -1):
        infoset = infosets[index]
        if infoset.seat == seat:
            best = infoset.first
            for action in range(infoset.first + 1, infoset.end):
                best = action if q_values[action] > q_values[best] else best
            for action in range(infoset.first, infoset.end):
                strategy[action] = action == best
            q_values[infoset.parent] += q_values[best]


@kernel
def _update_strategy(
    infosets: Records, q_values: Floats, predicted_q: Floats, regrets: Floats, strategy: Floats
) -> None:
    """One iteration of predictive CFR+ for one seat's sets, from its last choice back to its first.

    The prediction is that the other seat will play the same in the next iteration. So
    `predicted_q` starts as a copy of `q_values`, and differs only in following this seat's new
    strategy further down.
    """
    for index in range(len(infosets) - 1, -1, -1):
        infoset = infosets[index]
        actions = range(infoset.first, infoset.end)

        # Find what the set is worth under the strategy that was played.
        value = predicted_value = 0.0
        for action in actions:
            value += strategy[action] * q_values[action]
            predicted_value += strategy[action] * predicted_q[action]
        q_values[infoset.parent] += value

        # Add this iteration's regrets to the cumulative ones, which CFR+ keeps at zero or above.
        for action in actions:
            regrets[action] = max(regrets[action] + q_values[action] - value, 0)

        # Play each action in proportion to its cumulative regret plus its predicted regret.
        total = 0.0
        for action in actions:
            strategy[action] = max(regrets[action] + predicted_q[action] - predicted_value, 0)
            total += strategy[action]
        for action in actions:
            strategy[action] = strategy[action] / total if total > 0 else 1 / len(actions)
            predicted_q[infoset.parent] += strategy[action] * predicted_q[action]


@kernel
def _write_reach(infosets: Records, seat: int, strategy: Floats, reach: Floats) -> None:
    """From the first choice on, multiply each action's probability by the reach of its parent."""
    for index in range(len(infosets)):
        infoset = infosets[index]
        if infoset.seat == seat:
            for action in range(infoset.first, infoset.end):
                reach[action] = reach[infoset.parent] * strategy[action]
