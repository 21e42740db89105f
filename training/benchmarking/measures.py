"""Measuring one agent by the protocol. A tournament's `Referee` keeps the results."""

import math
from pathlib import Path
from typing import Any

from ten_chinese_env.table import Table
from training.audits.exploit import exploit
from training.benchmarking.protocol import GAMES, MEASURING_SEEDS, OPPONENT
from training.benchmarking.results import Figure
from training.evaluation.entrants import Entrant, load_entrants
from training.evaluation.evaluate import choose_estimator
from training.evaluation.exploitability import WholeGame
from training.evaluation.pairings import KeptResult, Progress, Referee


class LocallyAudited(KeptResult):
    margin: float
    margin_ci95: float | None  # None if it is withheld


class Meter:
    """Measures the agents of one run, on openings and deals that go by the run's number.

    So every method's first run meets the same cards, and its second run other ones.
    """

    def __init__(self, game: str, number: int, folder: Path, progress: Progress) -> None:
        self._table = Table(2, GAMES[game].rules, capture=GAMES[game].capture)
        self._seed, self._folder, self._progress = MEASURING_SEEDS + number, folder, progress

    def measure(self, name: str, entrant: Entrant, size: int) -> Figure:
        referee = Referee(self._table, self._folder, 1, self._progress)
        measures = {
            "exploitability": self._exploitability,
            "margin": self._margin,
            "local_audit": self._local_audit,
        }
        mean, ci95 = measures[name](referee, entrant, size)
        return Figure(mean=mean, ci95=_unless_withheld(ci95))

    def _exploitability(self, referee: Referee, entrant: Entrant, openings: int) -> Any:
        game = WholeGame(self._table, "merged", openings=openings, seed=self._seed)
        margin, ci95, *_ = referee.audit(entrant, game).figures()
        return -margin, ci95

    def _margin(self, referee: Referee, entrant: Entrant, deals: int) -> Any:
        (opponent,) = load_entrants([OPPONENT], 2, 0, None, None)
        estimator = choose_estimator("corrected", self._table)
        return referee.play(entrant, opponent, deals, self._seed, *estimator).figures()[:2]

    def _local_audit(self, referee: Referee, entrant: Entrant, deals: int) -> Any:
        if getattr(entrant.agent, "too_slow_for_rollouts", False):
            raise ValueError("the agent is too slow for the local audit's rollouts")

        def compute(key: dict[str, Any]) -> LocallyAudited:
            found = exploit(
                entrant.agent,
                audit="local",
                deals=deals,
                seed=self._seed,
                rules=self._table.rules,
                capture=self._table.capture,
                progress=lambda result, _: self._progress(result.progress, 1),
            ).local
            assert found
            ci95 = _unless_withheld(found.margin_ci95)
            return LocallyAudited(key=key, margin=found.margin, margin_ci95=ci95)

        key = {"agent": entrant.identity, "against": "local", "deals": deals, "seed": self._seed}
        kept = referee.cached(LocallyAudited, key, compute)
        return kept.margin, kept.margin_ci95


def _unless_withheld(ci95: float | None) -> float | None:
    return None if ci95 is None or math.isnan(ci95) else ci95
