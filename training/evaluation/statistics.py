"""Means with 95% intervals, of samples at hand or of a stream of them."""

import math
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
        if self.count < 2:
            return Estimate(self.mean if self.count else math.nan, math.nan)
        return Estimate(self.mean, half_width(self.variance / self.count, self.count - 1))


def estimate(samples: ArrayLike) -> Estimate:
    """The mean of independent samples, with Student's interval."""
    running = RunningMean()
    running.add(samples)
    return running.estimate()


def half_width(variance_of_mean: float, degrees_of_freedom: float) -> float:
    return float(stdtrit(degrees_of_freedom, 0.975)) * math.sqrt(variance_of_mean)
