"""Kernels are plain numba functions, and a long compilation is explained."""

import io
import multiprocessing
import os
import platform
import subprocess
import sys
import types

import numba
import numpy as np
import pytest

from ten_chinese_env.core import jit
from ten_chinese_env.core.bits import NUM_CARDS, nth, read_set
from ten_chinese_env.core.intrinsics import borrowed, count_ranks, raise_ranks


def compiled(function):
    """Afresh, with nothing from the disk."""
    found = jit.kernel(function)
    found._cache = numba.core.caching.NullCache()
    return found


@pytest.mark.parametrize("decorator", [jit.kernel, jit.inlined])
def test_a_kernel_is_what_njit_gives(decorator):
    assert type(decorator(lambda: 1)) is type(numba.njit(lambda: 1))


def test_a_borrowed_array_is_written_through_and_leaves_its_references_alone():
    def add_one(table):
        rows = borrowed(table)
        for index in range(len(rows)):
            rows[index][0] += 1

    table = np.zeros((3, 2))
    references = sys.getrefcount(table)
    compiled(add_one)(table)
    assert (table.tolist(), sys.getrefcount(table)) == ([[1, 0]] * 3, references)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_sets_are_read_and_searched_as_lists_are(dtype):
    generator = np.random.default_rng(0)
    for share in np.linspace(0, 1, 20):
        row = np.where(generator.random(60) < share, generator.integers(-9, 9, 60), 0).astype(dtype)
        cards = np.flatnonzero(row[3 : 3 + NUM_CARDS]).tolist()
        found = read_set(row, 3)
        assert found == sum(1 << card for card in cards)
        assert [nth(found, index) for index in range(len(cards))] == cards


def test_ranks_are_counted_and_raised_as_by_a_loop():
    @compiled
    def note(rows, cards, values, less):
        count_ranks(rows[0], cards)
        raise_ranks(rows[1], cards, values, less)

    generator = np.random.default_rng(0)
    for share in np.linspace(0, 1, 50):
        held, less = generator.random(NUM_CARDS) < share, int(generator.choice([0, 7, 300]))
        values = generator.integers(-100, 101, NUM_CARDS, dtype=np.int8)
        rows = generator.integers(0, 50, (3, 13), dtype=np.int8)
        expected = rows.copy()
        expected[0] += held.reshape(13, 4).any(axis=1)
        for card in np.flatnonzero(held):
            expected[1, card // 4] = max(int(expected[1, card // 4]), int(values[card]) - less)
        note(rows, int(held @ (1 << np.arange(NUM_CARDS))), values, less)
        assert (rows == expected).all()


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are x86 CPUs")
@pytest.mark.parametrize("cpu", ["x86-64", "haswell"])
def test_cpus_with_shorter_vectors_play_the_same_games(tmp_path, cpu):
    """LLVM lowers a vector differently for each CPU, and crashes on some vectors for some CPUs."""
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = [f"{__file__}::{test_ranks_are_counted_and_raised_as_by_a_loop.__name__}"]
    tests.append(os.path.join(os.path.dirname(__file__), "test_golden.py"))
    subprocess.run([sys.executable, "-m", "pytest", *tests], env=os.environ | settings, check=True)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def said_by(monkeypatch):
    def said_by(stream, compile_with=compiled, patience=0.001):
        monkeypatch.setattr(jit, "PATIENCE", patience)
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(jit._NOTICE, "_spent", 0.0)
        for _ in range(2):
            compile_with(lambda number: number + 1)(1)
        return stream.getvalue()

    return said_by


def test_long_compiling_is_explained_once_on_a_terminal(said_by):
    assert said_by(Terminal()) == jit.NOTICE + "\n"
    assert said_by(Terminal(), patience=600) == ""


def test_a_stderr_that_can_only_write_does_not_stop_compiling(said_by):
    assert said_by(types.SimpleNamespace(write=len, getvalue=str)) == ""


def test_a_pipe_a_worker_and_the_users_own_kernels_get_no_notice(said_by, monkeypatch):
    assert said_by(io.StringIO()) == ""
    assert said_by(Terminal(), numba.njit) == ""
    with monkeypatch.context() as patch:
        patch.setenv("LOCAL_RANK", "1")
        assert said_by(Terminal()) == ""
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    assert said_by(Terminal()) == ""
