"""`chinese-ten benchmark` and `training.benchmark`, on a track that is small enough for a test."""

import json
import math
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

import ten_chinese_env
import training
from training.benchmarking import results
from training.benchmarking.commands import Command, Trained
from training.benchmarking.entries import Reader
from training.benchmarking.measures import LocallyAudited
from training.benchmarking.protocol import ALLOWANCE, TRACKS, Effort, Track
from training.benchmarking.results import Figure, over_runs
from training.benchmarking.sources import source_files

ROOT = Path(__file__).parents[3]
TRACK = Track("quick", 3000, Effort(2, 40, 4), Effort(2, 20), curve=(0.5,))
GREEDY, RANDOM = 1.0692, 4.3973  # on `small`, as the manual has them

# A method that needs no torch. It saves the names of baselines, and notes each call.
SCRIPT = """
import argparse, pathlib, sys, time
parser = argparse.ArgumentParser()
for flag in ("rules", "capture", "seed", "decisions", "out", "fail", "overspend", "sleep"):
    parser.add_argument("--" + flag, default="0")
given = parser.parse_args()
with open("calls", "a") as calls:
    print(given.rules, given.capture, given.seed, given.decisions, file=calls)
time.sleep(float(given.sleep))
if given.fail == given.seed:
    sys.exit("out of luck")
out, budget = pathlib.Path(given.out), int(given.decisions)
out.mkdir()
(out / f"{budget // 2}.txt").write_text("random")
(out / f"{budget + 10**6 * (given.overspend == given.seed)}.txt").write_text("greedy")
(out / "notes.txt").write_text("not an agent")
"""
COMMAND = "python method.py"


def load(path):
    return ten_chinese_env.baseline(path.read_text(), 0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(TRACKS, "quick", TRACK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "loader", raising=False)
    Path("method.py").write_text(SCRIPT)
    Path("loader.py").write_text(
        "import ten_chinese_env\n"
        "load = lambda path: ten_chinese_env.baseline(path.read_text(), 0)\n"
    )


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr("training.benchmarking.benchmark.draw_curves", lambda _: None)
    monkeypatch.setattr("training.benchmarking.benchmark.save_figure", lambda *_: None)


def run(agents=(), games="small", **options):
    return training.benchmark(agents, track="quick", games=games, **options)


def own_rows(result):
    return {row["method"]: row for row in result.to_rows() if row["from"] == "you"}


def calls():
    return sorted(Path("calls").read_text().splitlines())


def checkpoint(path, seed=1, weights=None, **made):
    torch.manual_seed(seed if weights is None else weights)
    made = {"group": "net", "rules": "small", "decisions": 3000} | made
    return training.save_checkpoint(training.RankNet(), path, seed=seed, **made)


def test_a_command_gets_its_row_among_the_reference_and_all_files(cli):
    flags = ["benchmark", "--quick", "--game=small", "--train", COMMAND, "--load=loader:load"]
    first = cli(*flags)
    assert first.code == 0
    assert calls() == [f"small best {seed} 3000" for seed in (1, 2, 3)]
    rows = [line.split() for line in first.out.splitlines() if line.startswith("small")]
    (own,) = [row for row in rows if row[2] == "you"]
    assert own[:5] == ["small", "method", "you", "3", "3,000"] and own[-3] == "+1.069"
    assert {"ppo", "mccfr", "equilibrium"} <= {row[1] for row in rows if "reference" in row}
    assert (figures := [float(row[-3]) for row in rows]) == sorted(figures)
    assert "3/3: measuring method, small, run 3" in first.err

    out = Path("benchmark/quick")
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "| small | method | you | 3 | 3,000 |" in (out / "table.md").read_text("utf-8")
    saved = json.loads((out / "benchmark.json").read_text())
    assert (saved["protocol_version"], saved["track"], saved["budget"]) == (1, "quick", 3000)
    assert str(Path.cwd()) not in json.dumps(saved)
    for each in saved["runs"]:
        assert {"torch", "ten-chinese-env", "cpu", "cores"} <= each["machine"].keys()
        (point,) = each["curve"]
        assert (point["decisions"], point["figure"]["mean"]) == (1500, pytest.approx(RANDOM, 1e-4))

    again = cli(*flags, "--json")
    assert again.json() == saved and len(calls()) == 3


def test_without_an_entrant_it_prints_the_reference_and_writes_nothing(cli):
    result = cli("benchmark", "--game=full")
    assert result.code == 0 and "standard track" in result.out and "local audit" in result.out
    assert not Path("benchmark").exists()


def test_an_edited_script_is_run_again_and_nothing_is_deleted(no_plot):
    assert run(train={"a": COMMAND}, load=load).reused == 0
    kept = run(train={"a": COMMAND}, load=load)
    assert kept.reused == 3 and "kept from an earlier call: 3" in str(kept)
    Path("method.py").write_text(SCRIPT.replace('"greedy"', '"random"'))
    edited = run(train={"a": COMMAND}, load=load)
    assert own_rows(edited)["a"]["exploitability"] == pytest.approx(RANDOM, abs=1e-4)
    assert len(list(Path("benchmark").rglob("3000.txt"))) == 6


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("python code/main.py", "code/beside.py"),
        ("python code/main.py", "helpers/deep/layers.py"),
        ("python code/main.py", "settings.py"),
        ("python -m helpers.train", "settings.py"),
        ("python method.py --loss=settings:loss", "settings.py"),
        ("python method.py --config mine.json", "mine.json"),
        ("python -c pass run.sh", "code/beside.py"),
        ("python -c 'import os; os.system(\"python code/main.py\")'", "code/beside.py"),
    ],
)
def test_a_run_is_kept_only_while_all_that_it_reads_is_unchanged(command, edited):
    texts = {
        "code/main.py": "import os, beside\ndef main():\n    from helpers.train import run",
        "code/beside.py": "import numpy",
        "helpers/train.py": "from .deep import layers",
        "helpers/deep/layers.py": "import settings",
        "helpers/broken.py": "import (",
        "settings.py": "",
        "mine.json": "{}",
        "run.sh": 'python "code/main.py" "$@"',
        "unused.py": "",
        "log.txt": "",
    }
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def key_after_editing(*names):
        for name in names:
            Path(name).write_text(texts[name] + "\n")
        return Command(f"{command} --log log.txt")._key_and_record("small", 1, TRACK, Path())

    assert key_after_editing() == key_after_editing("unused.py", "log.txt")
    assert key_after_editing() != key_after_editing(edited)


