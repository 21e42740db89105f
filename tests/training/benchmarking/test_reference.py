"""The reference results that we ship: that they follow the protocol, and the manual shows them."""

import collections
from pathlib import Path

import pytest

import training
from benchmarks import reference
from training.benchmarking.protocol import GAMES, TRACKS, VERSION, Effort, Game, Track
from training.benchmarking.results import REFERENCE, ResultsFile

ROOT = Path(__file__).parents[3]
FILES = sorted(REFERENCE.glob("*/*.json"))


def test_version_1_of_the_protocol_is_frozen():
    assert VERSION == 1
    assert list(GAMES.items()) == [
        ("small", Game("small", "best", ("exploitability",))),
        ("medium", Game("medium", "best", ("exploitability",))),
        ("full", Game("standard", "choose", ("margin", "local_audit"))),
    ]
    seeds = (1, 2, 3)
    assert list(TRACKS.values()) == [
        Track(
            "standard", 5_000_000, Effort(32, 20_000, 200), Effort(4, 2000), (0.2, 0.4, 0.6), seeds
        ),
        Track("quick", 10**6, Effort(8, 4000, 0), Effort(2, 1000), (0.4,), seeds),
    ]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_each_file_follows_the_protocol(path):
    file, track = ResultsFile.model_validate_json(path.read_bytes()), TRACKS[path.parent.name]
    assert (file.protocol_version, file.track, file.budget) == (
        VERSION,
        track.name,
        track.decisions,
    )
    numbers = collections.defaultdict(list)
    for run in file.runs:
        numbers[run.game].append(run.number)
        assert (run.method, run.errors) == (path.stem, [])
        assert run.figures.keys() == {
            m for m in GAMES[run.game].measures if getattr(track.final, m)
        }
        assert not any(word.startswith(("/", "~")) or ":\\" in word for word in run.source.split())
        assert run.method in reference.UNTRAINED or track.allows(run.decisions)
    seeds = [1] if path.stem in reference.UNTRAINED else list(track.seeds)
    assert numbers and all(each == seeds for each in numbers.values())


@pytest.mark.parametrize("name", reference.METHODS)
def test_our_rows_use_tuned_settings_that_lie_at_no_edge(name):
    method, trials = reference.METHODS[name], reference.trials_of(name)
    for own in trials.values():
        ranks = {tuple(trial["point"]): rank for rank, trial in enumerate(own)}
        assert len(ranks) >= reference.TRIALS and reference.next_point(method, ranks) is None
    for track in TRACKS:
        runs = [run for run in training.benchmark(track=track).reference if run.method == name]
        assert {run.game for run in runs} == set(method.games)
        for run in runs:
            assert run.source == method.command_at(trials[reference.TUNED_ON[run.game]][0]["point"])


def test_the_search_widens_until_the_best_point_is_inside():
    method, losses = reference.METHODS["ppo"], {}
    while point := reference.next_point(method, losses):
        losses[point] = (point[0] - 4) ** 2 + (point[1] + 3) ** 2
    assert {(4, -3), (3, -3), (5, -3), (4, -4), (4, -2)} <= losses.keys()


def test_the_manual_shows_the_shipped_results():
    for (page, _), table in reference.tables().items():
        assert table in (ROOT / page).read_text("utf-8")
