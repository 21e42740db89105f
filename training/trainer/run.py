"""A training run: opening its folder, its clock, and its saves."""

import contextlib
import time

import numpy as np
import torch
from numpy.typing import NDArray

from training.networks.checkpoints import Architecture
from training.networks.critic import save_critic
from training.networks.tensor_files import first_not_finite
from training.trainer import preparation
from training.trainer.config import TrainConfig
from training.trainer.folder import Clock, RunFolder, SavedState, StateHeader
from training.trainer.hardware import join_workers, open_device, worker_rank
from training.trainer.log import Entry, RunLog
from training.trainer.monitor import Monitor, auditable_games
from training.trainer.ppo.learner import Learner
from training.trainer.ppo.optimizer import diverged


class Run:
    """One worker's part in a run: ask for its `next_entry` until there is none, and `save_all`.

    Only the leader has a monitor, and only it writes files.
    """

    def __init__(
        self, config: TrainConfig, given: preparation.Given, stack: contextlib.ExitStack, new: bool
    ) -> None:
        """Open a new run, or the one in `config.out` as it was last saved. `stack` closes it.

        A new run's settings and code are checked before its folder is touched.
        """
        assert config.out is not None
        self.config, self._given = config, given
        self.folder = folder = RunFolder(config.out)
        preparation.require_memory(config)
        leader, state = worker_rank() == 0, None
        if leader and new:
            folder.require_unused(advise_resume=True)
        elif leader:
            stack.enter_context(folder.locked())
            state = folder.read_state()
        joined = stack.enter_context(join_workers(config))
        state = joined.from_leader(state)
        preparation.check_opponents(config, given)
        games = auditable_games(config)
        if state:
            preparation.refuse_other_setup(state.header, config, joined.workers, given)
            module = preparation.saved_network(config, given.network, state, folder.state_file)
        else:
            module = preparation.new_network(config, given.network)
        self.hardware = stack.enter_context(open_device(config, joined, module))
        if leader and new:
            stack.enter_context(folder.locked())
            folder.start_run(config)

        critic = preparation.new_critic(config, state)
        self.learner = Learner(
            config, self.hardware, module, critic, given.opponent, given.network, given.loss
        )
        if state:
            try:
                self.learner.load(state.tensors)
            except (KeyError, RuntimeError, ValueError) as error:
                raise ValueError(f"{folder.state_file} is damaged: {error}") from error
        self.clock = state.header.clock if state else Clock(simulated_decisions=0)
        # A resumed run keeps its names, although its files may be gone or its loss may keep state.
        self._names = (state and state.header.names) or preparation.shared_names(config, given)
        self.monitor = None
        if leader:
            log = stack.enter_context(contextlib.closing(RunLog(folder.path, self.clock.deals)))
            trained = self.learner.network
            self.monitor = Monitor(
                config, folder, log, trained, self.clock, given, self._names, games
            )
        if leader and not new:
            folder.write_config(config)  # the budget may be larger
        self.stopped_by = 0  # the signal, if one came
        self._saved_at = self.clock.seconds
        self._all_saved = self._mid_update = False
        self._ticked: NDArray[np.float64] | None = None  # when the clock last moved
        self._paused = _now()  # when the caller last took over
        if state is None and any(each is not None for each in given):
            self._save()  # only the resume state records the user's code, which a resume checks

    @property
    def finished(self) -> bool:
        return self.clock.progress(self.config) == 1

    def next_entry(self, signals: list[int]) -> Entry | None:
        """Train until the log has a new entry, which every worker gets.

        Returns None once the budget is spent, or any worker's `signals` is not empty.
        """
        if self._mid_update:
            raise RuntimeError("an update was cut short; resume the run from its last save")
        # The time that the caller has spent since the last entry must not count as training time.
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
                    with self.folder.warn_if_file_in_use():
                        self._save()
                    self._saved_at = self.clock.seconds
        self._paused = _now()
        return entry

    def _iterate(self, signals: list[int]) -> dict[str, float]:
        clock, leader = self.clock, self.hardware.rank == 0
        counts, statistics = self.learner.iterate(clock.iteration, clock.progress(self.config))
        if leader and self._ticked is None:
            self.folder.mark_started()
        # The first iteration compiles or loads kernels, so it is not on the clock.
        before, self._ticked = self._ticked, _now()
        wall, cpu = (0, 0) if before is None else (self._ticked - before).clip(0)
        # All workers decide from the same figures, so they save and stop together.
        mine = [*counts, wall * leader, cpu, max(signals, default=0)]
        figures = np.array(self.hardware.from_all(mine), float)
        deals, decisions, simulated, wall, cpu, _ = figures.sum(0).tolist()
        clock.iteration += 1
        clock.deals += int(deals)
        clock.decisions += int(decisions)
        if clock.simulated_decisions is not None:
            clock.simulated_decisions += int(simulated)
        clock.seconds += wall
        clock.cpu_seconds += cpu
        self.stopped_by = int(figures[:, -1].max())
        return statistics

    def save_all(self) -> None:
        """Save, and write the final weights if the budget is spent.

        After an error in an update it writes nothing, so the last save stays as it was.
        """
        if self._all_saved or self._mid_update:
            return
        # Windows cannot replace the resume state while another program has it open. That must not
        # stop a finished run from writing its final weights.
        with self.folder.warn_if_file_in_use() if self.finished else contextlib.nullcontext():
            self._save()
        if self.monitor:
            if self.finished:
                self.folder.keep_earlier_final(self.clock.deals)
                save_critic(self.folder.critic_file, self.learner.critic, self.monitor.made())
                self.monitor.save(self.folder.checkpoint("final"))
            with self.folder.warn_if_file_in_use():
                self.monitor.log.plot()
        self._all_saved = True

    def _save(self) -> None:
        network = self.learner.network
        if name := first_not_finite(network, network.state_dict()):
            raise diverged(f"{type(network).__name__}'s {name!r} is not finite")
        started, tensors = time.perf_counter(), self.learner.save()
        if self.monitor:
            header = StateHeader(
                config=self.config.to_dict(),
                architecture=Architecture.of(network),
                workers=self.hardware.workers,
                given_opponent=self._given.opponent is not None,
                loss=self._given.loss.full_name() if self._given.loss else None,
                names=self._names,
                clock=self.clock,
            )
            self.folder.write_state(SavedState(header, tensors))
            with self.folder.warn_if_file_in_use():
                self.monitor.save(self.folder.checkpoint("latest"))
            self.monitor.add_time("saving", time.perf_counter() - started)


def _now() -> NDArray[np.float64]:
    """Wall time and CPU time."""
    return np.array([time.perf_counter(), time.process_time()])
