"""Wall time to the end of a run's first update, with and without a cache of compiled code."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import cpu_name

PROGRAM = Path(sys.executable).with_name("chinese-ten")


def seconds(*arguments, until=None):
    """How long a command takes to end, or to write the file `until`."""
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([PROGRAM, *arguments], **quiet) as process:
        while process.poll() is None and not (until and until.exists()):
            time.sleep(0.02)
        spent = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"chinese-ten {' '.join(arguments)} failed")
    return spent


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{cpu_name()}, {os.cpu_count()} cores\n\n| `chinese-ten` | Seconds |\n|---|--:|")
    print(f"| `--help` | {seconds('--help'):.1f} |")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "cache"))
        for name in ("the first time", "after that"):
            run = Path(folder, name)
            arguments = "train", "--deals=1", "--save-every=0", f"--out={run}"
            spent = seconds(*arguments, until=run / "resume.state")
            print(f"| `train`, to the end of its first update, {name} | {spent:.1f} |", flush=True)
        spent = seconds("train", "--deals=60000", f"--out={Path(folder, 'whole')}")
        print(f"| `train --deals 60000`, the whole command | {spent:.1f} |")


if __name__ == "__main__":
    main()
