import numpy as np
import pytest
import torch

from ten_chinese_env import baseline
from ten_chinese_env.cards import cards_in
from ten_chinese_env.core.arrays import all_rows
from ten_chinese_env.core.game import peeked, put_on_top, stock
from ten_chinese_env.core.play import decide
from ten_chinese_env.core.state import FLIP, STOCK_START
from tests.training.positions import observed, random_positions
from training.networks.critic import Critic, released_critic
from training.networks.features import POINTS_UNIT, list_options, representatives

RULES = [None, "peek_bottom", "optional_capture", "thai", "red_fives"]


@pytest.fixture
def critic():
    torch.manual_seed(0)
    return Critic(32)


def about_to_flip(players, rules):
    games = random_positions(players, rules, size=23)
    for game, action in zip(games, baseline("random", 1).act(*observed(games)), strict=True):
        decide(game, action)
    return games[games["phase"] == FLIP]


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("players", [2, 3, 4])
def test_luck_averages_to_zero_over_the_cards_that_could_be_flipped(critic, players, rules):
    games = about_to_flip(players, rules)
    for row, game in enumerate(games):
        cards = cards_in(stock(game) & ~peeked(game, players - 1))
        worlds = games[[row] * len(cards)]
        for world, card in zip(worlds, cards, strict=True):
            put_on_top(world, card)
        luck = critic.flip_luck(worlds, all_rows(worlds))
        np.testing.assert_allclose(luck.mean(axis=0), 0, atol=1e-3)
        np.testing.assert_allclose(luck.sum(axis=1), 0, atol=1e-3)
        assert len(cards) < 5 or np.abs(luck).max() > 0.01


def test_the_order_below_the_top_card_changes_nothing(critic):
    games = about_to_flip(2, None)
    shuffled = games.copy()
    for game in shuffled:
        np.random.default_rng(0).shuffle(game["deck"][STOCK_START + game["turn"] + 1 :])
    rows = all_rows(games)
    np.testing.assert_array_equal(critic.flip_luck(games, rows), critic.flip_luck(shuffled, rows))


def test_with_zero_weights_an_option_is_worth_the_margin_after_it(critic):
    for weight in critic.parameters():
        torch.nn.init.zeros_(weight)
    games = random_positions(3)
    options = list_options(representatives(*observed(games)))
    unweighted, undecided = np.zeros(options.shape, np.float32), np.full(len(games), -1)
    found = critic.evaluate_step(games, options, unweighted, undecided).values
    values = found["options"] * games["total"][:, None] / POINTS_UNIT
    checked = 0
    for row, option in np.argwhere(options >= 0):
        after = games[[row]]
        decide(after[0], int(options[row, option]))
        if after["pending"][0] < 0:
            scores = after["scores"][0, :3]
            expected = scores[games["seat"][row]] - scores.mean()
            assert values[row, option] == pytest.approx(expected, abs=1e-3)
            checked += 1
    assert checked > 100


def test_luck_needs_a_flip():
    games = random_positions()
    with pytest.raises(ValueError, match="about to flip"):
        released_critic(2).flip_luck(games, all_rows(games))
