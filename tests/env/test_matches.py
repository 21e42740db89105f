import copy
import pickle

import numpy as np
import pytest
from pettingzoo.test import api_test, seed_test

import ten_chinese_env
from ten_chinese_env import Match, Rules, read_records, views
from ten_chinese_env.matches import Scoreboard
from tests.env.scripted import deal_in_order, one_seat_takes_all, play_in_order, play_randomly

# Scores are by seat, and player p has seat (p - deal) % n. Standings and shares are by player.
WORKED = {
    "points": (Match(2), [[110, 100], [130, 80]], [190, 230], [0, 1]),
    "points tied": (Match(2), [[110, 100], [110, 100]], [210, 210], [0.5, 0.5]),
    "most deals but fewest points": (
        Match(3, by="deals"),
        [[106, 104], [104, 106], [0, 210]],
        [2, 1],
        [1, 0],
    ),
    "the same deals on points": (Match(3), [[106, 104], [104, 106], [0, 210]], [212, 418], [0, 1]),
    "a drawn deal is half each": (
        Match(2, by="deals"),
        [[105, 105], [200, 10]],
        [0.5, 1.5],
        [0, 1],
    ),
    "one deal for each player": (
        Match(),
        [[100, 80, 60], [100, 80, 60], [100, 90, 50]],
        [250, 230, 240],
        [1, 0, 0],
    ),
    "the target exactly": (Match(target=200), [[100, 110], [89, 100]], [200, 199], [1, 0]),
    "three pass the target at once": (
        Match(target=150),
        [[90, 80, 70], [75, 100, 65]],
        [155, 155, 170],
        [0, 0, 1],
    ),
    "two pass it level": (
        Match(target=150),
        [[90, 80, 70, 40], [80, 10, 120, 70]],
        [160, 160, 80, 160],
        [1 / 3, 1 / 3, 0, 1 / 3],
    ),
    "thirds add up to the target": (
        Match(target=2, by="deals"),
        [[80, 80, 80]] * 6,
        [2, 2, 2],
        [1 / 3] * 3,
    ),
    "the cap comes first": (Match(2, target=900), [[110, 100], [90, 120]], [230, 190], [1, 0]),
    "the default cap": (Match(target=1), [[0, 0]] * 1000, [0, 0], [0.5, 0.5]),
    "below zero": (Match(1), [[-20, -5, -5]], [-20, -5, -5], [0, 0.5, 0.5]),
}


@pytest.mark.parametrize(("match", "deals", "standings", "shares"), WORKED.values(), ids=WORKED)
def test_worked_matches(match, deals, standings, shares):
    board = Scoreboard(match, len(standings))
    for scores in deals:
        assert not board.over[0]
        board.add(scores, 0)
    assert board.over[0]
    assert board.standings[0].tolist() == standings
    assert board.win_shares()[0].tolist() == shares
    with pytest.raises(ValueError, match="over"):
        board.add(deals[0], 0)


def test_an_array_of_matches_is_kept_as_each_would_be_alone():
    generator, match = np.random.default_rng(0), Match(6, target=2, by="deals")
    many, each = Scoreboard(match, 3, 20), [Scoreboard(match, 3) for _ in range(20)]
    while len(rows := np.flatnonzero(~many.over)):
        scores = generator.integers(3, size=(len(rows), 4))
        many.add(scores, rows)
        seen = np.zeros((len(rows), 594), np.float32)
        views(seen)["seat"][:] = rows % 3
        alone = seen.copy()
        many.fill(seen, rows)
        for index, row in enumerate(rows):
            each[row].add(scores[index], 0)
            each[row].fill(alone[index], 0)
            assert many.player_at(many.seat_of(1, row), row) == 1
        assert (seen == alone).all()
    assert len(set(many.played)) > 1
    assert (many.win_shares() == [board.win_shares()[0] for board in each]).all()


@pytest.mark.parametrize(
    "terms",
    [{"deals": 0}, {"deals": 1001}, {"deals": 2.0}, {"deals": True}, {"target": 0}, {"by": "wins"}],
)
def test_bad_terms_are_named(terms):
    with pytest.raises(ValueError, match=f"{next(iter(terms))} must be"):
        Match(**terms)


def test_a_number_is_not_a_match():
    with pytest.raises(ValueError, match=r"Match\(deals=4\)"):
        ten_chinese_env.env(match=4)


@pytest.mark.parametrize(
    ("reward", "takers", "expected"),
    [
        ("win", [1, 1], [0, 0]),  # each deals once and takes all 210 points
        ("win", [1, 1, 1], [-1, 1]),
        ("margin", [1, 1, 1], [-1, 1]),
        ("par", [1, 1, 1], [-1, 1]),
    ],
)
def test_scripted_match_in_the_env(reward, takers, expected):
    scripts = [deal_in_order(2, *one_seat_takes_all(2, seat)) for seat in takers]
    env = ten_chinese_env.env(match=Match(len(takers)), reward=reward)
    env.reset(options={"deal": [deal for deal, _ in scripts]})
    paid = []
    for number, (_, played) in enumerate(scripts):
        assert env.agent_selection == f"player_{number % 2}"
        play_in_order(env, played)
        paid.append(list(env.rewards.values()))
    assert list(env.standings.values()) == [210, 210 * (len(takers) - 1)]
    assert all(env.terminations.values())
    each_deal = [[-1, 1], [1, -1], [-1, 1]]
    assert paid == ([[0, 0]] * (len(takers) - 1) + [expected] if reward == "win" else each_deal)


