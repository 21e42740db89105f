"""The compiled encoder is held to the torch one, which is the definition."""

import numpy as np
import pytest
import torch

from ten_chinese_env import Rules, views
from ten_chinese_env.core import OVER, all_rows, deal_numbered, observe_rows, step_rows
from ten_chinese_env.observation import compact, vector_space
from ten_chinese_env.table import Table
from training.networks import encoder, features

ALL_HOUSE_RULES = Rules(
    card_values={"AS": 100, "5C": -7, "KD": 0},
    optional_capture=True,
    peek_bottom=True,
    red_fives_bonus=15,
    any_four_to_dealer=True,
)


def whole_deals(players, rules):
    """Every position of some random deals, and of the few that open with a triple."""
    games, generator = Table(players, rules).new_games(2000), np.random.default_rng(0)
    rows, seen = all_rows(games), []
    deal_numbered(games, rows, 0, rows)
    rows = rows[(rows < 20) | (views(observe_rows(games, rows)[0])["triple"] > 0)]
    while len(rows):
        observations, masks = observe_rows(games, rows)
        seen.append(observations)
        live = masks.any(1)
        rows = rows[live]
        step_rows(games, rows, (masks * generator.uniform(1, 2, masks.shape)).argmax(1)[live])
    return np.concatenate(seen)


def assert_encoders_agree(observations, tolerance=1e-5):
    defined = encoder.encode(torch.from_numpy(observations))
    for fast, exact in zip(features.encode(compact(observations)), defined, strict=True):
        torch.testing.assert_close(torch.from_numpy(fast), exact, rtol=1e-5, atol=tolerance)
    return defined[0]


@pytest.mark.parametrize("players", [2, 3, 4])
def test_they_agree_on_real_positions(players):
    rule_sets = [*Rules.presets().values(), ALL_HOUSE_RULES]
    observations = np.concatenate([whole_deals(players, rules) for rules in rule_sets])
    seen = views(observations)
    assert len(set(seen["phase"])) == 4 and OVER in seen["phase"]
    assert seen["triple"].any() and seen["peeked"].any()
    tokens = assert_encoders_agree(observations)
    unused = int((tokens.flatten(0, 1) == 0).all(0).sum())
    assert unused == (6 if players == 2 else 1)  # those of other player counts


def test_they_agree_on_a_negative_bonus_and_cards_outside_the_deck():
    observations = whole_deals(2, ALL_HOUSE_RULES)
    seen = views(observations)
    seen["red_fives_bonus"][:] = -20
    for name in ("hand", "layout", "unseen", "pending", "peeked", "piles", "values"):
        seen[name][:, 4:16] = 0
    assert_encoders_agree(observations)


def test_they_agree_on_numbers_that_no_game_gives():
    space, generator = vector_space(Rules.load("taiwan")), np.random.default_rng(0)
    space.seed(0)
    assert_encoders_agree(np.stack([space.low, space.high, 0 * space.low]))
    assert_encoders_agree(np.stack([space.sample() for _ in range(200)]), 1e-4)
    assert_encoders_agree(generator.normal(0, 3, (200, *space.shape)), 1e-4)
    # Features reach a million here, so float32 leaves their differences a few digits short.
    assert_encoders_agree(generator.uniform(-1e6, 1e6, (200, *space.shape)).astype(np.float32), 0.5)
    huge = torch.tensor([[1e30], [-1e30]]).expand(2, *space.shape)
    assert all(each.isfinite().all() for each in encoder.encode(huge))
