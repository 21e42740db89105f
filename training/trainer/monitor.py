"""Watching a run: averaging its statistics, evaluating it, and keeping its checkpoints."""

import collections
import copy
import itertools
import math
import time
from pathlib import Path
from typing import Any

from torch import nn

from ten_chinese_env.agents.player import Player
from ten_chinese_env.rules import Rules
from ten_chinese_env.support.seeds import Stream
from ten_chinese_env.table import Table
from training.agents.network_agent import NetworkAgent
from training.evaluation.evaluate import choose_estimator, evaluate
from training.evaluation.exploitability import WholeGame
from training.networks.built_in import is_reader
from training.networks.checkpoints import Made, load_weights, versions, write_checkpoint
from training.networks.tensor_files import read_tensors
from training.trainer.config import OWN_PAST, TrainConfig
from training.trainer.folder import Clock, RunFolder
from training.trainer.log import Entry, RunLog, without_nan
from training.trainer.names import file_name
from training.trainer.preparation import Given

# By default evaluations grow apart, and longer, so that they take a fixed share of a run.
_MIN_EVALUATION_GAP = 5_000  # deals
_EVALUATION_SHARE = 1 / 10  # games played for each deal trained on
_MAX_EVALUATION_GAMES = 40_000
_MIN_LOG_GAP = 0.5  # seconds
# By default, exploitability is exact for a game of at most _MAX_AUDITED_STATES information states.
# A larger game gets an estimate from a sample of its openings, if none is over _MAX_IN_OPENING.
# Cards that play alike, such as two black nines, are merged for both.
_MAX_AUDITED_STATES, _OPENINGS, _MAX_IN_OPENING = 3e6, 8, 1e6
# Between two measurements the run trains one deal for every so many states that they walk. Exact
# ones then take a few per cent of its time. Estimates get more, or they would make no curve.
_STATES_PER_DEAL, _SAMPLED_STATES_PER_DEAL = 3, 12
_READER_COST = 6  # a reader samples, so it reaches every state, and is slower to ask


