"""benchmarks/methods.py, which compares the methods."""

import shlex

import numpy as np
import pytest
from scipy import stats

from benchmarks import methods


def test_the_table_has_students_interval_over_each_seeds_last_point():
    lasts = [1.0, 2.0, 4.0]
    curves = {("small", "a"): np.array([[[10, 1, 9.0], [20, 3, last]] for last in lasts])}
    low, high = stats.ttest_1samp(lasts, 0).confidence_interval()
    row = methods.markdown(curves, ["small"], ["a"]).splitlines()[2]
    assert row == f"| a | +2.333 ± {(high - low) / 2:.3f} | 3 |"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--methods", "pop"], "unknown method pop"),
        (["--add", "../up=python x.py"], "a plain name"),
        (["--seeds", "0"], "--seeds must be above 0"),
    ],
)
def test_bad_arguments_are_named(arguments, message, capsys):
    with pytest.raises(SystemExit):
        methods.main(arguments)
    assert message in capsys.readouterr().err


def test_a_failed_run_is_named_and_not_kept(tmp_path):
    failing = "mine=python -c 'raise SystemExit(\"no such idea\")'"
    with pytest.raises(SystemExit, match="failed: no such idea"):
        methods.main(["--add", failing, "--methods", "mine", "--out", str(tmp_path)])
    assert not list(tmp_path.rglob("command.json"))


@pytest.mark.slow
def test_an_added_method_gets_a_row_and_finished_work_is_kept(tmp_path, monkeypatch):
    mine = f"mine=python {shlex.quote(str(methods.EXAMPLES / 'dmc.py'))} --checkpoints 1"
    arguments = ["--games", "tiny", "--seeds", "1", "--seconds", "0.5", "--out", str(tmp_path)]
    arguments += ["--methods", "mine", "--add"]
    methods.main([*arguments, mine])
    folder = tmp_path / "0.5s"
    table = (folder / "methods.md").read_text("utf-8")
    assert 0 <= float(table.splitlines()[2].split("|")[2]) < 1.58  # random play's
    assert (folder / "methods.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.setattr(methods.Bench, "_call", lambda *_: pytest.fail("work was done again"))
    methods.main([*arguments, mine])
    assert (folder / "methods.md").read_text("utf-8") == table
    with pytest.raises(SystemExit, match="made by another command"):
        methods.main([*arguments, f"{mine} --epsilon 0.5"])
