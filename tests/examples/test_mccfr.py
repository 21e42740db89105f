"""The example of tabular Monte Carlo CFR."""

import pytest

import training
from examples import mccfr


def test_it_nears_an_equilibrium_of_tiny_and_is_seeded():
    flags = ["--rules=tiny", "--deals=256"]
    budgets = (5000, 5000, 200_000)
    first, again, longer = (mccfr.main([*flags, f"--decisions={each}"]) for each in budgets)
    assert first.exploitability == again.exploitability > 0.5
    assert longer.exploitability < 0.1  # `greedy` has 0.21


def test_a_saved_table_plays_as_it_did(tmp_path):
    table = mccfr.train(mccfr.Config(rules="tiny", decisions=20_000, out=str(tmp_path)))
    loaded = mccfr.load(tmp_path / f"{table.decisions}.npz")
    before, after = (
        training.exploitability(each, rules="tiny", capture="best") for each in (table, loaded)
    )
    assert after.by_seat == pytest.approx(before.by_seat, abs=1e-5)
