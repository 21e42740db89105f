"""The Gymnasium view."""

import copy
import pickle
import warnings
from collections import Counter
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import ten_chinese_env
from ten_chinese_env import CARD_NAMES, views
from tests import reference

SEATS = [(players, seat) for players in (2, 3, 4) for seat in range(players)]
REWARDS = [{"reward": "margin"}, {"dense": True}, {"reward": "win"}, {"reward": "par"}]


def make(**options):
    return gymnasium.make("ten_chinese_env:ChineseTen-v0", **options).unwrapped


class Lowest:
    """Plays its lowest legal card, and notes the seats that it was asked for."""

    def __init__(self):
        self.seats = []

    def act(self, observations, action_masks):
        self.seats += views(observations)["seat"].astype(int).tolist()
        return action_masks.argmax(axis=1)


def finish(env):
    """Play the lowest legal card to the end, and return every step."""
    steps = [env.step(env.action_masks().argmax())]
    while not steps[-1][2]:
        steps.append(env.step(env.action_masks().argmax()))
    return steps


@pytest.mark.filterwarnings("ignore:illegal action")
@pytest.mark.parametrize(
    "options", [{}, {"flat": True, "num_players": 4}, {"opponent": ["random", "search:2"]}]
)
def test_gymnasium_check_env(options):
    check_env(make(**options), skip_render_check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:illegal action")
def test_gymnasium_check_env_in_every_render_mode():
    pytest.importorskip("pygame")
    check_env(make(render_mode="rgb_array"))


@pytest.mark.parametrize("reward", REWARDS, ids=str)
@pytest.mark.parametrize(("players", "seat"), SEATS)
def test_the_seat_sees_and_earns_what_it_does_in_the_aec_env(players, seat, reward):
    env = make(num_players=players, seat=seat, opponent=Lowest(), **reward)
    aec = ten_chinese_env.env(players, **reward)
    for seed in (5, None, None):
        observation, info = env.reset(seed=seed)
        aec.reset(seed=seed)
        ours = [(observation, 0.0, False, False, info), *finish(env)]
        theirs = []
        for agent in aec.agent_iter():
            seen, earned, over, _, _ = aec.last()
            if agent == f"player_{seat}":
                theirs.append((seen["observation"], earned, over))
            aec.step(None if over else seen["action_mask"].argmax())
        for step, (vector, earned, over) in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(step[0]["observation"], vector)
            assert step[1:4] == (pytest.approx(earned), over, False)
        assert ours[-1][4]["scores"].tolist() == env.scores == aec.scores


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("opponent", ["greedy", "random"])
@pytest.mark.parametrize(("players", "seat"), SEATS)
def test_the_return_is_the_seats_own_margin(players, seat, opponent, dense):
    env = make(num_players=players, seat=seat, opponent=opponent, dense=dense)
    par = {2: 105, 3: 80, 4: 70}[players]
    for seed in range(5):
        env.reset(seed=seed)
        total = sum(step[1] for step in finish(env))
        assert total == pytest.approx((env.scores[seat] - par) / par)


def test_the_compiled_greedy_opponent_is_greedy():
    env, generator = make(num_players=3, seat=1), np.random.default_rng(0)
    for _ in range(20):
        deal = reference.deal_from(generator.permutation(reference.DECK).tolist(), 3)
        env.reset(options={"deal": deal})
        finish(env)
        game, plays = reference.Game(deal), env.history()
        while not game.over:
            flipped = game.waiting is not None and game.waiting[1] == "stock"
            card = CARD_NAMES[plays[2 * game.turn + flipped, 1 if game.waiting is None else 3]]
            assert game.seat == 1 or card in game.greedy()
            game.act(card)


def test_the_compiled_random_opponent_is_uniform():
    env, firsts = make(seat=1, opponent="random"), Counter()
    env.reset(seed=0)
    for _ in range(1200):
        env.reset(options={"deal": reference.deal_from(reference.DECK, 2)})
        firsts[env.history()[0, 1]] += 1
    assert len(firsts) == 12
    assert all(65 < times < 135 for times in firsts.values())


@pytest.mark.parametrize("flat", [False, True])
def test_masks_agree_and_infos_keep_their_form(flat):
    env = make(flat=flat, num_players=3, rules="optional_capture")
    observation, info = env.reset(seed=2)
    form = {name: (type(value), np.shape(value)) for name, value in info.items()}
    over = False
    while not over:
        mask = env.action_masks()
        np.testing.assert_array_equal(mask, info["action_mask"])
        if not flat:
            np.testing.assert_array_equal(mask, observation["action_mask"])
            assert not np.shares_memory(observation["action_mask"], info["action_mask"])
        observation, _, over, _, info = env.step(mask.argmax())
        assert observation in env.observation_space
        assert {name: (type(value), np.shape(value)) for name, value in info.items()} == form
    assert info["action_mask"].all()


def test_seats_and_opponents_are_drawn_at_each_deal():
    pool = [Lowest(), Lowest()]
    env, drawn = make(opponent=pool), Counter()
    env.reset(seed=0)
    for _ in range(120):
        for member in pool:
            member.seats.clear()
        seat = env.reset()[1]["seat"]
        finish(env)
        (playing,) = [index for index, member in enumerate(pool) if member.seats]
        assert set(pool[playing].seats) == {1 - seat}
        drawn[seat, playing] += 1
    assert len(drawn) == 4
    assert min(drawn.values()) > 15


def test_a_new_opponent_waits_for_the_next_deal():
    old, new = Lowest(), Lowest()
    env = make(opponent=old, seat=0)
    env.reset(seed=0)
    env.set_opponent(new)
    finish(env)
    assert (len(old.seats) >= 12, new.seats) == (True, [])
    old.seats.clear()
    env.reset()
    finish(env)
    assert (old.seats, len(new.seats) >= 12) == ([], True)


def test_an_opponent_that_wants_history_gets_it():
    class Historian:
        wants_history = True

        def act(self, observations, action_masks, histories):
            self.plays = int((histories[0, :, 1] >= 0).sum())
            return action_masks.argmax(axis=1)

    env = make(opponent=(historian := Historian()), seat=0, capture="best")
    env.reset(seed=0)
    finish(env)
    assert historian.plays == 46


@pytest.mark.parametrize("dense", [False, True])
def test_an_illegal_action_forfeits_and_warns_once(dense):
    env = make(dense=dense)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for action in (None, 52, -1):
            env.reset(seed=1)
            total = sum(env.step(env.action_masks().argmax())[1] for _ in range(4))
            _, reward, over, _, info = env.step(action or env.action_masks().argmin())
            assert (total + reward, over, info["forfeited"]) == (pytest.approx(-1), True, True)
    assert len(caught) == 1
    assert "action mask" in str(caught[0].message)
    assert not env.reset()[1]["forfeited"]


def test_a_strict_env_refuses_and_changes_nothing():
    env, twin = make(on_illegal="raise"), make()
    env.reset(seed=1)
    twin.reset(seed=1)
    for action in (env.action_masks().argmin(), 52, 10**30, 1.0, None, True):
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    assert data_equivalence(finish(env), finish(twin), exact=True)


def test_calls_out_of_order_are_named():
    env = make()
    for call in (lambda: env.step(0), env.action_masks, env.history, env.render):
        with pytest.raises(RuntimeError, match="call reset"):
            call()
    env.reset(seed=0)
    finish(env)
    with pytest.raises(RuntimeError, match="episode is over"):
        env.step(0)


def test_a_failing_opponent_is_blamed_and_the_learner_never_plays_its_turn():
    class Cheat:
        def act(self, observations, action_masks):
            return action_masks.argmin(axis=1)

    env = make(opponent=Cheat(), seat=0, capture="best")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="opponent Cheat failed: illegal action"):
        finish(env)
    with pytest.raises(RuntimeError, match="call reset"):
        env.step(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opponent": "gredy"}, "did you mean 'greedy'"),
        (
            {"opponent": "pretrained", "num_players": 3},
            r"opponent=training.load_agent\('pretrained', num_players=3\)$",
        ),
        ({"opponent": [Path("mine")]}, r"load_agent\('mine', num_players=2\)$"),
        ({"opponent": []}, "empty"),
        ({"opponent": Lowest}, "an object with act"),
        ({"opponent": ["greedy", None]}, "an object with act"),
        ({"seat": 2}, "seat must be"),
        ({"flat": "yes"}, "flat must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_alike_and_apart(clone):
    env = make(num_players=3, opponent=["random", "search:2"], dense=True)
    env.reset(seed=3)
    env.step(env.action_masks().argmax())
    twin = clone(env)
    ours = finish(env), env.reset()
    assert data_equivalence(ours, (finish(twin), twin.reset()), exact=True)


def test_the_picture_hides_the_other_hands():
    env = make(seat=1, render_mode="ansi")
    env.reset(seed=0)
    assert env.render().count("11 hidden") == 1
