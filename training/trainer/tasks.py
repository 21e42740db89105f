"""Work shared between the caller and one helper thread.

With a thread more than there are cores, one that holds the GIL is often put to sleep. So the caller
does not wait for a pool: it takes back whatever the helper has not begun.
"""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Task(Generic[Value]):
    """A call that is offered to the `helper`, or made at once if there is none."""

    def __init__(
        self, helper: ThreadPoolExecutor | None, function: Callable[..., Value], *arguments: Any
    ) -> None:
        self._call = functools.partial(function, *arguments)
        self._future: Future[Value] = helper.submit(self._call) if helper else _made(self._call)

    def take_back(self) -> None:
        """Make the call here, unless it has begun."""
        if self._future.cancel():
            self._future = _made(self._call)

    def result(self) -> Value:
        self.take_back()
        return self._future.result()


def results(tasks: Sequence[Task[Value]]) -> list[Value]:
    """The helper works from the first task on, and the caller from the last."""
    for task in reversed(tasks):
        task.take_back()
    return [task.result() for task in tasks]


def _made(call: Callable[[], Value]) -> Future[Value]:
    done: Future[Value] = Future()
    done.set_result(call())
    return done
