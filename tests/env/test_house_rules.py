"""`Rules` as a value: its presets, its checks, and its TOML file."""

import dataclasses
import json
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ten_chinese_env import Rules
from tests.env.scenarios import Scenario
from tests.reference import DECK, standard_values, thai_values

TOML = """\
# 撿紅點 at our table
preset = "red_nine"
peek_bottom = true
red_fives_bonus = 20

[card_values]
AS = 30
"10♥" = -5
"""
OURS = Rules(
    peek_bottom=True, red_fives_bonus=20, card_values={"9D": 9, "9H": 9, "AS": 30, "TH": -5}
)


@pytest.mark.parametrize(
    ("preset", "changes", "pars"),
    [
        ("standard", {}, [105, 80, 70]),
        ("spade_ace", {"AS": 30}, [120, 80, 70]),
        ("no_black_aces", {"AS": 0, "AC": 0}, [105, 70, 52.5]),
        ("red_nine", {"9D": 9, "9H": 9}, [104, 238 / 3, 69.5]),
        ("thai", thai_values(), [109, 218 / 3, 54.5]),
    ],
)
def test_the_presets_of_card_values(preset, changes, pars):
    rules = Rules.preset(preset)
    for players, par in zip((2, 3, 4), pars, strict=True):
        values = dict(zip(DECK, rules.values(players), strict=True))
        assert (values, rules.par(players)) == (standard_values(players) | changes, par)


def test_the_presets_of_single_rules():
    for name in ("optional_capture", "peek_bottom", "any_four_to_dealer"):
        assert Rules.preset(name).to_dict() == {name: True}
    assert Rules.preset("red_fives").to_dict() == {"red_fives_bonus": 10}
    assert Rules().to_dict() == {} and Rules.load(None) == Rules()
    assert all(str(Rules.load(name)) == name for name in Rules.presets())


def test_rules_are_an_immutable_value():
    values = {"as": 30, "2♥": 2}
    rules = Rules(card_values=values)
    values["as"] = 1
    assert {rules, Rules(card_values={"AS": np.int64(30)})} == {Rules.preset("spade_ace")}
    assert Rules(card_values=np.array(list(thai_values().values()))) == Rules.preset("thai")
    with pytest.raises(dataclasses.FrozenInstanceError):
        rules.peek_bottom = True
    assert dataclasses.replace(rules, peek_bottom=True).values(2) == rules.values(2)


@pytest.mark.parametrize("seed", range(12))
def test_rules_survive_json_pickle_and_repr(seed):
    rules = Scenario(seed).rules
    assert Rules.load(json.loads(json.dumps(rules.to_dict()))) == rules
    assert pickle.loads(pickle.dumps(rules)) == eval(repr(rules)) == rules


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"card_values": {"AS": 101}}, "AS.*-100 to 100"),
        ({"card_values": {"AS": -101}}, "AS.*-100 to 100"),
        ({"card_values": {"AS": 2.5}}, "AS.*whole number"),
        ({"card_values": {"AS": True}}, "AS.*whole number"),
        ({"card_values": {"TH": 1, "10h": 2}}, "TH twice"),
        ({"card_values": {"1H": 1}}, "'1H'"),
        ({"card_values": [1] * 51}, "52 numbers, not 51"),
        ({"card_values": np.array(3)}, "card_values"),
        ({"card_values": [0] * 52}, "more than zero"),
        ({"card_values": {"AH": -100, "AD": -70}}, "more than zero, not 0 with 2 players"),
        ({"red_fives_bonus": True}, "red_fives_bonus"),
        ({"red_fives_bonus": -10}, "red_fives_bonus.*0 to 100"),
        ({"peek_bottom": "false"}, "peek_bottom.*true or false"),
        ({"peek-bottom": True}, "did you mean 'peek_bottom'"),
        ({"preset": "Thai"}, "did you mean 'thai'"),
    ],
)
def test_bad_rules_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Rules.load(settings).values(2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "our rules.toml.txt"
    path.write_bytes(TOML.rstrip().replace("\n", newline).encode(encoding))
    assert Rules.load(path) == Rules.load(str(path)) == OURS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"peek_bottom = True", "not valid TOML.*line 1"),
        (b"[card_values]\nAS = 30\npeek_bottom = true", r"peek_bottom.*above \[card_values\]"),
        ("# 撿紅點".encode("big5"), "save it as UTF-8"),
        (b"a = " + b"[" * 30_000, "not valid TOML"),
        (b"", "sets no rule"),
        ("peek_bottom =\xa0true".encode(), "line 1.*no-break"),
        ("preset = “thai”".encode(), "line 1.*curly quotes"),
        (b"#" * 70_000, "larger than"),
        (b"[rules]\npeek_bottom = true", "unknown rule 'rules'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "house.toml").write_bytes(content)
    with pytest.raises(ValueError, match=rf"house\.toml.*{cause}"):
        Rules.load(tmp_path / "house.toml")


@pytest.mark.parametrize("name", ["house.toml", "house.tml", "tables/house"])
def test_a_missing_file_is_named(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match="house"):
        Rules.load(name)


def test_a_preset_comes_before_a_file_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "thai").write_text("peek_bottom = true")
    assert Rules.load("thai") == Rules.preset("thai")
    assert Rules.load("./thai") == Rules(peek_bottom=True)


def test_any_damage_to_a_file_gives_rules_or_an_error_that_names_it(tmp_path):
    draw, path, refused = random.Random(0), tmp_path / "house.toml", 0
    for _ in range(600):
        data = bytearray(TOML.encode())
        start = draw.randrange(len(data))
        junk = bytes(draw.choices(b'019-.e[]{}="\n#\x00\xff a', k=draw.randrange(3)))
        data[start : start + draw.randrange(4)] = junk
        path.write_bytes(data)
        try:
            assert max(map(abs, Rules.load(path).values(4))) <= 100
        except ValueError as error:
            assert "house.toml" in str(error)
            refused += 1
    assert 200 < refused < 600


NAMES = st.sampled_from(["preset", *vars(Rules()), *Rules.presets(), "AS", "10h", "", 3])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-120, 120) | st.floats() | NAMES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(NAMES, inner, max_size=3)
    ),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(["preset", *vars(Rules())]), VALUES, max_size=2))
def test_any_mapping_gives_rules_or_an_error(mapping):
    try:
        rules = Rules.load(mapping)
    except ValueError as error:
        assert len(str(error)) < 300
    else:
        assert Rules.load(rules.to_dict()) == rules and rules.par(4) > 0
