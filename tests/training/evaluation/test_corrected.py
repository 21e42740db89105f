import copy

import pytest
import torch

import training
from ten_chinese_env import Rules, baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.table import Table
from training.evaluation.evaluate import correction_helps
from training.evaluation.games import Contest
from training.evaluation.statistics import estimate
from training.networks.critic import released_critic

EVERY_RULE = Rules(
    card_values={"AS": 50, "9H": -9},
    optional_capture=True,
    peek_bottom=True,
    red_fives_bonus=20,
    any_four_to_dealer=True,
)


@pytest.fixture(scope="module")
def wrong():
    critic = copy.deepcopy(released_critic(2))
    generator = torch.Generator().manual_seed(0)
    for weights in critic.parameters():
        weights.data = torch.randn(weights.shape, generator=generator) * 0.3
    return critic


@pytest.mark.parametrize(("num_players", "rules"), [(2, None), (3, EVERY_RULE), (4, "thai")])
def test_the_correction_has_a_mean_of_zero_whatever_the_network(wrong, num_players, rules):
    players = [Player(name, baseline(name, 0)) for name in ("greedy", "random")]
    for critic in (released_critic(num_players), wrong):
        chunk = Contest(Table(num_players, rules), players, 1, critic=critic).play(0, 600)
        luck = estimate(chunk.luck.mean(axis=1))
        assert chunk.luck.std() > 5
        assert abs(luck.mean) < 1.7 * luck.ci95


def test_it_is_the_default_and_narrows_the_margin_of_the_same_games():
    corrected = training.evaluate("greedy", deals=400)
    duplicate = training.evaluate("greedy", deals=400, estimator="duplicate")
    assert corrected.estimator == "corrected"
    assert corrected.plain_games > 2 * duplicate.plain_games
    assert abs(corrected.margin) < 1.7 * corrected.margin_ci95
    assert (corrected.win_rate, corrected.par_rate) == (duplicate.win_rate, duplicate.par_rate)
    assert corrected.by_seat[0].margin_ci95 < duplicate.by_seat[0].margin_ci95


def test_it_is_not_the_default_where_it_does_not_help(wrong, monkeypatch):
    assert correction_helps(released_critic(2), Table(2, "red_nine"))
    monkeypatch.setattr("training.networks.critic.released_critic", lambda _: wrong)
    assert training.evaluate("greedy", rules="thai", deals=4).estimator == "duplicate"
    forced = training.evaluate("greedy", rules="thai", deals=4, estimator="corrected")
    assert forced.estimator == "corrected"


def test_a_tournament_replays_its_pairings_for_another_network(wrong, monkeypatch, tmp_path):
    def played():
        return training.tournament(["greedy", "random"], deals=4, out=tmp_path).played

    monkeypatch.setattr("training.evaluation.standings.plot_strength", lambda *_: None)
    assert [played(), played()] == [1, 0]
    monkeypatch.setattr("training.networks.critic.released_critic", lambda _: wrong)
    assert played() == 1


def test_sampling_reaches_the_checkpoints(cli):
    arguments = ("eval", "pretrained", "--against", "pretrained", "--deals", 20, "--json")
    assert cli(*arguments).json()["margin_ci95"] is None, "the two sides never differ"
    assert cli(*arguments, "--sample").json()["margin_ci95"] > 0.01
