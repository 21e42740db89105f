import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import training
from ten_chinese_env import Rules
from tests.training.evaluation import players
from training.evaluation import pairings
from training.evaluation.entrants import Entrant
from training.evaluation.ratings import Ratings
from training.evaluation.results import BLOCKS
from training.networks import checkpoints

FIELD = ["random", "greedy", "search:2"]
DATA = Path(__file__).parents[2] / "data"
KEPT_PAIRING = DATA / "pairing_v1.json"


def tournament(agents, deals=40, estimator="duplicate", **settings):
    return training.tournament(agents, deals=deals, estimator=estimator, **settings)


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr("training.evaluation.standings.plot_strength", lambda *_: None)


def write_checkpoint(path, weights, deals=100, **config):
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(weights)
        module = training.RankNet(width=4, blocks=1)
        for weight in module.parameters():
            torch.nn.init.normal_(weight, std=0.3)
    config = {"deals": 100, "seed": 0} | config
    made = checkpoints.Made(
        config=config, deals=deals, seconds=deals / 10, cpu_seconds=1, versions={}
    )
    checkpoints.write_checkpoint(path, module, [Rules()], made)
    return path


@pytest.mark.parametrize("num_players", [2, 3])
def test_a_pairing_is_the_evaluation_on_the_same_seed(num_players):
    settings = {"num_players": num_players, "seed": 7, "deals": 300}
    standings = tournament(FIELD, **settings)
    margins = np.array([[c.margin if c else 0 for c in row] for row in standings.cross_table()])
    alone = training.evaluate("greedy", "search:2", estimator="duplicate", **settings)
    assert [rating.name for rating in standings.ratings] == ["greedy", "search:2", "random"]
    assert margins[0, 1] == alone.margin
    assert (standings.played, len(standings.pairings)) == (3 * (num_players - 1), 6)
    fitted = (margins - margins.T).mean(axis=1) / 2
    assert [rating.rating for rating in standings.ratings] == pytest.approx(fitted - fitted[0])
    assert repr(tournament(FIELD[::-1], **settings)) == repr(standings)


def test_with_two_agents_the_rating_is_the_margin():
    standings = tournament(["greedy", "random"], deals=200)
    pairing, rating = standings.cross_table()[1][0], standings.ratings[1]
    assert (rating.rating, rating.rating_ci95) == pytest.approx(
        (pairing.margin, pairing.margin_ci95), rel=0.02
    )
    assert rating.rating == pytest.approx(pairing.margin)
    assert pairing.win_rate < 0.2


def synthetic(margins, noise, entrants=None, deals=BLOCKS):
    """`noise[i]` is entrant i's luck in each block, which is the same in all of its pairings."""
    entrants = entrants or [Entrant("ABCDEF"[index], None) for index in range(len(margins))]
    sizes = np.bincount(np.arange(deals) % BLOCKS)
    luck = (noise[:, None] - noise[None]) * np.sqrt(sizes)
    return Ratings(entrants, np.array(margins, float)[..., None] * sizes + luck, deals)


def test_rating_intervals_cover_although_pairings_share_their_deals():
    generator, true = np.random.default_rng(0), np.array([6.0, 2, -2, -6])
    rankings = [
        synthetic(true[:, None] - true, generator.normal(0, 5, (4, BLOCKS)), deals=400).ranking()
        for _ in range(400)
    ]
    assert 0.92 < np.mean([abs(r[0].rating - 6) < r[0].rating_ci95 for r in rankings]) < 0.98
    assert 0.92 < np.mean([abs(r[1].lead - 4) < r[1].lead_ci95 for r in rankings]) < 0.98


def test_a_cycle_is_noted_unless_it_is_noise():
    noise = np.random.default_rng(1).normal(0, 1, (3, BLOCKS))
    cycle = np.array([[0, 5, -1], [-5, 0, 3], [1, -3, 0]])
    (note,) = synthetic(cycle, noise - noise.mean(axis=1, keepdims=True)).notes()
    assert note == "Not transitive: C beats A by 1.00, which beats B, which beats C."
    assert synthetic(cycle / 50, noise).notes() == ()
    assert synthetic([[0, 1, 9], [-1, 0, 1], [-9, -1, 0]], noise).notes() == ()


