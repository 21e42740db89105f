from importlib.metadata import version

import numpy as np
import pytest

import training
from ten_chinese_env import CARD_NAMES, parse_card, views
from ten_chinese_env.agents.player import agent_inputs
from ten_chinese_env.core.arrays import all_rows
from ten_chinese_env.core.state import PLAY
from ten_chinese_env.table import Table
from tests.training.advice.played import dealt, describe, play, recorded
from training.play.lobby import Lobby

FILLERS = ["2C", "3C", "4S", "6C", "QC", "KS", "JS", "TS", "2S", "3S", "4C"]


class Lowest:
    """Has nothing but `act`, and attributes of its own that only look like more."""

    values = (1, 2)

    def policy(self, features):
        return -features

    def act(self, observations, masks):
        return masks.argmax(axis=1)


class Opinionated(Lowest):
    def probabilities(self, observations, masks):
        return masks / masks.sum(axis=1, keepdims=True)

    def values(self, observations, masks):
        self.seen = views(observations)
        return np.where(masks, np.arange(52.0), np.nan)


def cards(advice):
    return [move.card for move in advice.moves]


@pytest.mark.parametrize("agent", ["pretrained", "greedy", "search:16"])
@pytest.mark.parametrize("players", [2, 3, 4])
def test_takes_the_red_ace_with_a_hand_of_any_size(agent, players):
    agent = training.load_agent(agent, players, 0)
    for size in range(1, 24 // players + 1):
        hand = ["9S", *FILLERS[: size - 1]]
        layout = "AH 5C" if size < 24 // players else "AH 5C 5S JC"
        advice = training.advise(hand, layout, agent=agent, num_players=players)
        assert sorted(cards(advice)) == sorted(hand)
        assert (advice.moves[0].card, advice.moves[0].captures) == ("9S", ("AH",))
        assert advice.turn == 1 + 24 - size * players
        assert sum(move.probability for move in advice.moves) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("agent", ["pretrained", "greedy", "search:8"])
def test_every_spelling_gets_the_same_answer(cli, agent):
    spellings = [
        ("9S TH KC", "AH 5C"),
        ("kc,10h, 9s", "5c ah"),
        ("♠9 10♥ K♣", "A♥️、５Ｃ"),
    ]
    answers = [
        cli("advise", "--hand", hand, "--layout", layout, "--agent", agent, "--json").json()
        for hand, layout in spellings
    ]
    answers.append(training.advise(["TH", "KC", "9S"], ["AH", "5C"], agent=agent).to_dict())
    assert all(answer == answers[0] for answer in answers)
    assert answers[0]["moves"][0]["card"] == "9S"


@pytest.mark.parametrize("name", ["pretrained", "reader"])
def test_hand_and_layout_alone_lose_little_against_the_true_position(name):
    agent = training.load_agent(name, seed=0)
    positions = play(dealt(Table(), 4), agent)
    positions = positions[(positions["phase"] == PLAY) & (positions["turn"] < 22)][::3]
    inputs = agent_inputs(agent, positions, all_rows(positions))
    values, rows = agent.values(*inputs), all_rows(positions)
    advised = [training.advise(**describe(game), agent=agent).moves[0].card for game in positions]
    true = values[rows, agent.act(*inputs)].mean()
    loss = true - values[rows, list(map(parse_card, advised))].mean()
    assert loss < 0.25 * (true - np.nanmean(values, axis=1).mean())  # of a random card's loss


def test_the_agent_sees_whole_games():
    agent = Opinionated()
    advice = training.advise("9S 3C KH", "AH 3H", agent=agent, num_players=3)
    assert ((agent.seen["piles"] > 0).sum(axis=1) == 32).all()
    assert (agent.seen["played"].sum(axis=2) == [5, 5, 5, 0]).all()
    assert (advice.seat, advice.turn) == (0, 16)
    assert "seat 0 is the first" in advice.assumptions[0]
    assert "32 captured cards were guessed" in advice.assumptions[1]


def test_piles_give_the_seat_and_the_agents_values_are_reported():
    advice = training.advise(
        "2C 3C 4C 6C 7C 8C", "KD QS", piles=["", "", "", "9H AS 5D 5H"], num_players=4,
        agent=Opinionated(),
    )  # fmt: skip
    assert (advice.seat, advice.turn) == (1, 2)
    assert cards(advice) == ["8C", "7C", "6C", "4C", "3C", "2C"]
    assert advice.moves[0].expected_points == parse_card("8C")
    assert not any("guessed" in note or "seat" in note for note in advice.assumptions)


def test_an_opening_position_is_exactly_what_the_agent_would_see():
    agent, games = training.load_agent("pretrained"), dealt(Table(), 1)
    inputs = agent_inputs(agent, games, all_rows(games))
    advice = training.advise(**describe(games[0], 2), agent=agent)
    assert advice.assumptions == ()
    assert advice.moves[0].card == CARD_NAMES[agent.act(*inputs)[0]]
    for move in advice.moves:
        card = parse_card(move.card)
        assert move.probability == pytest.approx(agent.policy(*inputs)[0, card], abs=1e-4)
        assert move.expected_points == pytest.approx(agent.values(*inputs)[0, card], abs=1e-3)


def test_an_agent_with_only_act_is_estimated_by_playing_on():
    advice = training.advise("9S 3C KH", "AH 5C", agent=Lowest())
    assert [(move.card, move.probability) for move in advice.moves[:2]] == [("3C", 1), ("9S", 0)]
    assert advice.moves[1].expected_points > advice.moves[0].expected_points + 2
    assert "no probabilities" in advice.assumptions[-2]
    assert "playing on" in advice.assumptions[-1]


def test_capture_choices():
    several = training.advise("9S 3C", "AH AC", agent="greedy").moves[0]
    assert (several.captures, several.choices) == (("AH",), ("AC", "AH"))
    assert training.advise("KS 3C", "KC KD KH 2C", agent="greedy").moves[0].captures == (
        "KC", "KD", "KH",
    )  # fmt: skip
    assert cards(training.advise("3C", "AH AC", played="9S")) == ["AH", "AC"]
    assert cards(training.advise("3C", "AH AC 2C", flipped="9S")) == ["AH", "AC"]
    optional = training.advise("3C", "AH 2C", played="9S", rules="optional_capture", agent="greedy")
    assert [(move.card, move.captures) for move in optional.moves] == [("AH", ("AH",)), ("9S", ())]


def test_the_agent_is_told_when_the_richest_card_is_taken_unasked(cli):
    agent = Opinionated()
    training.advise("9S 3C", "AH AC", agent=agent, capture="best")
    assert agent.seen["capture_best"].all()
    advice = cli("advise", "--hand", "9S 3C", "--layout", "AH AC", "--capture", "best", "--json")
    assert advice.json()["moves"][0]["choices"] == ["AH"]


def test_a_network_that_never_chose_a_capture_advises_the_richest_card():
    agent = training.NetworkAgent(training.RankNet(), capture="best")
    for layout in ("AH AC", "AD AS"):
        red, black = training.advise("3C", layout, played="9S", agent=agent).moves
        assert (red.card, red.probability, black.probability) == (layout[:2], 1, 0)
        assert red.expected_points - black.expected_points == pytest.approx(10, abs=1e-3)


def test_advice_repeats_for_an_agent_that_wraps_a_network():
    class Wrapper:
        act = training.load_agent("pretrained", sample=True).act

    first, again = (training.advise("7S 7C 3C 3S", "KH QD", agent=Wrapper()) for _ in range(2))
    assert first == again and first.moves[0].probability < 1


def test_the_default_adviser_is_the_pages(cli):
    advice = cli("advise", "--hand", "9S 3C", "--layout", "AH AC", "--json").json()
    assert advice["agent"] == training.advise("9S 3C", "AH AC").agent == Lobby().adviser
    assert (advice["package_version"], advice["env_version"]) == (version("ten-chinese-env"), 0)


FIRST_ROUND = {"hand": "2C 3C 4C 6C 7C 8C", "num_players": 4}


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        ({"hand": "9S 1H"}, "in the hand, cannot read the card '1H'"),
        ({"hand": "9S 9s"}, "9S is repeated"),
        ({"hand": "AH 3C"}, "AH is given twice: in the hand and the layout"),
        ({"hand": ""}, "the hand is empty"),
        ({"hand": None}, "give a hand and a layout"),
        ({"hand": "2C 3C 4C 6C 7C 8C 9S", "num_players": 4}, "at most 6 cards, not 7"),
        ({"num_players": 5}, "num_players"),
        ({"layout": "AH 5C KD"}, "always even"),
        ({"layout": "AH 9C 2C 8C KD KS"}, "would have captured each other"),
        ({"layout": "KC KD KH KS"}, "the dealer takes them"),
        ({"hand": "9S", "layout": "2C 3D 4C 5C TC JC"}, "too few turns are left"),
        ({"piles": ["KD 7H 3H"]}, "in pile 1, KD has no partner"),
        ({"piles": ["KD KH", ""]}, "hold 44 or 46 cards, but 4 are given"),
        ({"piles": ["", "", ""]}, "at most 2"),
        ({"piles": "KD KH"}, "piles are a list"),
        (FIRST_ROUND | {"seat": 1, "piles": ["KD KH"]}, "made 0 plays"),
        ({"seat": 2}, "seat must be"),
        ({"played": "9C"}, "can only capture AH"),
        ({"played": "9C 9D"}, "is one card"),
        ({"played": "9C", "flipped": "9D"}, "only one can wait"),
        ({"layout": "KC KD KH 2C", "played": "KS"}, "takes all of KC KD KH"),
        (FIRST_ROUND | {"seat": 0}, "the layout is too small"),
        (FIRST_ROUND | {"layout": "AH 9C 2D 8D", "piles": ["", "", "", "AS 9D"]}, "no order of"),
        ({"layout": "AH AC", "played": "9C", "capture": "best"}, "without a choice"),
        ({"capture": "any"}, "capture"),
        ({"bottom": "2C"}, "only under peek_bottom"),
        ({"turn": 3}, "go with a record"),
        ({"record": "games.jsonl", "turn": 3}, "add only game and turn"),
    ],
)
def test_an_impossible_position_is_explained(position, cause):
    with pytest.raises(ValueError, match=cause):
        training.advise(**{"hand": "9S 3C", "layout": "AH 5C", "agent": "greedy"} | position)


