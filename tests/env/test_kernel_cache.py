"""A cached kernel is never stale, although numba looks only at the file that defines it."""

import importlib
import os
import subprocess
import sys

import numba
import pytest

from ten_chinese_env.core import jit

KERNEL = "from ten_chinese_env.core.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
SOURCES = {
    "__init__": "THOUSANDS = 1000\n",
    "constants": "ONES = 1\n",
    "guarded": "HUNDREDS = 100\n",
    "unrelated": "OTHER = 1\n",
    "inner": KERNEL.format("from sample import constants", "inner", "10 + constants.ONES"),
    "outer": KERNEL.format(
        "from sample import THOUSANDS\nfrom sample.inner import inner\n"
        "try:\n    from sample.guarded import HUNDREDS\nexcept ImportError:\n    pass",
        "outer",
        "THOUSANDS + HUNDREDS + inner()",
    ),
}


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
        del sys.modules[name]


def run():
    """What a new process would compute, and whether its kernel came from the disk."""
    forget()
    outer = importlib.import_module("sample.outer").outer
    return outer(), bool(outer.stats.cache_hits)


@pytest.fixture
def edit(tmp_path, monkeypatch):
    (tmp_path / "sample").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / "sample" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    # numba reads its settings again whenever the environment has changed.
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.core.config.reload_config()

    def edit(name, old, new):
        """As an upgrade can, this keeps the file's size and time."""
        path = tmp_path / "sample" / f"{name}.py"
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    yield edit
    forget()
    monkeypatch.undo()
    numba.core.config.reload_config()


def test_an_edit_to_anything_that_a_kernel_imports_recompiles_it(edit):
    assert (run(), run()) == ((1111, False), (1111, True))
    edit("unrelated", "1", "2")
    assert run() == (1111, True)
    edit("constants", "1", "2")
    assert run() == (1112, False)
    edit("inner", "10", "20")
    assert run() == (1122, False)
    edit("guarded", "100", "200")
    assert run() == (1222, False)
    edit("__init__", "1000", "2000")
    assert run() == (2222, False)
    edit("outer", "+ inner", "- inner")
    assert (run(), run()) == ((2178, False), (2178, True))


def test_an_edit_under_a_running_process_does_not_poison_the_cache(edit):
    importlib.import_module("sample.inner")
    edit("constants", "1", "2")
    assert importlib.import_module("sample.outer").outer() == 1111
    assert run() == (1112, False)


def test_a_kernel_outside_the_project_depends_on_the_core(edit, monkeypatch):
    edit("inner", "from sample", "import ten_chinese_env.core.game\nfrom sample")
    assert (run(), run()) == ((1111, False), (1111, True))
    spec, _, imports = jit._SOURCES["ten_chinese_env.core.bits"]
    monkeypatch.setitem(jit._SOURCES, "ten_chinese_env.core.bits", (spec, b"upgraded", imports))
    assert run() == (1111, False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:1000] + bytes(1000) + content[2000:],
    ],
    ids=["emptied", "cut off", "a block of zeros"],
)
def test_a_damaged_cache_is_compiled_again(edit, tmp_path, damage):
    run()
    files = list(tmp_path.rglob("*.nb?"))
    assert files
    for path in files:
        path.write_bytes(damage(path.read_bytes()))
    assert (run(), run()) == ((1111, False), (1111, True))


def test_kernels_run_on_a_numba_without_the_attributes_that_we_adjust(edit, monkeypatch):
    monkeypatch.delattr("numba.core.dispatcher.Dispatcher.enable_caching")
    forget()
    inner = importlib.import_module("sample.inner").inner
    monkeypatch.undo()
    assert inner() == 11


def test_disabling_the_compiler_is_refused_by_name():
    failed = subprocess.run(
        [sys.executable, "-c", "import ten_chinese_env"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert failed.stderr.splitlines()[-1].endswith("unset NUMBA_DISABLE_JIT")
