"""Prints one line on a terminal when compiling takes long, as it does on a first start."""

import multiprocessing
import os
import sys
import threading
import time
import weakref
from typing import Any

from numba.core import event

PATIENCE = 2.0  # seconds of compiling, in all
NOTICE = "Chinese Ten is compiling its engine for this machine. Later starts reuse the result."


class CompileNotice(event.Listener):
    """Times the compiling of `kernels`. numba reports none that it finds in the cache."""

    def __init__(self) -> None:
        self.kernels: weakref.WeakSet[Any] = weakref.WeakSet()
        self._spent, self._started, self._depth, self._said = 0.0, 0.0, 0, False
        self._timer: threading.Timer | None = None

    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"] not in self.kernels:
            return
        self._depth += 1  # one kernel can need another
        if self._depth == 1 and not self._said and _should_print():
            self._started = time.monotonic()
            self._timer = threading.Timer(PATIENCE - self._spent, self._say)
            self._timer.start()

    def on_end(self, compiling: Any) -> None:
        if compiling.data["dispatcher"] not in self.kernels:
            return
        self._depth -= 1
        if self._depth == 0 and self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None
            self._spent += time.monotonic() - self._started

    def _say(self) -> None:
        self._said = True
        print(NOTICE, file=sys.stderr, flush=True)


def _should_print() -> bool:
    """Only a main process prints. Workers share its terminal, and would each repeat the notice."""
    is_worker = multiprocessing.parent_process() or os.environ.get("LOCAL_RANK", "0") != "0"
    return not is_worker and sys.stderr is not None and sys.stderr.isatty()
