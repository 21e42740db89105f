import io
import json
import re

import pytest

from ten_chinese_env import read_records
from ten_chinese_env.table import Table
from tests.training.advice.played import recorded
from training.play.archive import MAX_PROBLEMS, Archive
from training.play.listing import Query, list_games, nearby_games
from training.play.lobby import Lobby
from training.play.names import MAX_LENGTH, labels_of
from training.play.refusals import Refusal

GAME = recorded(Table()).to_dict()


def opened(content):
    if not isinstance(content, bytes):
        lines = (line if isinstance(line, str) else json.dumps(line) for line in content)
        content = "\n".join(lines).encode(errors="surrogateescape")
    return Archive(io.BufferedReader(io.BytesIO(content)))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\n\n\ufeff").encode(),
        lambda text: re.sub(r'(": \d)([,}])', r"\1.0\2", text).encode(),
    ],
)
def test_a_file_opens_however_it_was_saved(save, tmp_path):
    games = [
        GAME | {"names": ["王", "Lee"], "info": {"agent_seat": 1}},
        recorded(Table(3)).to_dict(),
    ]
    content = save("".join(json.dumps(game, ensure_ascii=False) + "\n" for game in games))
    (tmp_path / "games.jsonl").write_bytes(content)
    lobby = Lobby(["greedy"])
    archive = lobby.opened(lobby.keep_file(tmp_path / "games.jsonl")).game
    expected = list(read_records(tmp_path / "games.jsonl"))
    (tmp_path / "games.jsonl").unlink()  # an open record does not need its file
    assert [archive.record(1), archive.record(2)] == expected
    assert (archive.bad_lines, archive.entries[1].names) == (0, ("王", "Lee"))
    assert [entry.seat for entry in archive.entries.values()] == [1, 0]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("\udcff", "encoding"),
        (json.dumps(GAME).ljust(70_000), "size"),
        (GAME | {"version": 2}, "version"),
        (json.dumps(GAME)[:999], "cut_off"),
        ("[1]", "json"),
        (GAME | {"plays": GAME["plays"][::-1]}, "play"),
        (GAME | {"scores": [1, 10**400]}, "result"),
        (GAME | {"scores": [1]}, "result"),
        (GAME | {"layout": GAME["stock"][:4]}, "deal"),
        (GAME | {"names": ["one"]}, "fields"),
        (GAME | {"rules": "unheard of"}, "fields"),
    ],
    ids=lambda value: value if value in ("encoding", "size") else "",
)
def test_a_bad_line_is_left_out_and_its_fault_named(line, kind):
    archive = opened([GAME, line, GAME])
    assert (list(archive.entries), archive.bad_lines) == ([1, 3], 1)
    assert [(each.line, each.kind) for each in archive.problems.values()] == [(2, kind)]
    with pytest.raises(Refusal, match="line 2"):
        archive.record(2)


def test_many_bad_lines_are_counted_and_a_file_of_nothing_else_is_refused():
    wrong = GAME | {"scores": [0, 0]}
    archive = opened([wrong] * 250 + [GAME] + ["x"] * 2000)
    assert (list(archive.entries), archive.bad_lines) == ([251], 2250)
    assert sorted(archive.problems) == list(range(1, MAX_PROBLEMS + 1))
    for lines in (["x"] * 5000, [wrong] * 3):
        with pytest.raises(Refusal, match=r"holds no game.*line 1:"):
            opened(lines)


def test_twins_are_found_by_their_cards_wherever_they_stand():
    first, twin = (recorded(Table(), agent).to_dict() for agent in ("random", "greedy"))
    other, three = recorded(Table(), key=1).to_dict(), recorded(Table(3)).to_dict()
    twin["hands"][0].reverse()
    names = (["b", "a"], ["c", "d"], ["a", "c", "d"], ["a", "b"])
    games = (first, other, three, twin)
    archive = opened([game | {"names": who} for game, who in zip(games, names, strict=True)])

    def numbers(**query):
        return [game["number"] for game in list_games(archive, Query(**query))["games"]]

    assert numbers() == [game["number"] for game in nearby_games(archive, 3)] == [1, 4, 2, 3]
    assert numbers(descending=True) == [3, 2, 1, 4]
    assert numbers(sort="players") == [4, 1, 3, 2]
    assert (numbers(players=3), numbers(player="c"), numbers(player="z")) == ([3], [2, 3], [])


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["runs/a", "greedy", "greedy"], ["runs/a", "greedy 1", "greedy 2"]),
        (["a", "a", "a 1"], ["a 2", "a 3", "a 1"]),
        (["/home/me/runs/wide/final.safetensors", "wide"], ["/home/me/runs/wide", "wide"]),
        ([rf"C:\runs\{run}\latest.safetensors" for run in "ab"], ["a", "b"]),
        ([f"runs/a/{file}.safetensors" for file in ("final", "latest")], ["final", "latest"]),
        ([f"runs/wide/final.safetensors {seat}" for seat in (1, 2)], ["wide 1", "wide 2"]),
        (
            [f"sweep-of-entropy-{rate}-with-a-wide-critic" for rate in ("low", "high")],
            ["low-with-…e-critic", "high-with…e-critic"],
        ),
    ],
)
def test_names_are_short_and_distinct(names, labels):
    assert labels_of(names) == labels
    assert max(map(len, labels)) <= MAX_LENGTH