def test_groups_have_intervals_over_their_seeds():
    true = np.array([5.0, 6, 8, 1, 2, -22])
    entrants = [
        Entrant(f"run{seed}", None, method={"width": width, "deals": 9}, training_seed=seed)
        for seed, width in enumerate([64, 64, 64, 32, 32])
    ] + [Entrant("alone", None)]
    noise = np.arange(6)[:, None] * np.resize([1e-4, -1e-4], BLOCKS)
    wide, narrow = synthetic(true[:, None] - true, noise, entrants).groups()
    assert (wide.name, narrow.name, narrow.members) == ("width=64", "width=32", ("run3", "run4"))
    low, high = stats.ttest_1samp(true[:3], 0).confidence_interval()
    assert (wide.rating - wide.rating_ci95, wide.rating + wide.rating_ci95) == pytest.approx(
        (low, high)
    )
    low, high = stats.ttest_ind(true[:3], true[3:5], equal_var=False).confidence_interval()
    assert (wide.lead - wide.lead_ci95, wide.lead + wide.lead_ci95) == pytest.approx((low, high))


def test_run_folders_give_snapshots_groups_and_files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        write_checkpoint(Path(f"[red]$_{seed}^$/final.safetensors"), seed, seed=seed)
    for deals in (25, 50, 75, 100):
        write_checkpoint(Path(f"[red]$_0^$/snapshots/{deals:010d}.safetensors"), deals, deals)
    write_checkpoint(Path("unfinished/latest.safetensors"), 9, 60, seed=2)
    runs = ["[red]$_0^$/", "[red]$_1^$", "unfinished"]
    arguments = ("tournament", *runs, "--deals", 8, "--snapshots", 1, "--estimator", "duplicate")
    found = cli(*arguments, "--json").json()
    assert found == json.loads(Path("tournament/tournament.json").read_text())
    seconds = {rating["name"]: rating["training_seconds"] for rating in found["ratings"]}
    assert seconds == {"[red]$_0^$@50": 5, "[red]$_0^$": 10, "[red]$_1^$": 10, "unfinished": 6}
    assert [sorted(group["members"]) for group in found["groups"]] == [["[red]$_0^$", "[red]$_1^$"]]
    assert Path("tournament/strength.png").read_bytes().startswith(b"\x89PNG")
    text = cli(*arguments).out
    assert "[red]$_0^$@50" in text
    assert "played: 0, kept from before: 6" in text
    for pairing in found["pairings"]:
        assert f"{pairing['margin']:+.2f}" in text.partition("Each row's margin")[2]


def test_pairings_are_kept_by_weights_and_settings(tmp_path, no_plot, monkeypatch):
    def counts(agents, **settings):
        standings = tournament(agents, **{"deals": 8, "out": tmp_path / "out"} | settings)
        return standings.played, standings.kept

    net = write_checkpoint(tmp_path / "a.safetensors", 1)
    assert counts(["greedy", net]) == (1, 0)
    assert counts([net, "random", "greedy"]) == (2, 1)
    assert counts(["greedy", write_checkpoint(tmp_path / "b.safetensors", 1, seed=5)]) == (0, 1)
    assert counts(["greedy", write_checkpoint(net, 2)]) == (1, 0)
    changes = {"deals": 9, "seed": 1, "capture": "best", "estimator": "plain", "sample": True}
    for name, value in changes.items():
        assert counts(["greedy", net], **{name: value}) == (1, 0)
    assert counts(["greedy", "random"], rules="thai") == (1, 0)
    assert counts(["greedy", "random"], num_players=3) == (2, 0)
    for own in [f"{players.__name__}:First", players.First()] * 2:
        assert counts(["greedy", own]) == (1, 0)
    monkeypatch.setattr(pairings, "ENV_VERSION", 99)
    assert counts(["greedy", net]) == (1, 0)


def test_kept_pairings_give_the_same_result_and_damaged_ones_are_replayed(tmp_path, no_plot):
    tournament(FIELD[1:], out=tmp_path)
    assert repr(tournament(FIELD, out=tmp_path).ratings) == repr(tournament(FIELD).ratings)
    for path, junk in zip(
        tmp_path.glob("pairings/*"), ['{"format_version": 1', "[]"], strict=False
    ):
        path.write_text(junk)
    assert tournament(FIELD, out=tmp_path).played == 2


def test_a_stored_pairing_is_read_and_a_newer_one_is_refused(tmp_path):
    stored = pairings.Played.read(KEPT_PAIRING)
    assert stored.margin == pytest.approx(sum(stored.block_sums) / stored.key["deals"])
    newer = Path(shutil.copy(KEPT_PAIRING, tmp_path))
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"format_version": 3}))
    with pytest.raises(ValueError, match="newer release"):
        pairings.Played.read(newer)


