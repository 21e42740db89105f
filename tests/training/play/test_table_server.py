import contextlib
import json
import re
import socket
from http.client import HTTPConnection

import httpx
import numpy as np
import pytest

from ten_chinese_env import CARD_NAMES, read_records
from ten_chinese_env.cards import card_names, cards_in
from ten_chinese_env.core.game import first_in_stock, peeked, stock
from ten_chinese_env.core.state import BOTTOM
from ten_chinese_env.table import Table
from tests.env.scripted import records_in
from tests.training.advice.played import recorded
from training.play.lobby import MAX_OPEN_RECORDS, Lobby

SETUP = {"players": 2, "seat": 0, "opponents": ["greedy"]}


class Breaks:
    """Plays its first card, and then an illegal one."""

    def act(self, observations, masks):
        return masks.argmax(axis=1) if masks.sum() == 12 else masks.argmin(axis=1)


@pytest.fixture
def table(serve):
    """table(...) takes the arguments of Lobby, and gives a client that has it as `.lobby`."""
    with contextlib.ExitStack() as stack:

        def start(*agents, **options):
            lobby = Lobby(agents or ["greedy"], **{"seed": 0, "adviser": "search:8"} | options)
            client = httpx.Client(base_url=f"{serve(lobby)}api", trust_env=False, timeout=120)
            client.lobby = lobby
            return stack.enter_context(client)

        yield start


def start(client, **setup):
    reply = client.post("games", json=SETUP | setup)
    assert reply.status_code == 200, reply.text
    return reply.json()


def move(client, state, **changes):
    body = {"version": state["version"], "card": state["moves"][0]["card"]} | changes
    return client.post(f"games/{state['id']}/moves", json=body)


def finish(client, state):
    while not state["result"]:
        state = move(client, state).json()
    return state


def named_in(text):
    return set(re.findall(r"\b[2-9ATJQK][CDHS]\b", text))


def hidden_from(game, seat):
    others = int(np.bitwise_or.reduce(np.delete(game["hands"], seat)))
    return set(card_names(cards_in((others | stock(game)) & ~peeked(game, seat))))


@pytest.mark.filterwarnings("ignore:.*was trained under")
@pytest.mark.parametrize(
    ("players", "seat", "rules"),
    [
        (2, 0, "standard"),
        (2, 1, "peek_bottom"),
        (2, 0, "taiwan"),
        (2, 1, "small"),
        (3, 1, "peek_bottom"),
        (4, 2, "optional_capture"),
    ],
)
def test_no_reply_of_a_whole_deal_holds_a_hidden_card(table, players, seat, rules):
    client, replies = table(adviser="reader"), []
    client.event_hooks = {"response": [replies.append]}
    state = start(
        client, players=players, seat=seat, rules=rules, opponents=["random"] * (players - 1)
    )
    sitting, path = client.lobby.opened(state["id"]).game, f"games/{state['id']}"
    while not state["result"]:
        for page in ("", "/hint", "/record", "/deals/1", "/deals/0", "/deals/1/review?seat=0"):
            assert client.get(path + page).status_code == (200 if page in ("", "/hint") else 422)
        assert client.get(f"{path}/record?deal=1").status_code == 422
        assert client.get(f"{path}/deals").status_code == 422
        assert len(client.get("games", params={"ids": state["id"]}).json()) == 1
        move(client, state, version=-1)
        move(client, state, card="??")
        client.post(f"{path}/deals", json={"version": state["version"]})
        named = named_in(" ".join(reply.text.replace(state["id"], "") for reply in replies))
        deck = set(card_names(cards_in(sitting.games["cards"][0])))
        assert named == deck - hidden_from(sitting.games[0], seat)
        replies.clear()
        state = move(client, state).json()
    assert state["result"]["scores"] == sitting.records[0].scores


@pytest.mark.parametrize("adviser", ["reader", "pretrained", "greedy", "search:8"])
def test_replies_and_hints_do_not_change_with_the_hidden_cards(table, adviser):
    answers = []
    for swap in (False, True):
        client = table(adviser=adviser)
        state = move(client, start(client)).json()
        game = client.lobby.opened(state["id"]).game.games[0]
        if swap:  # the opponent's hand changes places with the end of the stock
            held = cards_in(game["hands"][1])
            places = [game["deck"].tolist().index(card) for card in held]
            ends = list(range(BOTTOM, BOTTOM - len(held), -1))
            assert ends[-1] > first_in_stock(game)
            game["deck"][places + ends] = game["deck"][ends + places]
            game["hands"][1] = sum(1 << int(card) for card in game["deck"][places])
        pages = [client.get(f"games/{state['id']}{page}") for page in ("", "/hint", "/hint")]
        assert [page.status_code for page in pages] == [200] * 3
        assert pages[1].text == pages[2].text
        assert list(pages[1].json()["beliefs"]) == ["1"]
        answers.append([page.text.replace(state["id"], "") for page in pages])
    assert answers[0] == answers[1]


