"""What PettingZoo, and the frameworks on top of it, expect of the AEC env."""

import copy
import pickle
import random

import numpy as np
import pytest
from pettingzoo.test import api_test, seed_test

import ten_chinese_env
from ten_chinese_env import Rules
from tests.env.scenarios import REWARDS, Scenario, deal_with, expected_state, listed_views
from tests.reference import INDEX


def snapshot(env):
    bookkeeping = [env.agents, env.rewards, env._cumulative_rewards, env.terminations, env.infos]
    arrays = [env.state().tobytes(), env.history().tobytes()]
    return copy.deepcopy([*arrays, *bookkeeping, env.agent_selection])


def first_legal(env):
    seen, _, over, _, _ = env.last()
    return None if over else int(seen["action_mask"].argmax())


def finish(env):
    """What each agent is shown from here to the end, and then of the next deal."""
    trace = []
    for _ in env.agent_iter():
        trace.append(snapshot(env))
        env.step(first_legal(env))
    env.reset()
    return [*trace, snapshot(env)]


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice, such as against Dict observations
@pytest.mark.parametrize("capture", ["choose", "best"])
@pytest.mark.parametrize(("reward", "dense"), REWARDS)
@pytest.mark.parametrize("players", [2, 3, 4])
def test_pettingzoo_accepts_it(players, reward, dense, capture):
    def make():
        return ten_chinese_env.env(players, reward=reward, dense=dense, capture=capture)

    api_test(make(), num_cycles=40)
    seed_test(make, num_cycles=40)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("preset", Rules.presets())
def test_pettingzoo_accepts_every_preset(preset):
    api_test(ten_chinese_env.env(3, preset), num_cycles=40)


@pytest.mark.parametrize("seed", range(24))
def test_each_agent_collects_its_own_payoff_and_leaves_once_in_seat_order(seed):
    scenario = Scenario(seed)
    deal = scenario.deal()
    env, game = scenario.env(deal), scenario.reference(deal)
    collected, left = dict.fromkeys(env.agents, 0.0), []
    for agent in env.agent_iter():
        _, reward, terminated, truncated, info = env.last()
        assert (terminated, truncated, info) == (game.over, False, {})
        collected[agent] += reward
        if terminated:
            left.append(agent)
            env.step(None)
            continue
        assert reward == 0 or game.seat in game.acted
        game.act(card := scenario.random.choice(game.legal()))
        env.step(INDEX[card])
        final = list(env.rewards.values())
    payoffs = game.payoffs(scenario.options["reward"])
    assert left == env.possible_agents
    assert list(collected.values()) == pytest.approx(payoffs)
    assert scenario.options["dense"] or final == pytest.approx(payoffs)


def test_seats_alternate_strictly_when_captures_are_made_unasked():
    env = ten_chinese_env.env(3, capture="best")
    env.reset(seed=3)
    assert [trace[-1] for trace in finish(env)[:24]] == env.possible_agents * 8


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_taken_at_any_step_goes_on_alike_and_alone(clone):
    scenario = Scenario(0, capture="choose", optional_capture=True, reward="margin", dense=True)
    env, rest = scenario.env(), finish(scenario.env())
    for index, _ in enumerate(env.agent_iter()):
        assert finish(clone(env)) == rest[index:]
        assert snapshot(env) == rest[index]
        env.step(first_legal(env))
    assert index > 30


def test_arrays_are_fresh_and_of_the_promised_types():
    env = ten_chinese_env.env()
    env.reset(seed=0)
    before, seen = snapshot(env), env.observe("player_0")
    assert (seen["observation"].dtype, seen["action_mask"].dtype) == (np.float32, np.int8)
    assert (seen["observation"].shape, env.state().shape) == ((594,), (802,))
    for array in (*seen.values(), env.state(), env.history()):
        array[:] = 7
    env.scores[0] = 7
    assert snapshot(env) == before and env.scores == [0, 0]
    assert env.observe("player_0")["action_mask"].sum() == 12


def test_a_seed_fixes_a_sequence_of_different_deals():
    def deals(seed):
        env = ten_chinese_env.env()
        return [env.reset(seed=None if later else seed) or snapshot(env)[0] for later in range(5)]

    assert deals(1) == deals(1)
    assert len({*deals(1), *deals(2), *deals(None), *deals(None)}) == 20


