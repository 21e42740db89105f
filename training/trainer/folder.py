"""A run's folder: its lock, its settings, its checkpoints and its resume state."""

import contextlib
import errno
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pydantic
import tomli_w
import torch
from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from ten_chinese_env.support.files import write_atomically
from training.networks.checkpoints import Architecture, read_metadata, versions
from training.networks.tensor_files import FileHeader, read_header, read_tensors, write_tensors
from training.trainer.config import TrainConfig

_RUN_FILES = (
    *("config.toml", "versions.json", "log.jsonl", "curve.png", "tensorboard"),
    *("snapshots", "*.safetensors", "final.critic", "resume.state"),
)
# What a run writes before its first update. Until then, a new run may replace it.
_STARTING_FILES = (
    *("config.toml", "versions.json", "log.jsonl", "tensorboard"),
    *("latest.safetensors", "resume.state"),
)
_DRAFT = f".*.{'[0-9a-f]' * 8}.part"  # as `atomic_file` names them


class Clock(pydantic.BaseModel):
    """How far a run has come, over all of its workers and resumes."""

    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    iteration: pydantic.NonNegativeInt = 0
    deals: pydantic.NonNegativeInt = 0
    decisions: pydantic.NonNegativeInt = 0  # those that the policy learned from
    simulated_decisions: pydantic.NonNegativeInt | None = None  # None if its start was not counted
    seconds: pydantic.NonNegativeFloat = 0
    cpu_seconds: pydantic.NonNegativeFloat = 0
    evaluated_at: pydantic.NonNegativeInt = 0  # in deals

    def progress(self, config: TrainConfig) -> float:
        """The share of the budget that is spent."""
        if config.seconds is not None:
            return min(self.seconds / config.seconds, 1)
        if config.decisions is not None:
            return min((self.simulated_decisions or 0) / config.decisions, 1)
        return min(self.deals / (config.deals or 1), 1)


class StateHeader(FileHeader):
    format: str = "chinese-ten resume state"
    format_version: int = 1
    config: dict[str, Any]
    architecture: Architecture
    workers: pydantic.PositiveInt
    given_opponent: bool
    loss: str | None = None  # a user's own, as it is now; `names` has it as it was at the start
    names: dict[str, Any] = pydantic.Field(default_factory=dict)  # from `shared_names`
    clock: Clock


class SavedState(NamedTuple):
    header: StateHeader
    tensors: dict[str, torch.Tensor]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.toml"
        self.state_file = path / "resume.state"
        self.critic_file = path / "final.critic"
        self._unstarted_marker = path / ".no-update-yet"

    def checkpoint(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def snapshot(self, deals: int) -> Path:
        (self.path / "snapshots").mkdir(exist_ok=True)
        return self.checkpoint(f"snapshots/{deals:010d}")

    def require_unused(self, *, advise_resume: bool = False) -> None:
        """Raise FileExistsError if a new run would overwrite work, or a user's file."""
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"{self.path} is a file; a run needs a folder")
        replaceable = _STARTING_FILES if self._unstarted_marker.exists() else ()
        for found in (each for pattern in _RUN_FILES for each in self.path.glob(pattern)):
            if found.name not in replaceable:
                advice = f", or go on with --resume {self.path}"
                raise FileExistsError(
                    f"{self.path} already holds an earlier run ({found.name}); choose another "
                    f"folder{advice if advise_resume and self.config_file.exists() else ''}"
                )

    def start_run(self, config: TrainConfig) -> None:
        """Claim the folder, in place of any run that never made an update. It must be locked."""
        self.require_unused(advise_resume=True)
        for name in reversed(_STARTING_FILES):
            if (self.path / name).is_file():
                (self.path / name).unlink()
        self._unstarted_marker.touch()
        self.write_config(config)

    def mark_started(self) -> None:
        """An update has been made, so the folder now holds work."""
        self._unstarted_marker.unlink(missing_ok=True)

    @contextlib.contextmanager
    def warn_if_file_in_use(self) -> Iterator[None]:
        """Turn a PermissionError into a warning, around a write that the run does not depend on.

        Windows refuses to replace a file while another program has it open.
        """
        try:
            yield
        except PermissionError as error:
            if not os.access(self.path, os.W_OK):
                raise  # no later write would succeed either
            warnings.warn(
                f"{error.filename} was not updated ({error.strerror}), perhaps because another "
                "program has it open; the run goes on",
                stacklevel=3,
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out. The system frees the lock of a process that dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = self._acquire_lock()
        try:
            for draft in (*self.path.glob(_DRAFT), *self.path.glob(f"snapshots/{_DRAFT}")):
                draft.unlink()  # left by a trainer that was killed during a save
            yield
        finally:
            lock.release()

    def _acquire_lock(self) -> BaseFileLock:
        # On a disk without flock, filelock's own fallback would delete another trainer's lock file.
        lock: BaseFileLock = FileLock(self.path / ".lock", fallback_to_soft=False)
        try:
            lock.acquire(timeout=0)
            return lock
        except Timeout:
            raise RuntimeError(f"another trainer is running in {self.path}") from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
        lock = SoftFileLock(self.path / ".lock.soft")
        try:
            lock.acquire(timeout=0.2)  # time enough to break the lock of a dead local process
        except Timeout:
            raise RuntimeError(
                f"another trainer is running in {self.path}, or was killed there on another "
                f"machine; if none is running, delete {lock.lock_file}"
            ) from None
        return lock

    def keep_earlier_final(self, deals: int) -> None:
        """Before an extended run replaces `final` at `deals`, keep the old one as a snapshot."""
        final = self.checkpoint("final")
        if final.exists() and (earlier := read_metadata(final).made.deals) < deals:
            write_atomically(self.snapshot(earlier), final.read_bytes())

    def write_config(self, config: TrainConfig) -> None:
        write_atomically(self.config_file, tomli_w.dumps(config.to_dict()))
        write_atomically(self.path / "versions.json", json.dumps(versions(), indent=2) + "\n")

    def read_config(self) -> TrainConfig:
        if not self.config_file.is_file():
            raise FileNotFoundError(f"{self.path} is not a run's folder: it has no config.toml")
        return TrainConfig.load(self.config_file, out=self.path)

    def write_state(self, state: SavedState) -> None:
        write_tensors(self.state_file, state.tensors, state.header)

    def read_state(self) -> SavedState | None:
        """None if the run ended before its first save."""
        if self.state_file.exists():
            return SavedState(
                read_header(self.state_file, StateHeader), read_tensors(self.state_file)
            )
        if self.checkpoint("final").exists() or self.checkpoint("latest").exists():
            raise FileNotFoundError(
                f"{self.state_file} is gone, so the run cannot go on; "
                "start another from its weights with --init"
            )
        return None

    def drop_snapshots_after(self, deals: int) -> None:
        """Remove the snapshots of work that was lost, and is about to be done again."""
        for path in self.path.glob("snapshots/*.safetensors"):
            if len(path.stem) == 10 and path.stem.isdecimal() and int(path.stem) > deals:
                path.unlink()
