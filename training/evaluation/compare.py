"""`training.compare`: a sequential test of whether one agent beats another by a given margin.

The test is Robbins's normal mixture. The evidence that a mean lies above a threshold is the
likelihood ratio averaged over a half-normal prior. While the mean does not, the evidence is a
supermartingale, so by Ville's inequality it ever reaches 1 / alpha with a probability of at most
alpha, however often it is looked at. The variance is estimated, so that bound is asymptotic.
"""

import dataclasses
import math
from typing import Any

from scipy.special import log_ndtr

from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike
from training.evaluation import defaults
from training.evaluation.display import Row, progress_callback
from training.evaluation.evaluate import (
    MIN_ROUNDS,
    Measurement,
    Opponents,
    Progress,
    describe_progress,
)
from training.evaluation.results import Evaluation, Tally
from training.evaluation.statistics import Z95, number_between
from training.threads import using_threads

_PRIOR_SAMPLES = 400  # the prior's weight; the test is most powerful at about ten times as many
_WIDENED = (
    "The intervals are {:.1f} times the usual width, so that they hold wherever the test stops."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(Evaluation):
    """An `Evaluation` up to the point at which the test stopped, with its verdict."""

    verdict: str  #: "better", "not better" or "undecided".
    by: float
    alpha: float
    beta: float

    def to_rows(self) -> list[Row]:
        """Return an evaluation's rows. The first, which is for all seats, has the verdict."""
        overall, *seats = super().to_rows()
        return [overall | {"verdict": self.verdict}, *(row | {"verdict": None} for row in seats)]

    def _footnotes(self) -> tuple[str, ...]:
        answer = {
            "better": f"Yes (a wrong yes has a chance of at most {100 * self.alpha:g}%)",
            "not better": f"No (a wrong no has a chance of at most {100 * self.beta:g}%)",
            "undecided": f"Undecided after {self.deals:,} deals",
        }
        return (*super()._footnotes(), f"Better by at least {self.by:g}? {answer[self.verdict]}.")


def compare(
    agent: AgentLike,
    against: Opponents,
    *,
    by: float = 0.0,
    alpha: float = defaults.ERROR_RATE,
    beta: float = defaults.ERROR_RATE,
    num_players: int = defaults.NUM_PLAYERS,
    deals: int = defaults.COMPARE_DEALS,
    seed: int = defaults.SEED,
    rules: RulesLike = None,
    capture: str = defaults.CAPTURE,
    estimator: str | None = None,
    record: StrPath | None = None,
    sample: bool | None = None,
    network: Any = None,
    progress: Progress | bool | None = None,
    threads: int | None = None,
) -> Comparison:
    """Play until it is known whether the agent's margin is at least `by` points a game.

    The result is an `Evaluation` with a `verdict`: "better", "not better" or "undecided".

    Args:
        alpha: bounds the chance of "better" when the true margin is `by` or less.
        beta: bounds the chance of "not better" when it is `by` or more.
        deals: the verdict is "undecided" if this many do not settle it.

    The other arguments are those of `evaluate`.
    """
    table = Table(num_players, rules, capture=capture)
    deals = checks.whole_number("deals", deals, 1)
    by = number_between("by", by, -math.inf, math.inf)
    alpha, beta = number_between("alpha", alpha, 0, 0.5), number_between("beta", beta, 0, 0.5)
    settings: dict[str, Any] = {"record": record, "sample": sample, "network": network}
    measurement = Measurement(table, agent, against, estimator=estimator, seed=seed, **settings)

    def judged(result: Evaluation) -> Comparison:
        found = verdict(measurement.tally, by, alpha, beta)
        result = allow_for_stopping(result, measurement.tally)
        return Comparison(**vars(result), verdict=found, by=by, alpha=alpha, beta=beta)

    with using_threads(threads), progress_callback(progress, describe_progress) as report:
        result = measurement.run(
            deals,
            lambda tally: verdict(tally, by, alpha, beta) != "undecided",
            (lambda so_far: report(judged(so_far))) if report else None,
        )
    return judged(result)


def verdict(tally: Tally, by: float, alpha: float, beta: float) -> str:
    samples = tally.margin.count
    # Two agents that seldom differ may not have done so yet: count one difference of typical size.
    variance = tally.margin.variance + tally.raw_margin.variance / samples
    if tally.rounds >= MIN_ROUNDS and variance > 0:
        lead = samples * (tally.margin.mean - by) / math.sqrt(variance)
        if _log_evidence(lead, samples) >= -math.log(alpha):
            return "better"
        if _log_evidence(-lead, samples) >= -math.log(beta):
            return "not better"
    return "undecided"


def allow_for_stopping(result: Evaluation, tally: Tally) -> Evaluation:
    """Widen the intervals to the two-sided mixture's confidence sequence, which holds at all times.

    The test stops when the mean has strayed far from the threshold, so the usual interval misses
    too often there.
    """
    if tally.rounds < MIN_ROUNDS:
        return result
    ratio = 1 + _PRIOR_SAMPLES / tally.margin.count
    boundary = math.log1p(tally.margin.count / _PRIOR_SAMPLES) - 2 * math.log(0.05)
    factor = math.sqrt(ratio * boundary) / Z95
    return dataclasses.replace(
        result.widened(factor),
        by_seat=tuple(seat.widened(factor) for seat in result.by_seat),
        notes=(*result.notes, _WIDENED.format(factor)),
    )


def _log_evidence(total: float, samples: int) -> float:
    """Return the log likelihood ratio for a positive mean, from a sum of standardised samples."""
    weight = samples + _PRIOR_SAMPLES
    z = total / math.sqrt(weight)
    return math.log(2 * math.sqrt(_PRIOR_SAMPLES / weight)) + z * z / 2 + float(log_ndtr(z))
