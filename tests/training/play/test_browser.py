"""The page, played by clicking in Chromium."""

import json
import os
import random
import re
import shutil

import numpy as np
import pytest

from ten_chinese_env import CARD_NAMES, parse_cards, read_records
from ten_chinese_env.core.arrays import deal_decks
from ten_chinese_env.table import Table
from tests.env.scenarios import deal_with
from tests.training.advice.played import recorded
from training.advice.opinion import legal_moves
from training.play.lobby import Lobby

pytestmark = pytest.mark.slow

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
DESKTOP, PHONE = {"width": 1280, "height": 760}, {"width": 360, "height": 740}


def without(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"browser tests need {what}")


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        without("chromium on PATH")
    try:
        import fastapi  # noqa: F401
        from playwright.sync_api import expect, sync_playwright
    except ImportError as error:
        without(error.name)
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser, serve):
    """visit(...) opens a table. The test fails on a console error or a request to another site."""
    problems, contexts = [], []

    def open_page(viewport=DESKTOP, locale="en-US", pace="0", **options):
        lobby = Lobby(["greedy"], **{"seed": 1, "seat": 0} | options)
        address = serve(lobby)
        contexts.append(browser.new_context(viewport=viewport, locale=locale))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(address) or problems.append(sent.url))
        page.goto(address)
        page.select_option("#pace", pace)
        page.sitting = lambda: lobby.find(
            re.search(r"game=([\w-]+)", page.evaluate("location.hash"))[1]
        )
        page.problems = problems
        return settled(page)

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def expect(locator):
    from playwright import sync_api

    return sync_api.expect(locator)


def settled(page):
    page.wait_for_selector('#table[aria-busy="false"]')
    return page


def cards(page, selector):
    return page.locator(selector).evaluate_all("nodes => nodes.map(node => node.dataset.card)")


def new_game(page, **choices):
    before = page.url
    page.click("#new")
    for name, value in choices.items():
        (page.fill if name == "deals" else page.select_option)(f"#choose-{name}", str(value))
    page.click("#deal")
    page.wait_for_url(lambda address: address != before)
    return settled(page).sitting()


def deal_a_choice(lobby, games):
    """Four eights lie open, and until the last turns only seat 1 has twos to take them with."""
    eights, twos = parse_cards("8C 8D 8H 8S"), parse_cards("2C 2S 2D 2H")
    deck = [card for card in np.random.default_rng(0).permutation(52) if card not in eights + twos]
    hand_size = 24 // int(games["players"][0])
    deck[hand_size:hand_size] = twos[:2]
    games["deck"] = deck[:24] + eights + deck[24:] + twos[2:]
    deal_decks(games)


def play_on(page, sitting):
    """Click to the end of the deal, seeking capture choices; return how many there were."""
    choices = 0
    while not sitting.deal_is_over:
        moves = {CARD_NAMES[card]: lit for card, (_, lit) in legal_moves(sitting.games[0]).items()}
        assert set(cards(page, "button.card")) == set(moves)
        assert set(cards(page, "#layout :is(.in-reach, .aimed-at)")) == set().union(*moves.values())
        card, choosing = max(moves, key=lambda name: len(moves[name])), cards(page, "#spot .card")
        page.click(f"#pick-{card}")
        settled(page)
        if choosing:
            choices += 1
            assert {card, *choosing} <= set(cards(page, "#own .pile .chip"))
    return choices


@pytest.mark.parametrize(
    ("players", "viewport", "locale"),
    [(2, DESKTOP, "en-US"), (3, PHONE, "en-US"), (4, PHONE, "zh-TW")],
)
def test_a_whole_deal(visit, tmp_path, monkeypatch, players, viewport, locale):
    monkeypatch.setattr(Lobby, "_deal", deal_a_choice)
    page = visit(viewport, locale)
    sitting = new_game(page, players=players, seat=1)
    assert page.locator("#others .plate").count() == players - 1
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]

    page.click("#hint")
    expect(page.locator("#advice .share")).to_have_count(24 // players)
    assert cards(page, ".slot:has(.tag.best) .card") == [sitting.hint()[0][0].card]

    version, second = sitting.version, page.locator("#hand .card").nth(1)
    second.dblclick(delay=150)
    assert settled(page).sitting().version == version + 1

    before = cards(page, "[data-card]"), page.inner_text("#log")
    page.reload()
    assert (cards(settled(page), "[data-card]"), page.inner_text("#log")) == before

    assert play_on(page, sitting) > 0
    scores = page.locator("#result td:nth-child(2)").all_inner_texts()
    assert list(map(int, scores)) == sitting.records[0].scores
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "saved.jsonl")
    assert list(read_records(tmp_path / "saved.jsonl")) == sitting.records

    page.click("#start-review")
    final, luck, rest = (
        float(page.inner_text(f"#{name} b").replace("−", "-"))
        for name in ("final-margin", "luck", "without-luck")
    )
    assert final == sitting.records[0].scores[1] - sitting.table.rules.par(players)
    assert luck != 0 and luck + rest == pytest.approx(final, abs=0.11)
    page.locator("#costly button").first.click()
    assert cards(page, ".slot:has(.chosen) .card") != cards(page, ".slot:has(.best) .card")
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    page.click("#back")
    expect(page.locator("#go-on")).to_be_visible()


