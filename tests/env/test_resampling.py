"""Worlds drawn from one seat's observation."""

import contextlib
import copy

import numpy as np
import pytest
from scipy import stats

import ten_chinese_env
from ten_chinese_env import Match, Rules, resample, views
from ten_chinese_env.core import arrays
from ten_chinese_env.worlds import draw_worlds
from tests import reference

HOUSE = Rules(optional_capture=True, peek_bottom=True, red_fives_bonus=10, any_four_to_dealer=True)
TABLES = [(2, None, "choose"), (3, HOUSE, "choose"), (4, "thai", "best"), (2, HOUSE, "choose")]


def positions(env, seed=0):
    """Yield at each decision of a randomly played deal."""
    generator = np.random.default_rng(seed)
    while not env.terminations[env.agent_selection]:
        yield
        env.step(generator.choice(np.flatnonzero(env.last()[0]["action_mask"])))


def midgame(steps=9, *arguments, **options):
    env = ten_chinese_env.env(*arguments, **options)
    env.reset(seed=1)
    for _ in range(steps):
        env.step(env.last()[0]["action_mask"].argmax())
    return env


def assert_worlds_agree(env):
    for _ in positions(env):
        for seed, agent in enumerate(env.agents):
            seen = env.observe(agent)
            bare, whole = resample(seen, seed=seed), resample(seen, env.history(), seed=seed)
            for world in (bare, whole):
                np.testing.assert_equal(world.observe(agent), seen)
                assert (world.agent_selection, world.scores) == (env.agent_selection, env.scores)
            np.testing.assert_array_equal(whole.history(), env.history())
            np.testing.assert_array_equal(whole.state(), bare.state())


@pytest.mark.parametrize(("players", "rules", "capture"), TABLES)
def test_worlds_keep_every_seats_observation_at_every_step(players, rules, capture):
    assert_worlds_agree(midgame(0, players, rules, capture=capture))


@pytest.mark.parametrize("layout", ["KC KD KH 2C", "5C 5D 5H 5S", "3C 3D 3H 3S"])
def test_worlds_follow_an_opening_three_or_four(layout):
    rest = [card for card in reference.DECK if card not in layout.split()]
    rest = np.random.default_rng(0).permutation(rest).tolist()
    env = ten_chinese_env.env(2, HOUSE)
    env.reset(options={"deal": reference.deal_from(rest[:24] + layout.split() + rest[24:], 2)})
    assert_worlds_agree(env)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("players", "rules", "capture"), TABLES)
def test_a_world_plays_on_as_a_real_deal_and_pays_for_all_of_it(players, rules, capture, dense):
    env = midgame(0, players, rules, capture=capture)
    par = Rules.load(rules).par(players)
    for seed, _ in enumerate(positions(env)):
        seen = env.last()[0]
        bare = resample(seen, seed=seed, dense=dense)
        whole = resample(seen, env.history(), seed=seed, dense=dense)
        totals = dict.fromkeys(env.agents, 0.0)
        for agent in bare.agent_iter():
            seen, reward, over, _, _ = bare.last()
            np.testing.assert_array_equal(seen["observation"], whole.observe(agent)["observation"])
            totals[agent] += reward
            for world in (bare, whole):
                world.step(None if over else seen["action_mask"].argmax())
        margins = (bare.scores - np.mean(bare.scores)) / par
        assert list(totals.values()) == pytest.approx(margins)


@pytest.mark.parametrize("with_history", [False, True])
def test_each_unseen_card_is_equally_likely_in_each_hidden_place(with_history):
    env, count = midgame(9, 3), 6000
    seen = env.last()[0]["observation"]
    histories = np.repeat(env.history()[None], count, 0) if with_history else None
    worlds = views(arrays.states(draw_worlds(np.repeat(seen[None], count, 0), histories, key=1)))
    unseen = views(seen)["unseen"] == 1
    hands, stock = worlds["other_hands"][:, :2, unseen], worlds["stock"][:, unseen]
    slots = (stock[:, None] == np.arange(1, stock.max() + 1)[:, None]).astype(int)
    found = np.concatenate([hands, slots], axis=1).sum(axis=0)  # [places, cards]
    assert (found.sum(axis=0) == count).all()
    assert stats.chi2_contingency(found).pvalue > 1e-3


def test_a_seed_fixes_the_world_and_a_generator_goes_on():
    env = midgame()
    seen, generator = env.last()[0], np.random.default_rng(0)
    np.testing.assert_equal(resample(seen, seed=3).state(), resample(seen, seed=3).state())
    worlds = [resample(seen, seed=seed) for seed in (3, 4, None, None, generator, generator)]
    assert len({each.state().tobytes() for each in [env, *worlds]}) == 7


def test_a_world_copies_and_deals_again_under_its_rules():
    env = midgame(9, 3, "thai")
    world = copy.deepcopy(resample(env.last()[0]["observation"].astype(np.int16), seed=0))
    for each in (env, world):
        each.reset(seed=8)
    np.testing.assert_array_equal(world.state(), env.state())


def test_of_a_match_the_world_is_the_current_deal():
    env = midgame(45, match=Match(3))
    seen = views(env.last()[0])
    world = views(resample(env.last()[0], env.history(), seed=0).last()[0])
    assert (seen["deals_left"], world["deals_left"]) == (2, 0)
    np.testing.assert_array_equal(world["hand"], seen["hand"])


def test_bad_input_is_named():
    env = midgame()
    seen, history = env.last()[0]["observation"], env.history()
    cases = [
        ((seen[None],), "one observation"),
        (({"obs": seen},), "one observation"),
        ((seen / 2,), "rescaled"),
        ((seen, history[:5]), "histories must be"),
        ((seen, midgame(8).history()), "does not lead"),
        ((seen, history.astype(int) + 256), "does not lead"),
    ]
    for _ in positions(env):
        pass
    for arguments, message in [*cases, ((env.last()[0],), "is over")]:
        with pytest.raises(ValueError, match=message):
            resample(*arguments)


def test_damaged_input_is_refused_or_gives_a_playable_world():
    env, generator, played = midgame(11, 3, HOUSE), np.random.default_rng(0), 0
    for trial in range(600):
        seen, history = env.last()[0]["observation"], env.history()
        damaged = seen if trial % 3 else history.reshape(-1)
        damaged[generator.integers(len(damaged))] = generator.choice([-128, -1, 0, 1, 2, 51, 127])
        world = None
        with contextlib.suppress(ValueError):
            world = resample(seen, history if trial % 3 < 2 else None, seed=trial)
        if world is not None:
            assert sum(1 for _ in positions(world)) > 12
            played += 1
    assert 0 < played < 600
