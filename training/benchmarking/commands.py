"""Running a user's training command for one game and seed, unless it has already finished."""

import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from ten_chinese_env.support.files import write_atomically
from ten_chinese_env.support.tasks import raise_if_cancelled
from training.benchmarking.protocol import GAMES, Track
from training.benchmarking.results import this_machine
from training.benchmarking.sources import source_files
from training.evaluation.display import versions
from training.evaluation.pairings import KeptResult

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
_PROTOCOL_FLAGS = ("--rules", "--capture", "--seed", "--decisions", "--out")
_POLL_SECONDS = 0.2


class Trained(KeptResult):
    """A finished run of a command."""

    folder: str  # its name, beside this record
    cpu_seconds: float
    machine: dict[str, str]


class Command:
    """A training command. Its runs are kept under its words, and a digest of what it reads."""

    def __init__(self, command: str | Sequence[str]) -> None:
        self.words = _split(command) if isinstance(command, str) else list(map(os.fspath, command))
        if not self.words:
            raise ValueError("a training command cannot be empty")
        for word in self.words:
            if (flag := word.partition("=")[0]) in _PROTOCOL_FLAGS:
                raise ValueError(f"the benchmark sets {flag} itself, so leave it out of: {self}")
        script = next((word for word in self.words[:2] if word.endswith(".py")), None)
        if script and not os.path.isfile(script) and not shutil.which(script):
            raise FileNotFoundError(f"there is no file {script}, which is named in: {self}")
        # `python` and `chinese-ten` are those of this installation, even if it is not activated.
        folders = [os.path.dirname(sys.executable), sysconfig.get_path("scripts")]
        self._path = os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])
        if not (program := shutil.which(self.words[0], path=self._path)):
            raise FileNotFoundError(f"there is no program {self.words[0]!r}, which starts: {self}")
        self._program = program
        self._digests = {file: _digest(file.read_bytes()) for file in source_files(self.words)}

    def __str__(self) -> str:
        return shlex.join(self.words)

    def kept(self, game: str, seed: int, track: Track, out: Path) -> Trained | None:
        """The record of this run, if it has finished before and its files are still there."""
        key, record = self._key_and_record(game, seed, track, out)
        found = Trained.read(record)
        return found if found and found.key == key and (out / found.folder).is_dir() else None

    def run(self, name: str, game: str, seed: int, track: Track, out: Path) -> Trained:
        for file, digest in self._digests.items():
            if _digest(file.read_bytes()) != digest:
                raise RuntimeError(f"{file} was edited after the command's first run began")
        key, record = self._key_and_record(game, seed, track, out)
        # Each attempt gets a new folder, so that nothing is ever deleted, and so that a process
        # left over from a killed benchmark cannot write among this run's files.
        plain_name = re.sub(r"[^\w-]", "_", name)[:40]
        folder = out / f"{plain_name}-{game}-{seed}-{uuid.uuid4().hex[:6]}"
        flags = zip(_PROTOCOL_FLAGS, (*key["flags"], str(folder.absolute())), strict=True)
        log = folder.with_suffix(".log")
        cpu_seconds = self._call([word for flag in flags for word in flag], log)
        if not folder.is_dir():
            raise RuntimeError(f"the command wrote nothing in its --out; its output is in {log}")
        trained = Trained(
            key=key, folder=folder.name, cpu_seconds=cpu_seconds, machine=this_machine()
        )
        write_atomically(record, trained.model_dump_json() + "\n")
        return trained

    def _key_and_record(
        self, game: str, seed: int, track: Track, out: Path
    ) -> tuple[dict[str, Any], Path]:
        flags = [GAMES[game].rules, GAMES[game].capture, str(seed), str(track.decisions)]
        files = _digest("".join(sorted(self._digests.values())).encode())
        key = {"command": self.words, "files": files, "flags": flags} | versions()
        return key, out / f"{_digest(json.dumps(key, sort_keys=True).encode())}.json"

    def _call(self, flags: list[str], log: Path) -> float:
        """Run the command to its end, and return the CPU time of all its processes."""
        command = [self._program, *self.words[1:], *flags]
        environment = os.environ | _ONE_THREAD | {"PATH": self._path}
        seconds: dict[psutil.Process, float] = {}
        with log.open("wb") as output:
            # In a session of its own, the command gets no Ctrl-C from the terminal. It could
            # answer one by saving and ending well, and would then pass for a finished run.
            process = psutil.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        try:
            while (status := process.poll()) is None:
                raise_if_cancelled()
                with contextlib.suppress(psutil.Error):
                    for each in (process, *process.children(recursive=True)):
                        seconds[each] = sum(each.cpu_times()[:2])
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_POLL_SECONDS)
        finally:
            for each in {process, *seconds}:
                with contextlib.suppress(psutil.Error):
                    each.kill()
            process.communicate()
        if status:
            last = log.read_text(errors="replace").strip().rpartition("\n")[2][-200:]
            raise RuntimeError(f"the command ended with status {status}: {last} (see {log})")
        return sum(seconds.values())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _split(command: str) -> list[str]:
    """Split a command as a POSIX shell would. On Windows, a backslash is part of a path."""
    try:
        return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise ValueError(f"cannot read the command {command!r}: {error}") from None
