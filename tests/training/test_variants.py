"""The `taiwan` rules and the small decks in evaluation, training, advice and at the table."""

import numpy as np
import pytest
from matplotlib.image import imread

import training
from ten_chinese_env import CARD_NAMES, Rules, read_records
from ten_chinese_env.agents.player import Player
from ten_chinese_env.table import Table
from tests import reference
from tests.training.advice.played import dealt, describe, play
from training.planning.playing import play_out
from training.play.lobby import Lobby

pytestmark = pytest.mark.filterwarnings("ignore:.*was trained under")
presets = pytest.mark.parametrize("rules", ["taiwan", "tiny", "medium"])


def margins_by_the_second_implementation(record):
    house = {
        key: value
        for key, value in record.rules.to_dict().items()
        if key not in ("ranks", "layout_size")
    }
    game = reference.Game(record.deal, **house)
    for action in record.actions:
        game.act(CARD_NAMES[action])
    assert game.over and game.scores() == record.scores
    return game.margins()


@presets
def test_an_evaluation_reports_the_margins_of_its_games(rules, tmp_path):
    path = tmp_path / "games.jsonl"
    result = training.evaluate(
        "pretrained", "search:2", rules=rules, deals=30, estimator="duplicate", record=path
    )
    margins = [
        margins_by_the_second_implementation(record)[record.info["agent_seat"]]
        for record in read_records(path)
    ]
    assert result.margin == pytest.approx(np.mean(margins))


@pytest.mark.parametrize("rules", ["taiwan", "medium"])
def test_training_learns_and_resumes(rules, tmp_path):
    training.train(training.TrainConfig(rules=rules, deals=1000, out=tmp_path, snapshots=0))
    agent = training.resume(tmp_path, deals=4000)
    result = training.evaluate(agent, "random", rules=rules, deals=500, estimator="duplicate")
    assert result.margin - result.margin_ci95 > 1


def test_a_tournament_on_a_small_deck():
    standings = training.tournament(["random", "greedy"], rules="small", deals=500)
    assert [rating.name for rating in standings.ratings] == ["greedy", "random"]


@pytest.mark.parametrize("rules", ["taiwan", "tiny", "small", "medium"])
def test_the_planner_plays_to_the_end(rules):
    games = dealt(Table(2, rules), 2)
    players = [Player(name, training.load_agent(name, seed=0)) for name in ("planner", "greedy")]
    play_out(games, players, np.array([[0, 1], [1, 0]]))
    assert (games["scores"].sum(axis=1) == 2 * Rules.load(rules).par(2)).all()


@presets
def test_every_position_of_a_deal_can_be_described_and_advised_on(rules):
    positions = play(dealt(Table(2, rules), 1), training.load_agent("random", seed=0))
    for game in positions[:: 5 if rules == "taiwan" else 1]:
        advice = training.advise(**describe(game, 2), rules=rules, agent="greedy")
        assert (advice.seat, advice.turn) == (game["seat"], game["turn"] - game["first_turn"] + 1)


def test_advice_counts_the_payment_and_knows_which_openings_are_dealt_again():
    def points(rules):
        advice = training.advise("5H", "5D KC", rules=rules, agent="greedy", seat=1)
        return advice.moves[0].expected_points

    assert points({"red_fives_capture": 20}) - points(None) == pytest.approx(20)
    opening = {"hand": "2C 3C 4C 6C 7C 8C", "layout": "KC KD KH 2D", "num_players": 4, "seat": 0}
    assert training.advise(**opening, agent="greedy").turn == 1
    with pytest.raises(ValueError, match="no order of plays"):
        training.advise(**opening, agent="greedy", rules="taiwan")
    with pytest.raises(ValueError, match="has KC, but the deck's ranks are A59"):
        training.advise("KC", "", agent="greedy", rules="small")


@presets
def test_a_deal_at_the_table_with_hints_and_a_review(rules, tmp_path):
    lobby = Lobby(["greedy"], rules=rules, seed=0, seat=1, record=tmp_path / "games.jsonl")
    sitting = lobby.start(lobby.setup)
    while not sitting.deal_is_over:
        sitting.move(CARD_NAMES.index(sitting.hint().moves[0].card))
    (record,) = read_records(tmp_path / "games.jsonl")
    review = lobby.review(record, 1)
    assert review.margin == margins_by_the_second_implementation(record)[1]
    assert [flip.card for flip in review.flips] == record.deal["stock"]
    assert (review.decisions[0].turn, review.flips[0].turn) == (1, 0)
    assert training.advise(record=tmp_path / "games.jsonl", turn=2, agent="greedy").seat == 1


def test_a_run_on_a_small_deck_logs_and_draws_its_exploitability(tmp_path):
    entries, config = (
        [],
        training.TrainConfig(rules="tiny", capture="best", deals=12_000, out=tmp_path),
    )
    final = training.train(config, progress=entries.append)
    logged = [
        result["exploitability"]
        for entry in entries
        for result in entry.get("evaluation", {}).values()
    ]
    exact = training.exploitability(final, rules="tiny", capture="best")
    assert len(logged) >= 2 and logged[-1] == pytest.approx(exact.exploitability, abs=1e-12)
    assert exact.exploitability < 0.5
    assert imread(tmp_path / "curve.png").shape[:2] == (700, 700)  # two panels