def test_a_checkout_of_our_trainer_counts_as_code_and_libraries_do_not():
    files = source_files(["chinese-ten", "train"])
    assert {ROOT / "training/trainer/run.py", ROOT / "ten_chinese_env/core/game.py"} <= files
    assert not any("site-packages" in file.parts or file.name == "pathlib.py" for file in files)


def test_failed_and_overspent_runs_are_named_and_the_others_kept(cli, no_plot):
    flags = ["--train", f"a={COMMAND} --fail 1 --overspend 2", "--train", f"b={COMMAND}"]
    flags = ["benchmark", "--quick", "--game=small", "--load=loader:load", *flags]
    result = cli(*flags)
    assert result.code == 1
    assert "a, small, run 1 failed: the command ended with status 1: out of luck" in result.out
    assert "a, small, run 2 overspent: 1,003,000 decisions, on a budget of 3,000." in result.out
    rows = [" ".join(line.split()) for line in result.out.splitlines()]
    for start in ("a you 1 3,000", "a (over budget) you 1 1,003,000", "b you 3 3,000"):
        assert any(row.startswith(f"small {start}") for row in rows)
    cli(*flags)
    assert len(calls()) == 7  # Only the run that failed is tried again.


def test_the_allowance_is_exact(no_plot):
    within = checkpoint("within", decisions=3000 + ALLOWANCE)
    beyond = checkpoint("beyond", seed=2, decisions=3001 + ALLOWANCE)
    assert own_rows(run([within, beyond])).keys() == {"net", "net (over budget)"}


def test_a_command_that_saves_nothing_usable_is_named(no_plot):
    result = run(train={"a": COMMAND, "b": "python -c pass"})
    assert "files of another kind need --load" in result.problems[0]
    assert "wrote nothing in its --out" in result.problems[-1]
    assert not own_rows(result)
    assert run(train={"a": COMMAND}, load=load).reused == 3  # Forgetting --load costs no training.


def test_a_script_that_is_edited_during_the_call_mixes_no_seeds(no_plot):
    def edit(done, total, doing):
        if doing.startswith("measuring"):
            Path("method.py").write_text(SCRIPT + "# edited")

    result = run(train={"a": COMMAND}, load=load, progress=edit, threads=1)
    assert own_rows(result)["a"]["runs"] == 1 and "was edited" in result.problems[1]


