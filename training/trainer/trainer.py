"""The ways to train: `Trainer`, a loop that the caller drives, and `train` and `resume` over it."""

import contextlib
import copy
import weakref
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, Self

from torch import nn

from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.support.files import StrPath
from training.agents.network_agent import NetworkAgent
from training.evaluation.display import progress_callback
from training.networks.built_in import is_reader
from training.trainer.config import TrainConfig
from training.trainer.log import Entry
from training.trainer.ppo.losses import Loss
from training.trainer.preparation import Given, resumed_config, user_loss, with_files_resolved
from training.trainer.run import Run
from training.trainer.stopping import (
    Interrupted,
    deferred_signals,
    is_closed_output,
    signals_for_closed_output,
)

Progress = Callable[[Entry], None]


class Trainer:
    """A run as a loop over the entries of its log. Leaving the loop saves the run.

    For example::

        with training.Trainer(config, network=Net, loss=my_loss) as trainer:
            for entry in trainer:
                if entry["deals"] > 10_000:
                    break

    `Trainer.resume` and `resume` go on from there, as if it had never stopped. The time spent in
    the loop's body is not on the run's clock. The arguments are those of `train`.
    """

    def __init__(
        self,
        config: TrainConfig | None = None,
        *,
        network: Any = None,
        loss: Loss | str | None = None,
        opponent: Agent | None = None,
    ) -> None:
        self._given = Given(network, user_loss(loss), opponent)
        self._config = config or TrainConfig()
        self._resumed: tuple[StrPath, dict[str, Any]] | None = None  # a folder, and its changes
        self._run: Run | None = None
        self._stack: contextlib.ExitStack | None = None  # while the run is open
        self._loops: weakref.WeakSet[Generator[Entry, None, None]] = weakref.WeakSet()
        self._signals: list[int] = []

    @classmethod
    def resume(
        cls,
        run: StrPath,
        *,
        network: Any = None,
        loss: Loss | str | None = None,
        opponent: Agent | None = None,
        **settings: Any,
    ) -> Self:
        """A trainer that goes on with the run in a folder. The arguments are those of `resume`."""
        trainer = cls(network=network, loss=loss, opponent=opponent)
        trainer._resumed = run, settings
        return trainer

    @property
    def network(self) -> nn.Module:
        """The module that is being trained."""
        return self._started().learner.network

    @property
    def folder(self) -> Path:
        """The folder that holds the run's files."""
        return self._started().folder.path

    def agent(self, *, sample: bool | None = None, seed: int | None = None) -> NetworkAgent:
        """A player with a copy of the present weights. By default only a reader samples."""
        sample = is_reader(self.network) if sample is None else sample
        config, module = self._started().config, copy.deepcopy(self.network).eval()
        agent = NetworkAgent(module, sample=sample, seed=seed, capture=config.capture)
        agent._values_are_points = config.reward == "margin"
        return agent

    def __enter__(self) -> Self:
        if self._run:
            raise RuntimeError(f"a Trainer opens once; go on with Trainer.resume('{self.folder}')")
        resumed = self._resumed
        config = resumed_config(*resumed) if resumed else with_files_resolved(self._config)
        with contextlib.ExitStack() as stack:
            self._run = Run(config, self._given, stack, new=not resumed)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        run, stack, self._stack = self._started(), self._stack, None
        with stack or contextlib.nullcontext():
            self._close_loops()
            # Workers save together, and the others may not have met this error.
            if error_type is None or run.hardware.workers == 1:
                with deferred_signals(self._signals):
                    run.save_all()

    def __iter__(self) -> Generator[Entry, None, None]:
        self._close_loops()
        loop = self._loop()
        if self._stack:
            self._loops.add(loop)
        return loop

    def __next__(self) -> Entry:
        with deferred_signals(self._signals):
            entry = self._advance()
        if entry is None:
            raise StopIteration
        return entry

    def _loop(self) -> Generator[Entry, None, None]:
        with contextlib.nullcontext() if self._stack else self, deferred_signals(self._signals):
            try:
                while entry := self._advance():
                    yield entry
            except GeneratorExit:  # a `break`, or an error in the loop's body
                if self._started().hardware.workers == 1:
                    with contextlib.suppress(Exception):  # `__exit__` tries again, and can raise
                        self._started().save_all()

    def _advance(self) -> Entry | None:
        """The next entry, or None once the budget is spent and the run is saved."""
        run = self._started()
        if not self._stack:
            raise RuntimeError(f"the run is closed; go on with Trainer.resume('{self.folder}')")
        if entry := run.next_entry(self._signals):
            return entry
        run.save_all()
        if not run.finished:
            raise Interrupted(run.folder.path, run.stopped_by)
        return None

    def _close_loops(self) -> None:
        """A loop that the caller still holds would otherwise keep its signal handlers."""
        for loop in list(self._loops):
            loop.close()

    def _started(self) -> Run:
        if self._run is None:
            raise RuntimeError("the run has not begun: use `with Trainer(...) as trainer:`")
        return self._run

    def _run_to_end(self, progress: Progress | bool | None) -> Path:
        with progress_callback(progress, _describe_progress) as report, self:
            run = self._started()
            for entry in self:
                try:
                    if report and run.hardware.rank == 0:
                        report(entry)
                except OSError as error:
                    if not is_closed_output(error):
                        raise
                    self._signals += signals_for_closed_output(error)
                    report = None
        return run.folder.checkpoint("final")


def train(
    config: TrainConfig | None = None,
    *,
    network: Any = None,
    loss: Loss | str | None = None,
    opponent: Agent | None = None,
    progress: Progress | bool | None = None,
) -> Path:
    """Train a policy, and return the path of its `final.safetensors`.

    Args:
        network: a network of your own: a module, or its class or `module:Class` to call without
            arguments. It maps observations [B, D] to logits [B, 52], alone or first in a tuple.
            With `wants_history = True` it is given the histories too.
            A module is trained in place, and is left on the run's device, in training mode.
        loss: a function of the logits and a batch in place of `ppo_loss`, or its `module:function`.
        opponent: an agent object to play against, beside any that the config names.
        progress: called with each entry of the log. True shows the progress in one line.
    """
    return Trainer(config, network=network, loss=loss, opponent=opponent)._run_to_end(progress)


def resume(
    run: StrPath,
    *,
    network: Any = None,
    loss: Loss | str | None = None,
    opponent: Agent | None = None,
    progress: Progress | bool | None = None,
    **settings: Any,
) -> Path:
    """Go on with the run in a folder, as if it had never stopped.

    Of the `settings`, only `device`, `precision`, `threads` and a larger budget may
    differ from the run's own. Its `network`, `loss` and `opponent` are code, which is not stored,
    so give the same ones again.
    """
    trainer = Trainer.resume(run, network=network, loss=loss, opponent=opponent, **settings)
    return trainer._run_to_end(progress)


def _describe_progress(entry: Entry) -> str:
    return f"{entry['progress']:.0%}: {entry['deals']:,} deals in {entry['seconds']:.0f} s"
