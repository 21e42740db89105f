"""A training run from start to end: `train` and `resume`."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ten_chinese_env.agents import Agent
from ten_chinese_env.files import StrPath
from ten_chinese_env.seeds import Stream, stream_key
from training.agents.loading import checkpoint_path, load_agent, network_class
from training.networks.checkpoints import Architecture, load_network
from training.networks.critic import save_critic
from training.networks.rank_net import RankNet
from training.trainer.config import PAST, TrainConfig
from training.trainer.folder import Clock, RunFolder, SavedState, StateHeader
from training.trainer.hardware import Hardware, open_hardware, worker_rank
from training.trainer.learner import Learner
from training.trainer.monitor import Monitor, Progress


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
    config = _with_files_resolved(config)
    assert config.out is not None
    folder = RunFolder(config.out)
    if worker_rank() == 0:
        folder.require_unused()
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(open_hardware(config))
        module = _new_network(config, network)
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
    config = _with_files_resolved(TrainConfig.load(folder.config_file, **{"out": run} | settings))
    if Path(str(config.out)).resolve() != folder.path.resolve():
        raise ValueError(f"cannot change out: a resumed run stays in {folder.path}")
    _refuse_changes(stored.to_dict(), config.to_dict())
    with contextlib.ExitStack() as stack:
        hardware = stack.enter_context(open_hardware(config))
        state = None
        if hardware.rank == 0:
            stack.enter_context(folder.locked())
            state = folder.read_state()
        state = hardware.from_leader(state)
        module = _new_network(config, network)
        if state:
            _refuse_changes(TrainConfig(**state.header.config).to_dict(), config.to_dict())
            _refuse_other_company(state.header, module, hardware, opponent)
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
        self.learner = Learner(config, hardware, module, opponent, network)
        if state:
            try:
                self.learner.load(state.tensors)
            except (KeyError, RuntimeError, ValueError) as error:
                raise ValueError(f"{folder.state_file} is damaged: {error}") from error
        self.monitor = None
        if hardware.rank == 0:
            self.monitor = Monitor(config, folder, module, self.clock, opponent, progress)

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


def _with_files_resolved(config: TrainConfig) -> TrainConfig:
    """Name the folder, and make paths absolute so that the run resumes from anywhere."""
    changes: dict[str, Any] = {"out": config.out or Path("runs", time.strftime("%Y%m%d-%H%M%S"))}
    changes["opponents"] = tuple(
        name if name == PAST else _resolved(name) for name in config.opponents
    )
    if config.init is not None:
        changes["init"] = Path(_resolved(str(config.init)))
    return config.model_copy(update=changes)


def _resolved(name: str) -> str:
    path = checkpoint_path(name)
    return os.path.abspath(path) if path and os.path.exists(name) and name != "pretrained" else name


def _new_network(config: TrainConfig, network: Any) -> nn.Module:
    """The network to train. It also loads the opponents once, to refuse a bad name early."""
    for name in set(config.opponents) - {PAST}:
        load_agent(name, config.players[0], network=network)
    torch.manual_seed(stream_key(config.seed, Stream.TRAINING))
    build = (lambda: network) if isinstance(network, nn.Module) else network_class(network)
    if config.init is not None:
        path = checkpoint_path(str(config.init), config.players[0])
        if path is None:
            raise FileNotFoundError(f"there is no checkpoint at {config.init} to start from")
        return load_network(path, build)
    module = build() if build else RankNet(config.width, config.blocks)
    if not isinstance(module, nn.Module) or not any(
        each.requires_grad for each in module.parameters()
    ):
        raise ValueError(f"network must be a torch.nn.Module with weights, not {module!r:.60}")
    return module


def _refuse_changes(old: dict[str, Any], new: dict[str, Any]) -> None:
    for name in sorted(old.keys() | new.keys()):
        was, now = old.get(name), new.get(name)
        if was != now and not (name in ("deals", "seconds") and was and now and now > was):
            raise ValueError(
                f"cannot change {name} from {was} to {now}: "
                "a resumed run may only be given a larger budget of the same kind"
            )


def _refuse_other_company(
    header: StateHeader, module: nn.Module, hardware: Hardware, opponent: Agent | None
) -> None:
    if header.workers != hardware.workers:
        raise ValueError(f"cannot change the workers from {header.workers} to {hardware.workers}")
    if (header.architecture.name == "RankNet") != (type(module) is RankNet):
        raise ValueError(
            f"the run trains a {header.architecture.name}; "
            "--network, or network= in Python, must be what it was at the start"
        )
    if header.given_opponent != (opponent is not None):
        raise ValueError("opponent= must be what it was at the start of the run")


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, for the loop to act on between updates."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, lambda number, frame: received.append(number))
                stack.callback(signal.signal, number, previous)
        yield received