@pytest.mark.parametrize(
    ("method", "answer", "cause"),
    [
        ("act", lambda masks: masks.argmin(axis=1), "illegal action 0"),
        ("values", lambda masks: np.zeros(len(masks)), "values must have shape"),
        ("probabilities", lambda masks: masks * np.nan, "probabilities must be finite"),
    ],
)
def test_an_agents_bad_answer_is_named(method, answer, cause):
    agent = Lowest()
    setattr(agent, method, lambda observations, masks: answer(masks))
    with pytest.raises(ValueError, match=cause):
        training.advise("9S 3C", "AH 5C", agent=agent)


def test_a_turn_of_a_record(cli, tmp_path):
    records = [recorded(Table(2)), recorded(Table(3, "red_nine"), key=1)]
    path = tmp_path / "games.jsonl"
    path.write_text("".join(f"{record.to_json()}\n" for record in records))
    asked = ("advise", "--record", path, "--agent", "search:8")
    advice = cli(*asked, "--game", 2, "--turn", 5, "--json").json()
    assert (advice["num_players"], advice["seat"], advice["assumptions"][1:]) == (3, 1, [])
    held = set(records[1].deal["hands"][1]) - {records[1].plays[2]["card"]}
    assert {move["card"] for move in advice["moves"]} == held
    assert "has no game 3" in cli(*asked, "--game", 3, "--turn", 5).err
    assert "from 1 to 24" in cli(*asked, "--turn", 25).err
    assert "give a turn" in cli(*asked).err


def test_the_command_prints_a_table_and_its_assumptions(cli):
    run = cli(
        "advise", "--hand", "9S 3C", "--layout", "AH AC", "--pile", "?", "--pile", "KD KH",
        "--agent", "greedy",
    )  # fmt: skip
    assert run.code == 0
    assert run.out.splitlines()[3].split()[:5] == ["9♠", "A♥", "(or", "A♣)", "100%"]
    assert "The piles were not all given" in run.out
    refused = cli("advise", "--hand", "9S", "--layout", "9S 2C", "--json")
    assert (refused.code, refused.out) == (1, "")
    assert refused.err == "error: 9S is given twice: in the hand and the layout\n"