def test_a_released_tournament_is_reused(tmp_path, no_plot):
    folder = shutil.copytree(DATA / "tournament_v1", tmp_path / "out")
    before = json.loads((folder / "tournament.json").read_text())
    kept, fresh = (tournament(FIELD[:2], deals=300, out=out) for out in (folder, None))
    assert (kept.played, kept.kept, kept.notes) == (0, 1, ())
    for rating, was in zip(kept.ratings, before["ratings"], strict=True):
        assert rating.rating == was["rating"]
        assert rating.rating_ci95 == pytest.approx(was["rating_ci95"], rel=0.01)
    assert kept.pairings[0].margin == fresh.pairings[0].margin == before["pairings"][0]["margin"]
    assert kept.pairings[0].margin_ci95 == pytest.approx(fresh.pairings[0].margin_ci95, rel=0.01)
    assert kept.pairings[0].win_rate_ci95 == pytest.approx(fresh.pairings[0].win_rate_ci95)


def test_a_pairing_without_an_interval_is_kept_in_either_format(tmp_path):
    twins = [write_checkpoint(tmp_path / f"{name}.safetensors", 1) for name in "ab"]
    first, again = (tournament(twins, out=tmp_path) for _ in range(2))
    (path,) = tmp_path.glob("pairings/*")
    released = json.loads(path.read_text()) | {"margin_ci95": 0.0, "win_rate_ci95": 0.0}
    del released["why_withheld"]
    path.write_text(json.dumps(released | {"format_version": 1}))
    for standings in (again, tournament(twins, out=tmp_path)):
        pairing, rating = standings.pairings[0], standings.ratings[0]
        assert (standings.kept, standings.notes) == (1, first.notes)
        assert np.isnan([pairing.margin_ci95, rating.rating_ci95, rating.lead_ci95]).all()
        assert pairing.win_rate_ci95 == first.pairings[0].win_rate_ci95 > 0.04
    assert "only 0 of 40" in first.notes[0] and "No interval for the rating" in first.notes[1]


@pytest.mark.parametrize(
    ("agent", "code"),
    [("Raises", 1), ("Illegal", 1), ("WrongShape", 1), ("interrupts_at_once", 130)],
)
def test_a_failure_keeps_the_finished_pairings(cli, tmp_path, no_plot, agent, code):
    name, settings = f"{players.__name__}:{agent}", ("--deals", 40, "--estimator", "duplicate")
    run = cli("tournament", name, *FIELD, "--out", tmp_path, "--json", *settings)
    assert (run.code, run.out) == (code, "")
    assert (name in run.err and "hand" in run.err) if code == 1 else "kept" in run.err
    assert tournament(FIELD, out=tmp_path).kept == 3


def test_names_in_a_csv_stay_text(tmp_path, no_plot):
    risky = ["=1+1", "+a", "-2", "@x", "\t=1", "0007", "TRUE", "mar-1", "＝1"]
    names = [*risky, 'a,b;"=1"', "撿紅點"]
    tournament({name: players.First() for name in names}, deals=2, out=tmp_path)
    expected = {f"'{name}" if name in risky else name for name in names}
    for file in ("ratings", "pairings", "cross_table"):
        with open(tmp_path / f"{file}.csv", encoding="utf-8-sig", newline="") as text:
            header, *rows = csv.reader(text, quoting=csv.QUOTE_NONNUMERIC)
        assert {row[0] for row in rows} == expected
        assert isinstance(rows[1][2 if file == "pairings" else 1], float)
    assert set(header[1:]) == expected


@pytest.mark.parametrize(
    ("agents", "words"),
    [(["greedy"], "two agents"), (["greedy", "greedy"], "named greedy"), ("greedy", "a list")],
)
def test_a_bad_field_is_refused_before_anything_is_written(tmp_path, agents, words):
    with pytest.raises(ValueError, match=words):
        tournament(agents, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["evaluate", "compare", "tournament"])
def test_the_seed_covers_the_draws_of_agent_objects_with_any_threads(kind):
    agents = training.load_agent("pretrained", sample=True), training.load_agent("random")

    def result(seed, threads):
        settings = {"deals": 20, "estimator": "duplicate", "seed": seed, "threads": threads}
        if kind == "tournament":
            return repr(training.tournament([*agents, "greedy"], **settings).pairings)
        return repr(getattr(training, kind)(*agents, **settings).by_seat)

    assert result(1, None) == result(1, 1) == result(1, 3) != result(2, None)


def test_a_network_that_takes_the_richest_capture_is_another_player(tmp_path, no_plot):
    for capture, played in [("choose", 1), ("best", 1), ("best", 0)]:
        path = write_checkpoint(tmp_path / "a.safetensors", 1, capture=capture)
        assert tournament([path, "greedy"], sample=True, out=tmp_path).played == played
