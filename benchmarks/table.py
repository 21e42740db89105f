"""How long the browser table takes to answer a move and a hint. The target is under 100 ms.

    python benchmarks/table.py

Each figure is the time of a whole HTTP request on loopback, with client and server on one
core. A move's reply holds the turns of all the opponents. `greedy` is the peer: it has no network
to consult for a move, and no values, so its hints come from playing on.
"""

import argparse
import statistics
import threading
import time
from collections import defaultdict
from typing import Any

from common import pin_to_one_core

TARGET_MS = 100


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--deals", type=int, default=5, help="for each agent and player count")
    deals = parser.parse_args().deals
    print(f"{pin_to_one_core()}; milliseconds\n")
    print("| Agent | Players | Request | Count | Median | Slowest | Median CPU | Most CPU |")
    print("|---" * 8 + "|")
    slowest = 0.0
    for agent in ("pretrained", "greedy"):
        for players in (2, 3, 4):
            times = measure(agent, players, deals)
            for kind in ("move", "hint"):
                wall, cpu = zip(*times[kind], strict=True)
                figures = statistics.median(wall), max(wall), statistics.median(cpu), max(cpu)
                cells = agent, players, kind, len(wall), *(f"{ms:.1f}" for ms in figures)
                print("|", " | ".join(map(str, cells)), "|")
                slowest = max(slowest, max(wall) if agent == "pretrained" else 0)
    verdict = "under" if slowest < TARGET_MS else "NOT under"
    print(f"\nThe slowest answer of pretrained took {slowest:.0f} ms: {verdict} {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
