import math
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import training
from ten_chinese_env import Match, Rules, baseline, read_records, views
from tests.training.evaluation import players
from training.evaluation.statistics import rate_ci95


def evaluate(*agents, estimator="duplicate", **settings):
    return training.evaluate(*agents, estimator=estimator, **settings)


def student(samples):
    return stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples)


@pytest.mark.parametrize(("num_players", "margin"), [(2, 23.9), (3, 21.3), (4, 17.9)])
def test_greedy_beats_random_by_the_published_margin(num_players, margin):
    result = evaluate("greedy", "random", num_players=num_players, capture="best", deals=4000)
    assert abs(result.margin - margin) < 1.5 * result.margin_ci95 + 0.1 < 0.7
    assert (result.deals, result.games, result.partial) == (4000, 4000 * num_players, False)
    assert np.mean([seat.margin for seat in result.by_seat]) == pytest.approx(result.margin)


@pytest.mark.parametrize("estimator", ["plain", "duplicate"])
@pytest.mark.parametrize(("num_players", "rules"), [(2, "optional_capture"), (3, "standard")])
def test_every_figure_follows_from_the_recorded_games(tmp_path, estimator, num_players, rules):
    path, n = tmp_path / "games.jsonl", num_players
    settings = {"num_players": n, "rules": rules, "deals": 70, "record": path}
    result = evaluate("greedy", "random", estimator=estimator, **settings)
    records = list(read_records(path))
    seats = np.array([record.names.index("greedy") for record in records])
    assert seats.tolist() == list(range(n)) * 70
    assert len({str(record.deal) for record in records}) == (70 * n if estimator == "plain" else 70)

    scores = np.array([record.scores for record in records])
    own, top, par = scores[np.arange(70 * n), seats], scores.max(axis=1), Rules.load(rules).par(n)
    expected = {
        "margin": own - scores.mean(axis=1),
        "win_rate": (own == top) / (scores == top[:, None]).sum(axis=1),
        "par_rate": own > par if n == 2 else own >= par,
    }
    size = 1 if estimator == "plain" else n
    samples_of = {name: games.reshape(-1, size).mean(axis=1) for name, games in expected.items()}
    for name, games in expected.items():
        for figures, part in [(result, samples_of[name]), (result.by_seat[1], games[1::n])]:
            found = getattr(figures, name), getattr(figures, f"{name}_ci95")
            assert found[0] == pytest.approx(part.mean())
            assert 1 <= found[1] / student(part) < (1.07 if name == "margin" else 1.6)
    plain_ci95 = student(expected["margin"])
    worth = result.games * (plain_ci95 / student(samples_of["margin"])) ** 2
    assert result.plain_games == pytest.approx(worth, rel=0.04)


def test_a_mixed_table_keeps_its_order_of_play(tmp_path):
    path, order = tmp_path / "games.jsonl", ["greedy", "First", "random", "search:1"]
    others = [players.First(), "random", "search:1"]
    result = evaluate("greedy", others, num_players=4, deals=1, record=path)
    assert result.against == tuple(order[1:])
    for seat, record in enumerate(read_records(path)):
        assert list(record.names) == np.roll(order, seat).tolist()
        first = (seat + 1) % 4
        played = [play["card"] for play in record.plays[::2][first::4]]
        assert played == sorted(played, key=lambda card: ("A23456789TJQK".index(card[0]), card[1]))


def test_the_seed_fixes_the_result():
    first, again, other = (evaluate("search:2", deals=50, seed=seed) for seed in (1, 1, 2))
    assert repr(first) == repr(again)
    assert first.margin != other.margin


@pytest.mark.parametrize("name", ["greedy", "random"])
def test_two_sides_with_one_seed_break_their_ties_apart(name):
    for sides in ([name, name], [baseline(name, 0), baseline(name, 0)]):
        result = evaluate(*sides, deals=3000, capture="best")
        assert result.margin == 0 or abs(result.margin) < 1.6 * result.margin_ci95
    assert evaluate(name, name, deals=100).margin_ci95 > 0.5


