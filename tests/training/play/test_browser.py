"""A game on the page, played by clicking."""

import dataclasses
import json
import re
import shutil

import pytest

from ten_chinese_env import CARD_NAMES, Rules, read_records
from ten_chinese_env.table import Table
from tests.training.advice.played import recorded
from tests.training.play.pages import (
    DESKTOP,
    PHONE,
    cards,
    deal_a_choice,
    dealing,
    expect,
    new_game,
    open_record,
    play_on,
    refused,
    settled,
    skip_to,
    where,
)
from training.play.lobby import Lobby
from training.play.refusals import STATUS
from training.play.sitting import Terms
from training.released import released_weights

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*was trained under")]


@pytest.mark.parametrize(
    ("players", "viewport", "locale", "engine"),
    [
        (2, DESKTOP, "en-US", "chromium"),
        (3, PHONE, "en-US", "chromium"),
        (4, PHONE, "zh-TW", "chromium"),
        (2, DESKTOP, "en-US", "firefox"),
    ],
)
def test_a_whole_deal(visit, tmp_path, monkeypatch, players, viewport, locale, engine):
    monkeypatch.setattr(Lobby, "_deal", deal_a_choice)
    page = visit(viewport, locale, engine=engine, adviser="pretrained")
    sitting = new_game(page, players=players, seat=1)
    assert page.locator("#others .plate").count() == players - 1
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]

    page.click("#hint")
    expect(page.locator("#advice .share")).to_have_count(24 // players)
    assert cards(page, ".slot:has(.tag.best) .card") == [sitting.hint().moves[0].card]

    version, second = sitting.version, page.locator("#hand .card").nth(1)
    # Firefox's driver can send only separate clicks.
    second.click(click_count=1 if engine == "firefox" else 2, delay=150)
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

    open_record(page, tmp_path / "saved.jsonl")
    expect(page.locator("#own .name")).to_have_text("你" if locale == "zh-TW" else "You")
    assert where(page)["seat"] == "1"
    page.go_back()
    expect(page.locator("#go-on")).to_be_visible()


def test_a_match_goes_on_to_its_winner(visit):
    page = visit(adviser="greedy")
    sitting = new_game(page, players=4, length="deals", deals=2)
    play_on(page, sitting)
    page.click("#go-on")
    expect(settled(page).locator("#status")).to_contain_text("Deal 2 of 2")
    expect(page.locator("#own .order")).to_have_text("dealer, plays last")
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
        "<img src=x>",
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
    assert markup in refused(page, 422)
    assert page.locator("img").count() == 0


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
    assert {f"houseRules.{rule.name}" for rule in dataclasses.fields(Rules)} <= set(english)
    assert {f"refused.{code}" for code in STATUS} <= set(english)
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
    deal = dealing(hands=[["5H"]], layout=["5D"], stock=["KS"], avoid="5K")
    monkeypatch.setattr(Lobby, "_deal", deal)
    page = visit(rules="taiwan")
    page.click("#pick-5H")
    expect(settled(page).locator("#log .payment")).to_have_text("20 from each opponent")
    expect(page.locator("#own .score")).to_have_text("30")
    skip_to(page)
    expect(page.locator("#bonus")).to_contain_text("You got 20 from each opponent")


def test_a_bonus_for_holding_both_red_fives_is_shown(visit, monkeypatch):
    deal = dealing(hands=[["5H"]], layout=["5D"], stock=["KS"], avoid="5K")
    monkeypatch.setattr(Lobby, "_deal", deal)
    page = visit(rules="red_fives", adviser="greedy")
    page.click("#pick-5H")
    assert settled(page).locator("#log .payment").count() == 0
    skip_to(page)
    for _ in ("the game", "its review"):
        expect(page.locator("#bonus")).to_contain_text("You got 10 from each opponent")
        expect(page.locator("#result td:nth-child(2)")).to_have_text(["+10", "−10"])
        expect(page.locator("#log li").first).to_contain_text("10 from each opponent")
        page.goto(f"{page.address}#game={where(page)['game']}&deal=1&step=999")
        expect(page.locator("#position")).to_be_visible()


def test_the_help_and_the_result_give_one_reading(visit):
    page = visit(num_players=4, adviser="greedy")
    for _ in range(20):
        scores = skip_to(page).records[0].scores
        if sum(score > 70 for score in scores) > 1 and scores.count(max(scores)) == 1:
            break
        new_game(page)
    else:
        pytest.fail("no deal had a loser above par")
    winner = page.locator("#result td:first-child").nth(scores.index(max(scores))).inner_text()
    result = page.inner_text("#result")
    assert result.startswith(f"{winner} win") and "The highest score wins" in result
    assert "✓" not in result
    page.click("#help")
    expect(page.locator("#rules")).to_contain_text("The highest score wins")


def test_a_match_to_a_target_shows_and_keeps_its_cap(visit):
    page = visit(adviser="greedy", match=Terms(deals=1, target=5000))
    expect(page.locator("#status")).to_contain_text("to 5,000, in at most 1 deal")
    skip_to(page)
    expect(page.locator("#result")).to_contain_text("Nobody reached the target in 1 deal")
    assert new_game(page).board.match.deals == 1
    new_game(page, cap=7)
    expect(page.locator("#status")).to_contain_text("in at most 7 deals")


def test_seats_have_short_and_distinct_names(visit, tmp_path):
    paths = [tmp_path / "a-study-of-the-entropy-bonus" / f"seed-{seed}" / "run" for seed in (1, 2)]
    for path in paths:
        path.mkdir(parents=True)
        shutil.copy(released_weights("pretrained", 4), path / "final.safetensors")
    agents = [str(path / "final.safetensors") for path in paths]
    page = visit(agents=[*agents, "greedy"], num_players=4)
    expect(page.locator("#others .name")).to_have_text(["seed-1/run", "seed-2/run", "greedy"])
    page.click("#new")
    expect(page.locator("#choose-opponent-0 option").first).to_have_text("seed-1/run")
    page.click("#cancel")
    twins = recorded(Table()).to_dict() | {"names": [agents[0]] * 2}
    open_record(page, tmp_path / "twins.jsonl", [json.dumps(twins)])
    expect(page.locator("#reviewed option")).to_have_text(["run 1", "run 2"])


def test_refusals_are_said_in_chinese(visit, tmp_path):
    broken = "tests.training.play.test_table_server:Breaks"
    page = visit(locale="zh-TW", agents=[broken], adviser="greedy")
    said = []

    def expect_refusal(status):
        said.append(refused(page, status))
        assert re.search("[一-鿿]", said[-1])
        assert not re.search("[a-z]{3}", re.sub("jsonl|--record", "", said[-1])), said[-1]

    while not page.is_visible("#error"):
        page.locator("button.card").first.click()
        settled(page)
    expect_refusal(500)
    page.click("#new")
    page.select_option("#choose-players", "4")
    page.select_option("#choose-rules", "small")
    page.click("#deal")
    expect_refusal(422)
    (tmp_path / "notes.txt").write_text("no game")
    page.set_input_files("#file", tmp_path / "notes.txt")
    expect(page.locator("#error")).to_contain_text("第 1 行")
    expect_refusal(422)
    for fragment, status, words in (
        (f"game={where(page)['game']}&deal=3", 422, "找不到"),
        ("game=gone", 404, "已經關閉"),
    ):
        page.goto(f"{page.address}#{fragment}")
        expect(page.locator("#error")).to_contain_text(words)
        expect_refusal(status)
    assert len(set(said)) == 5
    page.click("#language")
    expect(page.locator("#error")).to_have_text("That game is no longer open.")


@pytest.mark.parametrize(
    ("locale", "seats", "rules", "hint"),
    [
        (
            "en-US",
            ["plays second", "dealer, plays last", "plays first"],
            ["ace of spades 25", "sees the bottom card", "gets 15 from each opponent"],
            ["Preference", "not a chance of winning"],
        ),
        (
            "zh-TW",
            ["第二個出牌", "尾家，最後出牌", "第一個出牌"],
            ["黑桃A 算 25 分", "牌堆最底下", "向每家收 15 分"],
            ["偏好", "不是獲勝的機率"],
        ),
    ],
)
def test_seats_house_rules_and_hints_are_in_plain_words(visit, locale, seats, rules, hint):
    house = {"card_values": {"AS": 25}, "peek_bottom": True, "red_fives_capture": 15}
    page = visit(locale=locale, adviser="greedy", num_players=3, rules=house)
    expect(page.locator(".plate .order")).to_have_text(seats)
    expect(page.locator("#status .house-rule")).to_contain_text(rules)
    page.click("#hint")
    expect(page.locator("#advice th").nth(1)).to_have_text(hint[0])
    expect(page.locator("#advice")).to_contain_text(hint[1])
    page.click("#new")
    expect(page.locator("#setup .house-rule")).to_contain_text(rules)
    page.select_option("#choose-rules", "standard")
    expect(page.locator("#setup .house-rule")).to_have_count(0)


def test_the_richest_card_is_taken_unasked_under_that_option(visit, monkeypatch):
    deal = dealing(hands=[["9S"], ["9C", "9D"]], layout=["AH", "AC"], stock=["KS"], avoid="A9K")
    monkeypatch.setattr(Lobby, "_deal", deal)
    page = visit(adviser="greedy", capture="best")
    expect(page.locator("#status")).to_contain_text("takes the richest")
    page.hover("#pick-9S")
    assert cards(page, "#layout .aimed-at") == ["AH"]
    page.click("#pick-9S")
    assert {"9S", "AH"} <= set(cards(settled(page), "#own .pile .chip"))
    assert skip_to(page).records[0].capture == "best"
    assert new_game(page).table.capture == "best"
    assert new_game(page, capture="choose").table.capture == "choose"


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"players": "4", "rules": "small", "length": "deals"}, "cannot be dealt evenly"),
        ({"rules": "optional_capture", "capture": "best", "seat": "1"}, "capturing is optional"),
    ],
)
def test_a_refused_new_game_keeps_its_form(visit, choices, cause):
    page = visit(adviser="greedy")
    page.click("#new")
    for name, value in choices.items():
        page.select_option(f"#choose-{name}", value)
    page.click("#deal")
    assert cause in refused(page, 422)
    page.click("#new")
    assert {name: page.input_value(f"#choose-{name}") for name in choices} == choices
