"""The tests run on the CPU, whatever GPU is visible."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_visible_gpu_is_hidden_before_torch_loads():
    code = "import os, sys, tests.conftest; print(os.environ['CUDA_VISIBLE_DEVICES'], *sys.modules)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code],
        cwd=ROOT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "0"},
        text=True,
    )
    devices, *modules = printed.split()
    assert devices == "-1" and "torch" not in modules
