import json
import re
from pathlib import Path

import numpy as np
import pytest

from ten_chinese_env import parse_card, read_records
from ten_chinese_env.cards import card_label

STORED = Path(__file__).parents[1] / "data" / "records_v1.jsonl"


def labels(names):
    return " ".join(card_label(card) for card in sorted(map(parse_card, names)))


def test_the_optional_capture_deals_show_their_captures_scores_and_cards_left(cli, engine_games):
    path = engine_games / "ts-agent-game-table-optional-capture.jsonl"
    result = cli("replay", path)
    *shown, summary = result.out.split("\n\n")
    assert (result.code, summary) == (0, "200 games follow the rules, 200 with optional_capture.\n")
    for text, line in zip(shown, path.read_text().splitlines(), strict=True):
        game = json.loads(line)
        plays = re.findall(r"\d\. Seat (\d) \w+ (\w+.)(?:, which stays| and takes (.*?) \()", text)
        assert plays == [
            (str(play["seat"]), labels([play["card"]]), labels(play["took"]))
            for play in game["plays"]
        ]
        scores, left = " ".join(map(str, game["scores"])), labels(game["left"]) or "-"
        assert text.endswith(f"Scores: {scores}   Left on the layout: {left}")


@pytest.mark.parametrize(
    ("name", "count"),
    [("cpp-chinese-ten", 235), ("go-trumpcards", 72), ("ts-agent-game-table", 215)],
)
def test_the_standard_deals_of_other_engines(cli, engine_games, name, count):
    result = cli("replay", engine_games / f"{name}.jsonl", "--check", "--rules", "standard")
    assert (result.code, result.out) == (0, f"{count} games follow the rules.\n")


def test_one_game_from_one_seat_with_the_table_after_each_play(cli):
    out = cli("replay", STORED, "--game", 2, "--seat", 0, "--tables").out
    assert out.startswith("Game 2 (line 2): 2 players")
    assert out.count("Layout:") == out.count("hidden") == 49
    assert "Bottom of the stock" not in out
    assert "Bottom of the stock" in cli("replay", STORED, "--game", 2, "--seat", 1).out
    assert "Seat 1 forfeits" in cli("replay", STORED, "--game", 3).out


def test_a_bad_line_comes_after_the_good_games(cli, tmp_path):
    first, second, third = STORED.read_text().splitlines()
    (path := tmp_path / "cut.jsonl").write_text(f"{first}\n{second[:1500]}\n{third}\n")
    result = cli("replay", path)
    assert result.code == 1
    assert re.findall("Scores: .*?  ", result.out) == ["Scores: 86 62 92  "]
    assert re.fullmatch(
        r"error: .*cut\.jsonl, line 2, play \d+: the line is cut off.*\n", result.err
    )
    assert cli("replay", path, "--json").json() == [json.loads(first)]
    result = cli("replay", path, "--json", "--keep-going")
    assert (result.code, result.json()) == (1, [json.loads(first), json.loads(third)])
    assert "has 1 bad line" in result.err


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    game = json.loads(STORED.read_text().splitlines()[0])
    game |= {"names": ["\x1b[2J", "b", "c"], "info": {"title": "\x1b[2J"}}
    (path := tmp_path / "named.jsonl").write_text(json.dumps(game))
    assert cli("replay", path).out.count("?[2J") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jsonl"], "missing.jsonl: No such file"),
        (["empty.jsonl"], "holds no games"),
        ([STORED, "--game", 4], "there is no game 4"),
        ([STORED, "--seat", 3], "--seat in game 1 must be a whole number from 0 to 2"),
        ([STORED, "--rules", "tai"], "did you mean 'thai'"),
        ([STORED, "--gif", "empty.jsonl"], "ends in .gif"),
        ([STORED, "--json", "--seat", 0], "--json prints whole records"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("empty.jsonl").touch()
    result = cli("replay", *arguments)
    assert (result.code, result.out) == (1, "")
    assert message in result.err


def test_a_gif_has_the_deal_and_each_play(cli, tmp_path):
    image = pytest.importorskip("PIL.Image")
    scene = pytest.importorskip("ten_chinese_env.display.pictures.scene")
    path, record = tmp_path / "game.gif", list(read_records(STORED))[2]
    assert cli("replay", STORED, "--game", 3, "--seat", 2, "--gif", path, "--pace", 0.3).code == 0
    with image.open(path) as gif:
        assert (gif.n_frames, gif.info["duration"]) == (11, 300)
        for index, game in enumerate(record.positions()):
            gif.seek(index)
            error = np.array(gif.convert("RGB"), int) - scene.draw(game, 2)
            assert np.abs(error).max() < 64
