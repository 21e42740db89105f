"""A response's margin and its interval, from its gains over the agent's own play in each seat."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from training.evaluation.statistics import (
    MIN_NONZERO,
    Estimate,
    RunningMean,
    half_width,
    skew_factor,
)

# Gains have a skewness of about 5, which a small sample hides. So the factor that widens the
# interval always grows by this number over the number of deals.
_UNSEEN_SKEW = 10


@dataclasses.dataclass(frozen=True)
class SeatGain:
    margin: float
    margin_ci95: float
    deals: int


def summarise_seats(by_seat: Sequence[RunningMean], samples: str) -> dict[str, Any]:
    """The fields that the local and the exact audit share. `samples` says what was counted."""
    parts = {"The margin": by_seat} | {f"Seat {seat}": [each] for seat, each in enumerate(by_seat)}
    notes = [
        f"{name} has no interval: {sum(seat.nonzero for seat in seats)} of "
        f"{sum(seat.count for seat in seats):,} {samples} had a gain, and it takes {MIN_NONZERO} "
        f"to allow for rare large ones. Audit more {samples}."
        for name, seats in parts.items()
        if math.isnan(mean_gain(seats).ci95)
    ]
    overall = mean_gain(by_seat)
    return {
        "margin": overall.mean,
        "margin_ci95": overall.ci95,
        "by_seat": tuple(SeatGain(*mean_gain([seat]), seat.count) for seat in by_seat),
        "deals": sum(seat.count for seat in by_seat),
        "notes": tuple(notes[:1] if math.isnan(overall.ci95) else notes),
    }


def mean_gain(seats: Sequence[RunningMean]) -> Estimate:
    """The mean over the seats. Most gains are zero, so an interval needs enough that are not."""
    mean = sum(seat.mean for seat in seats) / len(seats)
    variance = sum(seat.variance / seat.count for seat in seats) / len(seats) ** 2
    if sum(seat.nonzero for seat in seats) < MIN_NONZERO or not variance > 0:
        return Estimate(mean, math.nan)
    third_moment = sum(seat.third_moment / seat.count**2 for seat in seats) / len(seats) ** 3
    fewest = min(seat.count for seat in seats)
    deals = sum(seat.count for seat in seats)
    widening = skew_factor(variance, third_moment, fewest) + _UNSEEN_SKEW / deals
    return Estimate(mean, half_width(variance, fewest - 1) * widening)
