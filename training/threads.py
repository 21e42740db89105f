"""The `threads` argument of evaluations and audits."""

import contextlib
import functools
from collections.abc import Iterator

from ten_chinese_env.support import checks
from ten_chinese_env.support.tasks import MAX_THREADS, sharing


@contextlib.contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Run built-in networks and searches on this many threads. None leaves things as they are.

    Each thread takes whole chunks of positions, and torch splits no operation, so the number of
    threads cannot change even the rounding.
    """
    if threads is None:
        yield
        return
    threads = checks.whole_number("threads", threads, 1, MAX_THREADS)
    import torch  # here, so that the baselines otherwise play without it

    before, one_torch_thread = torch.get_num_threads(), functools.partial(torch.set_num_threads, 1)
    one_torch_thread()
    try:
        with sharing(threads, one_torch_thread):
            yield
    finally:
        torch.set_num_threads(before)
