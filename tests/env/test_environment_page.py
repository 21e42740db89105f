"""The tables of docs/environment.md and docs/rules.md are those of the code."""

import re
from pathlib import Path

from ten_chinese_env import Rules
from ten_chinese_env.core.fields import STATE_FIELDS
from ten_chinese_env.rules import SMALL_DECKS

DOCS = Path(__file__).parents[2] / "docs"


def test_every_part_of_the_observation_and_state_is_listed_at_its_index():
    page = (DOCS / "environment.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d+)(?:–(\d+))? \| `(\w+)` \|", page, re.MULTILINE)
    listed = [(name, int(first), int(last or first) + 1) for first, last, name in rows]
    assert listed == [(name, field.start, field.end) for name, field in STATE_FIELDS.items()]


def test_every_house_rule_and_preset_is_listed():
    page = (DOCS / "rules.md").read_text(encoding="utf-8")
    names = (*vars(Rules()), *Rules.presets(), *SMALL_DECKS)
    assert [name for name in names if f"`{name}`" not in page] == []
