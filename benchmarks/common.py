"""What every benchmark needs: one pinned core, the CPU's name, a timing loop and memory in use."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import psutil

Work = Callable[[], int]
"""Does a little work, a few milliseconds' worth or more, and returns how many units it did."""


def pin_to_one_core() -> str:
    """Keep this process on one core, and describe the set-up.

    Call it before importing numpy, torch or jax, which size their thread pools on import.
    """
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    if not hasattr(os, "sched_setaffinity"):
        return f"{cpu_name()}, not pinned (this system cannot)"
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return f"{cpu_name()}, one pinned core"


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    if info.exists():
        for line in info.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def rate(work: Work, seconds: float) -> float:
    """Units of work per CPU second of this process, over about that many CPU seconds."""
    units, start = 0, time.process_time()
    while (spent := time.process_time() - start) < seconds or not units:
        units += work()
    return units / spent


def compare(works: Mapping[str, Work], seconds: float = 1.0, rounds: int = 5) -> dict[str, float]:
    """The median rate of each work, given `seconds` of CPU each after one call to warm up.

    The works take turns, so that a machine whose speed drifts treats them all alike.
    """
    for work in works.values():
        work()
    rates: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            rates[name].append(rate(work, seconds / rounds))
    return {name: statistics.median(found) for name, found in rates.items()}


def resident_bytes() -> int:
    """The memory that this process holds now."""
    return psutil.Process().memory_info().rss
