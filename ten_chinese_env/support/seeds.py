"""From a user's seed to unrelated random streams, one for each purpose."""

import enum

import numpy as np

from ten_chinese_env.support import checks


class Stream(enum.IntEnum):
    """Equal seeds never mean equal deals across these. The numbers fix every seeded result."""

    ENVIRONMENT = 0
    AGENT = 1
    TRAINING = 2
    MONITORING = 3  # the evaluations during training, which pick a run's best checkpoint
    EVALUATION = 4
    AUDIT = 5
    RESAMPLING = 6


def stream_key(seed: int | None, stream: Stream, *branch: int) -> int:
    """A 63-bit key for kernels and generators; fresh entropy if `seed` is None."""
    if seed is not None:
        seed = checks.whole_number("seed", seed, 0)
    sequence = np.random.SeedSequence(seed, spawn_key=(int(stream), *branch))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


def next_key(generator: np.random.Generator) -> int:
    return int(generator.integers(1 << 63))
