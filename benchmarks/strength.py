"""How strong are the agents? Figures are points over par a deal, with 95% intervals."""

import tempfile
from pathlib import Path

import training
from benchmarks.common import margin_of, print_header, print_row, run_parts

LADDER_SEED, LEARNING_SEED, PLANNER_SEED = 1225, 1227, 2704  # each is used for nothing else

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
# The players, the deals of training, and the seeds.
RUNS = [(2, 30_000, (0, 1, 2)), (2, 60_000, (0, 1, 2)), (3, 30_000, (0,)), (4, 30_000, (0,))]


def ladder(agent: str | None = None, widen: float = 1) -> None:
    """One seat against copies of another agent.

    --agent measures only that agent's rows, and --widen multiplies the intervals' widths.
    """
    print_header("Agent", "Against", "2 players", "3 players", "4 players")
    for name, against, precision in PAIRINGS:
        if agent in (None, name):
            settings = {"precision": widen * precision, "seed": LADDER_SEED}
            results = (
                training.evaluate(name, against, num_players=n, **settings) for n in (2, 3, 4)
            )
            print_row(f"`{name}`", f"`{against}`", *map(margin_of, results))


def learning(scale: float = 1, games: int = 40_000, out: Path | None = None) -> None:
    """What a short run with the default settings wins from `greedy`, seed by seed.

    --scale multiplies the deals of training, and --out keeps the runs in a folder.
    """
    print_header("Players", "Deals", "Seed 0", "Seed 1", "Seed 2")
    with tempfile.TemporaryDirectory() as temporary:
        for players, full_deals, seeds in RUNS:
            deals, cells = round(scale * full_deals), [""] * 3
            for seed in seeds:
                run = Path(out or temporary, f"{players}p-{deals}-{seed}")
                config = training.TrainConfig(players=players, deals=deals, seed=seed, out=run)
                final = training.train(config)
                result = training.evaluate(
                    final, num_players=players, deals=games // players, seed=LEARNING_SEED
                )
                cells[seed] = margin_of(result)
            print_row(players, f"{deals:,}", *cells)


def planner(
    against: list[str] = ("reader", "pretrained", "greedy"),
    players: int = 2,
    rules: str = "standard",
    deals: int = 1000,
) -> None:
    """The planner's margin against copies of another agent."""
    settings = {"num_players": players, "rules": rules, "deals": deals, "seed": PLANNER_SEED}
    print_header("Against", "`planner`")
    for other in against:
        print_row(f"`{other}`", margin_of(training.evaluate("planner", other, **settings)))


if __name__ == "__main__":
    run_parts(__doc__, ladder, learning, planner)
