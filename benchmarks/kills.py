"""Kill a run with SIGKILL at random moments, resume it each time, and compare its last weights."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import safetensors.numpy

COMMAND = [sys.executable, "-m", "training", "train"]
SETTINGS = ["--deals=12000", "--save-every=0", "--opponents=past", "--self-play=0.5"]
SETTINGS += ["--num-envs=128", "--rollout-steps=8"]


def saved_at(run):
    state = run / "resume.state"
    return state.stat().st_mtime_ns if state.exists() else None


def saving(run):
    return any(run.glob(".resume.state.*.part"))


def weights(run):
    tensors = safetensors.numpy.load_file(run / "final.safetensors")
    return {name: tensor.tobytes() for name, tensor in tensors.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, chance, during_saves = parser.parse_args().kills, random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        whole, run = Path(folder, "whole"), Path(folder, "killed")
        subprocess.run([*COMMAND, *SETTINGS, f"--out={whole}"], check=True, capture_output=True)
        arguments = [*SETTINGS, f"--out={run}"]
        for number in range(kills):
            before = saved_at(run)
            with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
                while saved_at(run) == before and process.poll() is None:
                    time.sleep(0.005)
                time.sleep(chance.uniform(0, 0.4))
                # A save is too short to be hit by chance, so every other kill waits for one.
                while number % 2 and not saving(run) and process.poll() is None:
                    pass
                process.kill()
            if process.returncode >= 0:
                sys.exit("the run ended before it could be killed")
            during_saves += saving(run)
            arguments = [f"--resume={run}"]
        subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)
        same = weights(whole) == weights(run)
    print(f"{kills} kills, {during_saves} of them inside a save; weights bit-identical: {same}")
    sys.exit(not same)


if __name__ == "__main__":
    main()
