"""Cutting a rollout into the batches of its gradient steps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ten_chinese_env.core import Rows
from training.trainer.config import TrainConfig


class Run(NamedTuple):
    """Some rows of one step, and where they lie among those of the whole rollout."""

    step: int
    first: int
    end: int
    rows: slice


def minibatches(
    sizes: Sequence[int], config: TrainConfig, generator: np.random.Generator
) -> Iterator[list[Run]]:
    """For steps of these sizes, batches of equal size that take a run of rows from each step.

    Shuffling single rows learns no better, and costs a tenth of the time. There are always equally
    many batches, since the workers step together, and so some may be empty.
    """
    parts, offsets = config.minibatches, np.cumsum([0, *sizes])[:, None]
    shares = np.diff((offsets + np.arange(parts)) // parts, axis=0)  # as if dealt out in turn
    for _ in range(config.epochs):
        turns = generator.permutation(max(len(sizes), parts))[: len(sizes), None]
        places = (turns + np.arange(parts)) % parts  # of each batch's run within each step
        in_order = np.take_along_axis(shares, places.argsort(axis=1), 1)
        ends = np.take_along_axis(in_order.cumsum(axis=1), places, 1)
        for batch in np.stack(np.broadcast_arrays(offsets[:-1], ends - shares, ends)).T.tolist():
            yield [
                Run(step, first, end, slice(offset + first, offset + end))
                for step, (offset, first, end) in enumerate(batch)
                if end > first
            ]


def rows_of(runs: list[Run]) -> Rows:
    return np.concatenate([np.arange(each.rows.start, each.rows.stop) for each in runs])
