"""One use of every dependency. `make test-slow` runs this on their lowest versions too."""

import errno
import subprocess
import sys
from pathlib import Path

import pytest

import ten_chinese_env
from tests.training.trainer.runs import flags
from training.trainer.folder import RunFolder

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def test_train_resume_evaluate_and_replay(tmp_path, cli):
    run, records = tmp_path / "run", tmp_path / "deals.jsonl"
    for command in (
        ["train", *flags(deals=100, snapshots=1, out=run)],
        ["train", "--resume", run, "--deals", 200],
        ["eval", run, "--deals", 40, "--estimator", "duplicate", "--record", records],
        ["tournament", run, "greedy", "random", "--deals", 40, "--out", tmp_path / "ratings"],
        ["replay", records, "--game", 1, "--gif", tmp_path / "deal.gif"],
    ):
        result = cli(*command)
        assert result.code == 0, result.err
    inspect = [sys.executable, "-m", "tensorboard.main", "--inspect", "--logdir", run]  # no server
    assert "entropy" in subprocess.run(inspect, capture_output=True, text=True, check=True).stdout
    assert (run / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "deal.gif").read_bytes().startswith(b"GIF")


def test_a_missing_argument_is_a_usage_error(cli):
    result = cli("eval")
    assert (result.code, "Missing argument" in result.err) == (2, True)


def test_training_on_a_disk_without_flock(tmp_path, cli, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    result = cli("train", *flags(deals=50, snapshots=0, out=tmp_path))
    assert result.code == 0, result.err
    assert (tmp_path / "final.safetensors").is_file()
    with RunFolder(tmp_path).locked():
        assert "another trainer is running" in cli("train", "--resume", tmp_path).err


def test_a_picture_is_drawn_and_shown():
    pygame = pytest.importorskip("pygame")
    pictures, window = (ten_chinese_env.env(render_mode=mode) for mode in ("rgb_array", "human"))
    pictures.reset(seed=0)
    assert pictures.render().std() > 10
    window.reset(seed=0)
    shown = pygame.surfarray.array3d(pygame.display.get_surface())
    window.close()
    assert shown.std() > 10


def test_the_browser_page_is_served():
    command = Path(sys.executable).with_name("chinese-ten")
    subprocess.run([sys.executable, ROOT / ".ci/visit_table.py", command], check=True, timeout=600)
