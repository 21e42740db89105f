"""A training run from start to end: `train` and `resume`."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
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
from training.trainer.monitor import Monitor, Progress
from training.trainer.ppo.learner import Learner
from training.trainer.preparation import (
    check_opponents,
    new_critic,
    new_network,
    refuse_changes,
    refuse_other_company,
    saved_network,
    with_files_resolved,
)

_PATIENCE = 2.0  # seconds in which a second Ctrl-C is taken for an echo of the first


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, which was saved first."""

    def __init__(self, folder: Path, number: int) -> None:
        super().__init__(f"stopped and saved; go on with: chinese-ten train --resume {folder}")
        self.number = number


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
        opponent: an agent object to play against, beside any that the config names.
        progress: called with each entry of the log.
    """
    config = config or TrainConfig()
    if not isinstance(config, TrainConfig):
        raise ValueError(f"train takes a TrainConfig, not {config!r:.40}")
    config = with_files_resolved(config)
    assert config.out is not None
    folder = RunFolder(config.out)
    if worker_rank() == 0:
        folder.require_unused()
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(open_hardware(config))
        check_opponents(config, network, opponent)
        module = new_network(config, network)
        if hardware.rank == 0:
            stack.enter_context(folder.locked())
            folder.require_unused()
            folder.write_config(config)
        return _Run(config, folder, hardware, module, network, opponent, None, progress).finish()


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
    folder = RunFolder(Path(run))
    stored = folder.read_config()
    config = with_files_resolved(TrainConfig.load(folder.config_file, **{"out": run} | settings))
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
            refuse_other_company(state.header, hardware, opponent)
            module = saved_network(config, network, state, folder.state_file)
        else:
            module = new_network(config, network)
        running = _Run(config, folder, hardware, module, network, opponent, state, progress)
        if hardware.rank == 0:
            folder.write_config(config)
        return running.finish()


class _Run:
    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        hardware: Hardware,
        module: nn.Module,
        network: Any,
        opponent: Agent | None,
        state: SavedState | None,
        progress: Progress | None,
    ) -> None:
        self.config, self.folder, self.hardware = config, folder, hardware
        self.given_opponent = opponent is not None
        self.clock = state.header.clock if state else Clock()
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
            self.monitor = Monitor(config, folder, module, self.clock, opponent, network, progress)
        if state is None and (network is not None or opponent is not None):
            self._save()  # config.toml knows of neither, so a resume from it alone could omit them

    def finish(self) -> Path:
        with _deferred_signals() as signals:
            stopped_by = self._iterate(signals)
            self._save()
            if self.monitor:
                if self.clock.progress(self.config) == 1:
                    save_critic(self.folder.critic_file, self.learner.critic, self.monitor.made())
                    self.monitor.save(self.folder.checkpoint("final"))
                self.monitor.log.plot()
        if self.clock.progress(self.config) < 1:
            raise Interrupted(self.folder.path, stopped_by)
        return self.folder.checkpoint("final")

    def _iterate(self, signals: list[int]) -> int:
        """Train to the end of the budget and return 0, or return the signal that came first."""
        clock, leader = self.clock, self.hardware.rank == 0
        saved_at, ticked = clock.seconds, None
        while clock.progress(self.config) < 1:
            deals, decisions, statistics = self.learner.iterate(
                clock.iteration, clock.progress(self.config)
            )
            now = time.perf_counter(), time.process_time()
            # The first iteration compiles or loads kernels, so it is not on the clock.
            before, ticked = ticked or now, now
            wall, cpu = now[0] - before[0], now[1] - before[1]
            # All workers decide from the same sums, so they save and stop together.
            mine = [deals, decisions, wall * leader, cpu, bool(signals), max(signals, default=0)]
            totals = self.hardware.sum_(torch.tensor(mine, dtype=torch.float64)).tolist()
            clock.iteration += 1
            clock.deals += int(totals[0])
            clock.decisions += int(totals[1])
            clock.seconds += totals[2]
            clock.cpu_seconds += totals[3]
            if self.monitor:
                self.monitor.record(statistics)
            if totals[4]:
                return int(totals[5] / totals[4])
            if clock.seconds - saved_at >= self.config.save_every:
                self._save()
                saved_at = clock.seconds
        return 0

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
            self.monitor.save(self.folder.checkpoint("latest"))
            self.monitor.add_time("saving", time.perf_counter() - started)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, for the loop to act on between updates.

    A second Ctrl-C stops at once, without saving, in case an update does not end.
    """
    received: list[int] = []
    first = math.inf

    def receive(number: int, frame: Any) -> None:
        nonlocal first
        if number == signal.SIGINT and time.monotonic() - first >= _PATIENCE:
            raise KeyboardInterrupt
        first = min(first, time.monotonic())
        received.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, receive)
                stack.callback(signal.signal, number, previous)
        yield received
