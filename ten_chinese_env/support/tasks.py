"""Work shared between the caller and helper threads.

With a thread more than there are cores, one that holds the GIL is often put to sleep. So the caller
does not wait for a pool: it takes back whatever no helper has begun.
"""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import numba

Value = TypeVar("Value")

MAX_THREADS = 1024
_ROWS_PER_THREAD = 1024  # at least: waking a thread takes about as long as stepping so many games

# How many threads the caller may use, and the helpers among them. A helper sees the default.
_SHARING: contextvars.ContextVar[tuple[int | None, ThreadPoolExecutor | None]] = (
    contextvars.ContextVar("sharing", default=(None, None))
)


class Task(Generic[Value]):
    """A call that is offered to the `helpers`, or made at once if there are none."""

    def __init__(
        self, helpers: ThreadPoolExecutor | None, function: Callable[..., Value], *arguments: Any
    ) -> None:
        self._call = functools.partial(function, *arguments)
        self._future: Future[Value] = helpers.submit(self._call) if helpers else _made(self._call)

    def take_back(self) -> None:
        """Make the call here, unless it has begun."""
        if self._future.cancel():
            self._future = _made(self._call)

    def result(self) -> Value:
        self.take_back()
        return self._future.result()


def results(tasks: Sequence[Task[Value]]) -> list[Value]:
    """The helpers work from the first task on, and the caller from the last."""
    for task in reversed(tasks):
        task.take_back()
    return [task.result() for task in tasks]


@contextlib.contextmanager
def sharing(threads: int, prepare_helper: Callable[[], None]) -> Iterator[None]:
    """Within this block, `share` and `available_threads` go by `threads`."""
    helpers = ThreadPoolExecutor(threads - 1, initializer=prepare_helper) if threads > 1 else None
    token = _SHARING.set((threads, helpers))
    try:
        yield
    finally:
        _SHARING.reset(token)
        if helpers:
            helpers.shutdown(cancel_futures=True)


def available_threads() -> int:
    """For work that by default takes every core."""
    return _SHARING.get()[0] or int(numba.config.NUMBA_NUM_THREADS)


def share(function: Callable[[Any], Value], items: Iterable[Any]) -> list[Value]:
    """`function` of each item: on several threads within `sharing`, and otherwise in turn."""
    helpers, listed = _SHARING.get()[1], list(items)
    if not helpers or len(listed) == 1:
        return list(map(function, listed))
    return results([Task(helpers, function, item) for item in listed])


def share_rows(work: Callable[[slice], Value], size: int, threads: int) -> list[Value]:
    """Call `work` on consecutive parts of `size` rows at once, one part to a thread."""
    parts = min(threads, size // _ROWS_PER_THREAD)
    if parts <= 1:
        return [work(slice(None))]
    *offered, own = (slice(size * k // parts, size * (k + 1) // parts) for k in range(parts))
    tasks = [Task(_helpers(threads - 1), work, rows) for rows in offered]
    last = work(own)
    return [*results(tasks), last]


@functools.cache
def _helpers(count: int) -> ThreadPoolExecutor:
    """The process owns them, so that an env holds no thread and can be copied and pickled."""
    return ThreadPoolExecutor(count)


if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def _made(call: Callable[[], Value]) -> Future[Value]:
    done: Future[Value] = Future()
    done.set_result(call())
    return done
