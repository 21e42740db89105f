"""The soak at a small size, and proof that its checks can fail."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import soak
from ten_chinese_env import BatchEnv, Rules
from ten_chinese_env.rules import SMALL_DECKS
from ten_chinese_env.support.seeds import Stream, stream_key
from tests import reference


def test_a_short_soak_passes(capsys):
    soak.invariants(200_000)
    soak.agreement(1300)
    soak.neighbours(20)
    report = capsys.readouterr().out
    assert "kinds of table broke no invariant" in report and "1,300 deals agree" in report
    assert report.count("chi-square") == 4 and "all differ" in report


def test_it_plays_every_house_rule_in_every_deck():
    played = {
        (table.rules.ranks, rule)
        for table in soak.all_tables()[:1300]
        for rule in table.rules.to_dict()
    }
    rules = {field.name for field in dataclasses.fields(Rules)} - {"ranks", "layout_size"}
    decks = [Rules.preset(name).ranks for name in ("standard", *SMALL_DECKS)]
    assert {(deck, rule) for deck in decks for rule in rules} <= played


def test_it_notices_a_broken_invariant(monkeypatch):
    table = soak.all_tables()[0]
    games = table.new_games(1)
    games["total"] += 1
    monkeypatch.setattr(soak, "all_tables", lambda: [table])
    monkeypatch.setattr(soak.Table, "new_games", lambda self, size: games)
    with pytest.raises(SystemExit, match="scores add up"):
        soak.invariants(10)


def test_it_notices_a_disagreement(monkeypatch):
    monkeypatch.setitem(reference.PARTNER, "K", "Q")
    with pytest.raises(SystemExit, match="disagrees"):
        soak.agreement(10)


def test_it_notices_the_classic_biased_shuffle():
    generator, rows = np.random.default_rng(0), np.arange(20_000)
    decks = np.tile(np.arange(52), (len(rows), 1))
    for place in range(52):  # each card swaps with any card, not with one up to it
        other = generator.integers(52, size=len(rows))
        decks[rows, other], decks[:, place] = decks[:, place].copy(), decks[rows, other]
    counts = np.ones((4, 52, 52), np.int64)
    counts[0] = [np.bincount(column, minlength=52) for column in decks.T]
    assert soak.uniformity(counts)["card by place in the deck"] < 1e-6


def test_equal_seeds_give_each_purpose_its_own_key_and_no_seed_gives_fresh_deals():
    keys = [stream_key(seed, stream) for seed in (0, 1, 2, 2**64) for stream in Stream]
    assert len(set(keys)) == len(keys)
    assert not np.array_equal(BatchEnv(1).reset().observation, BatchEnv(1).reset().observation)


def test_the_benchmarks_that_tests_use_need_no_posix_module():
    """As on Windows, which lacks `resource` and /proc."""
    program = """if True:
        import pathlib, psutil, sys  # psutil picks its own means for each system
        sys.modules.update(dict.fromkeys(["resource"]))
        from benchmarks import common, soak
        pathlib.Path.exists = lambda path: False
        assert common.resident_bytes() > 1e6 and common.cpu_name()
    """
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
