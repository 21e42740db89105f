"""All of the project's thread pools.

- `share` and `offer` run short calls on the threads that an enclosing `sharing` block has started.
- `share_rows` splits the rows of a batch among threads that live as long as the process.
- `map_in_threads` runs long calls on a new pool, and can cancel them.

The first two use `Task`. With more threads than cores, a helper thread may not run for a long time.
So the caller never waits for a task that no helper has begun: it runs that task itself.
"""

import collections
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import numba

Value = TypeVar("Value")

MAX_THREADS = 1024
# A thread gets at least this many rows. Waking it takes as long as stepping that many games.
_ROWS_PER_THREAD = 1024

# How many threads the caller may use, and the helpers among them. A helper sees the default.
_SHARING: contextvars.ContextVar[tuple[int | None, ThreadPoolExecutor | None]] = (
    contextvars.ContextVar("sharing", default=(None, None))
)
_CANCELLED: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("cancelled")


@contextlib.contextmanager
def thread_pool(
    size: int, prepare: Callable[[], object] | None = None
) -> Iterator[ThreadPoolExecutor | None]:
    """A pool whose threads each call `prepare` first, or None for a size of 0.

    Leaving the block drops the tasks that have not begun, and waits for the others.
    """
    pool = ThreadPoolExecutor(size, initializer=prepare) if size else None
    try:
        yield pool
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def map_in_threads(
    function: Callable[[Any], Value], items: Iterable[Any], threads: int
) -> Generator[Value, None, None]:
    """Yield `function` of each item in order, working at most `2 * threads` items ahead.

    With one thread this is `map`, on the caller's own. Closing the generator, an error or a Ctrl-C
    cancels the rest of the work: a running call then ends at its next `raise_if_cancelled`.
    """
    if threads <= 1:
        yield from map(function, items)
        return
    cancelled, ahead = threading.Event(), collections.deque[Future[Value]]()

    def prepare() -> None:
        _CANCELLED.set(cancelled)
        _SHARING.set((1, None))  # so that `function` starts no threads of its own

    with thread_pool(threads, prepare) as pool:
        assert pool
        try:
            for item in items:
                ahead.append(pool.submit(function, item))
                if len(ahead) == 2 * threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            cancelled.set()


def raise_if_cancelled() -> None:
    """Let a long call of `map_in_threads` end early. Anywhere else it does nothing."""
    if (cancelled := _CANCELLED.get(None)) and cancelled.is_set():
        raise CancelledError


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
    """Finish all the tasks, and return their results in order.

    The helpers take tasks from the front of the list, while the caller takes them from the back.
    """
    for task in reversed(tasks):
        task.take_back()
    return [task.result() for task in tasks]


@contextlib.contextmanager
def sharing(threads: int, prepare_helper: Callable[[], None]) -> Iterator[None]:
    """Within this block, `share` and `available_threads` go by `threads`."""
    with thread_pool(threads - 1, prepare_helper) as helpers:
        token = _SHARING.set((threads, helpers))
        try:
            yield
        finally:
            _SHARING.reset(token)


def available_threads() -> int:
    """The number given to `sharing`, or else the number of cores."""
    return _SHARING.get()[0] or int(numba.config.NUMBA_NUM_THREADS)


def is_sharing() -> bool:
    """Whether `share` and `offer` have other threads to use."""
    return _SHARING.get()[1] is not None


def offer(function: Callable[..., Value], *arguments: Any) -> Task[Value]:
    """A call that another thread may make within `sharing`. Anywhere else it is made at once."""
    return Task(_SHARING.get()[1], function, *arguments)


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
    """The process owns this pool, so that an env holds no thread and can be copied and pickled."""
    return ThreadPoolExecutor(count)


if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def _made(call: Callable[[], Value]) -> Future[Value]:
    done: Future[Value] = Future()
    done.set_result(call())
    return done
