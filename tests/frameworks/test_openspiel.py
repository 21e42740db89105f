"""The OpenSpiel game, against OpenSpiel's own checks and the AEC env."""

import copy
import itertools
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ten_chinese_env
import training
from ten_chinese_env import CARD_NAMES, parse_cards, views
from tests import reference

pyspiel = pytest.importorskip("pyspiel")
openspiel = pytest.importorskip("ten_chinese_env.openspiel")
pytestmark = pytest.mark.slow

TABLES = [
    {"players": 2},
    {"players": 3, "rules": "peek_bottom", "reward": "win"},
    {"players": 4, "rules": "optional_capture", "reward": "par"},
    {"players": 2, "rules": "red_fives", "capture": "best"},
]
VARIANTS = [{"rules": "taiwan"}, {"rules": "tiny"}, {"rules": "medium", "players": 3}]


def load(**params):
    return pyspiel.load_game("chinese_ten", params)


def walk(game, seed=0):
    """Yield one state at every node of a random deal, the last included."""
    state, generator = game.new_initial_state(), np.random.default_rng(seed)
    while not state.is_terminal():
        yield state
        state.apply_action(generator.choice(state.legal_actions()))
    yield state


def knowledge(state, seat):
    return (
        state.information_state_string(seat),
        state.information_state_tensor(seat),
        state.observation_string(seat),
        state.observation_tensor(seat),
    )


def decision(game, move):
    return next(s for s in walk(game) if s.move_number() >= move and s.is_player_node())


@pytest.mark.parametrize("params", TABLES + VARIANTS, ids=str)
def test_random_sim_test(params):
    pyspiel.random_sim_test(load(**params), num_sims=3, serialize=True, verbose=False)


@pytest.mark.parametrize("params", TABLES, ids=str)
def test_it_plays_as_the_aec_env_does(params):
    options, generator = dict(params), np.random.default_rng(0)
    players, peek = options.pop("players"), options.get("rules") == "peek_bottom"
    for _ in range(5):
        deck = generator.permutation(reference.DECK).tolist()
        env, state = ten_chinese_env.env(players, **options), load(**params).new_initial_state()
        env.reset(options={"deal": reference.deal_from(deck, players)})
        for card in parse_cards(deck[:28] + deck[51:] * peek):
            state.apply_action(card)
        stock = parse_cards(deck[28:])
        while not state.is_terminal():
            if state.is_chance_node():
                possible = sorted(stock[:-1] if peek and len(stock) > 1 else stock)
                assert state.chance_outcomes() == [(card, 1 / len(possible)) for card in possible]
                state.apply_action(stock.pop(0))
                continue
            for seat, agent in enumerate(env.agents):
                seen = env.observe(agent)
                assert state.observation_tensor(seat) == seen["observation"].tolist()
                assert state.legal_actions(seat) == np.flatnonzero(seen["action_mask"]).tolist()
            env.step(action := generator.choice(state.legal_actions()))
            state.apply_action(action)
        assert state.returns() == list(env.rewards.values())


@pytest.mark.parametrize("params", TABLES + VARIANTS, ids=str)
def test_resampling_keeps_all_that_the_seat_knows_at_every_node(params):
    game, sampler = load(**params), pyspiel.UniformProbabilitySampler(0, 0.0, 1.0)
    for state in walk(game):
        for seat in range(game.num_players()):
            world = state.resample_from_infostate(seat, sampler)
            assert knowledge(world, seat) == knowledge(state, seat)
            assert world.current_player() == state.current_player()
            assert (len(world.history()), world.returns()) == (state.move_number(), state.returns())


def test_resampled_hands_are_uniform():
    state, generator, held = decision(load(), 60), np.random.default_rng(0), Counter()
    for _ in range(400):
        world = state.resample_from_infostate(0, generator.random)
        held.update(np.flatnonzero(views(np.array(world.observation_tensor(1)))["hand"]).tolist())
    assert (
        sorted(held)
        == np.flatnonzero(views(np.array(state.observation_tensor(0)))["unseen"]).tolist()
    )
    assert stats.chisquare(list(held.values())).pvalue > 1e-3


