"""Record files, and the browser table that plays and opens them."""

import collections
import contextlib
import json
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks.common import (
    CHINESE_TEN,
    Work,
    compare,
    pin_to_one_core,
    print_header,
    print_row,
    watching_memory,
)
from ten_chinese_env import BatchEnv, read_records, record_arrays


def jobs(path: Path, games: int) -> dict[str, Callable[[], object]]:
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


def records(games: int = 200) -> None:
    """Time and memory of writing and reading a record file, and one ten times its size.

    The peer is `json.loads` on each line, which checks nothing. Memory is the peak that tracemalloc
    sees, in a second pass, because tracing is slow.
    """
    games = max(games // 100, 1) * 100
    print(f"{pin_to_one_core()}; files of {games} and {10 * games} games\n")
    print_header("Job", "Games a second", "Time at ten times", "Peak MB", "Peak MB at ten times")
    with tempfile.TemporaryDirectory() as folder:
        small = jobs(Path(folder, "small.jsonl"), games)
        large = jobs(Path(folder, "large.jsonl"), 10 * games)
        for name in small:
            works = {"1x": counted(small[name], games), "10x": counted(large[name], 10 * games)}
            rates = compare(works, seconds=1.0, rounds=3)
            peaks = (f"{peak_megabytes(job):.2f}" for job in (small[name], large[name]))
            print_row(
                name, f"{rates['10x']:,.0f}", f"{10 * rates['1x'] / rates['10x']:.1f}", *peaks
            )


@contextlib.contextmanager
def running_table(*arguments: str) -> Iterator[tuple[httpx.Client, int]]:
    """Start `chinese-ten play` on loopback, and give a client for it and its process id."""
    command = [*CHINESE_TEN, "play", "--no-browser", "--port=0", "--seed=0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            address = server.stdout.readline().strip()
            with httpx.Client(base_url=f"{address}api", trust_env=False, timeout=600) as client:
                client.get("options").raise_for_status()
                yield client, server.pid
        finally:
            server.terminate()


def time_requests(agent: str, players: int, deals: int) -> dict[str, list[float]]:
    """The milliseconds of each hint and move, in `deals` deals that follow the hints."""
    times: dict[str, list[float]] = {"move": [], "hint": []}
    with running_table(agent, f"--adviser={agent}", f"--players={players}") as (client, _):

        def timed(kind: str, method: str, path: str, body: Any = None) -> Any:
            start = time.perf_counter()
            reply = client.request(method, path, json=body).raise_for_status()
            times[kind].append(1000 * (time.perf_counter() - start))
            return reply.json()

        setup = client.get("options").json()["setup"]
        for _ in range(deals):
            state = client.post("games", json=setup).raise_for_status().json()
            path = f"games/{state['id']}"
            while not state["result"]:
                card = timed("hint", "GET", f"{path}/hint")["moves"][0]["card"]
                move = {"version": state["version"], "card": card}
                state = timed("move", "POST", f"{path}/moves", move)
    return times


def time_opening(record: Path) -> None:
    print_header(f"Opening {record.stat().st_size / 1e6:.0f} MB", "Seconds", "Server's growth, MB")
    with running_table() as (client, pid), watching_memory(pid) as peak, record.open("rb") as file:
        idle, start = peak(), time.perf_counter()

        def show(step: str) -> None:
            print_row(step, f"{time.perf_counter() - start:.2f}", f"{peak() - idle:.0f}")

        state = client.post("records", content=file).raise_for_status().json()
        path = f"games/{state['id']}"
        client.get(f"{path}/deals/1").raise_for_status()
        show("To the first game")
        client.get(f"{path}/deals/1/review?seat=0").raise_for_status()
        show("To its review")
        while state["file"]["checked"] < state["file"]["size"]:
            state = client.post(f"{path}/checks").raise_for_status().json()
        show("To the end of the checks in the background")
    start = time.perf_counter()
    games = sum(1 for _ in read_records(record))
    print_row(f"`read_records`, {games:,} games", f"{time.perf_counter() - start:.2f}", "")


def table(deals: int = 5, record_deals: int = 10_000) -> None:
    """How long the browser table takes to answer a move and a hint, and to open a record file.

    These are whole HTTP requests, with client and server on one core. A move's reply holds the
    turns of all the opponents. The peer in play is `greedy`, which has no network to consult. The
    peer in opening a file is `read_records`, which checks every game first.
    """
    print(f"{pin_to_one_core()}\n")
    print_header("Agent", "Players", "Request", "Count", "Median, ms", "Slowest, ms")
    for agent in ("reader", "pretrained", "greedy"):
        for players in (2, 3, 4):
            for kind, times in time_requests(agent, players, deals).items():
                figures = f"{statistics.median(times):.1f}", f"{max(times):.1f}"
                print_row(f"`{agent}`", players, kind, len(times), *figures)
    print()
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "games.jsonl")
        write = [*CHINESE_TEN, "eval", "pretrained", f"--deals={record_deals}", "--record", record]
        subprocess.run(write, check=True, capture_output=True)
        time_opening(record)