@pytest.mark.parametrize("num_players", [2, 3, 4])
@pytest.mark.parametrize(
    "options", [{"reward": "win"}, {"reward": "margin"}, {"dense": True}, {"reward": "par"}]
)
def test_returns_and_observations_follow_from_the_deals(tmp_path, num_players, options):
    path, rules = tmp_path / "match.jsonl", Rules(red_fives_bonus=10)
    env = ten_chinese_env.env(
        num_players, rules, match=Match(9, target=300), record=path, **options
    )
    env.reset(seed=num_players)
    seen, returns = play_randomly(env)
    names, par = env.possible_agents, rules.par(num_players)
    totals, expected, steps = dict.fromkeys(names, 0), dict.fromkeys(names, 0.0), iter(seen)
    for deal, record in enumerate(read_records(path)):
        assert max(totals.values()) < 300
        assert record.names == [names[(seat + deal) % num_players] for seat in range(num_players)]
        for _ in record.actions:
            agent, observation, _ = next(steps)
            parts, seat = views(observation), record.names.index(agent)
            by_place = [totals[name] for name in record.names[seat:] + record.names[:seat]]
            assert parts["standings"].tolist() == by_place + [0] * (4 - num_players)
            terms = [parts[name] for name in ("seat", "deals_left", "target", "by_points")]
            assert terms == [seat, 9 - deal, 300, 1]
        for name, score in zip(record.names, record.scores, strict=True):
            totals[name] += score
            made_par = np.sign(score - par) if num_players == 2 else 1 - 2 * (score < par)
            expected[name] += made_par if options.get("reward") == "par" else score / par - 1
    assert next(steps, None) is None
    assert env.standings == totals
    assert max(totals.values()) >= 300
    if options.get("reward") == "win":
        leaders = [name for name in names if totals[name] == max(totals.values())]
        shares = {name: (name in leaders) / len(leaders) for name in names}
        expected = {name: (num_players * shares[name] - 1) / (num_players - 1) for name in names}
    assert returns == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"reward": "win"}, {"reward": "par"}, {"dense": True}])
def test_a_forfeit_ends_the_match_and_fixes_its_total(options):
    env = ten_chinese_env.env(3, match=Match(4), on_illegal="forfeit", capture="best", **options)
    env.reset(seed=1)
    _, before = play_randomly(env, steps=24 + 7)
    assert env.agent_selection == "player_2"  # seat 1 of the second deal
    before["player_2"] += env.last()[1]
    env.step(52)
    _, after = play_randomly(env)
    assert [before[name] + after[name] for name in before] == pytest.approx([0.5, 0.5, -1])


def test_the_state_holds_the_match_and_reset_clears_it():
    env = ten_chinese_env.env(3, match=Match(2, by="deals"))
    env.reset(seed=0)
    first = env.state()
    play_randomly(env, steps=45)
    assert views(env.state())["standings"].sum() == 1
    assert (env.state()[:594] == env.last()[0]["observation"]).all()
    assert env.seats == {"player_1": 0, "player_2": 1, "player_0": 2}
    play_randomly(env)
    assert views(env.observe("player_0"))["deals_left"] == 0
    env.reset(seed=0)
    assert (env.state() == first).all()


def test_baselines_play_as_if_the_standings_were_empty():
    env = ten_chinese_env.env(match=Match(3))
    env.reset(seed=0)
    seen, _ = play_randomly(env)
    vectors = np.array([observation["observation"] for _, observation, _ in seen])
    masks = np.array([observation["action_mask"] for _, observation, _ in seen])
    emptied = vectors.copy()
    for name in ("standings", "deals_left", "target", "by_points"):
        views(emptied)[name][:] = 0
    assert (emptied != vectors).any()
    for name in ("greedy", "search:2"):
        moves = [ten_chinese_env.baseline(name, 0).act(rows, masks) for rows in (vectors, emptied)]
        assert (moves[0] == moves[1]).all()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_at_any_step_goes_on_alike(tmp_path, clone):
    path = tmp_path / "match.jsonl"
    env = ten_chinese_env.env(3, match=Match(2), dense=True, record=path, render_mode="ansi")
    env.reset(seed=5)
    while env.agents:
        twin = clone(env)
        for table in (env, twin):
            play_randomly(table, steps=1)
        assert (env.state() == twin.state()).all()
        assert env.render() == twin.render()
        assert (env.rewards, env.agent_selection) == (twin.rewards, twin.agent_selection)
    first, first_again, second, second_again = read_records(path)
    assert first == first_again != second == second_again


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("num_players", "match", "options"),
    [
        (2, Match(3), {"reward": "win"}),
        (3, Match(target=2, by="deals"), {"dense": True}),
        (4, Match(target=150), {}),
    ],
)
def test_pettingzoo_accepts_matches(num_players, match, options):
    api_test(ten_chinese_env.env(num_players, match=match, **options), num_cycles=200)
    seed_test(lambda: ten_chinese_env.env(num_players, match=match, **options), num_cycles=100)
