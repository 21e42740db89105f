"""`training.benchmark`: train what was entered, measure it, and write the results."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath, write_atomically
from ten_chinese_env.support.tasks import available_threads, map_in_threads
from training.benchmarking.commands import Trained
from training.benchmarking.entries import Agents, Commands, Entry, Saved, list_entries
from training.benchmarking.measures import Meter
from training.benchmarking.plots import draw_curves
from training.benchmarking.protocol import GAMES, TRACKS, Track
from training.benchmarking.results import (
    Benchmark,
    Figure,
    Point,
    Run,
    reference_runs,
    this_machine,
)
from training.evaluation.display import markdown_table
from training.evaluation.interrupts import clean_interrupts
from training.evaluation.plots import save_figure
from training.threads import using_threads

Progress = Callable[[float, int, str], None]


def benchmark(
    agents: Agents = (),
    *,
    train: Commands | None = None,
    track: str | Track = "standard",
    games: Sequence[str] | None = None,
    network: Any = None,
    load: Any = None,
    out: StrPath = "benchmark",
    progress: Progress | None = None,
    threads: int | None = None,
) -> Benchmark:
    """Measure methods by the frozen protocol, and put them beside the reference table.

    A run that fails or overspends raises no error. The result's `problems` name it, and the other
    runs are kept. Calling this again goes on from the work that has finished. If nothing is
    entered, it returns the reference alone, and writes no file.

    Args:
        agents: finished run folders, or anything that `load_agent` takes. Checkpoints of one group
            are the runs of one method. A dict gives each method's name, and its agent or a list.
        train: training commands by name, each a string or a list of words. For each game and each
            of three seeds, a command gets --rules, --capture, --seed, --decisions and --out.
        track: "standard", or "quick" for a fifth of the budget and smaller measurements.
        games: some of "small", "medium" and "full". By default it is all of them.
        network: as for `load_agent`, or a dict of classes by method.
        load: for a method that saves something other than checkpoints, a function from a file's
            path to an agent. It may also be `module:function`, or a dict of these by method.
        out: a folder. Its subfolder for the track gets the runs, the table, the plot and the JSON.
        progress: called with how many runs are done, their number, and what is being done.
        threads: how many commands run at once, and how many cores measure. It is all cores by
            default, and changes no result.
    """
    if not isinstance(track, Track):
        track = TRACKS[checks.one_of("track", track, TRACKS)]
    given = [games] if isinstance(games, str) else games or list(GAMES)
    chosen = {checks.one_of("game", game, GAMES) for game in given}
    games = [game for game in GAMES if game in chosen]
    entries = list_entries(agents, train or {}, games, track.seeds, network, load)
    shown = {entry.game for entry in entries} or chosen
    reference = [run for run in reference_runs(track) if run.game in shown]
    if not entries:
        return Benchmark(track, [], reference)
    folder, report = Path(out, track.name), progress or (lambda done, total, doing: None)
    (folder / "runs").mkdir(parents=True, exist_ok=True)

    runs: list[Run] = []
    reused = 0

    def show(doing: str, share: float = 0) -> None:
        report(len(runs) + share, len(entries), doing)

    with using_threads(threads), clean_interrupts():
        work = functools.partial(_train, track=track, folder=folder / "runs")
        with contextlib.closing(map_in_threads(work, entries, available_threads())) as outcomes:
            for entry in entries:
                if entry.command:
                    show(f"training {entry}")
                run, saved, was_kept = next(outcomes)
                if saved:
                    _measure(entry, run, saved, track, folder / "kept", show)
                runs.append(run)
                reused += was_kept
    show("done")

    result = Benchmark(track, runs, reference, reused)
    write_atomically(folder / "benchmark.json", result._file().text())
    write_atomically(folder / "table.md", markdown_table(result))
    save_figure(draw_curves(result), folder / "curves")
    return result


def _train(entry: Entry, track: Track, folder: Path) -> tuple[Run, Sequence[Saved], bool]:
    """Return a run without its figures, its agents, and whether it was kept from before."""
    run = Run(
        method=entry.method,
        game=entry.game,
        number=entry.number,
        source=_without_own_folders(entry.source),
        machine=this_machine(),
    )
    if not entry.command:
        return run, entry.saved, False

    def agents_of(trained: Trained) -> list[Saved]:
        run.cpu_seconds, run.machine = round(trained.cpu_seconds, 1), trained.machine
        saved = entry.reader.find(folder / trained.folder)
        if saved[-1].decisions is None:
            raise ValueError(
                "its checkpoints do not tell all the decisions that they cost: give decisions= to "
                "save_checkpoint, and neither start from nor play against a trained agent"
            )
        return saved

    task = entry.game, entry.number, track, folder
    with _noting_errors(run):
        if kept := entry.command.kept(*task):
            with contextlib.suppress(OSError, ValueError):  # One that is of no use is run again.
                return run, agents_of(kept), True
        return run, agents_of(entry.command.run(entry.method, *task)), False
    return run, (), False


def _measure(
    entry: Entry,
    run: Run,
    saved: Sequence[Saved],
    track: Track,
    folder: Path,
    show: Callable[[str, float], None],
) -> None:
    """Fill in a run's figures and its curve. A measure that fails does not stop the others."""

    def measure(name: str, agent: Saved, size: int) -> Figure:
        doing = f"measuring {entry}: {name.replace('_', ' ')}"
        meter = Meter(entry.game, entry.number, folder, lambda done, _: show(doing, done))
        return meter.measure(name, entry.reader.open(agent, entry.method), size)

    run.decisions, measures = saved[-1].decisions, GAMES[entry.game].measures
    for name in measures:
        with _noting_errors(run):
            if size := getattr(track.final, name):
                run.figures[name] = measure(name, saved[-1], size)
    with _noting_errors(run):
        for decisions, agent in _along_curve(saved, track).items():
            figure = measure(measures[0], agent, getattr(track.along_curve, measures[0]))
            run.curve.append(Point(decisions=decisions, figure=figure))


@contextlib.contextmanager
def _noting_errors(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A user's code may raise anything.
        is_clear = isinstance(error, OSError | RuntimeError | ValueError)
        text = _without_own_folders(str(error) if is_clear else f"{type(error).__name__}: {error}")
        if text not in run.errors:
            run.errors.append(text)


def _without_own_folders(text: str) -> str:
    """People share the results, so paths in them start from the working or the home folder."""
    for folder, short in ((Path.cwd(), ""), (Path.home(), f"~{os.sep}")):
        if folder != folder.parent:
            text = text.replace(f"{folder}{os.sep}", short)
    return text


def _along_curve(saved: Sequence[Saved], track: Track) -> dict[int, Saved]:
    """By its decisions, the agent nearest to each point of the curve, apart from the last one."""
    last = saved[-1].decisions or 0
    earlier = {each.decisions: each for each in saved if each.decisions and each.decisions < last}
    wanted = [share * track.decisions for share in track.curve if earlier]
    nearest = [min(earlier, key=lambda spent: abs(spent - target)) for target in wanted]
    return {decisions: earlier[decisions] for decisions in nearest}
