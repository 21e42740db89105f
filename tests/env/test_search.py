import numpy as np
import pytest

from ten_chinese_env import BatchEnv, Rules, baseline, views
from ten_chinese_env.agents.playouts import LOOKUP_SHAPE, play_by_lookup, tabulate
from ten_chinese_env.agents.search import SearchAgent
from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import read_set
from ten_chinese_env.core.chance import seed_rng
from ten_chinese_env.core.game import legal
from ten_chinese_env.core.greedy import greedy_actions
from ten_chinese_env.core.play import step
from ten_chinese_env.core.state import GAME, OVER
from ten_chinese_env.core.worlds import rebuild
from ten_chinese_env.worlds import draw_worlds


def positions(size, steps, players=2, **options):
    batch, agent = BatchEnv(size, players, seed=3, **options), baseline("random", 0)
    now = batch.reset()
    for _ in range(steps):
        now = batch.step(agent.act(now.observation, now.action_mask))
    return now.observation.copy(), now.action_mask.copy()


def with_triple(players):
    """Three kings lie on the layout, and the first player holds the fourth."""
    rest = [rank + suit for suit in "CDHS" for rank in "A23456789TJQ"]
    held, size = ["KH", *rest[:23]], 24 // players
    hands = [held[seat * size : (seat + 1) * size] for seat in range(players)]
    deal = {"hands": hands, "layout": ["KC", "KD", "KS", rest[23]], "stock": rest[24:]}
    now = BatchEnv(1, players).reset(deals=[deal])
    return now.observation, now.action_mask


def greedy_margins(observation, action, worlds):
    """What search estimates, by way of resampling and the `greedy` agent."""
    games = draw_worlds(np.repeat(observation[None], worlds, axis=0), None, int(action))
    rows, greedy = arrays.all_rows(games), baseline("greedy", 1)
    assert arrays.step_rows(games, rows, np.full(worlds, action)) < 0
    while len(rows := rows[games["phase"][rows] != OVER]):
        arrays.step_rows(games, rows, greedy.act(*arrays.observe_rows(games, rows)))
    seen = views(observation)
    scores = games["scores"][:, : seen["players"]]
    return scores[:, seen["seat"]] - scores.mean(axis=1)


EQUAL_FIVES = Rules(red_fives_bonus=100, card_values={"5C": 5, "5S": 5}, optional_capture=True)


@pytest.mark.parametrize(
    ("players", "rules"),
    [
        (2, "standard"),
        (3, "optional_capture"),
        (4, "thai"),
        (2, "peek_bottom"),
        (3, "red_fives"),
        (2, EQUAL_FIVES),
    ],
    ids=str,
)
def test_values_are_those_of_greedy_play_in_uniform_worlds(players, rules):
    observations, masks = positions(400, 17, players, rules=rules)
    phases = views(observations)["phase"]
    rows = [row for phase in np.unique(phases) for row in np.flatnonzero(phases == phase)[:2]]
    assert len(np.unique(phases)) == 3
    values = SearchAgent(4000, 0).values(observations[rows], masks[rows])
    assert (np.isnan(values) == (masks[rows] == 0)).all()
    for row, found in zip(rows, values, strict=True):
        for action in np.flatnonzero(masks[row]):
            margins = greedy_margins(observations[row], action, 1000)
            error = margins.std() * (1 / 1000 + 1 / 4000) ** 0.5
            assert abs(found[action] - margins.mean()) <= 4.2 * error + 0.02


def greedy_endings(games, action):
    """The final scores of every way in which greedy can break its ties."""
    games = games.copy()
    step(games[0], action)
    if games["phase"][0] == OVER:
        return {tuple(games["scores"][0])}
    best = cards_in(greedy_actions(games[0], legal(games[0])))
    return set().union(*(greedy_endings(games, card) for card in best))


@pytest.mark.parametrize("players", [2, 3, 4])
@pytest.mark.parametrize("optional", [False, True])
def test_a_playout_from_the_table_is_a_greedy_game_of_the_core(players, optional):
    values = np.random.default_rng(players).permutation(np.arange(-30, 101))[:52].tolist()
    rules = Rules(card_values=values, optional_capture=optional)
    observations, masks = map(
        np.concatenate,
        zip(positions(30, 3, players, rules=rules), with_triple(players), strict=True),
    )
    views(observations)["values"][-1] = values
    for row, (observation, mask) in enumerate(zip(observations, masks, strict=True)):
        scratch, table = np.zeros(2, GAME), np.empty(LOOKUP_SHAPE, np.int64)
        assert rebuild(observation, scratch[0])
        seed_rng(scratch[0], row, 0)
        actions, unseen = np.flatnonzero(mask), read_set(views(observation)["unseen"], 0)
        totals = np.zeros((len(actions), 4), np.int64)
        tabulate(scratch, table)
        play_by_lookup(scratch, actions, unseen, 1, totals, table)
        for action, scores in zip(actions, totals, strict=True):
            assert tuple(scores) in greedy_endings(scratch[:1], action)


def test_rows_under_different_rules_share_a_batch():
    parts = [positions(1, 0), with_triple(2), positions(1, 0, rules="thai"), positions(1, 0, 4)]
    observations, masks = map(np.concatenate, zip(*parts, strict=True))
    together = SearchAgent(64, 0).values(observations, masks)
    for row in range(len(parts)):
        same = [row] * len(parts)
        alone = SearchAgent(64, 0).values(observations[same], masks[same])
        np.testing.assert_array_equal(together[row], alone[row])


def test_it_takes_the_best_action_and_draws_among_equals():
    observations, masks = positions(300, 14)
    values = SearchAgent(16, 5).values(observations, masks)
    actions = SearchAgent(16, 5).act(observations, masks)
    assert (values[np.arange(300), actions] == np.nanmax(values, axis=1)).all()
    best = values == np.nanmax(values, axis=1, keepdims=True)
    pairs = best.sum(axis=1) == 2
    assert pairs.sum() > 30
    assert 0.25 < (actions == best.argmax(axis=1))[pairs].mean() < 0.75


def test_the_seed_decides_and_the_thread_count_does_not():
    observations, masks = positions(100, 12)
    alone = SearchAgent(256, 1, threads=1).values(observations, masks)
    np.testing.assert_array_equal(alone, SearchAgent(256, 1, threads=3).values(observations, masks))
    as_floats = baseline("search:256", 1).values(observations.astype(np.float32), masks)
    np.testing.assert_array_equal(alone, as_floats)
    assert not np.array_equal(alone, SearchAgent(256, 2).values(observations, masks), True)


def test_it_keeps_to_a_narrowed_mask():
    observations, masks = positions(20, 0)
    masks[:, 26:] = 0
    actions = SearchAgent(4, 0).act(observations, masks)
    assert masks[np.arange(20), actions].all()


@pytest.mark.parametrize("name", ["search", "search:", "search:0", "search:-1", "search:9999999"])
def test_a_bad_number_of_worlds_is_refused(name):
    with pytest.raises(ValueError, match="whole number"):
        baseline(name)


def test_impossible_input_is_refused_with_its_row():
    observations, masks = positions(5, 2)
    wrong = masks.copy()
    wrong[3] = 1
    with pytest.raises(ValueError, match="row 3"):
        SearchAgent(4096).act(observations, wrong)
    observations[4] *= 2
    with pytest.raises(ValueError, match="row 4"):
        SearchAgent(4).act(observations, masks)