def test_the_results_name_no_folder_above_the_working_one(no_plot):
    crash = ["python", "-c", "import sys; open(sys.argv[-1] + '/x')", Path.cwd() / "method.py"]
    result = run(train={"a": crash})
    assert "No such file or directory: 'benchmark" in result.problems[0]
    assert str(Path.cwd()) not in Path("benchmark/quick/benchmark.json").read_text()


def test_a_command_must_report_its_decisions(no_plot):
    checkpoint("ready.safetensors", decisions=None)
    copy = "import os, shutil, sys; os.mkdir(sys.argv[-1]); "
    copy += "shutil.copy('ready.safetensors', sys.argv[-1])"
    result = run(train={"a": ["python", "-c", copy]})
    assert "decisions=" in result.problems[0] and not own_rows(result)
    checkpoint("ready.safetensors")
    assert not run(train={"a": ["python", "-c", copy]}).problems  # It was run again.


def test_an_interruption_ends_the_commands(no_plot):
    started = time.monotonic()

    def interrupt(done, total, doing):
        if doing.startswith("measuring"):
            while len(calls()) < 4 and time.monotonic() < started + 60:
                time.sleep(0.05)
            raise KeyboardInterrupt

    commands = {"a": COMMAND, "slow": f"{COMMAND} --sleep 600"}
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        run(train=commands, load=load, progress=interrupt, threads=2)
    assert set(psutil.Process().children()) <= before
    assert run(train={"a": COMMAND}, load=load).reused == 3


def test_finished_checkpoints_are_pooled_by_group_in_their_own_games(no_plot):
    paths = [checkpoint(f"runs/{seed}/last.safetensors", seed) for seed in (7, 3)]
    checkpoint("runs/7/early.safetensors", 7, weights=0, decisions=1400)
    result = run([path.parent for path in paths], games=None)
    exact = [
        training.exploitability(path, rules="small", capture="best").exploitability
        for path in paths
    ]
    (row,) = own_rows(result).values()
    assert (row["game"], row["method"], row["runs"]) == ("small", "net", 2)
    assert row["exploitability"] == pytest.approx(sum(exact) / 2)
    assert row["exploitability_ci95"] == pytest.approx(12.706 * abs(exact[0] - exact[1]) / 2, 1e-3)
    assert [[point.decisions for point in each.curve] for each in result.runs] == [[], [1400]]
    assert {each.game for each in result.reference} == {"small"}


def test_the_figures_are_those_of_the_public_functions(no_plot):
    medium, full = run(["greedy"], games=["full", "medium"]).runs
    game = {"rules": "medium", "capture": "best", "like_cards": "merged"}
    sampled = training.exploitability("greedy", openings=2, seed=1001, **game)
    assert medium.figures["exploitability"].mean == sampled.exploitability
    played = training.evaluate("greedy", "pretrained", deals=40, seed=1001)
    assert full.figures["margin"] == Figure(mean=played.margin, ci95=played.margin_ci95)
    audited = training.exploit("greedy", audit="local", deals=4, seed=1001)
    assert full.figures["local_audit"].mean == audited.local.margin
    assert len(list(Path("benchmark/quick/kept").iterdir())) == 3


def test_a_measure_that_is_refused_leaves_the_others(no_plot):
    result = run(["search:2"], games="full")
    assert result.runs[0].figures.keys() == {"margin"}
    assert "probabilities" in result.problems[0]
    assert own_rows(result)["search:2"]["local_audit"] is None


def test_an_agent_of_code_is_never_kept_and_may_tell_its_decisions(no_plot):
    told, silent = training.Mixture(["greedy"], [1]), ten_chinese_env.baseline("random", 0)
    told.decisions = 12
    result = run({"told": told, "silent": silent})
    assert [row["decisions"] for row in own_rows(result).values()] == [12, None]
    assert own_rows(result)["told"]["exploitability"] == pytest.approx(GREEDY, abs=1e-4)
    assert "Not known to be within the budget: silent." in str(result)
    assert not list(Path("benchmark/quick/kept").iterdir())


def trained(out, **settings):
    settings |= {"rules": "small", "num_envs": 16, "eval_openings": 0, "snapshots": 0}
    return training.train(training.TrainConfig(decisions=100, out=out, **settings)).parent


