import io
import re
import shutil
import sys

import numpy as np
import pytest

from ten_chinese_env import read_records, views
from ten_chinese_env.cards import card_label, parse_card
from training.play.lobby import Lobby
from training.play.sitting import Terms
from training.released import released_weights

GREEDY = ("play", "greedy", "--terminal", "--adviser", "greedy", "--seed", 0)
SEEN = []


class Watcher:
    wants_history = True

    def act(self, observations, masks, history):
        SEEN.append((views(observations[0]), history[0]))
        return masks.argmax(axis=1)


@pytest.fixture
def follow_hints(monkeypatch, capsys):
    """A player who asks for a hint at every move and takes it. Gives what was printed."""
    printed = []

    def answer(prompt):
        printed.append(capsys.readouterr().out + prompt)
        hinted = re.search(r"Expected points\n(\S+)", printed[-1])
        return hinted[1] if hinted else "hint"

    monkeypatch.setattr("builtins.input", answer)
    return printed


@pytest.mark.parametrize("players", [2, 3, 4])
def test_a_whole_deal_without_the_extra(cli, follow_hints, monkeypatch, tmp_path, players):
    for module in ("fastapi", "uvicorn", "starlette"):
        monkeypatch.setitem(sys.modules, module, None)
    run = cli(*GREEDY, "--players", players, "--seat", 0, "--record", tmp_path / "game.jsonl")
    assert run.code == 0, run.err
    (record,) = read_records(tmp_path / "game.jsonl")
    margin = record.scores[0] - record.rules.par(players)
    assert f"Your margin of {margin:+.1f} is" in run.out and "luck of the flips" in run.out
    text = re.sub("most likely holds: .*", "", "".join(follow_hints) + run.out)  # only guesses
    assert "playing on" in text
    for play in record.plays:
        verb = "plays" if play["from"] == "hand" else "flips"
        told = f"Seat {play['seat']} {verb} {card_label(parse_card(play['card']))}"
        assert told in text
        if play["seat"] != 0 or verb == "flips":  # nothing shows the card before it is played
            assert text.index(told.split()[-1]) == text.index(told) + told.rindex(" ") + 1


def test_a_match_ends_with_its_winner(cli, follow_hints):
    run = cli(*GREEDY, "--players", 4, "--match-deals", 2, "--match-by", "deals")
    assert "Deal 2 of 2" in "".join(follow_hints)
    assert "Standings: " in run.out and "The match goes to" in run.out


@pytest.mark.parametrize("ending", ["quit\n", ""])
def test_mistakes_are_explained_and_asked_again(cli, monkeypatch, ending):
    lobby = Lobby(["greedy"], adviser="greedy", seed=0, seat=0)
    on_layout = card_label(lobby.start(lobby.setup).games["deck"][0, 24])
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"\n1h\n{on_layout}\n{ending}"))
    run = cli(*GREEDY, "--seat", 0)
    assert run.code == 0 and run.out.count("Your card") == 4
    for message in ("cannot read the card", "is not a legal move; choose from", "You left"):
        assert message in run.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gredy", "--terminal"], "did you mean 'greedy'"),
        (["greedy", "--terminal", "--adviser", "nobody"], "unknown agent"),
        (["greedy", "--terminal", "--seat", 2], "seat must be"),
        (["greedy", "--terminal", "--match-by", "luck"], "by must be"),
        (["--terminal", "--capture", "best", "--rules", "optional_capture"], "cannot go with"),
        (["--terminal", "--open", "game.jsonl"], "chinese-ten replay"),
        (["greedy"], 'pip install ".[play]"'),
    ],
)
def test_mistakes_on_the_command_line(cli, monkeypatch, arguments, cause):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    run = cli("play", *arguments)
    assert run.code == 1 and cause in run.err


def test_opponents_are_shown_the_standings_and_the_history():
    name = "tests.training.play.test_terminal_play:Watcher"
    lobby = Lobby([name], adviser="greedy", seed=0, seat=0, match=Terms(deals=3))
    sitting = lobby.start(lobby.setup)
    while not sitting.deal_is_over:
        sitting.move(parse_card(sitting.hint().moves[0].card))
    sitting.next_deal()
    seen, history = sys.modules[type(sitting.players[1].player.agent).__module__].SEEN[-1]
    assert seen["standings"][:2].tolist() == sitting.records[0].scores[::-1]
    assert (seen["deals_left"], seen["seat"], np.shape(history)) == (2, 0, (48, 6))


def test_a_hint_has_beliefs_and_warnings_and_a_match_its_cap(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("hint\n"))
    match = ("--match-target", 300, "--match-deals", 5)
    run = cli("play", "greedy", "--terminal", "--rules", "thai", "--seed", 0, *match)
    assert re.search(r"greedy most likely holds: \S+ \d+%", run.out)
    assert "no chance of winning" in run.out
    assert "not trained under these rules" in run.out and "at most 5 deals" in run.out


def test_a_seed_repeats_a_game_against_networks_with_its_hints(cli, follow_hints, tmp_path):
    shown = []
    for _ in range(2):
        table = ("--players", 3, "--capture", "best", "--record", tmp_path / "games.jsonl")
        opponents = ("pretrained", "reader", "--adviser", "pretrained")
        run = cli("play", *opponents, "--terminal", "--seed", 5, *table)
        shown.append("".join(follow_hints) + run.out)
        follow_hints.clear()
    first, again = read_records(tmp_path / "games.jsonl")
    assert first == again and first.capture == "best" and shown[0] == shown[1]
    assert "These beliefs are those of reader." in shown[0]
    assert "your moves gave away 0.0 points" in shown[0]


def test_a_record_names_no_folder_of_the_machine(cli, follow_hints, tmp_path):
    (run := tmp_path / "wide").mkdir()
    shutil.copy(released_weights("pretrained", 3), run / "final.safetensors")
    table = ("--players", 3, "--seat", 0, "--record", tmp_path / "game.jsonl")
    assert cli("play", run, "--terminal", *table).code == 0
    assert list(next(read_records(tmp_path / "game.jsonl")).names) == ["human", "wide 1", "wide 2"]