def test_refused_requests_leave_the_game_as_it_was(table):
    client = table()
    state = move(client, start(client)).json()
    path, version = f"games/{state['id']}", state["version"]
    legal = json.dumps({"version": version, "card": state["moves"][0]["card"]})
    foreign = next(card for card in CARD_NAMES if card not in named_in(json.dumps(state)))

    def send(content, **headers):
        headers = {"Content-Type": "application/json"} | headers
        return client.post(f"{path}/moves", content=content, headers=headers)

    refusals = [
        (422, move(client, state, card=foreign)),
        (422, move(client, state, card="1X")),
        (422, move(client, state, card=7)),
        (422, move(client, state, version=str(version))),
        (422, move(client, state, seat=1)),
        (422, send("{")),
        (422, client.post(f"{path}/deals", json={"version": version})),
        (409, move(client, state, version=version - 1)),
        (409, move(client, state, version=version + 1)),
        (413, send(legal + " " * 4096)),
        (413, send(iter([legal.encode(), b" " * 4096]))),  # with no length given
        (403, send(legal, Origin="http://elsewhere.invalid")),
        (403, send(legal, Origin="http://127.0.0.1:1")),
        (403, send(legal, Origin="null")),
        (400, send(legal, Host="elsewhere.invalid")),
        (400, send(legal, Host="127.0.0.1.invalid", Origin="http://127.0.0.1.invalid")),
        (400, client.get(path, headers={"Host": "elsewhere.invalid"})),
        (404, move(client, state | {"id": "unknown"})),
    ]
    assert [reply.status_code for _, reply in refusals] == [status for status, _ in refusals]
    assert client.get(path).json() == state
    assert send(legal, Origin=str(client.base_url).removesuffix("/api/")).status_code == 200
    assert send(legal).status_code == 409