def test_information_states_recall_the_order_that_observations_forget():
    """The black queens are flipped in either order, and end in the same pile."""
    hands = "2C 2D 2H 2S 3C 3D 3H 3S 4C 4D 4H 4S AC AD AH AS 6C 6D 6H 6S 7C 7D 7H 7S 5C TC JC KC"
    states = []
    for first, second in (("QC", "QS"), ("QS", "QC")):
        states.append(state := load().new_initial_state())
        for card in parse_cards(hands) + parse_cards(["2C", first, "AC", second]):
            state.apply_action(card)
    one, other = (knowledge(state, 0) for state in states)
    assert one[3] == other[3]
    assert one[0] != other[0]
    assert one[1] != other[1]


def test_an_information_state_extends_the_earlier_ones():
    told = [state.information_state_string(1) for state in walk(load())][28:]
    for earlier, later in itertools.pairwise(told):
        assert later.startswith(earlier + " ")


@pytest.mark.parametrize(
    "duplicate", [lambda state: state.clone(), lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_continues_alike_and_apart(duplicate):
    state = decision(load(players=3), 45)
    twin, before = duplicate(state), str(state)
    for each in (twin, state):
        assert str(each) == before
        while not each.is_terminal():
            each.apply_action(each.legal_actions()[0])
    assert (twin.history(), twin.returns()) == (state.history(), state.returns())


def test_an_illegal_action_raises_and_changes_nothing():
    for state in walk(load()):
        before = str(state), state.history()
        for action in (52, -3, min(set(range(53)) - set(state.legal_actions()))):
            with pytest.raises(ValueError, match="illegal action"):
                state.apply_action(action)
        assert (str(state), state.history()) == before


def test_a_state_is_drawn_from_an_envs_observation():
    env = ten_chinese_env.env(3, "peek_bottom")
    env.reset(seed=0)
    for _ in range(8):
        env.step(env.last()[0]["action_mask"].argmax())
    seen = env.last()[0]
    state = load(players=3, rules="peek_bottom").resample(seen, env.history(), seed=0)
    assert state.observation_tensor() == seen["observation"].tolist()
    with pytest.raises(ValueError, match="differs from this game in: peek_bottom"):
        load(players=3).resample(seen, env.history())


@pytest.mark.parametrize("params", VARIANTS, ids=str)
def test_a_variant_plays_as_the_second_implementation_does(params):
    rules, players = ten_chinese_env.Rules.load(params["rules"]), params.get("players", 2)
    house = {"redeal": rules.redeal, "red_fives_capture": rules.red_fives_capture}
    for seed in range(12):
        actions = []
        for state in walk(load(**params), seed):
            actions += [state.move_number()] * state.is_player_node()
        cards = [CARD_NAMES[card] for card in state.history()]
        stock = [card for at, card in enumerate(cards) if at > actions[0] and at not in actions]
        dealt = cards[: len(stock) + rules.layout_size]
        if rules.redeal:  # the layout is drawn first
            dealt = dealt[4:] + dealt[:4]
        game = reference.Game(
            reference.deal_from(dealt + stock, players, rules.layout_size), **house
        )
        for at in actions:
            game.act(cards[at])
        assert state.returns() == pytest.approx(game.payoffs("margin"))


def test_under_redeal_the_layouts_that_stand_are_equally_likely(tmp_path):
    (tmp_path / "rules.toml").write_text('ranks = "A9K"\nredeal = true')
    layouts = Counter()

    def draw(state, chance):
        if state.move_number() == 4:
            layouts[frozenset(CARD_NAMES[card] for card in state.history())] += chance
            return
        for card, odds in state.chance_outcomes():
            draw(state.child(card), chance * odds)

    draw(load(rules=str(tmp_path / "rules.toml")).new_initial_state(), 1)
    assert not any(map(reference.needs_redeal, layouts))
    assert list(layouts.values()) == pytest.approx([1 / 460] * 460)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))]
)
def test_a_copy_of_the_game_can_be_played(duplicate):
    game = load(players=3, rules="taiwan", reward="win")
    ends = [list(walk(each))[-1] for each in (game, duplicate(game))]
    assert str(ends[0]) == str(ends[1]) and ends[0].returns() == ends[1].returns()


