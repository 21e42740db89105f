import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # no GPU, also in the processes that tests start
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would report to its makers
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def engine_games():
    """The folder of deals that other engines played, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "games"
    if not folder.is_dir():
        pytest.skip("the deals of other engines are not beside this checkout")
    return folder


@pytest.fixture
def cli(capsys):
    """Run `chinese-ten` in this process: cli("eval", "greedy") has .code, .out, .err, .json()."""
    from training.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err, json=lambda: json.loads(out))

    return run