class Monitor:
    """The leader's bookkeeping. Nothing here changes what is learned."""

    def __init__(
        self,
        config: TrainConfig,
        folder: RunFolder,
        log: RunLog,
        module: nn.Module,
        clock: Clock,
        given: Given,
        names: dict[str, Any],
        games: dict[Table, WholeGame],
    ) -> None:
        """`names` replace or add to the settings that checkpoints hold. `games` are audited."""
        self._config, self._folder, self._module, self._clock = config, folder, module, clock
        self._network, self._names = given.network, names
        fixed = [name for name in config.opponents if name not in OWN_PAST]
        named = fixed[0] if len(config.opponents) == len(fixed) == 1 else "greedy"
        self._eval_opponent = config.eval_opponent or (
            named if given.opponent is None else given.opponent
        )
        self._rival_name = (
            file_name(self._eval_opponent)
            if isinstance(self._eval_opponent, str)
            else "the opponent"
        )
        self._estimators = {table: choose_estimator(None, table)[0] for table in config.tables()}
        self._versions, self._sample = versions(), is_reader(module)
        self._snapshots_due = int(clock.progress(config) * config.snapshots)
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._logged = clock.model_copy()
        self._best: dict[int, float] = {}  # the score of best.safetensors, by an evaluation's games
        self.log = log
        folder.drop_snapshots_after(clock.deals)
        self._whole_games = games
        self._audit_gap = (_READER_COST if self._sample else 1) * sum(  # in deals
            game.size / (_SAMPLED_STATES_PER_DEAL if game.openings else _STATES_PER_DEAL)
            for game in games.values()
        )
        # The first evaluation has an audit, unless a slow one could use up a budget in seconds.
        is_slow = config.seconds and any(game.openings for game in games.values())
        self._audited_at = clock.deals if is_slow else -math.inf
        # These trials compile the kernels, and find a broken network, before the clock starts.
        self._evaluate(games=0)
        if games:
            self._audit(WholeGame(Table(2, "tiny", capture=config.capture), "merged"))

    def record(self, statistics: dict[str, float]) -> Entry | None:
        """Take in an iteration, and return the log's new entry if one was due.

        Statistics whose names start with `time/` are summed, and the rest averaged.
        """
        config, clock, started = self._config, self._clock, time.perf_counter()
        for name, value in statistics.items():
            self._sums[name] += value
        progress, evaluation, entry = clock.progress(config), None, None
        gap = config.eval_every or _evaluation_gap(clock.deals)
        if clock.deals - clock.evaluated_at >= gap or progress == 1:
            games = config.eval_deals or _evaluation_games(clock.deals)
            evaluation = self._evaluate(games)
            clock.evaluated_at = clock.deals
            self._keep_if_best(self._score(evaluation), games)
            is_due = config.eval_openings or clock.deals - self._audited_at >= self._audit_gap
            if is_due or progress == 1:
                for table, game in self._whole_games.items():
                    evaluation[self._label(table)] |= self._audit(game)
                self._audited_at = clock.deals
            self.add_time("evaluation", time.perf_counter() - started)
            started = time.perf_counter()
        if (due := int(progress * config.snapshots)) > self._snapshots_due:
            self._snapshots_due = due
            self.save(self._folder.snapshot(clock.deals))
        log_gap = max(_MIN_LOG_GAP, clock.seconds / 200)
        if evaluation or clock.seconds - self._logged.seconds >= log_gap:
            entry = self._next_entry(evaluation)
            self.log.write(entry)
        self.add_time("logging", time.perf_counter() - started)
        return entry

    def add_time(self, phase: str, seconds: float) -> None:
        self._sums[f"time/{phase}"] += seconds

    def made(self) -> Made:
        return Made(
            config=self._config.to_dict() | self._names,
            deals=self._clock.deals,
            decisions=self._clock.simulated_decisions,
            seconds=self._clock.seconds,
            cpu_seconds=self._clock.cpu_seconds,
            versions=self._versions,
        )

    def save(self, path: Path) -> None:
        rules = [Rules.load(each) for each in self._config.rules]
        write_checkpoint(path, self._module, rules, self.made(), self._sample)

    def _agent(self) -> NetworkAgent:
        """The network as an agent that plays as the run's checkpoints will."""
        return NetworkAgent(self._module, sample=self._sample, capture=self._config.capture)

    def _evaluate(self, games: int) -> dict[str, Entry]:
        """Play `games` over all tables, or `eval_deals` at each. With 0 it is a short trial."""
        tables, results = self._config.tables(), {}
        fixed_deals = self._config.eval_deals if games else None
        for table in tables:
            result = evaluate(
                self._agent(),
                self._eval_opponent,
                num_players=table.num_players,
                deals=fixed_deals or max(int(games / len(tables) / table.num_players), 10),
                seed=self._config.seed,
                rules=table.rules,
                capture=table.capture,
                estimator=self._estimators[table],
                network=self._network,
                threads=self._config.threads,
                _stream=Stream.MONITORING,
            )
            results[self._label(table)] = {
                name + suffix: getattr(result, name + suffix)
                for name in ("margin", "win_rate", "par_rate")
                for suffix in ("", "_ci95")
            } | {"games": result.games}
        return results

    def _audit(self, game: WholeGame) -> Entry:
        player = Player("the network", self._agent()).seeded(self._config.seed)
        found = game.audit(player, threads=self._config.threads)
        names = ("exploitability", "exploitability_ci95", "like_cards", "openings")
        return {name: getattr(found, name) for name in names}

    def _label(self, table: Table) -> str:
        rules = "" if table.rules == Rules() else f", {table.rules}"
        return f"against {self._rival_name}, {table.num_players} players{rules}"

    def _score(self, evaluation: dict[str, Entry]) -> float:
        """What the run maximises, averaged over its tables."""
        name = "margin" if self._config.reward == "margin" else f"{self._config.reward}_rate"
        return float(sum(result[name] for result in evaluation.values()) / len(evaluation))

    def _keep_if_best(self, score: float, games: int) -> None:
        """Compare on the same deals: when evaluations grow, the best so far is evaluated again."""
        if games not in self._best:
            self._best = {games: self._score_of_saved_best(games)}
        if score >= self._best[games]:
            with self._folder.warn_if_file_in_use():
                self.save(self._folder.checkpoint("best"))
                self._best[games] = score

    def _score_of_saved_best(self, games: int) -> float:
        path, current = self._folder.checkpoint("best"), copy.deepcopy(self._module.state_dict())
        try:
            load_weights(path, self._module, read_tensors(path))
        except (OSError, ValueError):  # there is none yet, or none worth keeping
            return -math.inf
        try:
            return self._score(self._evaluate(games))
        finally:
            self._module.load_state_dict(current)

    def _next_entry(self, evaluation: dict[str, Entry] | None) -> Entry:
        clock, before = self._clock, self._logged
        seconds, decisions = clock.seconds - before.seconds, clock.decisions - before.decisions
        entry: Entry = {
            "deals": clock.deals,
            "decisions": clock.decisions,
            "simulated_decisions": clock.simulated_decisions,
            "seconds": clock.seconds,
            "progress": clock.progress(self._config),
            "decisions_per_second": decisions / seconds if seconds else None,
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
        return without_nan(entry)


def auditable_games(config: TrainConfig) -> dict[Table, WholeGame]:
    """The games whose exploitability is logged. A run that asks for it must have one."""
    choices: list[dict[str, Any]] = [
        {"max_size": _MAX_AUDITED_STATES},
        {"max_size": _OPENINGS * _MAX_IN_OPENING, "openings": _OPENINGS},
    ]
    if config.eval_openings is not None:
        choices = [{"openings": config.eval_openings}] if config.eval_openings else []
    found, refusal = {}, None
    for table, choice in itertools.product(config.tables(), choices):
        try:
            if table not in found:
                found[table] = WholeGame(
                    table, "merged", seed=config.seed, suggest_openings=False, **choice
                )
        except ValueError as error:  # too large, not two players, or under such a rule
            refusal = error
    if config.eval_openings and not found:
        raise ValueError(f"eval_openings cannot be used: {refusal}")
    return found


def _evaluation_gap(deals: int) -> int:
    return max(_MIN_EVALUATION_GAP, deals // 8)


def _evaluation_games(deals: int) -> int:
    """The size of an evaluation after so many deals of training.

    The size follows the planned gap between evaluations, and not the actual one. So the final
    evaluation is full-sized even if it comes soon after another. The size grows only by doubling,
    so that most evaluations play the same deals as the one before, and can be compared with it.
    """
    doublings = (_evaluation_gap(deals) // _MIN_EVALUATION_GAP).bit_length() - 1
    gap = min(_MIN_EVALUATION_GAP << doublings, deals)
    return min(int(gap * _EVALUATION_SHARE), _MAX_EVALUATION_GAMES)
