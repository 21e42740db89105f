"""Hints and reviews on the page."""

import pytest

from ten_chinese_env import CARD_NAMES
from ten_chinese_env.agents.player import agent_inputs
from ten_chinese_env.cards import card_names, cards_in
from ten_chinese_env.core import all_rows
from tests.training.play.pages import (
    dealing,
    expect,
    new_game,
    play_on,
    settled,
    skip_to,
    where,
)
from training import load_agent
from training.play.lobby import Lobby
from training.released import released_weights

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*was trained under")]


def test_under_house_rules_a_hint_warns_until_the_ending_is_certain(visit):
    page = visit(rules="red_fives", seat=1)
    page.click("#hint")
    expect(page.locator("#advice .warning")).to_contain_text("not trained under these rules")
    expect(page.locator("#beliefs .warning")).to_have_count(0)  # it would say the same again
    sitting = skip_to(page, 23)
    page.click("#hint")
    shown = page.inner_text("#advice .exact").replace("−", "-")
    assert page.locator("#advice .warning").count() == 0
    play_on(page, sitting)
    assert shown.split() == [f"{sitting.records[0].scores[1] - 105:+d}", "certain"]
    page.click("#start-review")
    expect(page.locator("#review .warning")).to_be_visible()


def test_a_hint_warns_of_a_checkpoint_for_another_player_count(visit):
    page = visit(adviser=str(released_weights("pretrained", 2)))
    page.click("#hint")
    expect(page.locator("#advice .share")).to_have_count(12)
    assert page.locator(".warning").count() == 0
    new_game(page, players=3)
    page.click("#hint")
    expect(page.locator("#advice .warning")).to_contain_text("for this number of players")


def test_a_costly_choice_of_captures_is_labelled_as_a_capture(visit, monkeypatch):
    deal = dealing(hands=[["9S"], ["9C", "9D"]], layout=["AH", "AC"], stock=["KS"], avoid="A9K")
    monkeypatch.setattr(Lobby, "_deal", deal)
    page = visit(adviser="search:64")
    page.click("#pick-9S")
    settled(page).click("#pick-AC")
    settled(page)
    skip_to(page)
    page.click("#start-review")
    entry = page.locator("#costly button", has_text="Turn 1").filter(has_text="takes").first
    shown = entry.evaluate("node => [...node.children].map(n => n.ariaLabel ?? n.textContent)")
    assert shown[:-1] == [
        "Turn 1", "9 of spades", "takes", "ace of clubs", "better:", "takes", "ace of hearts",
    ]  # fmt: skip
    entry.click()
    expect(page.locator("#layout .slot:has([data-card=AC]) .chosen")).to_have_text("taken")


@pytest.mark.parametrize(("engine", "adviser"), [("chromium", "pretrained"), ("firefox", "reader")])
def test_readers_beliefs_are_shown_with_any_hint_and_beside_the_real_hands_in_a_review(
    visit, engine, adviser
):
    page = visit(adviser=adviser, num_players=3, seat=1, engine=engine)
    games = skip_to(page, 7).games.copy()
    reader = load_agent("reader", 3)
    chances = reader.beliefs(*agent_inputs(reader, games, all_rows(games)))[0]

    def expect_beliefs():
        expect(page.locator("#beliefs table")).to_have_count(2)
        expect(page.locator("#beliefs h2")).to_have_text("What reader believes")
        expect(page.locator("#advice h2")).to_have_text(f"What {adviser} thinks")
        for seat, expected in zip((2, 0), chances, strict=False):
            cells = page.locator(f'.beliefs[data-seat="{seat}"] [data-belief]')
            shown = dict(cells.evaluate_all("all => all.map(n => [n.dataset.belief, n.innerText])"))
            percents = [int(shown.get(name, 0)) for name in CARD_NAMES]
            assert percents == pytest.approx(100 * expected, abs=0.6)

    page.click("#hint")
    expect_beliefs()
    assert page.locator("#beliefs .is-held").count() == 0
    step = page.evaluate(
        "async id => (await (await fetch(`api/games/${id}`)).json()).frames.length - 1",
        where(page)["game"],
    )
    skip_to(page)
    page.goto(f"{page.address}#game={where(page)['game']}&deal=1&step={step}")
    expect_beliefs()
    for seat in (2, 0):
        ringed = page.locator(f'.beliefs[data-seat="{seat}"] .is-held')
        held = card_names(cards_in(games["hands"][0, seat]))
        assert set(ringed.evaluate_all("all => all.map(n => n.dataset.belief)")) == set(held)


@pytest.mark.parametrize(("players", "locale"), [(2, "zh-TW"), (4, "en-US")])
def test_beliefs_are_in_view_on_a_laptop(visit, players, locale):
    laptop = {"width": 1280, "height": 800}
    page = visit(laptop, locale, adviser="pretrained", num_players=players, rules="taiwan")
    page.click("#hint")
    expect(page.locator("#beliefs")).to_be_in_viewport(ratio=1)
    expect(page.locator("#beliefs .warning")).to_contain_text("reader")
    expect(page.locator("#advice .share").first).to_be_in_viewport(ratio=1)
    skip_to(page)
    page.click("#start-review")
    for part in ("#beliefs", "#final-margin", "#total-cost"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
