"""Means with 95% intervals that hold for skewed samples, rare differences and rates near 0 or 1.

All start from Student's interval, and come close to it in a large sample. A half-width is NaN
where the samples cannot support one. The calibration benchmark measures the coverage.
"""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

Z95 = 1.96
MIN_NONZERO = 20  # with fewer, mostly-zero samples say too little about the size of the others
_ROUNDING = 1e-3  # points; the corrected margin of two identical games is zero up to float32


class Estimate(NamedTuple):
    """A mean and the half-width of its 95% interval, which is NaN if it is withheld."""

    mean: float
    ci95: float


class RunningMean:
    """The mean of independent samples that come in batches, in constant memory.

    A sample may be a total over several games, such as a match to a target. The mean is then per
    game, since the mean of the samples' own means would favour the short ones, and the moments are
    those of the delta method.
    """

    def __init__(self) -> None:
        self.count = self.nonzero = 0
        self._means = np.zeros(2)  # of the totals and of the sizes
        self._origin = np.zeros(2)  # the first batch's means, taken off to keep the sums accurate
        self._products = np.zeros((3, 3, 3))  # sums of any three of (1, total, size) multiplied

    def add(self, totals: ArrayLike, sizes: ArrayLike = 1) -> None:
        batch = np.array(np.broadcast_arrays(totals, sizes), np.float64).reshape(2, -1)
        if not (added := batch.shape[1]):
            return
        means = batch.mean(axis=1)
        if not self.count:
            self._origin = means
        self.count += added
        self.nonzero += int((abs(batch[0]) > _ROUNDING).sum())
        self._means += (means - self._means) * added / self.count
        terms = np.vstack([np.ones(added), batch - self._origin[:, None]])
        self._products += (terms[:, None] * terms) @ terms.T

    @property
    def mean(self) -> float:
        return float(self._means[0] / self._means[1]) if self.count else math.nan

    @property
    def variance(self) -> float:
        """The variance of a single sample."""
        return max(self._deviations(2), 0) / (self.count - 1) if self.count > 1 else math.nan

    @property
    def third_moment(self) -> float:
        """The third central moment of a single sample."""
        return self._deviations(3) / self.count if self.count else math.nan

    def _deviations(self, power: int) -> float:
        """The sum of the squares or cubes of (total - mean * size) / the mean size."""
        offset = self._origin[0] - self.mean * self._origin[1]
        weights = np.array([offset, 1, -self.mean]) / self._means[1]
        products = self._products[0] if power == 2 else self._products @ weights
        return float(weights @ products @ weights)

    @property
    def student_ci95(self) -> float:
        if self.count < 2:
            return math.nan
        return half_width(self.variance / self.count, self.count - 1)

    @property
    def why_withheld(self) -> str | None:
        """Why samples in points can have no interval, or None if they can."""
        if self.count < 2:
            return "it takes at least two samples"
        if self.nonzero < MIN_NONZERO and 2 * self.nonzero <= self.count:
            return (
                f"the agents scored differently in only {self.nonzero:,} of {self.count:,} "
                f"samples, and it takes {MIN_NONZERO}"
            )
        if self.variance < 1e-12:
            return f"all {self.count:,} samples were equal"
        return None

    @property
    def widening(self) -> float:
        """The factor on Student's interval for samples in points: NaN if it is withheld."""
        if self.why_withheld:
            return math.nan
        count = self.count
        return skew_factor(self.variance / count, self.third_moment / count**2, count)

    def estimate(self, unseen: float = 0) -> Estimate:
        """Return the mean of samples in points, with its interval.

        The interval allows for an outlier, not yet seen, that would move the mean by `unseen`.
        """
        return Estimate(self.mean, math.hypot(self.student_ci95, Z95 * unseen) * self.widening)


def estimate(samples: ArrayLike) -> Estimate:
    """Return the mean of independent samples in points, with its interval."""
    running = RunningMean()
    running.add(samples)
    return running.estimate()


def half_width(variance_of_mean: float, degrees_of_freedom: float, error: float = 0.05) -> float:
    """Return the half-width of Student's t interval, which misses with probability `error`."""
    return float(stdtrit(degrees_of_freedom, 1 - error / 2)) * math.sqrt(variance_of_mean)


def skew_factor(variance_of_mean: float, third_moment_of_mean: float, count: int) -> float:
    """How much wider than Student's an interval must be, for the skew of its samples.

    The Edgeworth expansion of Student's statistic asks for about 1 + the mean's squared skewness.
    That term is doubled, because a sample that misses the long tail also understates its skew.
    Normal samples show 6 / count**2 by chance, which does not count.
    """
    squared_skewness = third_moment_of_mean**2 / variance_of_mean**3
    return 1 + 2 * max(squared_skewness - 6 / count**2, 0)


def rate_ci95(rate: float, student_ci95: float, trials: int) -> float:
    """Widen a rate's interval, as if four more trials had ended as far from it as they can.

    Like Agresti and Coull's interval it holds at 0 and 1, but it keeps what pairing games saves.
    """
    farthest = max(rate, 1 - rate)
    return float(np.minimum(math.hypot(student_ci95, 2 * Z95 * farthest / (trials + 2)), farthest))


def number_between(name: str, value: object, low: float, high: float) -> float:
    """Check a setting that lies strictly between two bounds."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    bounds = f" above {low:g}" * math.isfinite(low) + f" and below {high:g}" * math.isfinite(high)
    raise ValueError(f"{name} must be a finite number{bounds}, not {value!r:.40}")
