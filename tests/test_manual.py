"""The manual's code runs, its links lead somewhere, and its table of settings is complete."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

from tests.test_public_interface import MODULES, stored
from training import TrainConfig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "checkpoints" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def name_of(page):
    return str(page.relative_to(ROOT))


def pages_with_code():
    for page in PAGES:
        if code := "".join(blocks(page, "python")):
            yield pytest.param(page, marks=[pytest.mark.slow] if "onnx" in code else [])


@pytest.mark.parametrize("page", list(pages_with_code()), ids=name_of)
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!http)([^)"]+)', page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, link


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    folders = [ROOT / name for name in ("ten_chinese_env", "training", "tests")]
    files = [path.as_posix() for folder in folders for path in folder.rglob("*.*")]
    named = re.findall(r"`([\w/-]+\.(?:py|js))`", page)
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in files)] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_public_function_class_and_property_has_a_docstring(module):
    missing = []
    for line in stored(module):
        name, _, member = line.partition("(")[0].removeprefix(f"{module}.").partition(".")
        value = getattr(importlib.import_module(module), name)
        value = getattr(value, member, None) if member else value
        if (callable(value) or isinstance(value, property)) and not inspect.getdoc(value):
            missing.append(f"{name}.{member}")
    assert missing == []


def test_every_training_setting_is_documented_as_it_is(tmp_path):
    page = ROOT / "docs" / "training.md"
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)", page.read_text("utf-8"), re.MULTILINE))
    for name, field in TrainConfig.model_fields.items():
        assert field.description in rows[name]
        assert (
            not isinstance(field.default, int | float | str) or f"`{field.default}`" in rows[name]
        )
    (tmp_path / "example.toml").write_text(blocks(page, "toml")[0])
    assert len(TrainConfig.load(tmp_path / "example.toml").tables()) == 9
