import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ten_chinese_env


@pytest.mark.slow
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_workers_without_torch_compile_at_once_and_leave_a_sound_cache(method, tmp_path):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")
    env = ten_chinese_env.env()
    env.reset(seed=0)
    while not env.last()[2]:
        env.step(env.last()[0]["action_mask"].argmax())
    script = Path(__file__).with_name("workers.py")
    done = subprocess.run(
        [sys.executable, script, method, "3"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    # The last result is the parent's, from the cache that its three workers raced to write.
    assert done.stdout.strip() == str([env.scores] * 4), done.stderr
    assert list(tmp_path.rglob("*.nbc"))
