"""`red_fives_capture`, `redeal` and the small decks, against the second implementation."""

import collections
import json
import random

import gymnasium
import numpy as np
import pytest
from scipy import stats

import ten_chinese_env
from ten_chinese_env import BatchEnv, Rules, read_records, record_arrays, resample, views
from ten_chinese_env.display.transcript import transcript
from tests import reference
from tests.env.scenarios import (
    Scenario,
    deal_with,
    expected_history,
    expected_state,
    expected_views,
    listed_views,
    named,
    random_actions,
)
from tests.env.scripted import play_randomly
from tests.reference import DECK, INDEX

CAPTURE = {"red_fives_bonus": 0, "red_fives_capture": 20}
VARIANTS = {
    "red_fives_capture": CAPTURE,
    "redeal": {"redeal": True},
    "taiwan": CAPTURE | {"redeal": True, "peek_bottom": True},
    "tiny": {"ranks": "A9", "layout_size": 0, "num_players": 2},
    "small": {"ranks": "A95", "layout_size": 0, "num_players": 3},
    "medium": {"ranks": "A95K", "num_players": 2},
    "fives and kings": CAPTURE | {"ranks": "5QK", "redeal": True, "num_players": 4},
    "all but kings": {"ranks": "A23456789TJQ", "layout_size": 0},
}
variants = pytest.mark.parametrize("variant", VARIANTS.values(), ids=list(VARIANTS))


@variants
def test_every_view_reward_and_history_agrees(variant):
    for seed in range(6):
        scenario = Scenario(seed, **variant)
        for env, game in scenario.positions():
            if game.acted:
                assert list(env.rewards.values()) == pytest.approx(scenario.pay(game))
            assert set(env.terminations.values()) == {game.over}
            seen = env.observe(agent := f"player_{game.seat}")
            assert listed_views(seen) == expected_views(game, game.seat)
            assert named(seen["action_mask"]) == set(game.legal())
            assert env.observation_space(agent).contains(seen)
            assert env.history().tolist() == expected_history(game)
        assert listed_views(env.state()) == expected_state(game)


def test_a_red_five_is_paid_for_the_other_from_hand_or_stock_and_in_a_sweep():
    met = collections.Counter()
    for seed in range(400):
        scenario = Scenario(seed, **CAPTURE, ranks="5QK", num_players=2 + seed % 2 * 2)
        for env, game in scenario.positions():
            assert env.scores == game.scores(), seed
        for play in game.plays:
            if {play.card, *play.took} >= {"5D", "5H"}:
                met[play.source, len(play.took), play.card in ("5D", "5H")] += 1
    assert len(met) == 6, met  # from hand and stock: a capture, a red sweep and a black one


@variants
def test_a_batch_deals_whole_decks_and_is_saved_and_restored(variant):
    scenario, generator = Scenario(1, **variant), np.random.default_rng(0)
    batch, twin = scenario.batch(16), scenario.batch(16)
    step = batch.reset()
    for _ in range(30):
        restored = twin.restore(saved := batch.save())
        np.testing.assert_equal(restored[:3], step[:3])
        for deck in saved["decks"]:
            cards = [DECK[card] for card in deck if card >= 0]
            assert sorted(cards) == sorted(card for card in DECK if card[0] in scenario.rules.ranks)
            # The second implementation refuses a shuffle that should have been dealt again.
            scenario.reference(
                reference.deal_from(cards, scenario.players, scenario.rules.layout_size)
            )
        step = batch.step(actions := random_actions(step.action_mask, generator))
        np.testing.assert_equal(twin.step(actions), step)


@variants
def test_records_replay_and_become_arrays(variant, tmp_path):
    scenario, path = Scenario(2, **variant), tmp_path / "games.jsonl"
    env = scenario.env(deal := scenario.deal(), record=path)
    seen, _ = play_randomly(env)
    (record,) = read_records(path)
    assert (record.rules, record.deal, record.scores) == (scenario.rules, deal, env.scores)
    observations = [observation["observation"] for _, observation, _ in seen]
    np.testing.assert_equal(record_arrays(path)["observations"], observations)
    lines = list(transcript(record))
    assert (
        f"Turn 1 of {len(deal['stock'])}," in lines[0] and len(lines) == 2 * len(deal["stock"]) + 2
    )
    assert lines[1].startswith("  1. Seat 0 plays")


@variants
def test_resampling_and_the_baselines_read_the_rules_from_the_observation(variant):
    greedy, search = ten_chinese_env.baseline("greedy", 0), ten_chinese_env.baseline("search:2", 0)
    for env, game in Scenario(3, **variant).positions():
        if game.over:
            break
        seen = env.observe(env.agent_selection)
        world = resample(seen, env.history(), seed=0)
        np.testing.assert_equal(world.observe(env.agent_selection), seen)
        np.testing.assert_equal(world.history(), env.history())
        inputs = seen["observation"][None], seen["action_mask"][None]
        assert named(greedy.probabilities(*inputs)[0]) == set(game.greedy())
        assert DECK[search.act(*inputs)[0]] in game.legal()