def test_a_deterministic_agent_ties_with_itself():
    result = evaluate(players.First(), players.First(), num_players=3, deals=100)
    assert result.margin == pytest.approx(0, abs=1e-9)
    assert math.isnan(result.margin_ci95) and "only 0 of 100" in result.notes[0]
    assert result.win_rate == pytest.approx(1 / 3)
    assert math.isnan(result.plain_games)


def test_evaluation_does_not_play_the_deals_of_the_same_seeds_env(tmp_path):
    from ten_chinese_env import BatchEnv

    watcher = players.Watcher()
    evaluate(watcher, deals=50, seed=0)
    seen = {row.tobytes() for row in views(watcher.seen[0])["hand"].astype(np.int16)}
    hands = views(BatchEnv(50, seed=0).reset().observation)["hand"]
    assert len(seen) == 50
    assert not seen & {row.tobytes() for row in hands}


def test_precision_stops_soon_after_it_is_reached():
    steps = []
    result = evaluate("greedy", "random", precision=0.5, progress=steps.append)
    assert result.margin_ci95 <= 0.5 < steps[-2].margin_ci95
    assert result.margin_ci95 > 0.43
    assert [step.partial for step in steps] == [True] * (len(steps) - 1) + [False]
    assert evaluate("greedy", "random", precision=0.01, deals=300).deals == 300


def test_precision_gives_up_on_agents_that_never_differ():
    same = players.First(), players.First()
    result = evaluate(*same, precision=0.1)
    assert 10_000 <= result.deals < 13_000 and not result.partial
    assert math.isnan(result.margin_ci95) and "only 0 of" in result.notes[0]
    assert evaluate(*same, precision=0.1, deals=14_000).deals == 14_000


def test_winning_every_match_is_not_certainty():
    result = evaluate("greedy", "random", deals=60, match=Match(20))
    assert result.match_win_rate == 1
    assert all(0.5 < each.match_win_rate_ci95 < 1 for each in (result, *result.by_seat))


def test_memory_does_not_grow_with_the_deals():
    def peak(deals):
        tracemalloc.start()
        evaluate("random", "random", deals=deals)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    evaluate("random", "random", deals=1)
    assert peak(25_000) < 1.1 * peak(5000)


@pytest.mark.parametrize(
    "match", [Match(3), Match(target=2, by="deals"), Match(target=200)], ids=str
)
def test_match_figures_follow_from_the_recorded_games(tmp_path, match):
    path = tmp_path / "games.jsonl"
    result = training.evaluate(
        "greedy", "random", num_players=3, deals=60, match=match, record=path
    )
    matches, margins = {}, []
    for record in read_records(path):
        (number, deal), seat = divmod(record.info["deal"], 1000), record.info["agent_seat"]
        scores = np.roll(record.scores, -seat)
        margins.append(scores[0] - scores.mean())
        gain = (
            scores if match.by == "points" else (scores == max(scores)) / sum(scores == max(scores))
        )
        key = number, (seat + deal) % 3  # the deal passes on, so the agent moves up a seat
        matches[key] = matches.get(key, 0) + gain
    totals = np.array([matches[key] for key in sorted(matches)]).round(6)
    leaders = totals == totals.max(axis=1, keepdims=True)
    shares = (leaders[:, 0] / leaders.sum(axis=1)).reshape(-1, 3)
    assert result.match_win_rate == pytest.approx(shares.mean())
    ci95 = rate_ci95(shares.mean(), student(shares.mean(axis=1)), len(shares))
    assert result.match_win_rate_ci95 == pytest.approx(ci95)
    assert (result.matches, result.games, result.estimator) == (
        shares.size,
        len(margins),
        "duplicate",
    )
    assert result.margin == pytest.approx(np.mean(margins))
    assert 60 <= result.deals < 75
    assert (totals.max(axis=1) >= (match.target or 0)).all()


