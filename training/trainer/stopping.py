"""The requests to stop that a run answers by saving first: signals, and output that has closed."""

import contextlib
import errno
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PATIENCE = 2.0  # seconds in which a second Ctrl-C is taken for an echo of the first

# Windows has neither signal.
_SIGHUP: int | None = getattr(signal, "SIGHUP", None)
_SIGPIPE: int = getattr(signal, "SIGPIPE", signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which was saved first."""

    def __init__(self, folder: Path, number: int) -> None:
        super().__init__(f"stopped and saved; go on with: chinese-ten train --resume {folder}")
        self.number = number


@contextlib.contextmanager
def deferred_signals(received: list[int]) -> Iterator[None]:
    """Collect Ctrl-C, SIGTERM and SIGHUP in `received`, for the loop to act on between updates.

    A second Ctrl-C stops at once, without saving, in case an update does not end.
    """
    first = math.inf

    def receive(number: int, frame: Any) -> None:
        nonlocal first
        if number == signal.SIGINT and time.monotonic() - first >= _PATIENCE:
            raise KeyboardInterrupt
        first = min(first, time.monotonic())
        received.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, *_hangups()):
                previous = signal.signal(number, receive)
                stack.callback(signal.signal, number, previous)
        yield


def is_closed_output(error: OSError) -> bool:
    """Whether a write failed because its pipe has no reader, or its terminal is gone."""
    closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL
    closed = isinstance(error, BrokenPipeError) or error.errno == errno.EIO or closed_on_windows
    return closed and error.filename is None


def signals_for_closed_output(error: OSError) -> list[int]:
    """What a closed output stands for. Under `nohup`, a dead terminal is no reason to stop."""
    return _hangups() if error.errno == errno.EIO else [_SIGPIPE]


def _hangups() -> list[int]:
    """SIGHUP, unless the system lacks it or the process was started to ignore it."""
    return [] if _SIGHUP is None or signal.getsignal(_SIGHUP) == signal.SIG_IGN else [_SIGHUP]
