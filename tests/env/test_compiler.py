"""Our way through numba's compiler gives what Python gives, and says when it takes long."""

import gc
import io
import multiprocessing
import sys

import numba
import numpy as np
import pytest

from ten_chinese_env.core import compile_notice, jit
from ten_chinese_env.core.bits import NUM_CARDS, nth, read_set


def compiled(function):
    """Afresh, with nothing from the disk."""
    found = jit.kernel(function)
    found._cache = numba.core.caching.NullCache()
    return found


def extremes(first, second):
    return max(first, second), min(first, second), int(first)


@pytest.mark.parametrize(
    "numbers", [(3, -4), (np.int8(-3), 200), (-2.7, 1), (np.float32(1.5), np.inf), (True, 0)]
)
def test_the_substitutes_for_builtins_agree_with_python(numbers):
    assert compiled(extremes)(*numbers) == extremes(*numbers)


@jit.kernel
def _second_row(table):
    return table[1]


@jit.kernel
def _add_one(row):
    for index in range(len(row)):
        row[index] += 1


def test_an_array_outlives_the_kernel_that_made_it_and_no_longer():
    def make(size):
        row = _second_row(np.zeros((2, size), np.int32))
        _add_one(row)
        return row

    kernel, change = compiled(make), compiled(_add_one.py_func)
    rows = [kernel(1000) for _ in range(20)]  # freed memory would be handed out again
    given = np.zeros(3)
    references = sys.getrefcount(given)
    change(rows[0])
    change(given)
    assert [row.sum() for row in rows] == [2000] + [1000] * 19
    assert sys.getrefcount(given) == references


def test_a_failure_leaves_numba_and_the_garbage_collector_as_they_were():
    resolve = numba.types.Function.get_call_type
    with pytest.raises(numba.TypingError):
        compiled(lambda number: number.no_such_field)(1)
    assert gc.isenabled()
    assert numba.types.Function.get_call_type is resolve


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
        monkeypatch.setattr(compile_notice, "PATIENCE", patience)
        monkeypatch.setattr(sys, "stderr", stream)
        for name, value in {"_said": False, "_spent": 0.0}.items():
            monkeypatch.setattr(jit._NOTICE, name, value)
        for _ in range(2):
            compile_with(lambda number: number + 1)(1)
        return stream.getvalue()

    return said_by


def test_long_compiling_is_explained_once_on_a_terminal(said_by):
    assert said_by(Terminal()) == compile_notice.NOTICE + "\n"
    assert said_by(Terminal(), patience=600) == ""


def test_a_pipe_a_worker_and_the_users_own_kernels_get_no_notice(said_by, monkeypatch):
    assert said_by(io.StringIO()) == ""
    assert said_by(Terminal(), numba.njit) == ""
    with monkeypatch.context() as patch:
        patch.setenv("LOCAL_RANK", "1")
        assert said_by(Terminal()) == ""
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    assert said_by(Terminal()) == ""
