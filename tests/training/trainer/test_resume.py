import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import training
from tests.training.trainer.runs import Fuse, contents, flags, log_of, same_weights, tiny
from training.agents.loading import checkpoint_path
from training.networks.checkpoints import read_metadata
from training.released import released_weights
from training.trainer.folder import RunFolder

BUSY = {"opponents": ["past", "random"], "self_play": 0.3, "players": [2, 3], "deals": 150}
COMMAND = [sys.executable, "-m", "training", "train"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return training.train(tiny(tmp_path_factory.mktemp("unbroken"), **BUSY), opponent=Fuse())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_run_ends_as_an_unbroken_one(tmp_path, unbroken, number):
    with pytest.raises(KeyboardInterrupt, match="--resume"):
        training.train(
            tiny(tmp_path, **BUSY), opponent=Fuse(lambda: signal.raise_signal(number), 200)
        )
    assert 0 < read_metadata(tmp_path / "latest.safetensors").made.deals < 150
    assert same_weights(training.resume(tmp_path, opponent=Fuse()), unbroken)
    names = [sorted(os.listdir(run / "snapshots")) for run in (tmp_path, unbroken.parent)]
    assert names[0] == names[1]


@pytest.mark.parametrize("save_every", [0, 1000])
def test_a_crash_before_or_after_the_first_save_loses_nothing(tmp_path, unbroken, save_every):
    class PowerCut(BaseException):
        pass

    def cut():
        raise PowerCut

    with pytest.raises(PowerCut):
        training.train(tiny(tmp_path, save_every=save_every, **BUSY), opponent=Fuse(cut, 200))
    if save_every:  # only the start was saved; a kill can come even before that
        assert read_metadata(tmp_path / "latest.safetensors").made.deals == 0
        for name in ("resume.state", "latest.safetensors"):
            (tmp_path / name).unlink()
    assert same_weights(training.resume(tmp_path, opponent=Fuse()), unbroken)
    deals = [entry["deals"] for entry in log_of(tmp_path)]
    assert deals == sorted(deals)


def test_a_second_ctrl_c_stops_an_update_that_does_not_end(tmp_path, monkeypatch):
    def hang():
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
        pytest.fail("the update went on")

    monkeypatch.setattr("training.trainer.stopping._PATIENCE", 0)
    before = signal.getsignal(signal.SIGINT)  # a shell's background job starts with it ignored
    with pytest.raises(KeyboardInterrupt):
        training.train(tiny(tmp_path, **BUSY), opponent=Fuse(hang, 200))
    assert signal.getsignal(signal.SIGINT) is before


def test_a_run_goes_on_without_the_checkpoint_that_it_started_from(tmp_path, unbroken):
    start = Path(shutil.copy(unbroken, tmp_path))
    with pytest.warns(UserWarning, match="width ignored"):
        training.train(tiny(tmp_path / "run", init=start, width=8, deals=20))
    start.unlink()
    metadata = read_metadata(training.resume(tmp_path / "run", deals=80))
    assert (metadata.architecture.width, metadata.made.deals >= 80) == (16, True)


def test_only_our_own_drafts_are_cleared_away(tmp_path):
    for name in (".download.part", ".resume.state.0123abcd.part"):
        (tmp_path / name).touch()
    with RunFolder(tmp_path).locked():
        assert [path.name for path in tmp_path.glob(".*.part")] == [".download.part"]


def test_a_full_disk_stops_the_run_and_leaves_the_last_save_whole(tmp_path, unbroken, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    fuse = Fuse(lambda: monkeypatch.setattr(os, "fsync", full), 200)
    with pytest.raises(OSError, match="No space left") as caught:
        training.train(tiny(tmp_path, save_every=0, **BUSY), opponent=fuse)
    assert str(tmp_path) in caught.value.filename
    monkeypatch.undo()
    assert same_weights(training.resume(tmp_path, opponent=Fuse()), unbroken)


def test_a_loss_that_is_not_finite_stops_the_run_and_is_not_saved(tmp_path):
    network = training.RankNet(16)
    fuse = Fuse(lambda: network.head.weight.data.fill_(torch.nan), 100)
    with pytest.raises(RuntimeError, match="not finite"):
        training.train(tiny(tmp_path, save_every=0), network=network, opponent=fuse)
    assert read_metadata(training.resume(tmp_path, opponent=Fuse())).made.deals >= 100


def test_weights_that_the_last_step_ruined_are_not_saved(tmp_path):
    with pytest.raises(RuntimeError, match="not finite, so training stopped"):
        training.train(tiny(tmp_path, save_every=0, minibatches=1, learning_rate=1e30))
    assert not list(tmp_path.rglob("*.safetensors"))


def test_only_a_larger_budget_may_change(tmp_path, cli):
    assert cli("train", *flags(deals=50, out=tmp_path)).code == 0
    before = contents(tmp_path)
    for flag, value in (
        ("seed", 1),
        ("deals", 40),
        ("seconds", 9),
        ("rules", "thai"),
        ("out", "x"),
    ):
        result = cli("train", "--resume", tmp_path, f"--{flag}", value)
        named = "deals" if flag == "seconds" else flag
        assert (result.code, f"cannot change {named}" in result.err) == (1, True)
    assert contents(tmp_path) == before
    assert cli("train", "--resume", tmp_path, "--deals", 120, "--seed", 0).code == 0
    assert read_metadata(tmp_path / "final.safetensors").made.deals >= 120
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace("clip = 0.2", "clip = 0.3"))
    assert "cannot change clip" in cli("train", "--resume", tmp_path).err


def test_an_extended_run_stands_for_its_newest_weights_and_keeps_its_old_final(tmp_path):
    final = training.train(tiny(tmp_path, deals=20, snapshots=0, eval_every=10, eval_deals=2))
    first, deals = final.read_bytes(), read_metadata(final).made.deals
    with training.Trainer.resume(tmp_path, deals=100) as trainer:
        next(trainer)
    made = read_metadata(checkpoint_path(tmp_path)).made
    assert deals < made.deals < made.config["deals"] == 100
    assert final.read_bytes() == first
    assert training.resume(tmp_path) == checkpoint_path(tmp_path) == final
    assert [path.read_bytes() for path in tmp_path.glob("snapshots/*")] == [first]


@pytest.mark.parametrize("given", ["name", "path", "object"])
def test_the_seed_covers_an_opponents_draws_among_like_cards(tmp_path, given):
    path = released_weights("pretrained", 2)
    agent = training.NetworkAgent(training.load_agent(path).module)  # one object, and no seed
    code = {"opponent": agent} if given == "object" else {}
    opponents = {"name": ["pretrained"], "path": [path], "object": []}[given]
    settings = {"opponents": opponents, "deals": 60, "eval_every": 10, "eval_deals": 2}
    training.train(tiny(tmp_path / "whole", **settings), **code)
    with training.Trainer(tiny(tmp_path / "parts", **settings), **code) as trainer:
        assert next(trainer)["progress"] < 1
    training.resume(tmp_path / "parts", **code)
    whole, parts = (RunFolder(tmp_path / name) for name in ("whole", "parts"))
    # The saved games show the suits, which the weights do not depend on.
    torch.testing.assert_close(parts.read_state()[1], whole.read_state()[1], rtol=0, atol=0)
    assert log_of(parts.path)[-1]["evaluation"] == log_of(whole.path)[-1]["evaluation"]


def test_two_trainers_cannot_share_a_folder(unbroken):
    with RunFolder(unbroken.parent).locked(), pytest.raises(RuntimeError, match="another trainer"):
        training.resume(unbroken.parent, opponent=Fuse())


def test_a_version_1_run_goes_on(tmp_path):
    run = shutil.copytree(Path(__file__).parents[2] / "data" / "run_v1", tmp_path / "run")
    stored = shutil.copy(run / "final.safetensors", tmp_path)
    assert same_weights(training.resume(run), stored)
    assert not same_weights(training.resume(run, deals=400), stored)
    state = run / "resume.state"
    state.write_bytes(state.read_bytes().replace(b'"format_version":"1"', b'"format_version":"2"'))
    with pytest.raises(ValueError, match="newer release"):
        training.resume(run)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.0005)


@pytest.mark.slow
def test_sigkill_during_saves_changes_no_bit(tmp_path):
    settings = {"deals": 1500, "save_every": 0, "opponents": "past", "self_play": 0.5}
    expected = training.train(tiny(tmp_path / "whole", **settings))
    run = tmp_path / "killed"
    arguments = flags(out=run, **settings)
    for moment in ("config.toml", ".resume.state.*.part", ".latest.*.part"):
        with subprocess.Popen([*COMMAND, *arguments]) as process:
            wait_for(lambda moment=moment: any(run.glob(moment)), process)
            process.kill()
        arguments = ["--resume", str(run)]
    assert same_weights(training.resume(run), expected)
