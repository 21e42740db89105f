"""The ladder: points over par a deal for one seat against copies of another agent, with 95%."""

import argparse

import training

SEED = 1225  # used for nothing else
# Each pairing, with the half-width to which it is measured.
PAIRINGS = [
    ("random", "greedy", 0.25),
    ("search:32", "greedy", 0.2),
    ("search:256", "greedy", 0.2),
    ("pretrained", "greedy", 0.08),
    ("pretrained", "search:256", 0.2),
    ("pretrained", "search:2048", 0.24),
    ("reader", "greedy", 0.1),
    ("reader", "pretrained", 0.04),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", help="measure only this agent's rows")
    only = parser.parse_args().agent
    print("| Agent | Against | 2 players | 3 players | 4 players |\n|---|---|--:|--:|--:|")
    for agent, against, precision in PAIRINGS:
        if only not in (None, agent):
            continue
        results = [
            training.evaluate(agent, against, num_players=players, precision=precision, seed=SEED)
            for players in (2, 3, 4)
        ]
        cells = " | ".join(f"{each.margin:+.2f} ± {each.margin_ci95:.2f}" for each in results)
        print(f"| `{agent}` | `{against}` | {cells} |".replace("| -", "| −"), flush=True)


if __name__ == "__main__":
    main()