def test_the_page_cannot_name_a_file_or_a_module(table, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("open('imported', 'w').close()")
    (tmp_path / "house.toml").write_text("peek_bottom = true")
    monkeypatch.chdir(tmp_path)
    client = table()
    for changes in (
        {"opponents": ["planted:agent"]},
        {"opponents": [str(tmp_path)]},
        {"opponents": ["search:1000000"]},
        {"opponents": []},
        {"rules": "house.toml"},
        {"adviser": "planted:agent"},
        {"players": 5},
        {"seat": 2},
        {"match": {"deals": 1001}},
        {"match": {"by": "luck"}},
    ):
        reply = client.post("games", json=SETUP | changes)
        assert (reply.status_code, type(reply.json()["detail"])) == (422, str)
    assert not (tmp_path / "imported").exists()


def test_house_rules_and_agents_from_the_command_line_are_offered(table):
    client = table("search:4", rules={"card_values": {"KS": 50}})
    options = client.get("options").json()
    assert (options["agents"][0], options["setup"]["rules"]) == ("search:4", "custom")
    assert client.post("games", json=options["setup"]).json()["par"] == 130


def test_the_game_unused_for_longest_is_closed(table, monkeypatch):
    monkeypatch.setattr("training.play.lobby.MAX_OPEN_GAMES", 3)
    client = table()
    first, second, _ = [start(client)["id"] for _ in range(3)]
    for _ in range(MAX_OPEN_RECORDS + 1):  # records close only records
        client.post("records", content=recorded(Table()).to_json())
    assert client.get(f"games/{first}").status_code == 200
    start(client)
    assert [client.get(f"games/{key}").status_code for key in (first, second)] == [200, 404]


def test_a_match_passes_the_deal_and_is_saved(table, tmp_path):
    client = table(record=tmp_path / "games.jsonl")
    state = start(client, players=3, seat=1, opponents=["greedy", "random"], match={"deals": 2})
    path, totals = f"games/{state['id']}", dict.fromkeys(state["names"], 0)
    assert state["names"] == ["random", "human", "greedy"]
    for deal, seat in ((1, 1), (2, 0)):
        assert (state["you"], state["match"]["deal"]) == (seat, deal)
        assert (
            len(list(records_in(client.get(f"{path}/record").text if deal > 1 else ""))) == deal - 1
        )
        state = finish(client, state)
        for name, score in zip(state["names"], state["result"]["scores"], strict=True):
            totals[name] += score
        assert dict(zip(state["names"], state["match"]["standings"], strict=True)) == totals
        ended, reply = state, client.post(f"{path}/deals", json={"version": state["version"]})
        state = reply.json()
    assert reply.status_code == 422
    assert [ended["names"][seat] for seat in ended["match"]["winners"]] == [
        max(totals, key=totals.get)
    ]
    saved = list(records_in(client.get(f"{path}/record").content))
    assert len(saved) == 2 and saved == list(read_records(tmp_path / "games.jsonl"))
    assert client.get(f"{path}/deals/1").json()["you"] == 1


def test_a_record_can_be_stepped_through_and_reviewed(table):
    client, record = table(), recorded(Table(4))
    names = ["<b>x</b>", "\ud800", "王", ""]
    key = client.post("records", content=json.dumps(record.to_dict() | {"names": names})).json()[
        "id"
    ]
    deal = client.get(f"games/{key}/deals/1").json()
    assert deal["names"] == names
    assert [set(hand) for hand in deal["frames"][0]["hands"]] == list(
        map(set, record.deal["hands"])
    )
    plays = [frame["play"] for frame in deal["frames"][1:] if not frame["pending"]]
    assert [(p["card"], p["took"]) for p in plays] == [(p["card"], p["took"]) for p in record.plays]
    review = client.get(f"games/{key}/deals/1/review?seat=3").json()
    assert (review["margin"], len(review["flips"])) == (record.scores[3] - 70, 24)
    assert client.get(f"games/{key}/deals/1/review?seat=4").status_code == 422
    assert client.get(f"games/{key}/hint").status_code == 422


def test_bad_records_are_refused(table):
    from training.play.routes import MAX_RECORD_BYTES

    client, line = table(), recorded(Table()).to_json()
    assert "no game" in client.post("records", content="").json()["detail"]
    assert "line 2" in client.post("records", content=f"\n{line[:-9]}").json()["detail"]
    # The announced size is enough: no body is sent.
    with contextlib.closing(HTTPConnection("127.0.0.1", client.base_url.port, 60)) as connection:
        connection.request("POST", "/api/records", headers={"Content-Length": MAX_RECORD_BYTES + 1})
        reply = connection.getresponse()
        assert reply.status == 413


def test_a_records_good_games_are_given_back(table):
    client, (first, second) = table(), (recorded(Table(), key=key).to_json() for key in (0, 1))
    key = client.post("records", content=f"{first}\nbad\n{second}").json()["id"]
    assert client.get(f"games/{key}/record?deal=1").text == f"{first}\n"
    assert client.get(f"games/{key}/record?deal=3").text == f"{second}\n"
    assert client.get(f"games/{key}/deals/2").json()["problem"]["line"] == 2


@pytest.mark.parametrize(
    ("agents", "adviser"),
    [
        ([], "reader"),
        (["greedy", "pretrained"], "reader"),
        (["pretrained", f"{__name__}:Breaks"], f"{__name__}:Breaks"),
    ],
)
def test_the_default_adviser(agents, adviser):
    lobby = Lobby(agents)
    assert lobby.adviser == adviser and "reader" in lobby.agents


def test_a_failing_opponent_changes_nothing_and_shows_no_card(table, caplog):
    client = table(name := "tests.training.play.test_table_server:Breaks", seat=0)
    state = start(client, opponents=[name])
    while (reply := move(client, state)).status_code == 200:
        state = reply.json()
    assert (reply.status_code, named_in(reply.text)) == (500, set())
    assert "chose the illegal action" in caplog.text
    assert client.get(f"games/{state['id']}").json() == state


def test_the_page_takes_nothing_from_outside(table):
    client = table()
    page = client.get(str(client.base_url).removesuffix("api/"))
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert "<title>" in page.text and "//" not in page.text


def test_a_port_in_use_is_named(cli, serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = cli("play", "greedy", "--adviser", "greedy", "--port", port, "--no-browser")
    assert run.code == 1 and f"cannot listen on port {port}" in run.err


def test_the_command_opens_a_record_in_the_browser(cli, serve, tmp_path, monkeypatch):
    monkeypatch.setattr("training.play.server.Server.run", lambda server: server._socket.close())
    (path := tmp_path / "game.jsonl").write_text(recorded(Table()).to_json())
    run = cli("play", "--open", path, "--port", 0, "--no-browser")
    assert run.code == 0 and re.fullmatch(r"http://127\.0\.0\.1:\d+/#game=\S+\n", run.out)


def test_the_rehearsal_records_no_game(tmp_path):
    path, table = tmp_path / "games.jsonl", {"num_players": 4, "seat": 0, "rules": "tiny"}
    Lobby(["greedy"], adviser="greedy", record=path, **table).rehearse()
    assert not path.exists() or path.read_text() == ""
