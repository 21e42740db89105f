"""What a run stores about its loss, its opponents and its files."""

import argparse
import functools
import os
import shutil
import subprocess
import sys

import pytest
import torch

import training
from tests.training.trainer.own_method import mirror_descent
from tests.training.trainer.runs import Fuse, contents, tiny
from training.networks.checkpoints import read_metadata
from training.trainer import names
from training.trainer.names import code_name, same_code, settings_digest

SCALE = 1.0


def scaled(logits, batch, scale=1.0, **_):
    return scale * training.ppo_loss(logits, batch)


def scaled_by_a_global(logits, batch):
    return scaled(logits, batch, SCALE)


def closure(scale, seed=0):
    options = argparse.Namespace(scale=scale, seed=seed)
    return lambda logits, batch: scaled(logits, batch, options.scale)


class Counting(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self._scale, self.calls = scale, 0

    def forward(self, logits, batch):
        self.calls += 1
        return scaled(logits, batch, self._scale)


def stored(loss):
    return code_name(loss) + settings_digest(loss)


@pytest.mark.parametrize(
    "make",
    [
        lambda scale: functools.partial(scaled, scale=scale),
        lambda scale: functools.partial(
            scaled, scale=torch.tensor(scale), network=training.RankNet()
        ),
        lambda scale: lambda logits, batch, scale=scale: scaled(logits, batch, scale),
        lambda scale: Counting(scale).forward,
        lambda scale: functools.partial(scaled, inner=closure(scale), thing=object()),
        closure,
        Counting,
    ],
)
def test_losses_have_one_name_only_if_they_have_the_same_settings(make):
    first, again, other = make(0.5), make(0.5), make(2.0)
    assert stored(first) == stored(again) != stored(other)


def test_code_and_globals_tell_losses_apart_and_unread_attributes_do_not(monkeypatch):
    assert stored(lambda x, _: x.sum()) != stored(lambda x, _: -x.sum())
    assert stored(closure(1, seed=0)) == stored(closure(1, seed=1))
    before = stored(scaled_by_a_global)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert stored(scaled_by_a_global) != before
    assert stored(mirror_descent) == "tests.training.trainer.own_method:mirror_descent"
    assert same_code("__main__:loss", "mine:loss") and not same_code("theirs:loss", "mine:loss")


@pytest.mark.slow
def test_a_name_is_the_same_in_every_process():
    code = (
        f"from {names.__name__} import settings_digest\n"
        "print(settings_digest(lambda x, y=(object(), {'a', 'b', 'c'}): x in {'d', 'e', 'f'}))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    )
    assert first == second


@pytest.mark.parametrize("make", [lambda scale: functools.partial(scaled, scale=scale), Counting])
def test_a_resume_refuses_another_loss_and_keeps_the_name_of_its_own(tmp_path, make):
    loss = make(0.5)
    name = stored(loss)
    training.train(tiny(tmp_path, deals=10), loss=loss)
    before = contents(tmp_path)
    for other in (make(2.0), mirror_descent):
        with pytest.raises(ValueError, match=code_name(loss)):
            training.resume(tmp_path, loss=other, deals=40)
    assert contents(tmp_path) == before
    for deals, same in ((40, loss), (70, make(0.5))):  # as it is now, and as it was at the start
        final = training.resume(tmp_path, loss=same, deals=deals)
        assert read_metadata(final).made.config["loss"] == name


def test_shared_files_name_no_folder_and_still_tell_files_apart(tmp_path):
    secret, out = tmp_path / "secret", tmp_path / "secret" / "run"
    first, second = (
        training.save_checkpoint(training.RankNet(16), secret / name / "net.safetensors")
        for name in "ab"
    )
    (secret / "rules.toml").write_text("peek_bottom = true")
    start = shutil.copy(first, secret)
    files = {"init": start, "opponents": [first, second], "eval_opponent": first}
    with pytest.warns(UserWarning, match="trained under"):
        final = training.train(
            tiny(out, deals=10, rules=secret / "rules.toml", **files),
            loss=functools.partial(scaled, folder=secret),
            opponent=Fuse(),
        )
    leaks = {path.name for path, content in contents(out).items() if b"secret" in content}
    assert leaks == {"config.toml", "resume.state"}  # a resume must find the opponents again
    config = read_metadata(final).made.config
    assert config["init"] == config["eval_opponent"] == config["opponents"][0]
    assert config["opponents"][0] != config["opponents"][1]
    assert config["opponent"].endswith(":Fuse")
