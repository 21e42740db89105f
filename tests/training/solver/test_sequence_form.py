import itertools

import numpy as np
import pytest

from training.solver import sequence_form


def solve(sets_by_seat, pairs, values, tolerance):
    """Each seat's sets are arrays of their first actions, their ends and their parents."""
    infosets = np.zeros(sum(len(sets[0]) for sets in sets_by_seat), sequence_form.INFOSET)
    infosets["first"], infosets["end"], infosets["parent"] = np.hstack(sets_by_seat)
    infosets["seat"][len(sets_by_seat[0][0]) :] = 1
    payoffs = np.zeros(len(values), sequence_form.PAYOFF)
    payoffs["sequences"], payoffs["value"] = pairs.T, values
    game = sequence_form.SequenceForm(1, infosets["end"].max(), infosets, [payoffs])
    return sequence_form.equilibrium(game, tolerance)


def test_rock_paper_scissors_with_a_double_stake_on_rock():
    matrix = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]], float)
    pairs = np.array(list(itertools.product((1, 2, 3), (4, 5, 6)))).T.copy()
    seats = [[[first], [first + 3], [0]] for first in (1, 4)]
    plan = solve(seats, pairs, matrix.ravel(), 1e-5)
    assert plan == pytest.approx([1, *[0.25, 0.5, 0.25] * 2], abs=1e-3)


def test_a_blunder_is_punished():
    # Seat 0 can stop for 5, or go on. Then seat 1 can win 1, or lose 1.
    seats = [[[1], [3], [0]], [[3], [5], [0]]]
    pairs, margins = np.array([[1, 2, 2], [0, 3, 4]]), np.array([5.0, -1.0, 1.0])
    assert solve(seats, pairs, margins, 1e-3) == pytest.approx([1, 1, 0, 1, 0], abs=1e-3)


def test_kuhn_poker_has_its_known_value_and_bluffs():
    # With each card, seat 0 can check or bet, and fold or call after a check. Seat 1 can check or
    # bet after a check, and fold or call after a bet.
    check, bet, fold, call = np.arange(1, 25).reshape(2, 3, 4).transpose(2, 0, 1)
    entries = []
    for own, other in itertools.permutations(range(3), 2):
        showdown = 1 if own > other else -1
        entries += [
            (check[0, own], check[1, other], showdown),
            (fold[0, own], bet[1, other], -1),
            (call[0, own], bet[1, other], 2 * showdown),
            (bet[0, own], fold[1, other], 1),
            (bet[0, own], call[1, other], 2 * showdown),
        ]
    starts, none = np.hstack([check, fold]), np.zeros(3, int)
    parents = np.r_[none, check[0]], np.r_[none, none]
    seats = [(starts[seat], starts[seat] + 2, parents[seat]) for seat in (0, 1)]
    first, second, stakes = np.array(entries).T
    plan = solve(seats, np.stack([first, second]), stakes / 6, 1e-5)
    assert (plan[first] * plan[second]) @ stakes / 6 == pytest.approx(-1 / 18, abs=1e-4)
    assert plan[bet[1]] == pytest.approx([1 / 3, 0, 1], abs=1e-2)
    assert plan[call[1]] == pytest.approx([0, 1 / 3, 1], abs=1e-2)
