"""Tune the reference methods, run the benchmark on them, and write the results into the package.

    python -m benchmarks.reference tune      # writes benchmarks/tuning/
    python -m benchmarks.reference run       # writes training/benchmarking/reference/
    python -m benchmarks.reference publish   # rewrites the manual's tables and plot

Run it from the top of the repository. Finished work is kept in runs/reference, and each part can be
limited to some methods, so that several processes can share the work.
"""

import dataclasses
import itertools
import json
import re
import sys
from pathlib import Path

import typer

import training
from benchmarks.common import REPOSITORY
from ten_chinese_env.support.files import atomic_file, write_atomically
from training.benchmarking.plots import draw_curves
from training.benchmarking.protocol import GAMES, TRACKS, Effort, Track
from training.benchmarking.results import REFERENCE, ResultsFile
from training.evaluation.display import points

WORK, TUNED = Path("runs/reference"), REPOSITORY / "benchmarks/tuning"
# A trial is one run on two fifths of the budget, with a seed that the benchmark never uses.
TUNING = Track("tuning", 2_000_000, Effort(2, 10_000), Effort(0, 0), curve=(), seeds=(0,))
TRIALS, FACTOR = 8, 3
TUNED_ON = {"small": "small", "medium": "small", "full": "full"}
AT_MOST_ONE = ("epsilon", "anticipatory")

Point = tuple[int, ...]  # For each of a method's two settings, the power of FACTOR on its default.


@dataclasses.dataclass(frozen=True)
class Method:
    """A command, and two settings to tune. A setting is a group of flags with their defaults."""

    command: str
    settings: tuple[dict[str, float], dict[str, float]]
    games: tuple[str, ...] = tuple(GAMES)
    load: str | None = None

    def flags(self, point: Point) -> dict[str, float]:
        return {
            flag: round(value) if isinstance(default, int) else float(f"{value:.3g}")
            for setting, power in zip(self.settings, point, strict=True)
            for flag, default in setting.items()
            for value in [default * FACTOR**power]
        }

    def is_valid(self, point: Point) -> bool:
        flags = self.flags(point)
        return min(flags.values()) > 0 and all(flags.get(flag, 0) <= 1 for flag in AT_MOST_ONE)

    def command_at(self, point: Point) -> str:
        flags = [f"--{flag} {value}" for flag, value in self.flags(point).items()]
        return " ".join([self.command, *flags])


# The other methods spend no time on evaluations either.
TRAINER = "chinese-ten train --threads 1 --device cpu --eval-openings 0 --eval-deals 2"
TRAINER_SETTINGS = {"learning-rate": 0.02}, {"entropy-start": 0.03, "entropy-end": 0.01}
METHODS = {
    "trainer": Method(TRAINER, TRAINER_SETTINGS),
    "reader": Method(f"{TRAINER} --architecture reader", TRAINER_SETTINGS),
    "ppo": Method("python examples/ppo.py", ({"learning-rate": 0.03}, {"entropy-bonus": 0.01})),
    "mmd": Method(
        "python examples/ppo.py --mmd", ({"learning-rate": 0.03}, {"magnet-weight": 0.05})
    ),
    "dmc": Method("python examples/dmc.py", ({"learning-rate": 0.01}, {"epsilon": 0.05})),
    "nfsp": Method("python examples/nfsp.py", ({"learning-rate": 0.01}, {"anticipatory": 0.1})),
    "psro": Method(
        "python examples/neural_psro.py",
        ({"learning-rate": 0.02}, {"member-decisions": 333_000}),
        load="examples.neural_psro:load",
    ),
    # External sampling tries every action of one seat, which is 12! lines in the full game.
    "mccfr": Method(
        "python examples/mccfr.py",
        ({"deals": 512}, {"weight-power": 1.0}),
        games=("small", "medium"),
        load="examples.mccfr:load",
    ),
    "deep-cfr": Method(
        "python examples/deep_cfr.py",
        ({"learning-rate": 0.004}, {"weight-power": 1.0}),
        games=("small", "medium"),
    ),
}
UNTRAINED = ("equilibrium", "greedy")
TITLES = {
    "equilibrium": "The equilibrium, as the floor",
    "trainer": "Our trainer",
    "reader": "Our trainer, with a reader",
    "ppo": "PPO",
    "mmd": "Magnetic mirror descent",
    "dmc": "Deep Monte Carlo",
    "nfsp": "NFSP",
    "psro": "PSRO",
    "mccfr": "MCCFR",
    "deep-cfr": "Deep CFR",
    "greedy": "`greedy`, untrained",
}

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)


def enter(name: str, point: Point, game: str, track: Track, threads: int | None) -> ResultsFile:
    method = METHODS[name]
    options = {"track": track, "games": [game], "out": WORK, "threads": threads}
    result = training.benchmark(train={name: method.command_at(point)}, load=method.load, **options)
    for problem in result.problems:
        print(problem, file=sys.stderr)
    return ResultsFile.model_validate(result.to_dict())


def trials_of(name: str) -> dict[str, list[dict]]:
    """A method's tuning trials in each game, the best first."""
    return json.loads((TUNED / f"{name}.json").read_text())


def next_point(method: Method, losses: dict[Point, float]) -> Point | None:
    """The untried point that is nearest to the best so far, or None if the search is over.

    After `TRIALS` points, the search goes on only while the best lies at the edge of those tried.
    """
    if not losses:
        return 0, 0
    best = min(losses, key=lambda point: losses[point])
    steps = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda s: s[0] ** 2 + s[1] ** 2)
    for step in steps:
        point = best[0] + step[0], best[1] + step[1]
        is_neighbour = abs(step[0]) + abs(step[1]) == 1
        if point not in losses and method.is_valid(point):
            return point if is_neighbour or len(losses) < TRIALS else None
    return None


