"""Results and progress in a notebook or a Python session."""

import dataclasses
import importlib.metadata
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pandas
import pytest

import training

NAME = "<b>a & b</b>"
TINY = {"rules": "tiny", "capture": "best"}
RESULTS = {
    "evaluate": lambda: training.evaluate("greedy", "random", deals=200, **TINY),
    "compare": lambda: training.compare("greedy", "random", deals=300, **TINY),
    "exploitability": lambda: training.exploitability("greedy", **TINY),
    "tournament": lambda: training.tournament({NAME: "greedy", "b": "random"}, deals=50, **TINY),
    "full audit": lambda: training.exploit("greedy", audit="full", **TINY),
    "exact audit": lambda: training.exploit("greedy", audit="exact", turns=2, endgames=200),
    "advice": lambda: training.advise("AH 5C", "9D KS"),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_text_html_and_rows_show_one_table(kind):
    result = RESULTS[kind]()
    if hasattr(result, "agent"):
        result = dataclasses.replace(result, agent=NAME)
    frame = pandas.DataFrame(result.to_rows())
    assert not any(isinstance(cell, list | tuple | dict) for cell in frame.to_numpy().flat)
    page = ElementTree.fromstring(result._repr_html_())
    assert page.find(".//b") is None
    assert NAME in "".join(page.itertext())
    rows = [[cell.text or "" for cell in row] for row in page.iter("tr")]
    assert len(rows) == 1 + len(frame) > 1
    for row, line in zip(rows, str(result).splitlines()[1:], strict=False):
        assert " ".join(row).split() == line.split()
    assert "nan" not in str(result)
    assert repr(result).startswith(f"{type(result).__name__}(")


@pytest.mark.parametrize("kind", RESULTS)
def test_a_result_names_the_versions_that_computed_it(kind):
    found = RESULTS[kind]().to_dict()
    assert found["package_version"] == importlib.metadata.version("ten-chinese-env")
    assert found["env_version"] == 0


def test_the_citation_names_the_packages_version():
    root = Path(__file__).parents[3]
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    assert f"\nversion: {project['version']}\n" in (root / "CITATION.cff").read_text("utf-8")


def test_the_figures_are_the_results_own():
    result = RESULTS["evaluate"]()
    assert f"{result.margin:+.2f} ± {result.margin_ci95:.2f}" in str(result).splitlines()[2]
    assert f"{result.by_seat[1].win_rate:.1%}" in str(result).splitlines()[4]
    assert result.to_rows()[2]["margin"] == result.by_seat[1].margin
    assert "+0.2103" in str(RESULTS["exploitability"]())
    comparison = RESULTS["compare"]()
    assert str(comparison).splitlines()[2].endswith(comparison.verdict)


def test_an_evaluation_shows_progress_only_if_asked(capsys):
    quiet = training.evaluate("greedy", "random", deals=200, progress=False, **TINY)
    assert capsys.readouterr().err == ""
    shown = training.evaluate("greedy", "random", deals=200, progress=True, **TINY)
    *earlier, last = capsys.readouterr().err.split("\r")[1:]
    assert earlier
    assert last.startswith(f"200 deals: margin {quiet.margin:+.2f}")
    assert shown.margin == quiet.margin
    training.compare("greedy", "random", deals=200, progress=True, **TINY)
    assert "200 deals: margin" in capsys.readouterr().err
    with pytest.raises(ValueError, match="progress must be"):
        training.evaluate("greedy", progress="yes")


def test_a_run_shows_its_progress(tmp_path, capsys):
    training.train(training.TrainConfig(deals=100, out=tmp_path, **TINY), progress=True)
    assert capsys.readouterr().err.split("\r")[-1].startswith("100%: ")
