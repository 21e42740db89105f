"""Checkpoints from a loop of one's own, and tournaments of named groups."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import training
from ten_chinese_env import BatchEnv, Rules
from tests.training.evaluation import players
from training.evaluation import plots
from training.evaluation.groups import group_names

SIZE = BatchEnv(1, seed=0).reset().observation.shape[1]
SMALL = {"rules": "tiny", "capture": "best"}


class Flat(nn.Linear):
    scale = 0.1

    def __init__(self):
        super().__init__(SIZE, 52)

    def forward(self, observations):
        return super().forward(observations * self.scale)


class Deep(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(SIZE, 4), nn.Linear(4, 52))


def save(folder, group, seed=0, deals=100, kind=Flat, **more):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed + deals)
        module = kind()
    path = folder / f"{group}-{seed}-{deals}.safetensors"
    return training.save_checkpoint(module, path, group=group, seed=seed, deals=deals, **more)


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr("training.evaluation.standings.plot_strength", lambda *_: None)


def test_a_checkpoint_samples_if_it_says_so_unless_told_otherwise(tmp_path, cli):
    draws, best = save(tmp_path, "a", sample=True), save(tmp_path, "b")
    for path, given, expected in ((draws, None, True), (draws, False, False), (best, None, False)):
        assert training.load_agent(path, network=Flat, sample=given).sample is expected
    assert not training.load_agent("pretrained").sample

    def margin(path, *flags):
        settings = ("--deals", 20, "--estimator", "duplicate", "--network", f"{__name__}:Flat")
        return cli("eval", path, *settings, *flags, "--json").json()["margin"]

    assert margin(draws) == margin(best, "--sample") != margin(best) == margin(draws, "--no-sample")


def test_what_cannot_play_is_not_saved_over_what_can(tmp_path):
    path, broken = save(tmp_path / "new", "a"), Flat()
    before = path.read_bytes()
    broken.bias.data[3] = torch.nan
    for module, settings, words in [
        (broken, {}, "Flat's 'bias' .* not finite"),
        (nn.Linear(SIZE, 5), {}, "Linear must return logits of shape"),
        (path, {}, "Module first"),
        (Flat(), {"group": ""}, "group"),
        (Flat(), {"deals": -1}, "deals"),
        (Flat(), {"seconds": np.inf}, "seconds"),
        (Flat(), {"rules": []}, "rules"),
    ]:
        with pytest.raises(ValueError, match=words):
            training.save_checkpoint(module, path, **settings)
    assert path.read_bytes() == before


def test_curves_groups_and_figures_against_one_opponent(tmp_path):
    paths = [save(tmp_path, "flat", seed, deals) for seed in (0, 1, 2) for deals in (900, 80)]
    paths.append(save(tmp_path, "deep", kind=Deep, seconds=3))
    settings = {"against": "greedy", "deals": 40, "estimator": "duplicate"}
    networks = {"flat": Flat, "deep": f"{__name__}:Deep"}
    standings = training.tournament(paths, network=networks, out=tmp_path, **settings)
    groups, ratings = ({e.name: e for e in each} for each in (standings.groups, standings.ratings))
    assert (standings.played, standings.anchor) == (7, "greedy")
    assert groups["flat"].members == tuple(map(str, paths[:6:2]))
    assert groups["flat"].rating == pytest.approx(
        np.mean([ratings[name].rating for name in groups["flat"].members])
    )
    assert np.isnan([groups["deep"].rating_ci95, standings.groups[0].lead_ci95]).all()
    assert "No interval over seeds for deep" in standings.notes[-1]
    early, alone = ratings[str(paths[1])], training.evaluate(paths[1], network=Flat, **settings)
    assert (early.rating, early.rating_ci95) == (alone.margin, alone.margin_ci95)
    assert (early.run, early.training_deals, early.training_seconds) == (str(paths[0]), 80, None)
    assert (tmp_path / "strength.pdf").read_bytes().startswith(b"%PDF")
    axes = plots.draw(standings.ratings, standings.groups, "deals", "", 1).axes[0]
    (mean,) = (line for line in axes.lines if line.get_linewidth() == 2)
    assert mean.get_xydata()[-1] == pytest.approx([900, groups["flat"].rating])
    with pytest.raises(ValueError, match=r"group is 'deep'.*only for 'flat'"):
        training.tournament(paths, network={"flat": Flat}, **settings)


def test_a_band_is_students_interval_where_all_seeds_were_measured():
    curves = [
        np.array([spent, rating, [0, 0]], float)
        for spent, rating in (([0, 10], [0, 10]), ([2, 12], [1, 11]), ([2, 10], [5, 6]))
    ]
    spent, mean, ci95 = plots.mean_over_seeds(curves)
    assert spent.tolist() == [2, 10]
    interval = stats.ttest_1samp([10, 9, 6], 0).confidence_interval()
    assert (mean[1] - ci95[1], mean[1] + ci95[1]) == pytest.approx(interval)


def test_best_responses_are_exact_and_kept_until_the_code_changes(
    tmp_path, no_plot, monkeypatch, cli
):
    paths = [save(tmp_path, "flat", seed, rules="tiny", sample=True) for seed in (0, 1)]
    settings = SMALL | {"against": "best response", "network": Flat, "out": tmp_path}
    first, again = (training.tournament([*paths, "greedy"], **settings) for _ in range(2))
    assert (first.played, again.played, again.kept) == (3, 0, 3)
    assert repr(first.ratings) == repr(again.ratings)
    exact = [training.exploitability(path, network=Flat, **SMALL).exploitability for path in paths]
    assert {(r.rating, r.rating_ci95) for r in first.ratings} > {(-each, 0) for each in exact}
    (group,) = first.groups
    low, high = stats.ttest_1samp(exact, 0).confidence_interval()
    assert (-group.rating, group.rating_ci95) == pytest.approx((np.mean(exact), (high - low) / 2))
    flags = ("--rules", "tiny", "--capture", "best", "--network", f"flat={__name__}:Flat")
    text = cli("tournament", *paths, "--against", "best response", "--out", tmp_path, *flags).out
    assert f"{-exact[0]:.3f}" in text and "kept from before: 2" in text
    monkeypatch.setattr(Flat, "scale", 0.2)
    assert training.tournament(paths[:1], **settings).played == 1
    with pytest.raises(ValueError, match="exact exploitability"):
        training.tournament(["greedy"], against="best response", out=tmp_path / "full")
    assert not (tmp_path / "full").exists()


def test_the_exact_figure_is_the_agents_own_unless_like_cards_are_merged(
    tmp_path, monkeypatch, cli
):
    labels = []
    monkeypatch.setattr(
        "training.evaluation.standings.plot_strength", lambda *given: labels.append(given[3])
    )
    name = f"{players.__name__}:First"  # to which suits matter
    flags = ("--against", "best response", "--rules=tiny", "--capture=best", "--out", tmp_path)
    figures = []
    for tree, more in (("apart", ()), ("merged", ("--like-cards", "merged"))):
        (pairing,) = cli("tournament", name, *flags, *more, "--json").json()["pairings"]
        figures.append(training.exploitability(name, like_cards=tree, **SMALL).exploitability)
        assert (pairing["margin"], pairing["like_cards"]) == (-figures[-1], tree)
        text = cli("tournament", name, *flags, *more).out
        assert ("merged" in text) == ("merged" in labels[-1]) == (tree == "merged")
    assert abs(figures[0] - figures[1]) > 0.01
    with pytest.raises(ValueError, match="like_cards needs"):
        training.tournament(["greedy", "random"], like_cards="merged")


def test_a_kept_figure_still_says_that_it_rests_on_a_trial(tmp_path, no_plot):
    settings = {"against": "best response", "rules": "small", "capture": "best", "out": tmp_path}
    for kept in (0, 1):
        standings = training.tournament(["greedy"], **settings)
        assert (standings.kept, standings.pairings[0].suit_trial) == (kept, True)
        assert "do not matter to greedy" in str(standings)


def test_default_names_are_short_and_distinct():
    ours = {"network": "RankNet", "rules": [Rules().to_dict()], "opponents": [], "width": 32}
    thai = ours | {"rules": [Rules.preset("thai").to_dict()], "width": 8}
    assert group_names([ours, thai]) == ["rules=standard, width=32", "rules=thai, width=8"]
    assert group_names([ours, {"group": "nfsp"}]) == ["RankNet", "nfsp"]
    names = group_names([ours | {"opponents": ["x" * 200 + end]} for end in "ab"])
    assert len(set(names)) == 2 and max(map(len, names)) <= 40
