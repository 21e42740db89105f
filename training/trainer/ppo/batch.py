"""Cutting a rollout into minibatches, and the tensors that a loss is given for one."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ten_chinese_env.core import NUM_CARDS, Games, Rows, histories, observe_rows
from training.networks.calling import to_device
from training.trainer.config import TrainConfig
from training.trainer.ppo.rollout import Decisions, Rollout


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
    """Yield every epoch's minibatches. Their sizes differ by at most one row.

    `sizes[t]` is the number of rows at time step t of the rollout. Each time step is cut into one
    span of consecutive rows for each minibatch, and chance decides which minibatch gets which span.
    Shuffling single rows would learn no better, and would take a tenth more time. All workers must
    take the same number of gradient steps, so a minibatch may be empty.
    """
    parts, offsets = config.minibatches, np.cumsum([0, *sizes])[:, None]
    # `shares[t, m]` is how many rows of time step t go to minibatch m. The rows that are left over
    # go to each minibatch in rotation.
    shares = np.diff((offsets + np.arange(parts)) // parts, axis=0)
    for _ in range(config.epochs):
        turns = generator.permutation(max(len(sizes), parts))[: len(sizes), None]
        # `places[t, m]` says whether minibatch m takes the first span of step t, the second, etc.
        places = (turns + np.arange(parts)) % parts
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


@dataclasses.dataclass(frozen=True)
class Batch:
    """B decisions of the policy, on the network's device. Forced moves are left out.

    A user's loss gets a column for each card, as the shapes here say. The built-in PPO loss gets
    only 12 columns, one for each distinct action (an *option*), which is quicker. `actions` then
    holds the index of the option that was taken, and not a card.
    """

    observations: Any  # [B, D]
    histories: Any  # [B, 48, 6] int64
    _: dataclasses.KW_ONLY
    action_masks: Tensor  # [B, 52] bool: one card of each set of like cards
    actions: Tensor  # [B]
    probabilities: Tensor  # [B, 52] when the move was made; zero off the mask
    advantages: Tensor  # [B, 52] the critic's Q(s, a) - V(s), for every action; zero off the mask
    td_errors: Tensor  # [B] the lambda-return less the critic's Q(s, a), for the action taken
    returns: Tensor  # [B] an estimate of the payoff still to come
    clip: float
    entropy_bonus: float

    def __getattribute__(self, name: str) -> Any:
        """Compute `observations` and `histories` when they are first read.

        They are slow to build, and the default network needs neither. So `make_batch` passes
        functions in their place.
        """
        value = super().__getattribute__(name)
        if name in ("observations", "histories") and callable(value):
            value = vars(self)[name] = value()
        return value


def make_batch(
    rollout: Rollout, minibatch: Minibatch, clip: float, entropy_bonus: float, device: torch.device
) -> tuple[Batch, Tensor]:
    """A batch with a column for each option, and the options' cards [B, 12]."""
    spans = ([each[..., span.rows] for span in minibatch] for each in rollout.decisions)
    decisions = Decisions(*(to_device(np.concatenate(each, -1).T, device) for each in spans))

    def from_games(read: Callable[[Games, Rows], NDArray[Any]], dtype: torch.dtype) -> Tensor:
        parts = [
            read(rollout.games[span.step], rollout.rows[span.step][span.first : span.end])
            for span in minibatch
        ]
        return to_device(np.concatenate(parts), device).to(dtype)

    batch = Batch(
        observations=lambda: from_games(lambda *some: observe_rows(*some)[0], torch.float32),
        histories=lambda: from_games(histories, torch.int64),
        action_masks=decisions.masks,
        actions=decisions.picks,
        probabilities=decisions.probabilities,
        advantages=decisions.advantages,
        td_errors=decisions.td_errors,
        returns=decisions.returns,
        clip=clip,
        entropy_bonus=entropy_bonus,
    )
    return batch, decisions.cards


def by_card(batch: Batch, cards: Tensor) -> Batch:
    """Spread what `make_batch` gave over a column for each card."""
    cards = cards.long()

    def spread(by_option: Tensor) -> Tensor:
        return by_option.new_zeros(len(cards), NUM_CARDS).scatter_add_(1, cards, by_option)

    changes: dict[str, Any] = {
        "action_masks": spread(batch.action_masks.float()).bool(),
        "actions": cards.gather(1, batch.actions[:, None])[:, 0],
        "probabilities": spread(batch.probabilities),
        "advantages": spread(batch.advantages),
    }
    return Batch(**vars(batch) | changes)  # `dataclasses.replace` would compute the observations
