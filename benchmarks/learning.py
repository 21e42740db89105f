"""What a short run with the default settings reaches, seed by seed."""

import argparse
import tempfile
from pathlib import Path

import training

RUNS = [(2, 30_000, (0, 1, 2)), (2, 60_000, (0, 1, 2)), (3, 30_000, (0,)), (4, 30_000, (0,))]
GAMES, SEED = 40_000, 1227  # the seed is used for nothing else


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", help="keep the runs in this folder")
    out = parser.parse_args().out
    print("| Players | Deals | Seed 0 | Seed 1 | Seed 2 |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        for players, deals, seeds in RUNS:
            cells = [""] * 3
            for seed in seeds:
                run = Path(out or temporary, f"{players}p-{deals}-{seed}")
                config = training.TrainConfig(players=players, deals=deals, seed=seed, out=run)
                result = training.evaluate(
                    training.train(config), num_players=players, deals=GAMES // players, seed=SEED
                )
                cells[seed] = f"{result.margin:+.2f} ± {result.margin_ci95:.2f}"
            print(f"| {players} | {deals:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
