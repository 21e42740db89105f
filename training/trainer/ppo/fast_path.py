"""What the policy minimises, with its slopes worked out by hand: torch is slow on rows of twelve.

It is PPO's clipped objective, as an expectation over all the options and not one sample of them.
The critic's advantage weighs every option. What the critic missed is known only for the option
taken, and enters as in plain PPO. A network that has value heads also fits them to the critic's.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import NO_CARD, Rows, kernel
from training.networks.features import MAX_OPTIONS
from training.networks.fused.layers import Floats
from training.networks.fused.ranks import Outputs

DECISION = np.dtype(
    [
        ("probabilities", np.float32, (MAX_OPTIONS,)),  # when the decision was made
        ("advantages", np.float32, (MAX_OPTIONS,)),  # the critic's, for every option
        ("surprise", np.float32),  # what the critic missed, for the option taken
        ("value", np.float32),  # the payoff still to come
        ("options", np.int8, (MAX_OPTIONS,)),
        ("pick", np.int8),
    ],
    align=True,
)
REPORTED = ("policy_loss", "entropy", "kl", "clip_fraction")

_VALUE_WEIGHT = 0.1  # the policy's own values serve hints and search, and must not crowd it out
_TINY, _LOWEST_LOG = np.float32(1e-12), np.float32(-30)  # smaller numbers are slow to compute with


class Objective(NamedTuple):
    decisions: NDArray[Any]  # [N] of DECISION
    clip: float
    entropy_bonus: float

    def slopes(
        self, rows: Rows | slice, size: int, logits: Floats, *values: Floats
    ) -> tuple[Outputs, NDArray[np.float64]]:
        """For some rows of a batch of `size`: the slopes of its mean loss, and `REPORTED`'s parts.

        `values` are the network's value and advantages, if it has them.
        """
        value, advantages = values or (np.zeros(len(logits), np.float32), np.zeros_like(logits))
        settings = float(self.clip), float(self.entropy_bonus), 1 / size
        return _slopes(self.decisions[rows], logits, value, advantages, *settings)


@kernel
def _slopes(
    decisions: NDArray[Any],
    logits: Floats,
    values: Floats,
    advantages: Floats,
    clip: float,
    entropy_bonus: float,
    share: float,
) -> tuple[Outputs, NDArray[np.float64]]:
    by_logits, by_advantages = np.zeros_like(logits), np.zeros_like(advantages)
    by_values, report = np.empty_like(values), np.zeros(len(REPORTED))
    logs, new = np.empty(MAX_OPTIONS, np.float32), np.empty(MAX_OPTIONS, np.float32)
    for row in range(len(decisions)):
        decision, size, top, total = decisions[row], 0, np.float32(-np.inf), np.float32(0)
        while size < MAX_OPTIONS and decision.options[size] != NO_CARD:
            logs[size] = logits[row, decision.options[size]]
            size, top = size + 1, max(top, logs[size])
        for option in range(size):
            new[option] = np.exp(np.maximum(logs[option] - top, _LOWEST_LOG))
            total += new[option]

        pull, offset = 0.0, top + np.log(total)
        for option in range(size):
            new[option] /= total
            card, old = decision.options[option], max(decision.probabilities[option], _TINY)
            ratio, log = new[option] / old, logs[option] - offset
            weight = old * decision.advantages[option]
            weight += decision.surprise * (option == decision.pick)
            clipped = ratio > 1 + clip if weight > 0 else ratio < 1 - clip
            by_log = share * (entropy_bonus * new[option] * log - (not clipped) * ratio * weight)
            by_logits[row, card], pull = by_log, pull + by_log
            error = advantages[row, card] - decision.advantages[option]
            by_advantages[row, card] = 2 * _VALUE_WEIGHT * share * error
            report[0] -= ratio * weight
            report[1] -= new[option] * log
            report[2] += old * (np.log(old) - log)
            report[3] += old * clipped
        for option in range(size):  # through the softmax
            by_logits[row, decision.options[option]] -= new[option] * pull
        by_values[row] = 2 * _VALUE_WEIGHT * share * (values[row] - decision.value)
    return (by_logits, by_values, by_advantages), report * share