@pytest.mark.parametrize(
    "text", ['preset = "tiny"', 'ranks = "A9K"\nredeal = true\n[card_values]\nAS = -3\nKH = 7']
)
@pytest.mark.parametrize("folder", ["private", "private=0,b(1)"])
def test_a_state_outlives_its_rules_file_and_does_not_name_it(text, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := Path(folder, "rules.toml")).parent.mkdir()
    file.write_text(text)
    game = load(rules=str(file))
    state = decision(game, 0)
    file.write_text('preset = "thai"')
    pickled, serialised = pickle.dumps(state), pyspiel.serialize_game_and_state(game, state)
    assert b"private" not in pickled + pickle.dumps(game) + serialised.encode()
    twins = [state.clone(), copy.deepcopy(state), pickle.loads(pickled)]
    twins.append(pyspiel.deserialize_game_and_state(serialised)[1])
    file.unlink()
    twins.append(decision(pyspiel.load_game(str(game)), 0))
    twins.append(decision(pickle.loads(pickle.dumps(game)), 0))
    for twin in twins:
        world = twin.resample_from_infostate(0, lambda: 0.5)  # which goes through the twin's game
        assert knowledge(twin, 0) == knowledge(world, 0) == knowledge(state, 0)


def test_openspiel_can_write_a_playthrough():
    from open_spiel.python.algorithms import generate_playthrough

    assert "IsTerminal() = True" in generate_playthrough.playthrough("chinese_ten", None, seed=0)


@pytest.mark.parametrize("rules", ["optional_capture", "taiwan", "tiny"])
def test_shimmy_plays_the_whole_deal(rules):
    shimmy = pytest.importorskip("shimmy")
    env = shimmy.OpenSpielCompatibilityV0(load(rules=rules))
    env.reset(seed=0)
    for _ in env.agent_iter():
        _, _, terminated, truncated, info = env.last()
        assert not truncated
        env.step(None if terminated else int(info["action_mask"].argmax()))
    assert env.game_state.is_terminal()


def test_bad_parameters_are_named():
    with pytest.raises(ValueError, match="num_players"):
        load(players=5)
    with pytest.raises(ValueError, match="did you mean 'players'"):
        openspiel.ChineseTenGame({"player": 3})


def test_the_evaluator_averages_greedy_playouts_over_the_stocks_orders():
    game = load()
    state = next(s for s in walk(game, 3) if views(np.array(s.observation_tensor(0)))["turn"] == 22)
    evaluator = openspiel.GreedyEvaluator(rollouts=4000, seed=0)

    def expected(state):
        if state.is_terminal():
            return np.array(state.returns())
        prior = dict(evaluator.prior(state))
        assert sum(prior.values()) == pytest.approx(1)
        best = [action for action in prior if prior[action] == max(prior.values())]
        return np.mean([expected(state.child(action)) for action in best], axis=0)

    assert evaluator.evaluate(state) == pytest.approx(expected(state), abs=0.005)
    assert evaluator.evaluate(state).any()


def test_the_evaluators_prior_favours_what_greedy_plays():
    state = decision(load(), 40)
    prior = dict(openspiel.GreedyEvaluator().prior(state))
    mask = np.array([state.legal_actions_mask()])
    greedy = ten_chinese_env.baseline("greedy").probabilities([state.observation_tensor()], mask)
    mixed = (greedy + mask / mask.sum())[0] / 2
    assert [prior.get(card, 0) for card in range(len(CARD_NAMES))] == pytest.approx(mixed)


def test_outcome_sampling_cfr_runs():
    from open_spiel.python.algorithms.outcome_sampling_mccfr import OutcomeSamplingSolver

    np.random.seed(0)
    solver = OutcomeSamplingSolver(load())
    solver.iteration()
    assert any(regrets.any() for regrets, _ in solver._infostates.values())


def test_the_ismcts_example_runs_and_is_seeded():
    from examples import openspiel_ismcts

    first, again = (openspiel_ismcts.main(["--simulations=20", "--deals=2"]) for _ in range(2))
    assert (first.games, first.margin) == (4, again.margin)


def test_openspiels_cfr_and_exploitability_agree_with_ours_on_tiny():
    from benchmarks.audits import by_openspiels_cfr

    theirs, ours, value = by_openspiels_cfr(iterations=10)
    assert ours == pytest.approx(theirs, abs=1e-9) and 0 < theirs < 0.2
    assert value == pytest.approx(training.solve("tiny", capture="best").value, abs=2 * theirs)
