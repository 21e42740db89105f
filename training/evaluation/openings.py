"""A stratified sample of a small deck's openings, and the estimates that it gives.

The openings are independent games, so a figure of the whole game is their weighted mean. They are
sorted by probability and cut into strata. Each stratum is sampled by the method of Rao, Hartley and
Cochran: it is split at random into as many groups as it gets draws, and one opening is drawn from
each group, to stand for the group's whole probability. No opening is drawn twice, the mean is
unbiased, and the interval shrinks to zero as the sample grows to all openings.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from training.evaluation.statistics import Estimate, half_width, skew_factor

_DRAWS_PER_STRATUM = 4  # With fewer, the variance is estimated too poorly.


@dataclasses.dataclass(frozen=True)
class Stratum:
    """The draws from one stratum. A sample is a sequence of these."""

    openings: tuple[int, ...]  # their numbers, in the order of `SmallGame.openings`
    weights: tuple[float, ...]  # the probability that each stands for
    variance_factor: float  # 0 if the whole stratum was drawn


def draw_sample(probabilities: ArrayLike, size: int | None, seed: int) -> tuple[Stratum, ...]:
    """Draw `size` different openings, at least two. With None, or too large a size, take all."""
    chances, generator = np.asarray(probabilities), np.random.default_rng(seed)
    if size is None or size >= len(chances):
        return (Stratum(tuple(range(len(chances))), tuple(chances.tolist()), 0.0),)
    sample = []
    for members, draws in _strata(chances, size):
        groups = np.array_split(generator.permutation(members), draws)
        weights = [float(chances[group].sum()) for group in groups]
        drawn = [
            int(generator.choice(group, p=chances[group] / weight))
            for group, weight in zip(groups, weights, strict=True)
        ]
        squares = sum(len(group) ** 2 for group in groups)
        factor = (squares - len(members)) / (len(members) ** 2 - squares)
        sample.append(Stratum(tuple(drawn), tuple(weights), factor))
    return tuple(sample)


def _strata(chances: NDArray[np.float64], size: int) -> Iterator[tuple[NDArray[np.int64], int]]:
    """Yield each stratum's openings and its number of draws, from the likeliest openings down.

    Draws are shared out by the square root of the probability, and not by the probability itself,
    because rare openings are quicker to walk and differ more from each other.
    """
    rest = np.argsort(-chances, kind="stable")
    while size >= 2 * _DRAWS_PER_STRATUM:
        shares = np.sqrt(chances[rest]).cumsum()
        count = shares.searchsorted(shares[-1] * _DRAWS_PER_STRATUM / size, "right")
        members, rest = np.split(rest, [max(count, _DRAWS_PER_STRATUM)])
        size -= _DRAWS_PER_STRATUM
        yield members, _DRAWS_PER_STRATUM
    yield rest, size


def sample_mean(sample: Sequence[Stratum], values: ArrayLike, error: float = 0.05) -> Estimate:
    """Estimate a figure's mean over all openings, from its value in each one that was drawn.

    The interval is Student's with Satterthwaite's degrees of freedom, widened for skew. It is
    withheld if the values show no spread, as that says nothing of the openings that were left out.
    """
    sizes = np.array([len(stratum.openings) for stratum in sample])
    mean, errors = 0.0, []
    for stratum, own in zip(sample, np.split(np.asarray(values), sizes.cumsum()[:-1]), strict=True):
        weights = np.array(stratum.weights)
        mean += float(weights @ own)
        deviations = own - np.average(own, weights=weights)
        errors.append(np.sqrt(stratum.variance_factor * weights.sum() * weights) * deviations)
    if not any(stratum.variance_factor for stratum in sample):
        return Estimate(mean, 0.0)
    variances = np.array([each @ each for each in errors])
    if (variance := float(variances.sum())) < 1e-24:
        return Estimate(mean, math.nan)
    degrees = variance**2 / (variances**2 / np.maximum(sizes - 1, 1)).sum()
    widening = skew_factor(variance, float((np.concatenate(errors) ** 3).sum()), int(sizes.sum()))
    return Estimate(mean, half_width(variance, degrees, error) * widening)
