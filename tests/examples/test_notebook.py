"""examples/own_loss.ipynb, with its sizes turned down."""

import json
from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "examples" / "own_loss.ipynb"


def test_it_is_stored_without_outputs():
    assert not any(cell.get("outputs") for cell in json.loads(NOTEBOOK.read_bytes())["cells"])


@pytest.mark.slow
def test_it_goes_from_a_loss_to_the_plot(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(NOTEBOOK, 4)
    (sizes,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    sizes.source = "RULES, DEALS, SEEDS, SNAPSHOTS = 'tiny', 8000, 2, 1\n"
    sizes.source += f"OUT = Path({str(tmp_path)!r})"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)  # the kernel listens on loopback

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("<table" in each.get("data", {}).get("text/html", "") for each in outputs) == 3
    assert "image/png" in outputs[-1].data
    groups = json.loads((tmp_path / "tournament" / "tournament.json").read_bytes())["groups"]
    assert {group["name"]: len(group["members"]) for group in groups} == {
        "ppo": 2,
        "all actions": 2,
    }
    assert all(group["rating"] > -1.5 for group in groups)  # random play: -1.59