def test_search_counts_the_payment():
    """Either five takes 5D, but 5H is paid for it, and only black fives are then left."""
    rules = Rules(ranks="5K", red_fives_capture=50, card_values={"5C": 5, "5S": 5})
    deal = {"hands": [["5H"], ["KC"]], "layout": ["5D", "5C", "KD", "KH"], "stock": ["5S", "KS"]}
    env = ten_chinese_env.env(2, rules)
    env.reset(options={"deal": deal})
    env.step(INDEX["5H"])
    seen = env.observe("player_0")
    values = ten_chinese_env.baseline("search:64", 0).values(
        seen["observation"][None], seen["action_mask"][None]
    )
    assert values[0, INDEX["5D"]] - values[0, INDEX["5C"]] == pytest.approx(50)


@pytest.mark.parametrize("preset", ["taiwan", "tiny", "small", "medium"])
def test_the_gymnasium_envs_play_a_preset(preset):
    envs = gymnasium.make_vec("ChineseTen-v0", 8, rules=preset, opponent=["greedy", "search:2"])
    (observations, _), ended = envs.reset(seed=0), 0
    for _ in range(20):
        assert envs.observation_space.contains(observations)
        observations, _, over, _, info = envs.step(observations["action_mask"].argmax(axis=1))
        assert (info["scores"][over].sum(axis=1) == 2 * Rules.load(preset).par(2)).all()
        ended += over.sum()
    assert ended >= 8


def test_redealing_leaves_the_other_layouts_equally_likely():
    batch = BatchEnv(20_000, seed=0, rules=Rules(ranks="A9K", redeal=True))
    layouts = collections.Counter(map(bytes, views(batch.reset().observation)["layout"]))
    # Of 495 layouts, 33 have three or four kings, and 2 have four aces or four nines.
    assert len(layouts) == 460 and stats.chisquare(list(layouts.values())).pvalue > 0.001


def test_a_deal_that_calls_for_a_redeal_is_refused_everywhere(tmp_path):
    deal = deal_with(random.Random(0), layout=["KC", "KD", "KH"], avoid="K")
    plain = ten_chinese_env.env(record=tmp_path / "games.jsonl")
    plain.reset(options={"deal": deal})
    play_randomly(plain)
    line = json.loads((tmp_path / "games.jsonl").read_text()) | {"rules": {"redeal": True}}
    (tmp_path / "games.jsonl").write_text(json.dumps(line))
    for attempt in (
        lambda: ten_chinese_env.env(rules="taiwan").reset(options={"deal": deal}),
        lambda: gymnasium.make("ChineseTen-v0", rules="taiwan").reset(options={"deal": deal}),
        lambda: BatchEnv(1, rules="taiwan").reset(deals=[deal]),
        lambda: list(read_records(tmp_path / "games.jsonl")),
    ):
        with pytest.raises(ValueError, match="calls for a redeal"):
            attempt()


def test_only_red_fives_capture_widens_the_observation_space():
    def lowest(rules):
        return views(
            ten_chinese_env.env(rules=rules).observation_space("player_0")["observation"].low
        )

    assert lowest("taiwan")["red_fives_bonus"] == -100
    assert lowest("red_fives")["red_fives_bonus"] == lowest("small")["red_fives_bonus"] == 0


def test_the_presets():
    assert Rules.load("taiwan") == Rules(peek_bottom=True, redeal=True, red_fives_capture=20)
    assert [Rules.load(name).par(2) for name in ("tiny", "small", "medium")] == [30, 35, 45]
    assert Rules.load("small").to_dict() == {"ranks": "A59", "layout_size": 0}
    assert "taiwan" in Rules.presets() and not {"tiny", "small", "medium"} & set(Rules.presets())
    for ranks in ("K95A", "a, 9, 5, k", ["A", 9, 5, "K"], "Ａ９５Ｋ"):
        assert str(Rules(ranks=ranks)) == "medium"
    assert eval(repr(Rules(ranks="10 J Q"))) == Rules(ranks="TJQ")


@pytest.mark.parametrize(
    ("players", "rules", "cause"),
    [
        (2, {"red_fives_capture": 10, "red_fives_bonus": 10}, "cannot go together"),
        (2, {"red_fives_capture": 101}, "red_fives_capture.*0 to 100"),
        (2, {"ranks": "A5"}, "has A but not 9"),
        (2, {"ranks": "A9A"}, "A is repeated"),
        (2, {"ranks": "19"}, "'1' is not a rank"),
        (2, {"ranks": ""}, "cannot be dealt"),
        (2, {"ranks": "5"}, "cannot be dealt: that makes 0 turns"),
        (2, {"layout_size": 0}, "cannot be dealt: that makes 26 turns"),
        (2, {"ranks": "A9", "layout_size": 2}, "0 or 4"),
        (3, "tiny", "cannot be dealt to 3 players"),
        (4, "medium", "cannot be dealt to 4 players"),
    ],
)
def test_rules_that_cannot_be_played_are_refused(players, rules, cause):
    with pytest.raises(ValueError, match=cause):
        ten_chinese_env.env(players, rules)


def test_a_card_from_outside_the_deck_is_named():
    deal = {"hands": ["AC AD", "AH AS"], "layout": [], "stock": "9C 9D 9H KS"}
    with pytest.raises(ValueError, match="has KS, but the deck's ranks are A9"):
        ten_chinese_env.env(rules="tiny").reset(options={"deal": deal})
