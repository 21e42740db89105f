import copy
import pickle
import random

import numpy as np
import pytest

import ten_chinese_env
from ten_chinese_env import BatchEnv
from tests.env.scenarios import Scenario, deal_with, random_actions


def run(batch, step, steps, seed=0):
    """The last step of some random play, and all that was shown on the way."""
    generator, trace = np.random.default_rng(seed), [step.observation.tobytes()]
    for _ in range(steps):
        step = batch.step(random_actions(step.action_mask, generator))
        trace.append(b"".join(array.tobytes() for array in (*step, batch.history())))
    return step, trace


@pytest.fixture
def midway():
    batch = BatchEnv(5, 3, seed=0, dense=True)
    return batch, run(batch, batch.reset(), 10)[0]


def test_shapes_and_types_and_reused_buffers():
    batch = BatchEnv(6, 3, seed=0)
    first = batch.reset()
    assert [(array.shape, array.dtype.name) for array in first] == [
        ((6, 594), "int16"),
        ((6, 52), "int8"),
        ((6,), "int64"),
        ((6, 3), "float32"),
        ((6,), "bool"),
        ((6, 3), "int32"),
    ]
    assert (batch.state().shape, batch.history().shape) == ((6, 802), (6, 48, 6))
    assert np.shares_memory(run(batch, first, 1)[0].observation, first.observation)


def test_row_0_plays_the_aec_envs_deals_with_the_same_numbers_whatever_the_size():
    env, small, large = ten_chinese_env.env(3), BatchEnv(1, 3, seed=4), BatchEnv(9, 3, seed=4)
    env.reset(seed=4)
    steps = small.reset(), large.reset()
    for _ in range(100):
        for step in steps:
            assert np.array_equal(step.observation[0], env.last()[0]["observation"])
        env.step(steps[0].action_mask[0].argmax())
        steps = [
            b.step(s.action_mask.argmax(1)) for b, s in zip((small, large), steps, strict=True)
        ]
        if steps[0].done[0]:
            env.reset()


def test_scribbling_on_a_step_does_not_reach_the_games(midway):
    batch, step = midway
    twin, actions = copy.deepcopy(batch), step.action_mask.argmax(axis=1)
    for array in step:
        array[:] = 1
    assert run(batch, batch.step(actions), 40)[1] == run(twin, twin.step(actions), 40)[1]


@pytest.mark.parametrize("action", [None, -1, 52, 2**62])
def test_one_illegal_action_refuses_the_step_names_its_row_and_changes_nothing(midway, action):
    batch, step = midway
    twin, twin_step = pickle.loads(pickle.dumps(midway))
    actions = step.action_mask.argmax(axis=1)
    actions[3] = step.action_mask[3].argmin() if action is None else action
    with pytest.raises(ValueError, match="row 3: illegal action"):
        batch.step(actions)
    assert run(batch, step, 40)[1] == run(twin, twin_step, 40)[1]


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        (np.zeros(4, int), r"shape \[5\]"),
        (np.zeros((5, 1), int), r"shape \[5\]"),
        (3, r"shape \[5\]"),
        (np.zeros(5), "integers"),
        (np.zeros(5, bool), "integers"),
        ([None] * 5, "integers"),
        (np.full(5, 2**64 - 1, np.uint64), "illegal"),
    ],
)
def test_bad_actions_are_named(midway, actions, cause):
    with pytest.raises(ValueError, match=cause):
        midway[0].step(actions)


def test_bad_sizes_deals_and_order_of_calls_are_named(midway):
    for size in (0, -1, 2.5, 10**12):
        with pytest.raises(ValueError, match="num_envs"):
            BatchEnv(size)
    fresh = BatchEnv(1)
    for call in (lambda: fresh.step([0]), fresh.state, fresh.history, fresh.save):
        with pytest.raises(RuntimeError, match="reset"):
            call()
    batch, before = midway[0], midway[0].state()
    deals = [deal_with(random.Random(row), 3) for row in range(5)]
    with pytest.raises(ValueError, match="list of 5"):
        batch.reset(deals=deals[:4])
    deals[2]["layout"].pop()
    with pytest.raises(ValueError, match=r"row 2: .*layout needs 4 cards"):
        batch.reset(deals=deals)
    assert np.array_equal(batch.state(), before)


