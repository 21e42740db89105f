"""Positions whose outcome is written out here, so that two implementations cannot share a slip."""

import random

import numpy as np
import pytest

import ten_chinese_env
from ten_chinese_env import Rules, views
from ten_chinese_env.core import results
from ten_chinese_env.table import Table
from tests.env.scenarios import deal_with, named
from tests.reference import INDEX


def table(*, hand=(), layout, stock=(), players=2, **options):
    env = ten_chinese_env.env(players, **options)
    deal = deal_with(random.Random(0), players, hands=[hand], layout=layout.split(), stock=stock)
    env.reset(options={"deal": deal})
    return env


def play(env, *cards):
    for card in cards:
        env.step(INDEX[card])
    return env


def layout_of(env):
    return named(views(env.state())["layout"])


def mask_of(env):
    return named(env.last()[0]["action_mask"])


def play_out(env):
    while not env.terminations["player_0"]:
        env.step(env.last()[0]["action_mask"].argmax())
    return env


def test_the_flip_can_capture_the_card_just_laid():
    env = play(table(hand=["AH"], layout="KC QC JC TC", stock=["9D"]), "AH")
    assert (env.scores, layout_of(env)) == ([30, 0], {"KC", "QC", "JC", "TC"})


def test_a_played_and_a_flipped_card_each_ask_the_same_seat_to_choose():
    env = play(table(hand=["7C"], layout="3C 3H KS KD", stock=["KC"]), "7C")
    assert (env.agent_selection, mask_of(env)) == ("player_0", {"3C", "3H"})
    play(env, "3C")
    assert (env.agent_selection, mask_of(env)) == ("player_0", {"KS", "KD"})
    play(env, "KD")
    assert (env.agent_selection, env.scores, layout_of(env)) == ("player_1", [10, 0], {"3H", "KS"})


def test_best_takes_the_richest_match_and_the_lowest_of_equals():
    env = play(table(hand=["7C"], layout="3C 3H KH KD", stock=["KC"], capture="best"), "7C")
    assert (env.agent_selection, env.scores, layout_of(env)) == ("player_1", [13, 0], {"3C", "KH"})


@pytest.mark.parametrize("rules", ["standard", "optional_capture"])
@pytest.mark.parametrize("rank", "5TJQK")
@pytest.mark.parametrize("source", ["hand", "stock"])
def test_the_fourth_card_sweeps_a_dealt_triple_unasked(rank, source, rules):
    hand, flip = (rank + "S", "2C") if source == "hand" else ("2C", rank + "S")
    env = table(hand=[hand], layout=f"{rank}C {rank}D {rank}H 3C", stock=[flip], rules=rules)
    play(env, hand)
    assert (env.agent_selection, layout_of(env)) == ("player_1", {"2C", "3C"})
    assert env.scores == [10 if rank == "5" else 20, 0]


def test_a_triple_of_another_rank_is_played_normally():
    env = play(table(hand=["7C"], layout="3C 3D 3H KC"), "7C")
    assert mask_of(env) == {"3C", "3D", "3H"}


def test_a_triple_that_players_laid_down_is_not_swept():
    env = ten_chinese_env.env(rules="optional_capture")
    deal = deal_with(
        random.Random(0),
        hands=[["KD", "KS"], ["KH"]],
        layout=["KC", "2C", "2D", "2H"],
        stock=["3C", "3D"],
    )
    env.reset(options={"deal": deal})
    assert mask_of(play(env, "KD")) == {"KC", "KD"}
    assert mask_of(play(env, "KD", "KH", "KH", "KS")) == {"KC", "KD", "KH", "KS"}


def test_a_flip_must_capture_under_optional_capture():
    env = table(hand=["2C"], layout="KC KD 3C 3D", stock=["KS"], rules="optional_capture")
    assert mask_of(play(env, "2C")) == {"KC", "KD"}


@pytest.mark.parametrize("players", [2, 3, 4])
@pytest.mark.parametrize("rank", "5TJQK")
def test_the_dealer_takes_an_opening_four(players, rank):
    env = table(layout=" ".join(rank + suit for suit in "CDHS"), players=players)
    assert (layout_of(env), env.agent_selection) == (set(), "player_0")
    assert env.scores == [0] * (players - 1) + [10 if rank == "5" else 20]


def test_four_threes_stay_unless_the_house_gives_them_away_and_strands_the_sevens():
    assert layout_of(table(layout="3C 3D 3H 3S")) == {"3C", "3D", "3H", "3S"}
    env = table(layout="3C 3D 3H 3S", rules="any_four_to_dealer")
    assert env.scores == [0, 6]
    assert (layout_of(play_out(env)), sum(env.scores)) == ({"7C", "7D", "7H", "7S"}, 196)
    assert env.rewards["player_0"] == pytest.approx((env.scores[0] - 98) / 105)


def test_the_red_fives_bonus_is_paid_at_the_end_by_each_opponent():
    options = {"layout": "5C 5D 5H 5S", "players": 4}
    plain, bonus = table(**options), table(**options, rules=Rules(red_fives_bonus=20))
    assert bonus.scores == plain.scores == [0, 0, 0, 10]
    assert np.subtract(play_out(bonus).scores, play_out(plain).scores).tolist() == [-20] * 3 + [60]


def test_dense_rewards_wait_until_a_seat_has_acted():
    env = table(hand=["AH"], layout="9D 2C 2S 3C", stock=["KC"], players=3, dense=True)
    assert play(env, "AH").rewards == {"player_0": 20 / 80, "player_1": 0, "player_2": 0}


@pytest.mark.parametrize(
    ("scores", "margin", "win", "par"),
    [
        ([126, 84], [0.2, -0.2], [1, -1], [1, -1]),
        ([105, 105], [0, 0], [0, 0], [0, 0]),
        ([90, 90], [0, 0], [0, 0], [0, 0]),
        ([105, 63], [0.2, -0.2], [1, -1], [-1, -1]),
        ([80, 80, 80], [0, 0, 0], [0, 0, 0], [1, 1, 1]),
        ([100, 100, 40], [0.25, 0.25, -0.5], [0.25, 0.25, -0.5], [1, 1, -1]),
        ([140, 70, 70, 0], [1, 0, 0, -1], [1, -1 / 3, -1 / 3, -1 / 3], [1, 1, 1, -1]),
        ([105, 105, 35, 35], [0.5, 0.5, -0.5, -0.5], [1 / 3] * 2 + [-1 / 3] * 2, [1, 1, -1, -1]),
    ],
)
def test_the_three_readings_of_a_result(scores, margin, win, par):
    games = Table(len(scores)).new_games(1)
    games["scores"][0, : len(scores)] = scores
    for code, expected in ((results.MARGIN, margin), (results.WIN, win), (results.PAR, par)):
        paid = [results.payoff(games[0], code, seat) for seat in range(len(scores))]
        assert paid == pytest.approx(expected)
