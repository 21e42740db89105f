"""What a run reports while it goes: its best checkpoint, its log and TensorBoard's curves."""

import contextlib
import dataclasses
import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.summary.writer import event_file_writer

import training
from tests.training.trainer.runs import flags, log_of, same_weights, tiny
from training.networks.checkpoints import read_metadata
from training.released import released_weights
from training.trainer import monitor
from training.trainer.log import RunLog


@pytest.fixture
def evaluations(monkeypatch):
    """Makes evaluations frequent, and gives the list of their results."""
    evaluate, results = monitor.evaluate, []

    def watched(*arguments, **settings):
        results.append(evaluate(*arguments, **settings))
        return results[-1]

    monkeypatch.setattr(monitor, "evaluate", watched)
    monkeypatch.setattr(monitor, "_MIN_EVALUATION_GAP", 20)
    monkeypatch.setattr(monitor, "_EVALUATION_SHARE", 5)
    return results


def test_the_closing_evaluation_is_as_large_as_any(tmp_path, evaluations):
    training.train(tiny(tmp_path, deals=45, num_envs=8))
    deals = [entry["deals"] for entry in log_of(tmp_path) if "evaluation" in entry]
    assert deals[-1] - deals[-2] < 20
    assert {result.games for result in evaluations[1:]} == {100}
    margins = [result.margin for result in evaluations[1:]]
    best = read_metadata(tmp_path / "best.safetensors").made.deals
    assert margins[deals.index(best)] == max(margins)


def test_an_early_best_is_measured_again_when_evaluations_grow(tmp_path, evaluations, monkeypatch):
    settings = {"init": "pretrained", "learning_rate": 0.5, "deals": 350, "num_envs": 64}
    final = training.train(training.TrainConfig(out=tmp_path / "a", **settings))
    logged = [entry for entry in log_of(final.parent) if "evaluation" in entry]
    assert {result.games for result in evaluations[1:]} == {100, 200}
    assert len(evaluations) == 1 + len(logged) + 1
    assert read_metadata(final.with_name("best.safetensors")).made.deals < 320

    monkeypatch.setattr(monitor, "_MIN_EVALUATION_GAP", 1000)  # watching changes nothing
    assert same_weights(final, training.train(training.TrainConfig(out=tmp_path / "b", **settings)))


def test_the_best_of_a_version_1_run_is_judged_by_its_play_and_not_its_old_bound(tmp_path):
    run = shutil.copytree(Path(__file__).parents[2] / "data" / "run_v1", tmp_path / "run")
    with safetensors.safe_open(run / "resume.state", "pt") as file:
        assert '"best"' in file.metadata()["clock"]
    training.resume(run, deals=400)
    assert read_metadata(run / "best.safetensors").made.deals > 0


def test_a_resumed_run_keeps_a_best_that_is_still_better(tmp_path, evaluations):
    config = training.TrainConfig(init="pretrained", learning_rate=0.5, deals=1, num_envs=64)
    training.train(config.model_copy(update={"out": tmp_path}))
    best = shutil.copy(released_weights("pretrained", 2), tmp_path / "strong")
    shutil.copy(best, tmp_path / "best.safetensors")
    training.resume(tmp_path, deals=100)
    assert same_weights(tmp_path / "best.safetensors", best)


def test_progress_has_the_estimator_that_eval_would_use(tmp_path, evaluations):
    training.train(tiny(tmp_path, deals=10, rules=["standard", "tiny"]))
    expected = [training.evaluate("greedy", rules=each, deals=2) for each in ("standard", "tiny")]
    assert [each.estimator for each in evaluations[-2:]] == [each.estimator for each in expected]
    assert expected[0].estimator == "corrected"


def test_the_exploitability_is_called_merged_wherever_it_is_shown(tmp_path, cli):
    result = cli("train", *flags(deals=10, rules="tiny", capture="best", out=tmp_path))
    (logged,) = log_of(tmp_path)[-1]["evaluation"].values()
    settings = {"rules": "tiny", "capture": "best", "like_cards": "merged"}
    expected = training.exploitability(tmp_path, **settings).exploitability
    assert (logged["like_cards"], logged["exploitability"]) == ("merged", pytest.approx(expected))
    assert f"merged exploitability {expected:.3f}" in result.err
    tags = event_accumulator.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()
    assert any(tag.endswith("/merged_exploitability") for tag in tags["scalars"])


def test_a_withheld_interval_is_null_and_is_left_out_of_the_view(tmp_path, cli, monkeypatch):
    evaluate = monitor.evaluate
    withheld = dict.fromkeys(("margin_ci95", "win_rate_ci95", "par_rate_ci95"), math.nan)
    monkeypatch.setattr(
        monitor, "evaluate", lambda *a, **k: dataclasses.replace(evaluate(*a, **k), **withheld)
    )
    result = cli("train", *flags(deals=20, out=tmp_path))
    assert (result.code, "points against greedy" in result.err) == (0, True)
    assert "±" not in result.err
    assert "NaN" not in (tmp_path / "log.jsonl").read_text()
    assert log_of(tmp_path)[-1]["evaluation"]["against greedy, 2 players"]["margin_ci95"] is None
    assert (tmp_path / "curve.png").exists() and (tmp_path / "best.safetensors").exists()


@pytest.mark.parametrize("kind", [event_accumulator, plugin_event_accumulator])
def test_tensorboard_left_open_follows_a_resumed_run_and_drops_its_lost_work(
    tmp_path, kind, monkeypatch
):
    def steps(loader):
        points = loader.Scalars if kind is event_accumulator else loader.Tensors
        loader.Reload()
        return [point.step for point in points("entropy")]

    def write(start, steps):
        # Event files are read in the order of their names, which start with the time in seconds.
        monkeypatch.setattr(event_file_writer, "time", SimpleNamespace(time=lambda: 1e9 + start))
        with contextlib.closing(RunLog(tmp_path, start)) as log:
            for deals in steps:
                log.write({"deals": deals, "entropy": 1.0})

    write(0, (10, 20, 30))
    left_open = kind.EventAccumulator(str(tmp_path / "tensorboard"))
    assert steps(left_open) == [10, 20, 30]
    write(20, (25, 40))
    opened_later = kind.EventAccumulator(str(tmp_path / "tensorboard"))
    assert steps(left_open) == steps(opened_later) == [10, 20, 25, 40]
    assert [entry["deals"] for entry in log_of(tmp_path)] == [10, 20, 25, 40]
