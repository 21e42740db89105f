"""How quickly the browser table answers."""

import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

import training
from benchmarks.common import CHINESE_TEN, pin_to_one_core, print_header, print_row, watching_memory
from ten_chinese_env import read_records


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


def time_requests(
    client: httpx.Client, agent: str, players: int, deals: int
) -> dict[str, list[float]]:
    """The milliseconds of each hint and move, in `deals` deals that follow the hints."""
    times: dict[str, list[float]] = {"move": [], "hint": []}

    def timed(kind: str, method: str, path: str, body: Any = None) -> Any:
        start = time.perf_counter()
        reply = client.request(method, path, json=body).raise_for_status()
        times[kind].append(1000 * (time.perf_counter() - start))
        return reply.json()

    setup = {"players": players, "opponents": [agent] * (players - 1)}
    for _ in range(deals):
        state = client.post("games", json=setup).raise_for_status().json()
        path = f"games/{state['id']}"
        while not state["result"]:
            card = timed("hint", "GET", f"{path}/hint")["moves"][0]["card"]
            state = timed(
                "move", "POST", f"{path}/moves", {"version": state["version"], "card": card}
            )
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


def table(deals: int = 3, record_deals: int = 10_000) -> None:
    """How long the browser table takes to answer a move and a hint, and to open a record file.

    These are whole HTTP requests, with client and server on one core. A move's reply holds the
    turns of all the opponents. The peer in play is `greedy`, which has no network to consult. The
    peer in opening a file is `read_records`, which checks every game first.
    """
    print(f"{pin_to_one_core()}\n")
    print_header("Agent", "Players", "Request", "Count", "Median, ms", "Slowest, ms")
    for agent in ("reader", "pretrained", "greedy"):
        with running_table(agent, f"--adviser={agent}") as (client, _):
            for players in (2, 3, 4):
                for kind, times in time_requests(client, agent, players, deals).items():
                    figures = f"{statistics.median(times):.1f}", f"{max(times):.1f}"
                    print_row(f"`{agent}`", players, kind, len(times), *figures)
    print()
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "games.jsonl")
        training.evaluate("greedy", deals=record_deals, estimator="duplicate", record=record)
        time_opening(record)
