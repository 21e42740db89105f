"""The one solver, from a small deck's openings and from the full game's endings."""

import numpy as np
import pytest

from ten_chinese_env import Rules, States, baseline, information_keys
from ten_chinese_env.agents.baselines import GreedyAgent
from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import all_rows, histories, observe_rows
from ten_chinese_env.table import Table
from tests.training.audits.test_exact_audit import positions_of
from training.solver.policies import policy_of
from training.solver.ranges import uniform_range
from training.solver.small_games import SmallGame
from training.solver.subgame import Strategy, Subgame

GREEDY = policy_of(Player("greedy", GreedyAgent()))


def playing(strategy):
    def policy(games, rows):
        found = strategy.probabilities(games, rows)
        found = np.where(found.any(axis=1, keepdims=True), found, observe_rows(games, rows)[1])
        return found / found.sum(axis=1, keepdims=True)

    return policy


def endings(rules, rows=slice(None)):
    """Some last two turns, with arbitrary weights on all the hands of both seats."""
    roots = positions_of(GreedyAgent(0), Table(2, Rules(**rules)), 3, 2)[rows].copy()
    ranges = [uniform_range(roots, seat) for seat in (0, 1)]
    return Subgame(roots, [each._replace(weights=1.0 + each.hands % 7) for each in ranges])


@pytest.mark.parametrize("rules", [{}, {"peek_bottom": True, "red_fives_capture": 20}])
def test_an_endings_equilibrium_cannot_be_exploited_and_has_its_value(rules):
    subgame = endings(rules)
    strategy, value = subgame.equilibrium(0.001)
    found = subgame.best_response(playing(strategy))
    assert found.policy_margins[0] == pytest.approx(value, abs=1e-5)
    assert subgame.value(playing(strategy)) == pytest.approx(value, abs=1e-5)
    assert ((found.margins[0] + found.margins[1]) / 2).max() < 0.001
    assert sum(subgame.best_response(GREEDY).margins.values()).max() > 0.1


@pytest.mark.parametrize("seat", [0, 1])
def test_a_best_response_wins_its_margin_when_it_is_played(seat):
    subgame = endings({"optional_capture": True})
    found = subgame.best_response(GREEDY, [seat])
    response = playing(found.strategy())

    def seated(games, rows):
        responds = games["seat"][rows, None] == seat
        return np.where(responds, response(games, rows), GREEDY(games, rows))

    assert subgame.value(seated) * (1 - 2 * seat) == pytest.approx(found.margins[seat])
    assert (found.margins[seat] > found.policy_margins[seat] + 0.01).any()


def test_a_root_has_the_same_values_in_any_batch():
    together = endings({}).best_response(GREEDY).margins
    for row in (1, 4):
        alone = endings({}, [row]).best_response(GREEDY).margins
        assert [alone[0][0], alone[1][0]] == pytest.approx([together[0][row], together[1][row]])


def test_ranges_that_cannot_be_dealt_and_merging_after_the_deal_are_refused():
    roots = positions_of(GreedyAgent(0), Table(2), 1, 2)[:1].copy()
    ranges = uniform_range(roots, 0), uniform_range(roots, 1)
    with pytest.raises(ValueError, match="no pair of hands"):
        Subgame(roots, [ranges[0].take([0])] * 2)
    with pytest.raises(ValueError, match="no earlier play or peek showed one"):
        Subgame(roots, ranges, SmallGame(Table(2, "tiny"), "merged", "", 1e6).kinds)


@pytest.mark.parametrize("like_cards", ["merged", "apart"])
@pytest.mark.parametrize("rules", ["tiny", {"ranks": "5K", "optional_capture": True}])
def test_the_size_that_decides_a_refusal_is_that_of_the_walked_tree(rules, like_cards):
    deck = SmallGame(Table(2, rules), like_cards, "", 1e6)
    subgames = [deck.subgame(opening) for opening in deck.openings.values()]
    walked = [len(subgame._walk(None, (0, 1), 1, None).form.infosets) for subgame in subgames]
    assert walked == [subgame.count_infosets() for subgame in subgames] and any(walked)


@pytest.mark.parametrize(
    ("rules", "capture"),
    [("small", "best"), ({"preset": "tiny", "optional_capture": True}, "choose")],
)
def test_the_public_keys_match_the_solvers_information_sets_one_for_one(rules, capture):
    def keys_of(games):
        rows = all_rows(games)
        return information_keys(observe_rows(games, rows)[0], histories(games, rows))

    game = SmallGame(Table(2, rules, capture=capture), "merged", "", 1e6)
    (opening,) = game.openings.values()
    tree = game.subgame(opening)._walk(None, (0, 1), 1, None)
    infosets = tree.form.infosets
    keys = np.concatenate([keys_of(tree.games(part)) for part in np.array_split(infosets, 30)])
    assert len(np.unique(keys)) == len(infosets)

    # The tree leaves out the sets in which no choice matters. In real deals, a key is one of the
    # tree's exactly where the solver has a strategy.
    strategy = Strategy(tree, np.ones(len(tree.reach)))
    states, random = States.deal(2000, 2, 0, rules=rules, capture=capture), baseline("random", 0)
    matched = 0
    while len(states := states[~states.done]):
        in_tree = strategy.probabilities(states._games, all_rows(states._games)).any(axis=1)
        assert (
            np.isin(information_keys(states.observation, states.history()), keys) == in_tree
        ).all()
        matched += in_tree.sum()
        states = states.step(random.act(states.observation, states.action_mask))
    assert matched > 2000
