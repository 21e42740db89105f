"""A terminal that closes, a file that is held open, and a rollout too large for the machine."""

import errno
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch

import training
from ten_chinese_env.support import files
from tests.training.trainer.runs import Fuse, contents, flags, same_weights, tiny
from training.networks.checkpoints import read_metadata
from training.networks.critic import Critic
from training.trainer import monitor, preparation
from training.trainer.folder import RunFolder
from training.trainer.hardware import Hardware
from training.trainer.ppo.learner import Learner

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGHUP")


@pytest.fixture
def hangup():
    """Sets what SIGHUP does, whatever the tests were started with."""
    before = signal.getsignal(signal.SIGHUP)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, before)


def failing_with(number):
    def progress(entry):
        raise OSError(number, os.strerror(number))

    return progress


@posix
@pytest.mark.parametrize("cause", ["SIGHUP", "EPIPE", "EIO"])
def test_a_closed_terminal_or_pipe_saves_the_run(tmp_path, monkeypatch, hangup, cause):
    monkeypatch.setattr(monitor, "_MIN_LOG_GAP", 0)
    hangup(lambda *_: pytest.fail("the run left SIGHUP to its caller"))
    fuse = Fuse(lambda: signal.raise_signal(signal.SIGHUP), 60 if cause == "SIGHUP" else 0)
    progress = None if cause == "SIGHUP" else failing_with(getattr(errno, cause))
    with pytest.raises(KeyboardInterrupt, match="--resume") as caught:
        training.train(tiny(tmp_path), opponent=fuse, progress=progress)
    assert caught.value.number == (signal.SIGPIPE if cause == "EPIPE" else signal.SIGHUP)
    clock = RunFolder(tmp_path).read_state().header.clock
    assert clock.iteration > 0 and clock.deals < 100


@posix
def test_under_nohup_the_run_outlives_its_terminal(tmp_path, monkeypatch, hangup):
    monkeypatch.setattr(monitor, "_MIN_LOG_GAP", 0)
    hangup(signal.SIG_IGN)
    fuse = Fuse(lambda: signal.raise_signal(signal.SIGHUP), 60)
    assert training.train(tiny(tmp_path), opponent=fuse, progress=failing_with(errno.EIO)).exists()
    assert fuse.left < 0


def test_another_error_of_the_callback_is_not_taken_for_a_closed_pipe(tmp_path):
    with pytest.raises(OSError, match="No space"):
        training.train(tiny(tmp_path, deals=10), progress=failing_with(errno.ENOSPC))


@posix
@pytest.mark.slow
@pytest.mark.parametrize(("closed", "deals", "code"), [("stderr", 10**8, 141), ("stdout", 10, 0)])
def test_the_command_saves_when_nobody_reads_its_output(tmp_path, closed, deals, code):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "training", "train", f"--deals={deals}", f"--out={tmp_path}"]
    finished = subprocess.run(command, timeout=600, **{closed: writer})
    os.close(writer)
    assert finished.returncode == code
    assert read_metadata(tmp_path / "latest.safetensors").made.deals > 0


def hold_open(monkeypatch, *names):
    """As on Windows, while a reader has these files open."""
    replace = os.replace

    def refusing(draft, target):
        if Path(target).name in names:
            raise PermissionError(errno.EACCES, "Access is denied", str(draft))
        replace(draft, target)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(files, "_RETRY_DELAYS", ())


def test_a_file_that_a_reader_holds_open_does_not_end_the_run(tmp_path, monkeypatch):
    expected = training.train(tiny(tmp_path / "free", deals=10))
    names = ("latest.safetensors", "best.safetensors", "curve.png")
    for held in (names, ("resume.state",)):
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="goes on") as caught:
            hold_open(patch, *held)
            final = training.train(tiny(tmp_path / held[0], deals=10, save_every=0))
        assert same_weights(final, expected)
        assert all(any(name in str(each.message) for each in caught) for name in held)


def test_a_stopped_run_that_could_not_be_saved_does_not_say_that_it_was(tmp_path, monkeypatch):
    def stop():
        hold_open(monkeypatch, "resume.state")
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(PermissionError, match=r"resume\.state"):
        training.train(tiny(tmp_path), opponent=Fuse(stop, 60))


def test_a_rollout_too_large_for_the_machine_is_refused_at_once(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * 10**9))
    result = cli("train", "--num-envs", 65536, "--rollout-steps", 256, "--out", tmp_path / "run")
    assert result.code == 1
    assert 45 < float(result.err.split("needs about ")[1].split()[0]) < 70
    assert "there is 16.0 GB" in result.err
    assert not (tmp_path / "run").exists()


def test_the_estimate_is_near_what_an_iteration_allocates():
    config, network = training.TrainConfig(rollout_steps=32), training.RankNet()
    hardware = Hardware(torch.device("cpu"), torch.float32)
    learner = Learner(config, hardware, network, Critic(32), None, None)
    learner.iterate(0, 0)  # compiles
    tracemalloc.start()
    learner.iterate(1, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pytest.approx(peak, rel=0.2) == preparation._BYTES_PER_DECISION * 512 * 32


class Killed(BaseException):
    pass


def kill():
    raise Killed


def test_a_run_that_never_made_an_update_leaves_its_folder_usable(tmp_path, monkeypatch):
    with pytest.raises(Killed), monkeypatch.context() as patch:
        patch.setattr(Learner, "iterate", lambda *_: kill())
        training.train(tiny(tmp_path / "run", seed=7), opponent=Fuse())
    assert (tmp_path / "run" / "resume.state").exists()
    final = training.train(tiny(tmp_path / "run", deals=20))
    assert same_weights(final, training.train(tiny(tmp_path / "fresh", deals=20)))


def test_a_run_that_made_an_update_keeps_its_folder(tmp_path, cli):
    with pytest.raises(Killed):
        training.train(tiny(tmp_path), opponent=Fuse(kill, 60))
    before = contents(tmp_path)
    assert f"--resume {tmp_path}" in cli("train", *flags(out=tmp_path)).err
    assert contents(tmp_path) == before
    with pytest.raises(FileExistsError, match=r"choose another folder$"):
        RunFolder(tmp_path).require_unused()
