"""On small screens, nothing covers anything else or runs off the side."""

import pytest

from tests.training.play.pages import (
    expect,
    open_record,
    skip_to,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*was trained under")]

PARTS = """h1, header :is(button, select), .name, .order, .score, .par, .meter, .held, .pile,
    #stock, .slot, #prompt, #actions > *, #result, aside :is(h2, table, .note, select, button, a)"""
FAULTS = """selector => {
  const dialog = document.querySelector("dialog[open]");
  if (dialog) selector = "h2, label > *, footer button, #rows, #recent-list";
  const all = (dialog ?? document).querySelectorAll(selector);
  const nodes = [...all].filter((node) => node.checkVisibility());
  const name = (node) => node.id || node.className || node.tagName;
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [];
  for (const [index, node] of nodes.entries()) {
    const box = node.getBoundingClientRect();
    const spills = node.scrollWidth > node.clientWidth + 1 && !node.matches(".slot, select");
    if (box.left < 0 || box.right > innerWidth || spills) faults.push(`${name(node)} is cut off`);
    for (const other of nodes.slice(0, index)) {
      const its = other.getBoundingClientRect();
      const across = Math.min(box.right, its.right) - Math.max(box.left, its.left);
      const down = Math.min(box.bottom, its.bottom) - Math.max(box.top, its.top);
      const covers = across > 1 && down > 1 && !other.contains(node);
      if (covers) faults.push(`${name(node)} on ${name(other)}`);
    }
  }
  return faults;
}"""


@pytest.mark.parametrize(
    ("width", "height", "players", "locale"),
    [
        (320, 568, 2, "zh-TW"),
        (320, 568, 4, "en-US"),
        (568, 320, 2, "en-US"),
        (667, 375, 4, "zh-TW"),
        (844, 390, 3, "en-US"),
    ],
)
def test_every_screen_fits(visit, tmp_path, width, height, players, locale):
    page = visit(
        {"width": width, "height": height},
        locale,
        agents=["search:256"],
        num_players=players,
        rules="optional_capture",  # which leaves cards on the table at the end
        record=tmp_path / "games.jsonl",
    )

    def check(ready):
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate(FAULTS, PARTS) == [], ready

    page.click("#hint")
    check("#beliefs")
    if width > height:
        assert page.locator("#table").bounding_box()["height"] <= height
    skip_to(page, 16)
    check("#hand .card")
    skip_to(page)
    check("#layout .card")
    open_record(page, tmp_path / "games.jsonl")
    check("#beliefs")
    page.keyboard.press("End")
    check("#result")
    for opener in ("#all-games", "#recent", "#new", "#help"):
        page.click(opener)
        check("dialog[open]")
        page.keyboard.press("Escape")
