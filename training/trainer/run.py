"""A training run: opening its folder, its clock, and its saves."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ten_chinese_env.support.files import StrPath
from training.networks.checkpoints import Architecture
from training.networks.critic import save_critic
from training.networks.tensor_files import first_not_finite
from training.trainer.config import TrainConfig
from training.trainer.folder import Clock, RunFolder, SavedState, StateHeader
from training.trainer.hardware import Hardware, join_workers, open_device, worker_rank
from training.trainer.log import Entry
from training.trainer.memory import require_memory
from training.trainer.monitor import Monitor
from training.trainer.ppo.learner import Learner
from training.trainer.ppo.optimizer import diverged
from training.trainer.preparation import (
    Given,
    check_opponents,
    new_critic,
    new_network,
    refuse_changes,
    refuse_other_setup,
    saved_network,
    shared_names,
    with_files_resolved,
)


@contextlib.contextmanager
def start_run(config: TrainConfig, given: Given) -> Iterator["Run"]:
    """A new run. All that can be checked is checked before its folder is touched."""
    if not isinstance(config, TrainConfig):
        raise ValueError(f"train takes a TrainConfig, not {config!r:.40}")
    config = with_files_resolved(config)
    assert config.out is not None
    folder = RunFolder(config.out)
    if worker_rank() == 0:
        folder.require_unused(advise_resume=True)
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(join_workers(config))
        check_opponents(config, given.network, given.opponent)
        module = new_network(config, given.network)
        hardware = stack.enter_context(open_device(config, hardware, module))
        require_memory(config, hardware, module, own_loss=bool(given.loss))
        if hardware.rank == 0:
            stack.enter_context(folder.locked())
            folder.start_run(config)
        yield Run(config, folder, hardware, module, given, None)


@contextlib.contextmanager
def reopen_run(path: StrPath, settings: dict[str, Any], given: Given) -> Iterator["Run"]:
    """The run in a folder, as of its last save."""
    folder = RunFolder(Path(path))
    stored = folder.read_config()
    config = with_files_resolved(TrainConfig.load(folder.config_file, **{"out": path} | settings))
    if Path(str(config.out)).resolve() != folder.path.resolve():
        raise ValueError(f"cannot change out: a resumed run stays in {folder.path}")
    refuse_changes(stored.to_dict(), config.to_dict())
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(join_workers(config))
        state = None
        if hardware.rank == 0:
            stack.enter_context(folder.locked())
            state = folder.read_state()
        state = hardware.from_leader(state)
        check_opponents(config, given.network, given.opponent)
        if state:
            refuse_changes(TrainConfig(**state.header.config).to_dict(), config.to_dict())
            refuse_other_setup(state.header, hardware, given)
            module = saved_network(config, given.network, state, folder.state_file)
        else:
            module = new_network(config, given.network)
        hardware = stack.enter_context(open_device(config, hardware, module))
        require_memory(config, hardware, module, own_loss=bool(given.loss))
        run = Run(config, folder, hardware, module, given, state)
        if hardware.rank == 0:
            folder.write_config(config)
        yield run


class Run:
    """One worker's part in a run: ask for its `next_entry` until there is none, and `save_all`.

    Only the leader has a monitor, and only it writes files.
    """

    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        hardware: Hardware,
        module: nn.Module,
        given: Given,
        state: SavedState | None,
    ) -> None:
        self.config, self.folder, self.hardware = config, folder, hardware
        self._given, (network, loss, opponent) = given, given
        # A resumed run keeps its names, although its files may be gone or its loss may keep state.
        self._names = (state and state.header.names) or shared_names(config, given)
        self.clock = state.header.clock if state else Clock()
        self.stopped_by = 0  # the signal, if one came
        self.learner = Learner(
            config, hardware, module, new_critic(config, state), opponent, network, loss
        )
        if state:
            try:
                self.learner.load(state.tensors)
            except (KeyError, RuntimeError, ValueError) as error:
                raise ValueError(f"{folder.state_file} is damaged: {error}") from error
        self.monitor = None
        if hardware.rank == 0:
            trained = self.learner.network
            self.monitor = Monitor(config, folder, trained, self.clock, given, self._names)
        self._saved_at = self.clock.seconds
        self._all_saved = self._mid_update = False
        self._ticked: NDArray[np.float64] | None = None  # when the clock last moved
        self._paused = _now()  # when the caller last took over
        if state is None and any(each is not None for each in given):
            self._save()  # config.toml knows of none of them, so a resume could leave them out

    @property
    def finished(self) -> bool:
        return self.clock.progress(self.config) == 1

    def next_entry(self, signals: list[int]) -> Entry | None:
        """Train until the log has a new entry, which every worker gets.

        None once the budget is spent, or any worker's `signals` is not empty.
        """
        if self._mid_update:
            raise RuntimeError("an update was cut short; resume the run from its last save")
        if self._ticked is not None:
            self._ticked += _now() - self._paused
        entry = None
        with torch.enable_grad():
            while not (entry or self.finished or self.stopped_by):
                self._all_saved, self._mid_update = False, True
                statistics = self._iterate(signals)
                entry = self.monitor.record(statistics) if self.monitor else None
                entry = self.hardware.from_leader(entry)
                self._mid_update = False
                due = self.clock.seconds - self._saved_at >= self.config.save_every
                if due and not self.stopped_by:
                    with self.folder.tolerating_readers():
                        self._save()
                    self._saved_at = self.clock.seconds
        self._paused = _now()
        return entry

    def _iterate(self, signals: list[int]) -> dict[str, float]:
        clock, leader = self.clock, self.hardware.rank == 0
        deals, decisions, statistics = self.learner.iterate(
            clock.iteration, clock.progress(self.config)
        )
        if leader and self._ticked is None:
            self.folder.mark_started()
        # The first iteration compiles or loads kernels, so it is not on the clock.
        before, self._ticked = self._ticked, _now()
        wall, cpu = (0, 0) if before is None else (self._ticked - before).clip(0)
        # All workers decide from the same sums, so they save and stop together.
        mine = [deals, decisions, wall * leader, cpu, bool(signals), max(signals, default=0)]
        totals = self.hardware.sum_(torch.tensor(mine, dtype=torch.float64)).tolist()
        all_deals, all_decisions, wall, cpu, signalled, signal_sum = totals
        clock.iteration += 1
        clock.deals += int(all_deals)
        clock.decisions += int(all_decisions)
        clock.seconds += wall
        clock.cpu_seconds += cpu
        self.stopped_by = int(signal_sum / max(signalled, 1))
        return statistics

    def save_all(self) -> None:
        """Save, and write the final weights if the budget is spent.

        After an error in an update it writes nothing, so the last save stays as it was.
        """
        if self._all_saved or self._mid_update:
            return
        # A finished run's result is `final`, which a refused resume state must not hold up.
        with self.folder.tolerating_readers() if self.finished else contextlib.nullcontext():
            self._save()
        if self.monitor:
            if self.finished:
                self.folder.keep_earlier_final(self.clock.deals)
                save_critic(self.folder.critic_file, self.learner.critic, self.monitor.made())
                self.monitor.save(self.folder.checkpoint("final"))
            with self.folder.tolerating_readers():
                self.monitor.log.plot()
        self._all_saved = True

    def _save(self) -> None:
        network = self.learner.network
        if name := first_not_finite(network, network.state_dict()):
            raise diverged(f"{type(network).__name__}'s {name!r} is not finite")
        started, tensors = time.perf_counter(), self.learner.save()
        if self.monitor:
            loss, first_digest = (
                self._given.loss,
                "".join(self._names.get("loss", "").partition("#")[1:]),
            )
            header = StateHeader(
                config=self.config.to_dict(),
                architecture=Architecture.of(network),
                workers=self.hardware.workers,
                given_opponent=self._given.opponent is not None,
                loss=loss.name if loss else None,
                loss_digests=(first_digest, loss.digest()) if loss else (),
                names=self._names,
                clock=self.clock,
            )
            self.folder.write_state(SavedState(header, tensors))
            with self.folder.tolerating_readers():
                self.monitor.save(self.folder.checkpoint("latest"))
            self.monitor.add_time("saving", time.perf_counter() - started)


def _now() -> NDArray[np.float64]:
    """Wall time and CPU time."""
    return np.array([time.perf_counter(), time.process_time()])
