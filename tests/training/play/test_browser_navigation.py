"""Moving between screens, waiting for replies, and the keyboard."""

import threading

import pytest

from ten_chinese_env import CARD_NAMES, read_records
from ten_chinese_env.table import Table
from tests.training.advice.played import recorded
from tests.training.play.pages import (
    cards,
    expect,
    new_game,
    open_record,
    refused,
    settled,
    skip_to,
    where,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def hold(monkeypatch):
    """hold(owner, name) makes a method wait, when `only` accepts its arguments, until `.set()`."""
    gates = []

    def start(owner, name, only=lambda *arguments: True):
        gate, method = threading.Event(), getattr(owner, name)
        gate.reached = threading.Event()

        def waiting(*arguments):
            if only(*arguments):
                gate.reached.set()
                assert gate.wait(120)
            return method(*arguments)

        monkeypatch.setattr(owner, name, waiting)
        gates.append(gate)
        return gate

    yield start
    for gate in gates:
        gate.set()


def table_cards(page):
    return cards(settled(page), "#table [data-card]")


def expect_game(page, game, position):
    page.wait_for_function("game => location.hash === `#game=${game}`", arg=game)
    expect(page.locator("#hint")).to_be_enabled()
    expect(page.locator("#table [data-card]")).to_have_count(len(position))
    assert table_cards(page) == position


def test_a_game_that_was_left_can_be_returned_to(visit, tmp_path):
    page = visit(adviser="greedy")
    skip_to(page, 6)
    game, position = where(page)["game"], table_cards(page)
    for leave in (
        lambda: new_game(page),
        lambda: open_record(page, tmp_path / "a.jsonl", [recorded(Table()).to_json()]),
    ):
        leave()
        assert table_cards(page) != position
        page.go_back()
        expect_game(page, game, position)
    page.go_forward()
    expect(page.locator("#selectors")).to_contain_text("a.jsonl")

    page.goto(page.address)  # as after closing the tab
    settled(page).click("#recent")
    expect(page.locator("#recent-list li")).to_have_count(4)
    page.locator("#recent-list .return", has_text="Turn 7 of 24").click()
    expect_game(page, game, position)


def test_a_result_outlasts_enter_and_play_again(visit, tmp_path):
    page = visit(adviser="greedy")
    sitting, game = skip_to(page, 22), where(page)["game"]
    page.keyboard.press("ArrowRight")
    for _ in range(6):
        page.keyboard.press("Enter")
        settled(page)
    assert sitting.deal_is_over and where(page)["game"] == game
    result = page.inner_text("#result")

    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#last-deal")).to_be_visible()
    assert where(page)["game"] != game
    with page.expect_download() as download:
        page.click("#save")
    assert list(read_records(download.value.path())) == sitting.records
    page.go_back()
    expect(page.locator("#result")).to_have_text(result, use_inner_text=True)


def test_a_match_offers_its_last_deal_during_the_next(visit):
    page = visit(adviser="greedy")
    sitting = new_game(page, length="deals", deals=3)
    assert page.locator("#save").count() == 0
    skip_to(page)
    page.click("#go-on")
    expect(page.locator("#status")).to_contain_text("Deal 2 of 3")
    game, position = where(page)["game"], table_cards(page)
    page.click("#start-review")
    expect(page.locator("#final-margin")).to_be_visible()
    with page.expect_download() as download:
        page.click("#save")
    assert list(read_records(download.value.path())) == sitting.records
    page.click("#back")
    expect_game(page, game, position)


def test_the_page_lives_while_an_opponent_thinks(visit, hold):
    page = visit(agents=["random"], adviser="greedy")
    sitting, game = skip_to(page), where(page)["game"]
    page.click("#go-on")
    expect(page.locator("#last-deal")).to_be_visible()
    gate = hold(sitting.players[1].player.agent, "act")
    sitting, slow = settled(page).sitting(), where(page)["game"]
    while not gate.reached.is_set():
        page.locator("button.card").first.click()
        page.wait_for_selector('#prompt .thinking, #table[aria-busy="false"]')
    expect(page.locator("#prompt")).to_have_text("random is thinking…")
    page.reload()
    expect(page.locator("#prompt")).to_have_text("random is thinking…")

    page.click("#start-review")
    expect(page.locator("#final-margin")).to_be_visible()
    assert where(page)["game"] == game
    new_game(page, **{"opponent-0": "greedy"})
    page.locator("button.card").first.click()
    expect(settled(page).locator("#hand .card")).to_have_count(11)

    page.goto(f"{page.address}#game={slow}")
    expect(page.locator("#prompt")).to_have_text("random is thinking…")
    assert sitting.games["turn"][0] == 0
    gate.set()
    expect(settled(page).locator("#status")).to_contain_text("Turn 3 of 24")


@pytest.mark.parametrize("control", ["#pace", "#choose-rules"])
def test_an_opponents_move_leaves_the_focus_in_a_menu(visit, hold, control):
    page = visit(adviser="greedy")
    gate = hold(page.sitting().players[1].player.agent, "act")
    while not gate.reached.is_set():
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        page.wait_for_selector('#prompt .thinking, #table[aria-busy="false"]')
    if control != "#pace":
        page.press("#new", "Enter")
    page.focus(control)
    gate.set()
    expect(settled(page).locator("#status")).to_contain_text("Turn 3 of 24")
    expect(page.locator(control)).to_be_focused()


@pytest.mark.parametrize("turn", [4, 24])
def test_a_hint_in_a_stale_tab_shows_the_current_position(visit, turn):
    page = visit(adviser="greedy")
    sitting = page.sitting()
    while sitting.games["turn"][0] < turn:  # as another window would
        sitting.move(CARD_NAMES.index(sitting.hint().moves[0].card))
    page.click("#hint")
    assert "another window" in refused(page, 422)
    expect(page.locator("#hand .card")).to_have_count(12 - turn // 2)
    expect(page.locator("#advice .share")).to_have_count(12 - turn // 2)
    assert page.is_visible("#result") == sitting.deal_is_over


@pytest.mark.parametrize("engine", ["chromium", "firefox"])
def test_arrows_move_the_position_after_a_selector_was_used(visit, tmp_path, engine):
    page = visit(adviser="greedy", engine=engine)
    open_record(page, tmp_path / "a.jsonl", [recorded(Table(3), key=k).to_json() for k in range(3)])
    for selector, part in (("#deal-number", "deal=2"), ("#reviewed", "seat=1"), ("#pace", "")):
        page.focus(selector)
        page.select_option(selector, index=1 if part else 3)
        page.wait_for_function("part => location.hash.includes(part)", arg=part)
        before, chosen = where(settled(page)), page.input_value(selector)
        for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
            page.keyboard.press(key)
        assert where(page) == before | {"step": str(int(before["step"]) + 2)}
        assert page.input_value(selector) == chosen
        expect(page.locator(selector)).to_be_focused()


def test_the_last_choice_in_a_selector_wins(visit, tmp_path):
    page, records = visit(adviser="greedy"), [recorded(Table(3), key=key) for key in range(3)]
    open_record(page, tmp_path / "a.jsonl", [record.to_json() for record in records])

    def overtake(selector, slow_request):
        """Choose the second entry and then the third, and let the first reply come last."""
        held = []
        page.route(lambda address: address.endswith(slow_request), lambda route: held.append(route))
        with page.expect_request(lambda request: request.url.endswith(slow_request)):
            page.select_option(selector, index=1)
        with page.expect_response(lambda reply: "review" in reply.url):
            page.select_option(selector, index=2)
        with page.expect_response(lambda reply: reply.url.endswith(slow_request)) as late:
            held[0].continue_()
        late.value.finished()
        page.wait_for_timeout(200)  # for the page to read it
        settled(page)

    overtake("#deal-number", "/deals/2")
    assert page.input_value("#deal-number") == where(page)["deal"] == "3"
    overtake("#reviewed", "seat=1")
    assert page.input_value("#reviewed") == where(page)["seat"] == "2"
    assert set(cards(page, "#hand .card")) == set(records[2].deal["hands"][2])
    shown = page.inner_text("#final-margin b").replace("−", "-")
    assert float(shown) == records[2].scores[2] - 80 != records[2].scores[1] - 80


def test_games_shows_a_matchs_standings_and_not_its_last_deal(visit):
    page = visit(adviser="greedy")
    for _ in range(30):
        sitting = new_game(page, length="deals", deals=2, seat=0)
        skip_to(page).next_deal()
        first, last = (record.scores for record in skip_to(page).records)
        mine, theirs = first[0] + last[1], first[1] + last[0]
        if (mine - theirs) * (last[1] - last[0]) < 0:
            break
    else:
        pytest.fail("no match's winner lost its last deal")
    assert sitting.is_over
    page.click("#recent")
    entry = page.locator("#recent-list li").first
    expect(entry).to_contain_text(f"greedy: {theirs} · You: {mine}")
    expect(entry).to_contain_text("You win the match" if mine > theirs else "greedy wins the match")
    expect(entry.locator("button").last).to_have_text("Save all 2 deals")


@pytest.mark.parametrize("engine", ["chromium", "firefox"])
def test_a_repeated_key_plays_nothing(visit, engine):
    page = visit(adviser="greedy", engine=engine)
    skip_to(page)
    page.press("#go-on", "Enter")
    expect(page.locator("#last-deal")).to_be_visible()
    sitting = settled(page).sitting()

    def set_clock(seconds):
        page.evaluate("now => void (Date.now = () => now)", 1000 * seconds)

    def moves_after(press):
        before = sitting.version
        press("Enter")
        settled(page)
        return sitting.version - before

    set_clock(1)
    assert moves_after(page.keyboard.press) == 0  # the second press on Play again
    page.keyboard.press("ArrowRight")
    assert moves_after(page.keyboard.press) == 1
    assert moves_after(page.keyboard.press) == 0  # twice on a card
    set_clock(2)
    assert moves_after(page.keyboard.down) == 1
    set_clock(3)
    assert moves_after(page.keyboard.down) == 0  # held down


def test_games_returns_to_where_a_record_was_left(visit, tmp_path):
    page = visit(adviser="greedy")
    open_record(page, tmp_path / "a.jsonl", [recorded(Table(), key=k).to_json() for k in range(3)])
    page.select_option("#deal-number", "3")
    page.wait_for_url(lambda address: "deal=3" in address)
    settled(page).select_option("#reviewed", "1")
    settled(page).click("#next")
    left = where(page)
    assert (left["deal"], left["seat"], left["step"]) == ("3", "1", "1")
    new_game(page)
    page.click("#recent")
    page.locator("#recent-list .return", has_text="a.jsonl").click()
    expect(page.locator("#deal-number")).to_be_visible()
    assert where(settled(page)) == left


@pytest.mark.parametrize("save", ["#save", "#recent-list li:first-child button:last-child"])
def test_saving_after_the_server_has_stopped_shows_the_banner(visit, serve, save):
    page = visit(adviser="greedy")
    skip_to(page)
    if "recent" in save:
        page.click("#recent")
    expect(page.locator(save)).to_be_visible()
    page.wait_for_load_state("networkidle")
    serve.stop()
    page.click(save)
    expect(page.locator("#error")).to_contain_text("does not answer")
    expect(page.locator("dialog[open]")).to_have_count(0)
    page.problems[:] = [line for line in page.problems if "net::ERR_" not in line]