def test_an_agent_sees_the_standings_of_its_match():
    watcher = players.Watcher()
    evaluate(watcher, "random", deals=20, match=Match(2))
    seen = views(np.concatenate(watcher.seen))
    last = seen["deals_left"] == 1
    assert 0.4 < last.mean() < 0.6
    assert (seen["standings"].sum(axis=1) == 210 * last).all()
    assert seen["standings"][last, 0].mean() > 115


@pytest.mark.parametrize(
    ("by", "expected"), [(20, "better"), (30, "not better"), (25.2, "undecided")]
)
def test_compare_stops_when_the_answer_is_known(by, expected):
    result = training.compare("greedy", "random", by=by, deals=2000, estimator="duplicate")
    assert (result.verdict, result.partial) == (expected, False)
    assert result.deals == (2000 if expected == "undecided" else 256)
    fixed = evaluate("greedy", "random", deals=result.deals)
    assert result.margin_ci95 > 1.4 * fixed.margin_ci95 and "the test stops" in result.notes[0]


def test_compare_is_not_misled_by_agents_that_have_not_differed_yet():
    same = players.First(), players.First()
    assert training.compare(*same, by=0.01, deals=600, estimator="duplicate").verdict == "undecided"
    assert training.compare(*same, by=1, estimator="duplicate").verdict == "not better"


@pytest.mark.parametrize(
    ("agent", "error", "words"),
    [
        ("Raises", RuntimeError, r"raised KeyError.*the position: turn 2[34], seat \d, hand AH,"),
        ("Exits", RuntimeError, "raised SystemExit"),
        ("Illegal", ValueError, r"illegal action \d+ .*the position: turn \d, seat \d, hand"),
        ("OutOfRange", ValueError, "not a card"),
        ("WrongShape", ValueError, r"shape \[64\], not \[64, 52\].*first of its 64 positions"),
        ("Floats", ValueError, "integers"),
        ("Silent", ValueError, "shape"),
    ],
)
def test_a_failing_agent_is_named_with_the_position(agent, error, words):
    name = f"{players.__name__}:{agent}"
    for sides in ([name, "greedy"], ["greedy", name]):
        with pytest.raises(error, match=f"^agent {name} .*{words}"):
            evaluate(*sides, deals=100)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"deals": 0}, "deals"),
        ({"deals": 1.5}, "deals"),
        ({"seed": -1}, "seed"),
        ({"seed": None}, "seed"),
        ({"num_players": 5}, "num_players"),
        ({"estimator": "best"}, "estimator"),
        ({"precision": 0}, "precision"),
        ({"precision": math.nan}, "precision"),
        ({"match": 4}, "Match"),
        ({"against": []}, "one for each other seat"),
        ({"against": ["greedy", "random"]}, "one for each other seat"),
        ({"against": "gready"}, "did you mean 'greedy'"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, words):
    with pytest.raises(ValueError, match=words):
        evaluate("greedy", record=tmp_path / "games.jsonl", **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("settings", [{"alpha": 0}, {"beta": 0.5}, {"by": math.inf}, {"by": "1"}])
def test_bad_settings_of_the_test_are_refused(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} must be"):
        training.compare("greedy", "random", **settings)


def test_baselines_on_duplicate_deals_need_no_torch():
    code = (
        "import sys, training; training.evaluate('search:1', deals=2, estimator='duplicate');"
        "training.tournament(['greedy', 'random'], deals=2, estimator='duplicate');"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_ctrl_c_inside_numba_waits_until_it_is_outside():
    inside, passed = {"__name__": "numba.core.serialize", "signal": signal}, []

    class Interrupted(players.First):
        def act(self, observations, masks):
            exec("signal.raise_signal(signal.SIGINT)", inside)
            passed.append(True)
            for _ in range(1000):
                time.sleep(0.01)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            evaluate(Interrupted())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert passed == [True]
