"""How long the browser table takes to answer a move and a hint, and to open a record file.

    python benchmarks/table.py

Each figure is the time of whole HTTP requests on loopback, with client and server on one core.

A move's reply holds the turns of all the opponents, and the target is under 100 ms. `greedy` is the
peer: it has no network to consult for a move, and no values, so its hints come from playing on.

The record is what `eval pretrained --record` writes, and the larger one is ten copies of it, so
this needs 1.3 GB of temporary disk. The peer is `read_records`, which checks every game first.
"""

import argparse
import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import pin_to_one_core

TARGET_MS = 100
COMMAND = [sys.executable, "-m", "training"]


def measure(agent: str, players: int, deals: int) -> dict[str, list[tuple[float, float]]]:
    """Wall and CPU milliseconds for each request of `deals` deals that follow the hints."""
    import httpx

    from training.play.lobby import Lobby
    from training.play.server import Server

    lobby = Lobby([agent], adviser=agent, num_players=players, seed=0)
    server = Server(lobby, port=0)
    thread = threading.Thread(target=server.run)
    thread.start()
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)
    try:
        with httpx.Client(base_url=f"{server.address}api", trust_env=False, timeout=600) as client:

            def timed(kind: str, method: str, path: str, body: Any = None) -> Any:
                wall, cpu = time.perf_counter(), time.process_time()
                reply = client.request(method, path, json=body).raise_for_status()
                wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
                times[kind].append((1000 * wall, 1000 * cpu))
                return reply.json()

            for _ in range(deals):
                state = timed("start", "POST", "games", lobby.setup.model_dump())
                path = f"games/{state['id']}"
                while not state["result"]:
                    card = timed("hint", "GET", f"{path}/hint")["moves"][0]["card"]
                    move = {"version": state["version"], "card": card}
                    state = timed("move", "POST", f"{path}/moves", move)
    finally:
        server.stop()
        thread.join()
    return times


def report_play(deals: int) -> None:
    print("| Agent | Players | Request | Count | Median, ms | Slowest | Median CPU | Most CPU |")
    print("|---" * 8 + "|")
    slowest = 0.0
    for agent in ("reader", "pretrained", "greedy"):
        for players in (2, 3, 4):
            times = measure(agent, players, deals)
            for kind in ("move", "hint"):
                wall, cpu = zip(*times[kind], strict=True)
                figures = statistics.median(wall), max(wall), statistics.median(cpu), max(cpu)
                cells = agent, players, kind, len(wall), *(f"{ms:.1f}" for ms in figures)
                print("|", " | ".join(map(str, cells)), "|")
                slowest = max(slowest, max(wall) if agent != "greedy" else 0)
    verdict = "under" if slowest < TARGET_MS else "NOT under"
    print(f"\nThe slowest answer of a network took {slowest:.0f} ms: {verdict} {TARGET_MS} ms.")


@contextlib.contextmanager
def running_table(*arguments: Any) -> Iterator[tuple[Any, str, int]]:
    """`chinese-ten play`, as a client for it, the id of any record that it opened, and its pid."""
    import httpx

    command = [*COMMAND, "play", "--no-browser", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            address, _, key = server.stdout.readline().strip().partition("#game=")
            with httpx.Client(base_url=f"{address}api", trust_env=False, timeout=600) as client:
                client.get("options").raise_for_status()
                yield client, key, server.pid
        finally:
            server.terminate()


def megabytes(pid: int, field: str) -> float:
    """A process's memory, now (VmRSS) or at its peak (VmHWM). NaN except on Linux."""
    status = Path(f"/proc/{pid}/status")
    found = status.exists() and re.search(rf"{field}:\s*(\d+)", status.read_text())
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def report_records(record: Path | None, folder: Path) -> None:
    from ten_chinese_env import read_records

    if record is None:
        record = folder / "games.jsonl"
        write = [*COMMAND, "eval", "pretrained", "--record", record]
        subprocess.run(write, check=True, capture_output=True)
    larger, size = folder / "larger.jsonl", record.stat().st_size / 1e6
    with larger.open("wb") as file:
        file.writelines([record.read_bytes()] * 10)

    print("| Step | File, MB | Seconds | Growth of the server's peak memory, MB |")
    print("|---" * 4 + "|")

    def show(step: str, file_size: float, since: float, growth: float | None = None) -> None:
        memory = "" if growth is None else f"{growth:.0f}"
        print(f"| {step} | {file_size:.0f} | {time.perf_counter() - since:.2f} | {memory} |")

    start = time.perf_counter()
    with running_table() as (client, _, pid), record.open("rb") as file:
        show("Start, with no file", 0, start)
        idle, start = megabytes(pid, "VmRSS"), time.perf_counter()
        state = client.post("records", content=file).raise_for_status().json()
        path = f"games/{state['id']}"
        for step, request in (("first game", "deals/1"), ("review", "deals/1/review?seat=0")):
            client.get(f"{path}/{request}").raise_for_status()
            show(f"Open record, to its {step}", size, start, megabytes(pid, "VmHWM") - idle)
        start = time.perf_counter()
        client.get(f"{path}/deals?sort=margin").raise_for_status()
        show("Sort by margin", size, start, megabytes(pid, "VmHWM") - idle)
        start = time.perf_counter()
        while state["file"]["checked"] < state["file"]["size"]:
            state = client.post(f"{path}/checks").raise_for_status().json()
        show("Check the rest, in the background", size, start, megabytes(pid, "VmHWM") - idle)
    for opened, times in ((record, 1), (larger, 10)):
        start = time.perf_counter()
        with running_table("--open", opened) as (client, key, pid):
            client.get(f"games/{key}/deals/1").raise_for_status()
            growth = megabytes(pid, "VmHWM") - idle
            show("Start with `--open`, to the first game", times * size, start, growth)
    start = time.perf_counter()
    games = sum(1 for _ in read_records(record))
    show(f"`read_records`, {games:,} games", size, start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--deals", type=int, default=5, help="for each agent and player count")
    parser.add_argument("--record", type=Path, help="a record file to use, in place of a new one")
    parser.add_argument("--only", choices=("play", "records"))
    arguments = parser.parse_args()
    print(f"{pin_to_one_core()}\n")
    if arguments.only != "records":
        report_play(arguments.deals)
        print()
    if arguments.only != "play":
        with tempfile.TemporaryDirectory() as folder:
            report_records(arguments.record, Path(folder))


if __name__ == "__main__":
    main()