def test_our_trainers_runs_are_pooled_if_only_their_seeds_differ(no_plot):
    folders = [trained(f"seed-{seed}", seed=seed) for seed in (10, 2)]
    result = run([*folders, trained("other", seed=3, clip=0.1)])
    found = [(each.method, each.number, each.source) for each in result.runs]
    pooled = "seed-2 and 1 more"
    assert found == [(pooled, 1, "seed-2"), (pooled, 2, "seed-10"), ("other", 1, "other")]


def test_a_run_with_help_that_it_did_not_count_has_no_known_budget():
    best = trained("alone", opponents=["past", "greedy"]) / "best.safetensors"
    helped = [trained("a", init="pretrained"), trained("b", opponents="pretrained"), best]
    assert [Reader().find(each)[-1].decisions for each in helped] == [None] * 3
    assert Reader().find("alone")[-1].decisions >= 100


def test_what_cannot_be_told_apart_is_refused(tmp_path):
    paths = [checkpoint(tmp_path / name / "run" / "a.safetensors", group=None) for name in "ab"]
    with pytest.raises(ValueError, match="two methods are called run"):
        run([path.parent for path in paths])
    checkpoint("a/run/last.safetensors", group=None, decisions=None)
    with pytest.raises(ValueError, match=r"last\.safetensors was saved without decisions="):
        run(["a/run"])
    for name in ("5.txt", "5.json"):
        Path(name).write_text("greedy")
    with pytest.raises(ValueError, match="named by the same decisions"):
        run(["."], load=load)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gredy"], "did you mean 'greedy'"),
        (["greedy", "--game=huge"], "game must be one of"),
        (["--train", "pyhton method.py"], "there is no program 'pyhton'"),
        (["--train", "python methd.py"], "there is no file methd.py"),
        (["--train", "python 'method.py"], "No closing quotation"),
        (["--train", "a="], "cannot be empty"),
        (["--train", f"{COMMAND} --seed=4"], "sets --seed itself"),
        (["--train", COMMAND, "--train", f"{COMMAND} --fail 1"], "the same name"),
        (["--train", COMMAND, "method=greedy"], "both named method"),
        (["--train", COMMAND, "--load=other=loader:load"], "no method is named other"),
        (["--train", COMMAND, "--load=loader:missing"], "cannot load loader:missing"),
        (["runs/a/one.safetensors", "--game=full"], "trained under the rules small"),
        (["runs/a", "runs/copy"], "are the same seed of the method net"),
        (["x=greedy", "x=greedy"], "are the same seed"),
        (["runs"], "holds several runs"),
        (["method.py"], "method.py"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, arguments, message):
    if any(each.startswith("runs") for each in arguments):
        for path, seed in (("a", 1), ("copy", 1), ("b", 2)):
            checkpoint(f"runs/{path}/one.safetensors", seed)
    result = cli("benchmark", "--quick", *arguments)
    assert (result.code, message in result.err) == (1, True), result.err
    assert not Path("calls").exists() and not Path("benchmark").exists()


def test_an_interval_is_never_narrower_than_that_of_the_measurements():
    assert over_runs([Figure(mean=1, ci95=0.3)]) == (1, 0.3)
    assert math.isnan(over_runs([Figure(mean=1, ci95=None)]).ci95)
    assert over_runs([Figure(mean=1, ci95=0.3)] * 3).ci95 == pytest.approx(0.3 / math.sqrt(3))
    spread = [Figure(mean=mean, ci95=None) for mean in (0, 1, 2)]
    assert over_runs(spread) == pytest.approx((1, 4.3027 / math.sqrt(3)), 1e-4)


@pytest.mark.slow
def test_an_example_and_our_trainer_give_the_same_numbers_in_a_new_folder():
    ppo = ["python", ROOT / "examples" / "ppo.py"]
    commands = {"ppo": ppo, "ours": "python -m training train --eval-openings 0"}
    first, again = (run(train=commands, out=out, threads=n) for out, n in (("a", 1), ("b", 2)))
    assert not first.problems and again.reused == 0
    assert [each.figures for each in first.runs] == [each.figures for each in again.runs]
    assert len({each.figures["exploitability"].mean for each in first.runs}) == 6
    assert all(each.cpu_seconds > 0.5 for each in first.runs)


def test_stored_files_of_each_format_open():
    folder = ROOT / "tests" / "data" / "benchmark_v1"
    text = (folder / "benchmark.json").read_text()
    assert results.ResultsFile.model_validate_json(text).text() == text
    for kind, name in ((Trained, "finished_run.json"), (LocallyAudited, "local_audit.json")):
        assert kind.read(folder / name).model_dump() == json.loads((folder / name).read_text())
