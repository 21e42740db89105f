"""Ctrl-C that always arrives as a KeyboardInterrupt."""

import contextlib
import signal
import threading
import traceback
from collections.abc import Iterator
from types import FrameType

_RETRY_SECONDS = 0.003


@contextlib.contextmanager
def clean_interrupts() -> Iterator[None]:
    """Put off a Ctrl-C that comes while numba's own Python code runs.

    A kernel calls such code to return an array. An exception there turns into a SystemError,
    which would pass for the failure of whichever agent was being asked.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def interrupt(number: int, frame: FrameType | None) -> None:
    """A signal handler that raises KeyboardInterrupt, as soon as that is safe."""
    modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
    if not any(module.startswith("numba.") for module in modules):
        raise KeyboardInterrupt
    threading.Timer(_RETRY_SECONDS, signal.raise_signal, (number,)).start()
