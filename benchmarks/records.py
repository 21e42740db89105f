"""Time and memory of writing and reading a record file, and one ten times its size.

    python benchmarks/records.py [--games 200]

The peer is `json.loads` on each line, which checks nothing. Memory is the peak that tracemalloc
sees, in a second pass, because tracing is slow.
"""

import argparse
import collections
import json
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from common import Work, compare, pin_to_one_core


def jobs(path: Path, games: int) -> dict[str, Callable[[], object]]:
    from ten_chinese_env import BatchEnv, read_records, record_arrays

    def write() -> None:
        path.unlink(missing_ok=True)
        batch = BatchEnv(100, seed=0, capture="best", record=path)
        step = batch.reset()
        for _ in range(24 * games // 100):
            step = batch.step(step.action_mask.argmax(axis=1))

    def load_json() -> None:
        with path.open() as file:
            collections.deque(map(json.loads, file), maxlen=0)

    return {
        "BatchEnv(record=...)": write,
        "json.loads (peer)": load_json,
        "read_records": lambda: collections.deque(read_records(path), maxlen=0),
        "record_arrays": lambda: record_arrays(path),
    }


def peak_megabytes(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def counted(job: Callable[[], object], games: int) -> Work:
    def work() -> int:
        job()
        return games

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--games", type=int, default=200, help="in the smaller file")
    games = max(parser.parse_args().games // 100, 1) * 100
    print(f"{pin_to_one_core()}; files of {games} and {10 * games} games")
    print(f"{'':22}{'games/s':>9}{'time at 10x':>13}{'peak MB':>9}{'peak MB at 10x':>16}")
    with tempfile.TemporaryDirectory() as folder:
        small = jobs(Path(folder, "small.jsonl"), games)
        large = jobs(Path(folder, "large.jsonl"), 10 * games)
        for name in small:
            works = {"1x": counted(small[name], games), "10x": counted(large[name], 10 * games)}
            rates = compare(works, seconds=1.0, rounds=3)
            print(
                f"{name:22}{rates['10x']:9,.0f}{10 * rates['1x'] / rates['10x']:12.1f}x"
                f"{peak_megabytes(small[name]):9.2f}{peak_megabytes(large[name]):16.2f}"
            )


if __name__ == "__main__":
    main()
