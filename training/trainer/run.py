"""A training run from start to end: `train` and `resume`."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.support.files import StrPath
from training.networks.checkpoints import Architecture
from training.networks.critic import save_critic
from training.trainer.config import TrainConfig
from training.trainer.folder import Clock, RunFolder, SavedState, StateHeader
from training.trainer.hardware import Hardware, open_hardware, worker_rank
from training.trainer.log import Entry
from training.trainer.memory import require_memory
from training.trainer.monitor import Monitor
from training.trainer.ppo.learner import Learner
from training.trainer.preparation import (
    check_opponents,
    new_critic,
    new_network,
    refuse_changes,
    refuse_other_setup,
    saved_network,
    with_files_resolved,
)
from training.trainer.stopping import (
    Interrupted,
    deferred_signals,
    is_closed_output,
    signals_for_closed_output,
)

Progress = Callable[[Entry], None]


def train(
    config: TrainConfig | None = None,
    *,
    network: Any = None,
    opponent: Agent | None = None,
    progress: Progress | None = None,
) -> Path:
    """Train a policy, and return the path of its `final.safetensors`.

    Args:
        network: a network of your own: a module, or its class or `module:Class` to call without
            arguments. It maps observations [B, D] to logits [B, 52], alone or first in a tuple.
            A module is trained in place, and is left on the run's device, in training mode.
        opponent: an agent object to play against, beside any that the config names.
        progress: called with each entry of the log.
    """
    with start_run(config or TrainConfig(), network, opponent) as run:
        return _run_to_end(run, progress)


def resume(
    run: StrPath,
    *,
    network: Any = None,
    opponent: Agent | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Path:
    """Go on with the run in a folder, as if it had never stopped.

    Of the `settings`, only a larger `deals` or `seconds` may differ from the run's own. A run's
    own `network` and `opponent` are not stored, so give them again.
    """
    with reopen_run(run, network, opponent, settings) as reopened:
        return _run_to_end(reopened, progress)


def _run_to_end(run: "Run", progress: Progress | None) -> Path:
    with deferred_signals() as signals:
        for entry in run.entries(signals):
            try:
                if progress:
                    progress(entry)
            except OSError as error:
                if not is_closed_output(error):
                    raise
                signals += signals_for_closed_output(error)
                progress = None
        run.close()
    if not run.finished:
        raise Interrupted(run.folder.path, run.stopped_by)
    return run.folder.checkpoint("final")


@contextlib.contextmanager
def start_run(config: TrainConfig, network: Any, opponent: Agent | None) -> Iterator["Run"]:
    """A new run. All that can be checked is checked before its folder is touched."""
    if not isinstance(config, TrainConfig):
        raise ValueError(f"train takes a TrainConfig, not {config!r:.40}")
    config = with_files_resolved(config)
    assert config.out is not None
    folder = RunFolder(config.out)
    if worker_rank() == 0:
        folder.require_unused(advise_resume=True)
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(open_hardware(config))
        check_opponents(config, network, opponent)
        module = new_network(config, network)
        require_memory(config, hardware, module)
        if hardware.rank == 0:
            stack.enter_context(folder.locked())
            folder.start_run(config)
        yield Run(config, folder, hardware, module, network, opponent, None)


@contextlib.contextmanager
def reopen_run(
    path: StrPath, network: Any, opponent: Agent | None, settings: dict[str, Any]
) -> Iterator["Run"]:
    """The run in a folder, as of its last save."""
    folder = RunFolder(Path(path))
    stored = folder.read_config()
    config = with_files_resolved(TrainConfig.load(folder.config_file, **{"out": path} | settings))
    if Path(str(config.out)).resolve() != folder.path.resolve():
        raise ValueError(f"cannot change out: a resumed run stays in {folder.path}")
    refuse_changes(stored.to_dict(), config.to_dict())
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(open_hardware(config))
        state = None
        if hardware.rank == 0:
            stack.enter_context(folder.locked())
            state = folder.read_state()
        state = hardware.from_leader(state)
        check_opponents(config, network, opponent)
        if state:
            refuse_changes(TrainConfig(**state.header.config).to_dict(), config.to_dict())
            refuse_other_setup(state.header, hardware, opponent)
            module = saved_network(config, network, state, folder.state_file)
        else:
            module = new_network(config, network)
        require_memory(config, hardware, module)
        run = Run(config, folder, hardware, module, network, opponent, state)
        if hardware.rank == 0:
            folder.write_config(config)
        yield run


class Run:
    """One worker's part in a run: go through its `entries`, and then `close` it.

    Only the leader has a monitor, and only it writes files.
    """

    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        hardware: Hardware,
        module: nn.Module,
        network: Any,
        opponent: Agent | None,
        state: SavedState | None,
    ) -> None:
        self.config, self.folder, self.hardware = config, folder, hardware
        self.given_opponent = opponent is not None
        self.clock = state.header.clock if state else Clock()
        self.stopped_by = 0  # the signal, if one came
        self.learner = Learner(
            config, hardware, module, new_critic(config, state), opponent, network
        )
        if state:
            try:
                self.learner.load(state.tensors)
            except (KeyError, RuntimeError, ValueError) as error:
                raise ValueError(f"{folder.state_file} is damaged: {error}") from error
        self.monitor = None
        if hardware.rank == 0:
            trained = self.learner.network
            self.monitor = Monitor(config, folder, trained, self.clock, opponent, network)
        if state is None and (network is not None or opponent is not None):
            self._save()  # config.toml knows of neither, so a resume from it alone could omit them

    @property
    def finished(self) -> bool:
        return self.clock.progress(self.config) == 1

    def entries(self, signals: list[int]) -> Iterator[Entry]:
        """Train until the budget is spent, or until any worker's `signals` is not empty.

        The leader yields each entry of the log, between two updates.
        """
        clock, leader = self.clock, self.hardware.rank == 0
        saved_at, ticked = clock.seconds, None
        while not (self.finished or self.stopped_by):
            deals, decisions, statistics = self.learner.iterate(
                clock.iteration, clock.progress(self.config)
            )
            if leader and ticked is None:
                self.folder.mark_started()
            now = time.perf_counter(), time.process_time()
            # The first iteration compiles or loads kernels, so it is not on the clock.
            before, ticked = ticked or now, now
            wall, cpu = now[0] - before[0], now[1] - before[1]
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
            if self.monitor and (entry := self.monitor.record(statistics)):
                yield entry
            if not self.stopped_by and clock.seconds - saved_at >= self.config.save_every:
                with self.folder.tolerating_readers():
                    self._save()
                saved_at = clock.seconds

    def close(self) -> None:
        """Save, and write the final weights if the budget is spent."""
        # A finished run's result is `final`, which a refused resume state must not hold up.
        with self.folder.tolerating_readers() if self.finished else contextlib.nullcontext():
            self._save()
        if self.monitor:
            if self.finished:
                save_critic(self.folder.critic_file, self.learner.critic, self.monitor.made())
                self.monitor.save(self.folder.checkpoint("final"))
            with self.folder.tolerating_readers():
                self.monitor.log.plot()

    def _save(self) -> None:
        started, tensors = time.perf_counter(), self.learner.save()
        if self.monitor:
            header = StateHeader(
                config=self.config.to_dict(),
                architecture=Architecture.of(self.learner.network),
                workers=self.hardware.workers,
                given_opponent=self.given_opponent,
                clock=self.clock,
            )
            self.folder.write_state(SavedState(header, tensors))
            with self.folder.tolerating_readers():
                self.monitor.save(self.folder.checkpoint("latest"))
            self.monitor.add_time("saving", time.perf_counter() - started)
