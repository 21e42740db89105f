"""Means with 95% intervals, of samples at hand or of a stream of them."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit


class Estimate(NamedTuple):
    """A mean and the half-width of its 95% interval, which is NaN for fewer than two samples."""

    mean: float
    ci95: float


class RunningMean:
    """The mean and variance of independent samples that come in batches, in constant memory."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = 0.0
        self._squares = 0.0  # the sum of squared distances from the mean

    def add(self, samples: ArrayLike) -> None:
        batch: NDArray[Any] = np.asarray(samples, np.float64).ravel()
        if not len(batch):
            return
        total, batch_mean = self.count + len(batch), float(batch.mean())
        shift = batch_mean - self.mean
        self._squares += float(np.square(batch - batch_mean).sum())
        self._squares += shift**2 * self.count * len(batch) / total
        self.mean += shift * len(batch) / total
        self.count = total

    @property
    def variance(self) -> float:
        """Of one sample."""
        return self._squares / (self.count - 1) if self.count > 1 else math.nan

    def estimate(self) -> Estimate:
        return _student(self.count, self.mean, self.variance)


class RunningRatio:
    """A mean per game from samples that are totals over some games, such as matches to a target.

    The mean of the samples' own means would favour the short ones. `variance` is the delta
    method's; where all samples have one size it is exactly that of their means.
    """

    def __init__(self) -> None:
        self._totals, self._sizes, self._both = RunningMean(), RunningMean(), RunningMean()

    def add(self, totals: NDArray[Any], sizes: NDArray[Any]) -> None:
        self._totals.add(totals)
        self._sizes.add(sizes)
        self._both.add(totals + sizes)

    @property
    def count(self) -> int:
        return self._totals.count

    @property
    def mean(self) -> float:
        return self._totals.mean / self._sizes.mean if self.count else math.nan

    @property
    def variance(self) -> float:
        totals, sizes = self._totals.variance, self._sizes.variance
        twice_covariance = self._both.variance - totals - sizes if sizes > 0 else 0
        spread = totals - self.mean * twice_covariance + self.mean**2 * sizes
        return max(spread, 0) / self._sizes.mean**2 if self.count > 1 else math.nan

    def estimate(self) -> Estimate:
        return _student(self.count, self.mean, self.variance)


def estimate(samples: ArrayLike) -> Estimate:
    """The mean of independent samples, with Student's interval."""
    running = RunningMean()
    running.add(samples)
    return running.estimate()


def half_width(variance_of_mean: float, degrees_of_freedom: float, error: float = 0.05) -> float:
    return float(stdtrit(degrees_of_freedom, 1 - error / 2)) * math.sqrt(variance_of_mean)


def _student(count: int, mean: float, variance: float) -> Estimate:
    if count < 2:
        return Estimate(mean if count else math.nan, math.nan)
    return Estimate(mean, half_width(variance / count, count - 1))


def number_between(name: str, value: object, low: float, high: float) -> float:
    """Check a setting that lies strictly between two bounds."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    bounds = f" above {low:g}" * math.isfinite(low) + f" and below {high:g}" * math.isfinite(high)
    raise ValueError(f"{name} must be a finite number{bounds}, not {value!r:.40}")
