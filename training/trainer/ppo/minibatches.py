"""Cutting a rollout into minibatches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ten_chinese_env.core import Rows
from training.trainer.config import TrainConfig


class Span(NamedTuple):
    """Consecutive rows of one step of a rollout."""

    step: int
    first: int
    end: int
    rows: slice  # the same rows, counted through the whole rollout


Minibatch = list[Span]


def minibatches(
    sizes: Sequence[int], config: TrainConfig, generator: np.random.Generator
) -> Iterator[Minibatch]:
    """For steps of these sizes, minibatches of equal size that take a span from each step.

    Shuffling single rows learns no better, and costs a tenth of the time. There are always equally
    many minibatches, since the workers step together, and so some may be empty.
    """
    parts, offsets = config.minibatches, np.cumsum([0, *sizes])[:, None]
    shares = np.diff((offsets + np.arange(parts)) // parts, axis=0)  # as if dealt out in turn
    for _ in range(config.epochs):
        turns = generator.permutation(max(len(sizes), parts))[: len(sizes), None]
        places = (turns + np.arange(parts)) % parts  # of each minibatch's span within each step
        in_order = np.take_along_axis(shares, places.argsort(axis=1), 1)
        ends = np.take_along_axis(in_order.cumsum(axis=1), places, 1)
        for batch in np.stack(np.broadcast_arrays(offsets[:-1], ends - shares, ends)).T.tolist():
            yield [
                Span(step, first, end, slice(offset + first, offset + end))
                for step, (offset, first, end) in enumerate(batch)
                if end > first
            ]


def rows_of(minibatch: Minibatch) -> Rows:
    return np.concatenate([np.arange(each.rows.start, each.rows.stop) for each in minibatch])