def test_an_illegal_action_raises_and_changes_nothing_in_any_phase():
    for env, game in Scenario(0, capture="choose", reward="margin", dense=True).positions():
        before = snapshot(env)
        illegal = [index for card, index in INDEX.items() if card not in game.legal()]
        for action in [] if game.over else [*illegal, -1, -52, 52, 64, 2**63, -(10**30)]:
            with pytest.raises(ValueError, match="illegal action"):
                env.step(action)
        assert snapshot(env) == before
        assert listed_views(env.state()) == expected_state(game)


@pytest.mark.parametrize("on_illegal", ["raise", "forfeit"])
@pytest.mark.parametrize("action", [1.0, np.float32(3), "TH", None, True, [1], np.ones(2, int)])
def test_an_action_that_is_no_integer_is_an_error_and_never_a_forfeit(action, on_illegal):
    env = Scenario(0, on_illegal=on_illegal).env()
    before = snapshot(env)
    with pytest.raises(ValueError, match="integer"):
        env.step(action)
    assert snapshot(env) == before


@pytest.mark.parametrize("kind", [np.uint8, np.int32, np.uint64, np.array])
def test_numpy_integers_are_actions(kind):
    env, plain = Scenario(0).env(), Scenario(0).env()
    env.step(kind(first_legal(env)))
    plain.step(first_legal(plain))
    assert snapshot(env) == snapshot(plain)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_players": 5}, "num_players.*2 to 4.*5"),
        ({"num_players": 1}, "num_players"),
        ({"num_players": 2.0}, "num_players"),
        ({"num_players": True}, "num_players"),
        ({"reward": "score"}, "reward.*margin"),
        ({"reward": "win", "dense": True}, "dense"),
        ({"dense": "yes"}, "dense"),
        ({"capture": "first"}, "capture"),
        ({"on_illegal": None}, "on_illegal"),
        ({"rules": "optional_capture", "capture": "best"}, "optional_capture.*best"),
        ({"rules": "thia"}, "did you mean 'thai'"),
        ({"rules": 3}, "rules must be"),
    ],
)
@pytest.mark.parametrize("make", [ten_chinese_env.env, ten_chinese_env.BatchEnv])
def test_a_bad_option_is_named(make, options, cause):
    with pytest.raises(ValueError, match=cause):
        make(**options)


def test_calls_out_of_order_are_named():
    env = ten_chinese_env.env(render_mode="ansi")
    calls = [lambda: env.step(0), lambda: env.observe("player_0"), env.last, env.agent_iter]
    for call in (*calls, env.state, env.history, env.render):
        with pytest.raises(RuntimeError, match="reset"):
            call()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="unknown agent 'player_2'"):
        env.observe("player_2")
    with pytest.raises(RuntimeError, match="step"):
        list(env.agent_iter(100))
    while not env.last()[2]:
        env.step(first_legal(env))
    with pytest.raises(ValueError, match="None"):
        env.step(0)
    env.step(None)
    env.step(None)
    for call in (lambda: env.step(None), env.last):
        with pytest.raises(RuntimeError, match="reset"):
            call()


def test_a_refused_reset_leaves_the_game_and_the_deals_to_come():
    env, plain = Scenario(1).env(), Scenario(1).env()
    deal = deal_with(random.Random(0), len(env.agents))
    deal["stock"][0] = deal["layout"][0]
    with pytest.raises(ValueError, match=f"{deal['layout'][0]} is repeated"):
        env.reset(seed=5, options={"deal": deal})
    for seed in (-1, 1.5, "1"):
        with pytest.raises(ValueError, match="seed"):
            env.reset(seed=seed)
    with pytest.raises(ValueError, match="options"):
        env.reset(options=["deal"])
    assert finish(env) == finish(plain)


def test_the_text_shows_every_card_the_scores_and_the_last_plays():
    deal = deal_with(
        random.Random(0), hands=[["AH"]], layout=["9D", "TH", "2C", "3S"], stock=["KC"]
    )
    env = ten_chinese_env.env(render_mode="ansi")
    env.reset(options={"deal": deal})
    env.step(INDEX["AH"])
    text = env.render()
    for words in ("Turn 2 of 24", "stock 23", "plays A♥ and takes 9♦ (+30)", "K♣, which stays"):
        assert words in text
    assert "Layout: 2♣ 3♠ 10♥ K♣\n" in text and "30 points" in text and "pile: A♥ 9♦" in text
    symbols = str.maketrans({"T": "10", "C": "♣", "D": "♦", "H": "♥", "S": "♠"})
    assert " ".join(sorted(deal["hands"][1], key=INDEX.get)).translate(symbols) in text
    assert not any(card.translate(symbols) in text for card in deal["stock"][1:])
