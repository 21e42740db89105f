"""Watching a run: averaging its statistics, evaluating it, and keeping its checkpoints."""

import collections
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from ten_chinese_env.rules import Rules
from ten_chinese_env.support.seeds import Stream
from training.agents.network_agent import NetworkAgent
from training.evaluation.evaluate import evaluate
from training.networks.checkpoints import Made, save_checkpoint
from training.trainer.config import PAST, TrainConfig
from training.trainer.folder import Clock, RunFolder, versions
from training.trainer.log import Entry, RunLog

# Evaluations grow apart, and longer, as a run goes on, so that they take a fixed share of it.
_MIN_EVALUATION_GAP = 5_000  # deals
_EVALUATION_SHARE = 1 / 10  # games played for each deal trained on
_MAX_EVALUATION_GAMES = 40_000
_MIN_LOG_GAP = 0.5  # seconds

Progress = Callable[[Entry], None]


class Monitor:
    """The leader's bookkeeping. Nothing here changes what is learned."""

    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        module: nn.Module,
        clock: Clock,
        opponent: Any,
        network: Any,
        progress: Progress | None,
    ) -> None:
        self._config, self._folder, self._module, self._clock = config, folder, module, clock
        self._network, self._progress = network, progress
        fixed = [name for name in config.opponents if name != PAST]
        named = fixed[0] if len(config.opponents) == len(fixed) == 1 else "greedy"
        self._rival = named if opponent is None else opponent
        self._versions = versions()
        self._snapshots_due = int(clock.progress(config) * config.snapshots)
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._logged = clock.model_copy()
        self.log = RunLog(folder.path, clock.deals)
        folder.drop_snapshots_after(clock.deals)
        self._evaluate(games=1)  # compiles, and finds a broken network, before the clock starts

    def record(self, statistics: dict[str, float]) -> None:
        """Take in an iteration. Keys that start with `time/` are seconds, and the rest means."""
        config, clock, started = self._config, self._clock, time.perf_counter()
        for name, value in statistics.items():
            self._sums[name] += value
        progress, gap = clock.progress(config), clock.deals - clock.evaluated_at
        evaluation = None
        if gap >= max(_MIN_EVALUATION_GAP, clock.deals // 8) or progress == 1:
            evaluation = self._evaluate(min(gap * _EVALUATION_SHARE, _MAX_EVALUATION_GAMES))
            clock.evaluated_at = clock.deals
            self._keep_if_best(evaluation)
            self.add_time("evaluation", time.perf_counter() - started)
            started = time.perf_counter()
        if (due := int(progress * config.snapshots)) > self._snapshots_due:
            self._snapshots_due = due
            self.save(self._folder.snapshot(clock.deals))
        if evaluation or clock.seconds - self._logged.seconds >= max(
            _MIN_LOG_GAP, clock.seconds / 200
        ):
            self._write_entry(evaluation)
        self.add_time("logging", time.perf_counter() - started)

    def add_time(self, phase: str, seconds: float) -> None:
        self._sums[f"time/{phase}"] += seconds

    def made(self) -> Made:
        return Made(
            config=self._config.to_dict(),
            deals=self._clock.deals,
            seconds=self._clock.seconds,
            cpu_seconds=self._clock.cpu_seconds,
            versions=self._versions,
        )

    def save(self, path: Path) -> None:
        rules = [Rules.load(each) for each in self._config.rules]
        save_checkpoint(path, self._module, rules, self.made())

    def _evaluate(self, games: float) -> dict[str, Entry]:
        tables, results = self._config.tables(), {}
        rival = self._rival if isinstance(self._rival, str) else "the opponent"
        self._module.eval()
        for table in tables:
            result = evaluate(
                NetworkAgent(self._module),
                self._rival,
                num_players=table.num_players,
                deals=max(int(games / len(tables) / table.num_players), 10),
                seed=self._config.seed,
                rules=table.rules,
                capture=table.capture,
                estimator="duplicate",
                network=self._network,
                _stream=Stream.MONITORING,
            )
            rules = "" if table.rules == Rules() else f", {table.rules}"
            results[f"against {rival}, {table.num_players} players{rules}"] = {
                name + suffix: getattr(result, name + suffix)
                for name in ("margin", "win_rate", "par_rate")
                for suffix in ("", "_ci95")
            }
        self._module.train()
        return results

    def _keep_if_best(self, evaluation: dict[str, Entry]) -> None:
        """Judge by the interval's lower end, so that a short, lucky evaluation does not stand."""
        name = "margin" if self._config.reward == "margin" else f"{self._config.reward}_rate"
        bounds = [result[name] - result[f"{name}_ci95"] for result in evaluation.values()]
        bound = sum(bounds) / len(bounds)
        if self._clock.best is None or bound > self._clock.best:
            self._clock.best = bound
            self.save(self._folder.checkpoint("best"))

    def _write_entry(self, evaluation: dict[str, Entry] | None) -> None:
        clock, before = self._clock, self._logged
        seconds = clock.seconds - before.seconds
        entry: Entry = {
            "deals": clock.deals,
            "decisions": clock.decisions,
            "seconds": clock.seconds,
            "progress": clock.progress(self._config),
            "decisions_per_second": (clock.decisions - before.decisions) / seconds
            if seconds
            else None,
            "time": {},
        }
        for name, total in self._sums.items():
            if name.startswith("time/"):
                entry["time"][name.removeprefix("time/")] = total
            else:
                entry[name] = total / (clock.iteration - before.iteration)
        if evaluation:
            entry["evaluation"] = evaluation
        self._sums.clear()
        self._logged = clock.model_copy()
        self.log.write(entry)
        if self._progress:
            self._progress(entry)
