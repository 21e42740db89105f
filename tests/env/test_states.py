"""`States`, against the second implementation and the envs."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats

import ten_chinese_env
from ten_chinese_env import CARD_NAMES, BatchEnv, Rules, States, views
from tests import reference

HOUSE = {"optional_capture": True, "peek_bottom": True, "red_fives_bonus": 10}
TABLES = [
    *((2 + index % 3, name, "choose") for index, name in enumerate(Rules.presets())),
    (3, "taiwan", "best"),
    (2, HOUSE, "choose"),
    (4, {"ranks": "A95K", "layout_size": 0, "peek_bottom": True}, "best"),
    (2, {"ranks": "5JK", "any_four_to_dealer": True}, "choose"),  # often a triple or a four
    *((2, name, "choose") for name in ("tiny", "small", "medium")),
]


def draw(masks, generator):
    return (masks * (1 + generator.random(masks.shape))).argmax(axis=1)


def walk(states, seed=0, flip=True):
    """Yield the states at each step of random play, the finished ones included."""
    generator = np.random.default_rng(seed)
    while not states.done.all():
        yield states
        states = states.step(draw(states.action_mask, generator), flip=flip)
    yield states


def contents(states):
    names = ("seat", "done", "margins", "observation", "action_mask")
    return [getattr(states, name) for name in names] + [states.history()]


def names(row):
    return [CARD_NAMES[card] for card in np.flatnonzero(row)]


def reference_games(state, players, rules, capture):
    """The second implementation's games for the `state()` of fresh deals."""
    rules, games = Rules.load(rules), []
    options = {
        name: setting
        for name, setting in rules.to_dict().items()
        if name not in ("card_values", "ranks", "layout_size")
    }
    values = dict(zip(CARD_NAMES, rules.values(players), strict=True))
    for seen in map(views, state):
        deal = {
            "hands": [names(seen["hand"]), *map(names, seen["other_hands"][: players - 1])],
            "layout": names(seen["layout"] + seen["piles"]),
            "stock": sorted(names(seen["stock"]), key=lambda n: seen["stock"][reference.INDEX[n]]),
        }
        games.append(reference.Game(deal, values=values, capture=capture, **options))
    return games


def assert_agree(states, games):
    seats, _, margins, observations, masks, _ = contents(states)
    seen = views(observations)
    assert states.done.tolist() == [game.over for game in games]
    for row, game in enumerate(games):
        assert seats[row] == game.seat
        assert set(names(masks[row])) == set(game.legal())
        assert margins[row] == pytest.approx(game.margins())
        assert set(names(seen["layout"][row])) == set(game.layout)
        assert set(names(seen["unseen"][row])) == set(game.hidden_from(game.seat))
        assert names(seen["peeked"][row]) == game.peeked(game.seat)


@pytest.mark.parametrize("flip", [True, False])
@pytest.mark.parametrize(("players", "rules", "capture"), TABLES, ids=str)
def test_they_agree_with_the_second_implementation(players, rules, capture, flip):
    options, generator = {"rules": rules, "capture": capture}, np.random.default_rng(0)
    (batch := BatchEnv(8, players, 3, **options)).reset()
    games = reference_games(batch.state(), players, **options)
    states = States.deal(8, players, 3, **options)
    while not states.done.all():
        assert_agree(states, games)
        actions = draw(states.action_mask, generator)
        states = states.step(actions, flip=flip)
        waiting, masks = states.seat == -1, states.action_mask
        assert not (flip and waiting.any())
        flips = draw(masks, generator)
        for row, game in enumerate(games):
            if waiting[row]:
                can_come = game.stock[:-1] if game.peek_bottom and game.stock[1:] else game.stock
                assert set(names(masks[row])) == set(can_come)
                game.stock.sort(key=lambda card: card != CARD_NAMES[flips[row]])
            if not game.over:
                game.act(CARD_NAMES[actions[row]])
        # Only the waiting rows move on, so the others are put back afterwards.
        states._games[waiting] = states[waiting].step(flips[waiting])._games
    assert_agree(states, games)