def test_a_match_goes_on_to_its_winner(visit):
    page = visit(adviser="greedy")
    sitting = new_game(page, players=4, length="deals", deals=2)
    play_on(page, sitting)
    page.click("#go-on")
    expect(settled(page).locator("#status")).to_contain_text("Deal 2 of 2")
    expect(page.locator("#own .order")).to_have_text("dealer")
    play_on(page, sitting)
    expect(page.locator("#result h2")).to_contain_text("the match")


def test_the_keyboard_and_plays_shown_one_by_one(visit):
    page = visit(pace="0.5", adviser="greedy")
    hand = cards(page, "#hand .card")
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("h")
    expect(page.locator("#advice")).to_contain_text("playing on")
    page.evaluate(
        """() => {
          window.counts = new Set();
          const note = () => counts.add(document.querySelectorAll("#log li").length);
          new MutationObserver(note).observe(document.getElementById("log"), { childList: true });
        }"""
    )
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft", "Enter", "Enter"):
        page.keyboard.press(key)
    assert cards(settled(page), "#hand .card") == hand[:1] + hand[2:]
    assert page.evaluate("[...counts].filter(Boolean)") == [1, 2, 3, 4]
    assert len(cards(page, "button.card:focus")) == 1


def test_a_record_is_stepped_through_and_its_text_stays_text(visit, tmp_path):
    page, record, markup = (
        visit(adviser="greedy"),
        recorded(Table()),
        "<img src=x onerror=alert(1)>",
    )
    path = tmp_path / "a&amp;b.jsonl"
    path.write_text(
        json.dumps(record.to_dict() | {"names": [markup, "Two"]}) + "\n" + record.to_json()
    )
    page.set_input_files("#file", path)
    expect(page.locator("#own .name")).to_have_text(markup)
    assert set(cards(settled(page), "#others .held .chip")) == set(record.deal["hands"][1])
    page.click("#next")
    assert record.plays[0]["card"] not in cards(page, "#hand .card")
    page.reload()
    assert len(cards(settled(page), "#hand .card")) == 11
    page.keyboard.press("End")
    expect(page.locator("#result")).to_contain_text(markup)
    assert page.locator("img").count() == 0
    page.select_option("#deal-number", index=1)
    expect(page.locator("#own .name")).to_have_text("player_0")

    path.write_text(json.dumps(record.to_dict() | {"capture": markup}))
    page.set_input_files("#file", path)
    expect(page.locator("#error")).to_contain_text(markup)
    assert page.locator("img").count() == 0
    assert "422" in page.problems.pop()


def test_a_stale_page_catches_up(visit):
    page = visit(adviser="greedy")
    sitting, (first, *_, last) = page.sitting(), cards(page, "#hand .card")
    sitting.move(CARD_NAMES.index(first))  # as another window would
    version = sitting.version
    page.click(f"#pick-{last}")
    expect(page.locator("#error")).to_contain_text("another window")
    assert first not in cards(settled(page), "#hand .card") and sitting.version == version
    assert "409" in page.problems.pop()


def test_both_languages_have_every_word(visit):
    page = visit(adviser="greedy")
    english, chinese = page.evaluate(
        """async () => {
          const keys = (words) => Object.entries(words).flatMap(([key, value]) =>
            typeof value === "object" ? keys(value).map((inner) => `${key}.${inner}`) : key);
          const files = [await import("./js/words-en.js"), await import("./js/words-zh.js")];
          return files.map((file) => keys(file.default));
        }"""
    )
    assert english == chinese
    assert {f"presets.{name}" for name in Table().rules.presets()} <= set(english)
    page.click("#language")
    page.reload()
    expect(page.locator("#prompt")).to_contain_text("輪到你了")
    assert page.get_attribute("html", "lang") == "zh-Hant"


def test_a_small_deck_counts_its_turns_from_one(visit):
    page = visit()
    sitting = new_game(page, rules="small", seat=0)
    expect(page.locator("#status")).to_contain_text("Turn 1 of 6")
    play_on(page, sitting)
    scores = page.locator("#result td:nth-child(2)").all_inner_texts()
    assert list(map(int, scores)) == sitting.records[0].scores


def test_a_red_five_that_takes_the_other_is_shown_to_be_paid(visit, monkeypatch):
    def deal(lobby, games):
        cards = deal_with(random.Random(0), hands=[["5H"]], layout=["5D"], stock=["KS"], avoid="5K")
        games["deck"] = Table().parse_deal(cards)
        deal_decks(games)

    monkeypatch.setattr(Lobby, "_deal", deal)
    page = visit(rules="taiwan")
    page.click("#pick-5H")
    expect(settled(page).locator("#log .payment")).to_have_text("20 from each opponent")
    expect(page.locator("#own .score")).to_have_text("30")
