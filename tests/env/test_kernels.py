"""Kernels are plain numba functions, and a long compilation is explained."""

import io
import multiprocessing
import sys
import types

import numba
import numpy as np
import pytest

from ten_chinese_env.core import jit
from ten_chinese_env.core.bits import NUM_CARDS, nth, read_set
from ten_chinese_env.core.intrinsics import borrowed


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
