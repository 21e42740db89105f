"""Record files on the page."""

import json

import pytest

from ten_chinese_env import read_records
from ten_chinese_env.table import Table
from tests.training.advice.played import recorded
from tests.training.play.pages import (
    cards,
    expect,
    open_record,
    skip_to,
    where,
)
from training.play.archive import GAMES_PER_CHECK

pytestmark = pytest.mark.slow


def listed(page, column):
    page.wait_for_selector('#listing[aria-busy="false"]')
    cells = page.locator(f"#rows td:nth-child({column})").all_inner_texts()
    return [float(cell.replace("−", "-")) for cell in cells]


def test_an_evaluations_record_is_opened_sorted_and_filtered(visit, cli, tmp_path):
    path = tmp_path / "games.jsonl"
    assert cli("eval", "greedy", "--against", "random", "--deals", 800, "--record", path).code == 0
    games = [json.loads(line) for line in path.read_text().splitlines()]
    margins = [game["scores"][game["names"].index("greedy")] - 105 for game in games]
    assert path.stat().st_size > 4 << 20 and len(games) == 1600
    page = open_record(visit(adviser="greedy"), path)
    assert set(cards(page, "#hand .card")) == set(games[0]["hands"][0])

    page.click("#all-games")
    assert listed(page, 1)[:4] == [1, 1, 2, 2] and listed(page, 4) == margins[:48]
    page.click("#sort-margin")
    worst = margins.index(min(margins))
    assert listed(page, 2)[:2] == [worst + 1, (worst ^ 1) + 1]
    page.click("#sort-margin")
    assert listed(page, 4)[0] == max(margins)
    page.click("#page-on")
    expect(page.locator("#pages")).to_contain_text("1,600 games · 2/34")
    page.select_option("#filter-player", "random")
    page.fill("#filter-lowest", "10")
    page.fill("#filter-highest", "11")
    assert sorted(listed(page, 4)) == sorted(-each for each in margins if each in (-10, -11))
    page.fill("#filter-lowest", "")
    page.fill("#filter-highest", "")
    page.fill("#filter-deal", "800")
    assert sorted(listed(page, 2)) == [1599, 1600]
    page.locator("#rows button", has_text="1600").click()
    expect(page.locator("#deal-number")).to_have_value("1600")
    expect(page.locator("#own .name")).to_have_text("random")
    page.click("#all-games")
    expect(page.locator("#listing[open] #filter-deal")).to_have_value("800")
    page.keyboard.press("Escape")
    expect(page.locator("#save")).to_have_text("Save this game")
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "games-game-1600.jsonl"
    assert [record.to_dict() for record in read_records(download.value.path())] == games[-1:]


def test_bad_lines_are_named_and_the_good_games_open(visit, tmp_path):
    page, record = visit(adviser="greedy"), recorded(Table())
    wrong = json.dumps(record.to_dict() | {"scores": [1, 2]})  # only a full check finds this
    good = [record.to_json()] * (2 * GAMES_PER_CHECK)
    open_record(page, tmp_path / "a.jsonl", [good[0][:900], "", *good, wrong])
    note = page.locator("#bad-lines")
    expect(note).to_contain_text(f"2 bad lines left out: lines 1, {len(good) + 3}")
    expect(note.locator("li")).to_contain_text(["the line is cut off", "the line says [1, 2]"])
    expect(page.locator("#all-games")).to_have_text(f"List {len(good):,} games")
    assert set(cards(page, "#hand .card")) == set(record.deal["hands"][0])
    page.click("#language")
    expect(note.locator("li")).to_contain_text(["內容不完整", "結果與出牌過程不符"])


def test_a_file_over_the_limit_is_refused_unsent_with_the_remedy(visit, tmp_path):
    from training.play.routes import MAX_RECORD_BYTES

    page, sent = visit(adviser="greedy"), []
    game = where(page)
    page.on("request", lambda request: sent.append(request.url))
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(MAX_RECORD_BYTES + 1)
    page.set_input_files("#file", tmp_path / "huge.jsonl")
    expect(page.locator("#error")).to_contain_text("250 MB. Open it with: chinese-ten play --open")
    assert where(page) == game and not any("records" in address for address in sent)
    page.click("#help")
    expect(page.locator("#rules")).to_contain_text("up to 250 MB")


def test_a_saved_game_is_reviewed_from_your_seat(visit, tmp_path):
    page = visit(adviser="greedy", num_players=3, seat=2, record=tmp_path / "mine.jsonl")
    (record,) = skip_to(page).records
    open_record(page, tmp_path / "mine.jsonl")
    expect(page.locator("#own .name")).to_have_text("You")
    assert set(cards(page, "#hand .card")) == set(record.deal["hands"][2])
    shown = page.inner_text("#final-margin b").replace("−", "-")
    assert float(shown) == record.scores[2] - 80


def test_a_filter_counts_every_seat_of_its_player(visit, cli, tmp_path):
    path, against = tmp_path / "games.jsonl", ("--against", "random", "--players", 3)
    assert cli("eval", "greedy", *against, "--deals", 4, "--record", path).code == 0
    margins = [
        score - 80
        for record in read_records(path)
        for name, score in zip(record.names, record.scores, strict=True)
        if name == "random"
    ]
    page = open_record(visit(adviser="greedy"), path)
    page.click("#all-games")
    page.select_option("#filter-player", "random")
    assert listed(page, 4) == margins
    expect(page.locator("#pages")).to_contain_text("12 games · 24 seats")
    page.fill("#filter-lowest", "0")
    assert listed(page, 4) == [margin for margin in margins if margin >= 0]
