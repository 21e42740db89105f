"""Output can be read where its encoding has no suit symbols, as on Windows in Taiwan."""

import io
import sys

import pytest

import ten_chinese_env
from training.cli import main


def printed(monkeypatch, encoding, action):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    action()
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize(("encoding", "hand"), [("cp950", "AC 9S"), ("utf-8", "A♣ 9♠")])
def test_an_ansi_render_can_be_printed(monkeypatch, encoding, hand):
    env = ten_chinese_env.env(rules="tiny", render_mode="ansi")
    env.reset(options={"deal": {"hands": ["AC 9S", "AD AH"], "layout": "", "stock": "AS 9C 9D 9H"}})
    assert f"hand: {hand}" in printed(monkeypatch, encoding, lambda: print(env.render()))


@pytest.mark.parametrize(
    ("encoding", "arguments", "expected"),
    [
        ("cp950", ["advise", "--hand", "9S 3C", "--layout", "AH KD", "--agent", "greedy"], "9S "),
        ("ascii", ["eval", "greedy", "--against", "random", "--estimator", "plain"], " +/- "),
    ],
)
def test_the_commands_escape_nothing(monkeypatch, encoding, arguments, expected):
    def run():
        with pytest.raises(SystemExit, match="0"):
            main(arguments)

    text = printed(monkeypatch, encoding, run)
    assert expected in text and "\\" not in text
