"""`random` and `greedy` are exactly as defined: published figures are measured against them."""

import numpy as np
import pytest
from scipy import stats

from ten_chinese_env import BatchEnv, baseline, views
from ten_chinese_env.core import arrays, fields, worlds
from ten_chinese_env.table import Table
from tests.env.scenarios import Scenario, named, random_actions
from tests.reference import DECK


def test_greedy_and_random_weigh_exactly_the_actions_of_their_definitions():
    for seed in range(200):
        rows = [
            (*env.last()[0].values(), game.greedy(), game.legal())
            for env, game in Scenario(seed).positions()
            if not game.over
        ]
        observations, masks, best, legal = zip(*rows, strict=True)
        for name, allowed in (("greedy", best), ("random", legal)):
            agent, inputs = baseline(name, seed), (np.array(observations), np.array(masks))
            odds = agent.probabilities(*inputs)
            for row, action, cards in zip(odds, agent.act(*inputs), allowed, strict=True):
                assert named(row) == set(cards) and DECK[action] in cards, seed
                assert row.max() == 1 / len(cards)


@pytest.mark.parametrize("name", ["random", "greedy"])
def test_ties_are_broken_uniformly_and_by_the_seed(name):
    step = BatchEnv(64, seed=0).reset()
    odds = baseline(name).probabilities(*step[:2])
    row = (odds > 0).sum(axis=1).argmax()
    inputs = [np.repeat(array[row : row + 1], 4000, axis=0) for array in step[:2]]
    agent = baseline(name, 0)
    actions = agent.act(*inputs)
    counts = np.bincount(actions, minlength=52)[odds[row] > 0]
    assert len(counts) > 2 and counts.sum() == 4000 and stats.chisquare(counts).pvalue > 0.001
    assert np.array_equal(actions, baseline(name, 0).act(*inputs))
    assert not np.array_equal(actions, baseline(name, 1).act(*inputs))
    assert not np.array_equal(actions, agent.act(*inputs))


def margins(players, names, deals=24_576):
    """Each seat's margin on the same deals every time, with `names[seat]` in that seat."""
    batch = BatchEnv(1024, players, seed=11, capture="best")
    agents = [baseline(name, seat) for seat, name in enumerate(names)]
    step, found = batch.reset(), []
    for turn in range(24 * deals // 1024):
        step = batch.step(agents[turn % players].act(step.observation, step.action_mask))
        if step.done.all():
            found.append(step.scores - step.scores.mean(axis=1, keepdims=True))
    return np.concatenate(found)


def agrees(samples, figure, its_interval):
    interval = 1.96 * samples.std() / len(samples) ** 0.5
    return interval < 0.4 and abs(samples.mean() - figure) < interval + its_interval


@pytest.mark.parametrize(("players", "figure"), [(2, 23.9), (3, 21.3), (4, 17.9)])
def test_greedy_beats_random_by_the_known_margin(players, figure):
    lineups = [["greedy" if s == seat else "random" for s in range(players)] for seat in range(4)]
    by_seat = [margins(players, lineups[seat], 12_288)[:, seat] for seat in range(players)]
    assert agrees(np.mean(by_seat, axis=0), figure, 0.1)


@pytest.mark.parametrize(("players", "figure"), [(2, -3.2), (3, -4.8), (4, -6.1)])
def test_the_first_seat_loses_the_known_margin_among_greedy_players(players, figure):
    assert agrees(margins(players, ["greedy"] * players)[:, 0], figure, 0.1)


@pytest.mark.parametrize("name", ["random", "greedy"])
def test_bad_batches_are_named(name):
    agent, (observations, masks, *_) = baseline(name), BatchEnv(3, seed=0).reset()
    for inputs, cause in [
        ((observations[0], masks[0]), "shape"),
        ((observations[:, :-1], masks), "shape"),
        ((observations.astype(str), masks), "numbers"),
        ((observations, masks[:2]), "action_masks"),
        ((observations, masks * [[1], [0], [1]]), "row 1 has no legal action"),
    ]:
        with pytest.raises(ValueError, match=cause):
            agent.act(*inputs)
    assert agent.act(observations[:0], masks[:0]).shape == (0,)


@pytest.mark.parametrize("scale", [0.01, 2, -1, np.nan])
def test_greedy_refuses_a_rescaled_observation(scale):
    observations, masks, *_ = BatchEnv(3, seed=0).reset()
    with pytest.raises(ValueError, match="row 0 is not an observation"):
        baseline("greedy").act(observations * np.float32(scale), masks)


@pytest.mark.parametrize("name", ["greedy", "search:2"])
def test_a_corrupted_observation_is_refused_or_answered_within_the_mask(name):
    generator, agent, refused = np.random.default_rng(0), baseline(name, 0), 0
    numbers = [0, 1, 2, 3, 4, 5, 13, 23, 24, -1, 127, -32768, 32767, 0.5, 1e30, np.inf, np.nan]
    for seed in range(12):
        batch = Scenario(seed).batch(1)
        step = batch.reset()
        for _ in range(150):
            step = batch.step(random_actions(step.action_mask, generator))
            row, mask = step.observation.astype(np.float32), step.action_mask.copy()
            for field in generator.choice(len(fields.OBSERVATION_FIELDS), 2):
                start, end, *_ = list(fields.OBSERVATION_FIELDS.values())[field]
                row[0, generator.integers(start, end)] = generator.choice(numbers)
            mask[0, generator.integers(52)] |= generator.random() < 0.2
            try:
                assert mask[0, agent.act(row, mask)[0]]
            except ValueError:
                refused += 1
    assert 300 < refused < 1700


def test_a_world_rebuilt_during_a_choice_goes_on_like_the_true_one():
    table, generator = Table(3, "optional_capture"), np.random.default_rng(0)
    true, rebuilt, rows = table.new_games(1), table.new_games(1), np.zeros(1, np.int64)
    arrays.deal_numbered(true, rows, 0, rows)
    choices = 0
    while true["turn"] < 24:
        observation, mask = arrays.observe_rows(true, rows)
        action = random_actions(mask, generator)
        assert worlds.rebuild(observation[0], rebuilt[0])
        rebuilt["deck"], rebuilt["hands"] = true["deck"], true["hands"]
        for games in (true, rebuilt):
            assert arrays.step_rows(games, rows, action) == -1
        assert np.array_equal(arrays.states(true), arrays.states(rebuilt))
        choices += views(observation)["phase"][0] == 1
    assert choices > 3
