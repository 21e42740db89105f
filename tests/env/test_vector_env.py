"""The native vector env, against Gymnasium's own over the single env."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from ten_chinese_env import BatchEnv, baseline, views

ID = "ten_chinese_env:ChineseTen-v0"


class Lowest:
    def __init__(self):
        self.batches = []

    def act(self, observations, action_masks):
        self.batches.append(len(action_masks))
        return action_masks.argmax(axis=1)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for name in theirs:
            assert_same(ours[name], theirs[name])
    elif isinstance(theirs, tuple) or getattr(theirs, "dtype", None) == np.object_:
        for our, their in zip(ours, theirs, strict=True):
            assert_same(our, their)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def lowest(envs):
    return envs.unwrapped.action_masks().argmax(axis=1)


@pytest.mark.filterwarnings("ignore:.*illegal action")
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_players": 3, "flat": True, "dense": True, "opponent": "random"},
        {"num_players": 4, "seat": 3, "reward": "win", "opponent": ["greedy", Lowest(), Lowest()]},
    ],
)
def test_it_plays_exactly_as_sync_vector_env(mode, options):
    native = gymnasium.make_vec(ID, 5, autoreset_mode=mode, **options)
    sync = gymnasium.make_vec(ID, 5, "sync", {"autoreset_mode": mode}, **options)
    assert not isinstance(native, gymnasium.vector.SyncVectorEnv)
    assert native.autoreset_mode == native.metadata["autoreset_mode"] == mode
    assert (native.observation_space, native.action_space) == (
        sync.observation_space,
        sync.action_space,
    )
    seeds, generator, ended = [7, 1, 9, 3, 4], np.random.default_rng(0), 0
    assert_same(native.reset(seed=seeds), sync.reset(seed=seeds))
    for _ in range(60):
        noise = generator.random((5, 52))
        actions = (noise * np.where(native.action_masks(), 1, generator.random() < 0.03)).argmax(1)
        step = native.step(actions)
        assert_same(step, sync.step(actions))
        assert step[0] in native.observation_space
        ended += step[2].sum()
        if mode == AutoresetMode.DISABLED and step[2].any():
            again = [envs.reset(options={"reset_mask": step[2]})[0] for envs in (native, sync)]
            assert_same(*again)
    assert ended > 15


def test_one_seed_deals_as_batch_env_does_and_neighbouring_seeds_share_nothing():
    envs, hands = gymnasium.make_vec(ID, 64, seat=0, flat=True), set()
    for seed in range(3):
        observations, _ = envs.reset(seed=seed)
        np.testing.assert_array_equal(observations, BatchEnv(64, seed=seed).reset().observation)
        hands |= {row.tobytes() for row in views(observations)["hand"]}
    assert len(hands) == 3 * 64


def test_an_opponent_is_asked_in_batches():
    opponent = Lowest()
    envs = gymnasium.make_vec(ID, 100, opponent=opponent, seat=0, capture="best")
    envs.reset(seed=0)
    envs.step(lowest(envs))
    assert opponent.batches == [100]


def test_games_in_progress_keep_their_opponent_and_old_ones_are_let_go():
    old, new = Lowest(), Lowest()
    envs = gymnasium.make_vec(ID, 4, opponent=old, seat=0, capture="best")
    envs.reset(seed=0)
    envs.set_opponent(new)
    envs.reset(options={"reset_mask": np.array([True, False, False, False])})
    envs.step(lowest(envs))
    assert (old.batches, new.batches) == ([3], [1])
    for _ in range(20):
        envs.reset()
        envs.set_opponent(Lowest())
    assert len(envs._seats._pool.agents) == 2


def test_next_step_ignores_the_action_and_shows_a_mask_that_agents_can_take():
    envs = RecordEpisodeStatistics(gymnasium.make_vec(ID, 8, capture="best", on_illegal="raise"))
    observations, _ = envs.reset(seed=0)
    greedy = baseline("greedy", seed=0)
    for _ in range(12):
        actions = greedy.act(observations["observation"], observations["action_mask"])
        observations, _, over, _, infos = envs.step(actions)
    assert over.all()
    own = infos["scores"][np.arange(8), infos["seat"]]
    np.testing.assert_allclose(infos["episode"]["r"], (own - 105) / 105)
    greedy.act(observations["observation"], observations["action_mask"])
    observations, rewards, over, _, _ = envs.step(np.full(8, -5))
    assert not rewards.any()
    assert not over.any()
    assert (observations["action_mask"].sum(axis=1) == 12).all()


def test_one_illegal_action_refuses_the_whole_step():
    envs, twin = (gymnasium.make_vec(ID, 4, on_illegal="raise") for _ in range(2))
    envs.reset(seed=0)
    twin.reset(seed=0)
    actions = lowest(envs)
    with pytest.raises(ValueError, match="row 2: illegal action 99"):
        envs.step(np.where(np.arange(4) == 2, 99, actions))
    for wrong in (actions[:3], actions.astype(float)):
        with pytest.raises(ValueError, match="actions must"):
            envs.step(wrong)
    assert_same(envs.step(actions), twin.step(actions))


def test_misuse_is_named():
    with pytest.raises(ValueError, match="autoreset_mode must be"):
        gymnasium.make_vec(ID, 2, autoreset_mode="never")
    envs = gymnasium.make_vec(ID, 2, autoreset_mode="Disabled", capture="best")
    with pytest.raises(RuntimeError, match="call reset"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(ValueError, match="reset_mask must be"):
        envs.reset(options={"reset_mask": np.array([0, 1])})
    with pytest.raises(ValueError, match="seeds needs 2"):
        envs.reset(seed=[1])
    with pytest.raises(ValueError, match="options must be"):
        envs.reset(options=["deal"])
    envs.reset(seed=0)
    for _ in range(12):
        envs.step(lowest(envs))
    with pytest.raises(RuntimeError, match="row 0 is over"):
        envs.step(lowest(envs))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_alike_and_arrays_are_fresh(clone):
    envs = gymnasium.make_vec(ID, 3, opponent=["random", "greedy"], dense=True)
    envs.reset(seed=1)
    twin = clone(envs)
    steps = [envs.step(lowest(envs)) for _ in range(30)]
    for step in steps:
        assert_same(step, twin.step(lowest(twin)))