def test_they_show_what_the_envs_show_and_are_copies():
    batch, env = BatchEnv(16, 3, 5, rules="taiwan"), ten_chinese_env.env(3, "taiwan")
    step, states = batch.reset(), States.deal(16, 3, 5, rules="taiwan")
    env.reset(seed=5)
    first = batch.states(), env.states()
    for _ in range(20):
        np.testing.assert_equal(contents(batch.states()), contents(states))
        np.testing.assert_equal(contents(env.states()), contents(states[0]))
        shown = states.observation, states.action_mask, states.seat, states.history()
        for ours, theirs in zip(shown, (*step[:3], batch.history()), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        actions = step.action_mask.argmax(axis=1)
        step, states = batch.step(actions), states.step(actions)
        env.step(actions[0])
    assert all((each.history() == -1).all() for each in first)
    for unready in (BatchEnv(1), ten_chinese_env.env()):
        with pytest.raises(RuntimeError, match="reset"):
            unready.states()


@pytest.mark.parametrize(
    "index",
    [2, -1, slice(None, None, -2), [1, 1, 4], [], np.arange(6) % 2 == 0, np.array([5, -6, 5]), ...],
    ids=str,
)
def test_any_index_picks_rows(index):
    states = States.deal(6, 3, 0)
    picked = states[index]
    rows = np.atleast_1d(np.arange(6)[index])
    np.testing.assert_equal(contents(picked), [each[rows] for each in contents(states)])
    assert len(picked.step(picked.action_mask.argmax(axis=1))) == len(rows)


def test_an_index_out_of_range_is_an_index_error():
    for index in (6, [0, -7], np.array([6]), np.ones(5, bool)):
        with pytest.raises(IndexError):
            States.deal(6)[index]


def test_nothing_changes_states():
    states = States.deal(4, seed=0)
    before = contents(states)
    for array in contents(states):
        array[...] = 1
    states.step(before[4].argmax(axis=1))
    for each in (states, copy.deepcopy(states), pickle.loads(pickle.dumps(states))):
        np.testing.assert_equal(contents(each), before)


def test_finished_rows_stay_whatever_their_action():
    *_, end = walk(States.deal(4, 3, 0))
    assert not end.action_mask.any()
    np.testing.assert_equal(contents(end.step([-1, 0, 51, 10**12])), contents(end))


@pytest.mark.parametrize("flip", [True, False])
def test_a_bad_action_names_its_row_and_changes_nothing(flip):
    states = States.deal(3, seed=0, capture="best")
    states = states.step(states.action_mask.argmax(axis=1), flip=flip)
    before, legal = contents(states), states.action_mask.argmax(axis=1)
    for action in (-1, 52, 64 + legal[2], states.action_mask[2].argmin()):
        with pytest.raises(ValueError, match="row 2: illegal " + ("action" if flip else "flip")):
            states.step([*legal[:2], action])
    for actions, message in ((legal[:2], "shape"), (legal + 0.0, "integers")):
        with pytest.raises(ValueError, match=message):
            states.step(actions)
    np.testing.assert_equal(contents(states), before)


@pytest.mark.parametrize(("players", "rules", "capture"), TABLES[-7:], ids=str)
def test_a_world_shows_the_same_at_every_node(players, rules, capture):
    for states in walk(States.deal(32, players, 0, rules=rules, capture=capture), flip=False):
        worlds = States.resample(states.observation, states.history(), seed=1)
        ours, theirs = contents(worlds), contents(states)
        for each in (ours, theirs):
            each[4][states.seat == -1] = 0  # the cards that can come differ with the hidden hands
        np.testing.assert_equal(ours, theirs)


def midgame(players=3, rules="peek_bottom", steps=11):
    batch = BatchEnv(4, players, 0, rules=rules)
    step = batch.reset()
    for _ in range(steps):
        step = batch.step(step.action_mask.argmax(axis=1))
    return step.observation, batch.history(), views(batch.state())["other_hands"]


@pytest.mark.parametrize("steps", [0, 11, 20])
@pytest.mark.parametrize("players", [2, 3, 4])
def test_given_hands_are_the_ones_played(players, steps):
    observations, histories, hands = midgame(players, steps=steps)
    for given in (hands, hands != 0, hands.astype(np.float32)):
        *_, end = walk(States.resample(observations, histories, 0, hands=given))
        for row, plays in enumerate(end.history()):
            later = plays[(histories[row, :, 1] == -1) & (plays[:, 2] == 0)]
            for place in range(1, players):
                seat = (views(observations)["seat"][row] + place) % players
                played = sorted(later[later[:, 0] == seat, 1])
                assert played == np.flatnonzero(hands[row, place - 1]).tolist()


def test_the_stock_is_uniform_beside_given_hands():
    inputs = [np.repeat(each[:1], 4000, axis=0) for each in midgame(2, None, 0)]
    worlds = States.resample(*inputs[:2], seed=0, hands=inputs[2])
    *_, end = walk(worlds)
    counts = np.bincount(end.history()[:, 1, 1])
    assert np.count_nonzero(counts) == 24
    assert stats.chisquare(counts[counts > 0]).pvalue > 1e-3


def test_a_seed_fixes_the_worlds():
    def flips(seed):
        *_, end = walk(States.resample(*midgame()[:2], seed=seed))
        return end.history().tobytes()

    generator = np.random.default_rng(0)
    assert len({flips(seed) for seed in (1, 1, 2, None, None, generator, generator)}) == 6


def test_impossible_hands_and_histories_name_their_row():
    observations, histories, hands = midgame()
    held, own = hands[2, 0].argmax(), views(observations)["hand"][2].argmax()
    shared, spare = hands[2, 1].argmax(), (views(observations)["unseen"] - hands.sum(1))[2].argmax()
    edits = [
        {(0, held): 0},
        {(0, spare): 1},
        {(0, held): 0, (0, own): 1},
        {(0, held): 0, (0, shared): 1},
        {(2, spare): 1},  # a fourth seat, at a table of three
        *({(0, spare): number} for number in (0.5, 2, 256, np.nan)),
    ]
    for edit in edits:
        wrong = hands.astype(float)
        for place, number in edit.items():
            wrong[2][place] = number
        with pytest.raises(ValueError, match="row 2: the hands are impossible"):
            States.resample(observations, histories, hands=wrong)
    with pytest.raises(ValueError, match=r"hands must be numbers of shape \[4, 3, 52\]"):
        States.resample(observations, histories, hands=hands[:, :2])
    with pytest.raises(ValueError, match="row 1: the history does not lead"):
        States.resample(observations, histories[[0, 0, 2, 3]])
    with pytest.raises(ValueError, match="row 4 has 2 players"):
        States.resample(np.concatenate([observations, midgame(2)[0]]))


def test_a_forfeited_deal_resamples_as_finished():
    for steps in range(12):
        env = ten_chinese_env.env(2, "optional_capture", on_illegal="forfeit")
        env.reset(seed=4)
        for _ in range(steps):
            env.step(env.last()[0]["action_mask"].argmax())
        env.step(52)
        states = env.states()
        world = States.resample(states.observation, states.history())
        np.testing.assert_equal(contents(world), contents(states))
        assert world.done.all()


def test_a_tensor_of_one_boolean_is_a_mask_and_no_rows_take_no_actions():
    torch = pytest.importorskip("torch")
    one = States.deal(1, seed=0)
    assert [len(one[torch.tensor([kept])]) for kept in (False, True)] == [0, 1]
    assert len(one[[]].step([])) == 0