@pytest.mark.parametrize("seed", range(16))
def test_saved_games_go_on_alike_in_another_env(seed, tmp_path):
    scenario = Scenario(seed)
    batch, other = scenario.batch(6, seed), scenario.batch(6, seed + 1)
    step, _ = run(batch, batch.reset(deals=[scenario.deal() for _ in range(6)]), 3 * seed)
    np.savez(tmp_path / "games.npz", **batch.save())
    with np.load(tmp_path / "games.npz") as saved:
        restored = other.restore(saved)
    assert run(other, restored, 80)[1] == run(batch, step, 80)[1]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("version", lambda array: array + 1, "newer"),
        ("key", lambda array: None, "key"),
        ("decks", lambda array: array[:-1], "decks"),
        ("decks", lambda array: array + 1, "every card once"),
        ("decks", lambda array: array.astype(float), "decks"),
        ("actions", lambda array: np.full_like(array, 99), "row 0.*legal"),
        ("next_deals", lambda array: array[:2], "next_deals"),
        ("options", lambda array: array[:-1], "saved with"),
    ],
)
def test_a_damaged_save_is_named_and_changes_nothing(midway, name, damage, cause):
    batch, step = midway
    twin, twin_step = copy.deepcopy(midway)
    saved = batch.save()
    with pytest.raises(ValueError, match=cause):
        batch.restore(saved | {name: damage(saved[name])})
    assert run(batch, step, 40)[1] == run(twin, twin_step, 40)[1]


def test_games_saved_under_other_rules_are_refused(midway):
    with pytest.raises(ValueError, match="peek_bottom"):
        BatchEnv(5, 3, rules="peek_bottom", dense=True).restore(midway[0].save())


def test_a_save_with_any_number_changed_is_refused_or_is_a_legal_game(midway):
    (batch, _), draw, refused = midway, random.Random(0), 0
    good = batch.save()
    for _ in range(300):
        saved = copy.deepcopy(good)
        array = saved[draw.choice(list(saved))].reshape(-1)
        array[draw.randrange(len(array))] = np.array(draw.randint(-128, 127)).astype(array.dtype)
        try:
            step = batch.restore(saved)
        except ValueError:
            refused += 1
        else:
            ten_chinese_env.baseline("greedy").act(*run(batch, step, 2)[0][:2])
    assert 100 < refused < 300


def test_views_share_memory_cover_the_vector_and_refuse_other_sizes(midway):
    state = midway[0].state()
    parts = ten_chinese_env.views(state)
    assert all(np.shares_memory(part, state) for part in parts.values())
    assert np.array_equal(np.hstack([part.reshape(5, -1) for part in parts.values()]), state)
    assert ten_chinese_env.views(state[None, :, :594])["played"].shape == (1, 5, 4, 13)
    with pytest.raises(ValueError, match=r"594.*802.*52"):
        ten_chinese_env.views(midway[1].action_mask)


@pytest.mark.parametrize("name", ["key", "next_deals", "decks", "actions"])
@pytest.mark.parametrize("number", [np.uint64(2**64 - 1), np.int64(-2), np.uint64(2**63)])
def test_a_saved_number_out_of_range_is_refused(name, number):
    batch = ten_chinese_env.BatchEnv(2, seed=0)
    batch.reset()
    saved = batch.save()
    with pytest.raises(ValueError, match="saved"):
        batch.restore(saved | {name: np.full(saved[name].shape, number)})
    np.testing.assert_equal(batch.save(), saved)
