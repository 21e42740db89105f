import numpy as np
import pytest

from ten_chinese_env.agents.baselines import GreedyAgent
from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import all_rows, observe_rows
from ten_chinese_env.table import Table
from training.audits.exact import ending_positions
from training.solver.policies import distinct, policy_of, straying
from training.solver.ranges import deal_hands, posterior, real_range, uniform_range

GREEDY = Player("greedy", GreedyAgent(0))


def endings(deals, rules=None):
    numbers = np.arange(deals)
    return ending_positions(GREEDY.seeded(0), Table(2, rules), 3, numbers, numbers % 2, 3)


def opponents_hands(games):
    seats = games["seat"].astype(np.int64)
    return 1 - seats, uniform_range(games, 1 - seats, real_range(games, seats).cards)


def first_card(games, rows):
    return np.eye(52)[observe_rows(games, rows)[1].argmax(axis=1)]


@pytest.mark.parametrize(("rules", "counts"), [(None, [84, 21]), ("peek_bottom", [504, 15])])
def test_worlds_are_all_different_and_look_like_the_real_one(rules, counts):
    games = endings(2, rules)
    seats, held = opponents_hands(games)
    assert np.bincount(held.roots).tolist() == counts
    own, worlds = real_range(games, 1 - seats).take(held.roots), games.take(held.roots)
    hands = np.zeros_like(worlds["hands"])
    hands[all_rows(worlds), seats[held.roots]] = held.hands
    hands[all_rows(worlds), worlds["seat"]] = own.hands
    deal_hands(worlds, hands, held.bottoms | own.bottoms)
    assert len({deck.tobytes() for deck in worlds["deck"]}) == sum(counts)
    assert (np.sort(worlds["deck"]) == np.arange(52)).all()
    assert (observe_rows(worlds, all_rows(worlds))[0] == observe_rows(games, held.roots)[0]).all()


def test_a_sample_of_hands_is_uniform():
    games = endings(1, "peek_bottom")
    seats, held = opponents_hands(games)
    known, generators = real_range(games, 0).cards, [np.random.default_rng(0)]
    drawn = [uniform_range(games, seats, known, np.array([500]), generators) for _ in range(100)]
    pairs = np.concatenate([np.c_[each.hands, each.bottoms] for each in drawn])
    found, counts = np.unique(pairs, axis=0, return_counts=True)
    assert (found == np.unique(np.c_[held.hands, held.bottoms], axis=0)).all()
    assert counts.var() == pytest.approx(counts.mean(), rel=0.2)


def test_a_model_that_cannot_explain_a_move_is_ruled_out_unless_it_is_the_last():
    games, greedy = endings(6), policy_of(GREEDY)
    seats, prior = opponents_hands(games)
    alone = posterior(games, seats, prior, [greedy])[0]
    mixed, best = posterior(games, seats, prior, [first_card, greedy])
    assert (best == 1).all() and (mixed.hands == alone.hands).all()
    assert mixed.weights == pytest.approx(alone.weights)
    forgiven = posterior(games, seats, prior, [first_card])[0]
    assert np.bincount(forgiven.roots, forgiven.weights) == pytest.approx(np.ones(6))


def test_a_model_that_strays_rules_no_hand_out():
    games, greedy = endings(6), policy_of(GREEDY)
    seats, prior = opponents_hands(games)
    loose, best = posterior(games, seats, prior, [greedy, straying(greedy, 0.5)])
    assert len(posterior(games, seats, prior, [greedy])[0].hands) < len(prior.hands)
    assert len(loose.hands) == len(prior.hands) and (best == 0).all()


def test_distinct_groups_equal_rows_in_order():
    table = np.random.default_rng(0).integers(3, size=(500, 5)).astype(np.uint32) << 30
    firsts, groups = distinct(table)
    assert (table[firsts][groups] == table).all()
    assert firsts.tolist() == sorted(np.unique(table, axis=0, return_index=True)[1])