def search(name: str, game: str, threads: int | None) -> list[dict]:
    """Run a method's trials in one game, and return them with the best first."""
    losses, trials, measure = {}, [], GAMES[game].measures[0]
    while point := next_point(METHODS[name], losses):
        (run,) = enter(name, point, game, TUNING, threads).runs
        is_valid = run.figures and TUNING.allows(run.decisions)  # A trial may diverge or overspend.
        figure = run.figures[measure].mean if is_valid else None
        sign = -1 if measure == "margin" else 1
        losses[point] = float("inf") if figure is None else sign * figure
        trial = {"point": point, "flags": METHODS[name].flags(point), measure: figure}
        trials.append(trial | {"cpu_seconds": run.cpu_seconds})
        print(name, game, trials[-1], flush=True)
    return sorted(trials, key=lambda trial: losses[trial["point"]])


@app.command()
def tune(
    method: list[str] = [*METHODS],  # noqa: B006
    game: list[str] = ["small", "full"],  # noqa: B006
    threads: int | None = None,
) -> None:
    """Search each method's two settings: for exploitability on `small`, and for the full game."""
    TUNED.mkdir(exist_ok=True)
    for name, one in itertools.product(method, game):
        if one in METHODS[name].games:
            path, trials = TUNED / f"{name}.json", search(name, one, threads)
            found = (trials_of(name) if path.exists() else {}) | {one: trials}
            write_atomically(path, json.dumps(found, indent=1) + "\n")


@app.command()
def run(
    method: list[str] = [*METHODS, *UNTRAINED],  # noqa: B006
    track: list[str] = [*TRACKS],  # noqa: B006
    game: list[str] = [*GAMES],  # noqa: B006
    threads: int | None = None,
) -> None:
    """Run each method with its tuned settings, and replace its runs of those games."""
    for size, name, one in itertools.product(track, method, game):
        if name in METHODS and one in METHODS[name].games:
            best = trials_of(name)[TUNED_ON[one]][0]
            new = enter(name, best["point"], one, TRACKS[size], threads)
        elif name == "greedy" or (name == "equilibrium" and one != "full"):
            agent = name if name == "greedy" else training.solve(one, capture="best")
            options = {"track": size, "games": [one], "out": WORK, "threads": threads}
            new = ResultsFile.model_validate(training.benchmark({name: agent}, **options).to_dict())
        else:
            continue
        print(size, name, one, [each.figures for each in new.runs], flush=True)
        path = REFERENCE / size / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        old = ResultsFile.model_validate_json(path.read_bytes()).runs if path.exists() else []
        new.runs += [each for each in old if each.game != one]
        new.runs.sort(key=lambda each: list(GAMES).index(each.game))
        write_atomically(path, new.text())


def markdown(header: list[str], rows: list[list[str]], alignment: str = "--:") -> str:
    lines = [header, ["---", *[alignment] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def tables() -> dict[tuple[str, str], str]:
    """The manual's generated tables, by their page and the name of their marker."""
    by_method: dict[str, dict[str, dict]] = {}
    for row in training.benchmark().to_rows():
        by_method.setdefault(row["method"], {})[row["game"]] = row

    def figure(games: dict[str, dict], game: str, measure: str) -> str:
        if (row := games.get(game)) is None or row[measure] is None:
            return ""
        digits = 3 if measure == "exploitability" else 2
        text = points(row[measure], row[f"{measure}_ci95"] or float("nan"), digits)
        return (text if measure == "margin" else text.removeprefix("+")).replace("-", "−")

    columns = {
        "Exploitability on `small`": ("small", "exploitability"),
        "On `medium`": ("medium", "exploitability"),
        "Margin in the full game": ("full", "margin"),
        "Local audit": ("full", "local_audit"),
    }
    header, rows = ["Method", *columns, "CPU seconds a run, by game"], []
    for name, games in by_method.items():
        seconds = [f"{row['cpu_seconds']:,}" for row in games.values() if row["cpu_seconds"]]
        figures = [figure(games, *column) for column in columns.values()]
        rows.append([TITLES.get(name, name), *figures, "; ".join(seconds)])

    def best(trials: list[dict]) -> str:
        flags = " ".join(f"--{flag} {value}" for flag, value in trials[0]["flags"].items())
        return f"`{flags}` ({len(trials)})"

    settings = [[f"`{name}`", *map(best, trials_of(name).values()), ""][:3] for name in METHODS]
    titles = ["Method", "Best settings on `small`, and the number of trials", "In the full game"]
    return {
        ("README.md", "headline"): markdown(header[:4], [row[:4] for row in rows]),
        ("docs/results.md", "reference"): markdown(header, rows),
        ("docs/benchmark.md", "settings"): markdown(titles, settings, "---"),
    }


@app.command()
def publish() -> None:
    """Write the standard track's results into the manual."""
    for (name, marker), table in tables().items():
        page, start, end = REPOSITORY / name, f"<!-- {marker} -->", f"<!-- end of {marker} -->"
        before, after = re.split(f"(?s){start}.*{end}", page.read_text("utf-8"))
        write_atomically(page, f"{before}{start}\n\n{table}\n{end}{after}")
    with atomic_file(REPOSITORY / "docs/images/benchmark.png") as file:
        draw_curves(training.benchmark()).savefig(file, format="png", dpi=110)


if __name__ == "__main__":
    app()
