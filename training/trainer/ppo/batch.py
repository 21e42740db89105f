"""What a loss is given: a minibatch of the policy's decisions, as tensors."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ten_chinese_env.core import NUM_CARDS, Games, Rows, histories, observe_rows
from training.networks.calling import to_device
from training.trainer.ppo.minibatches import Minibatch, rows_of
from training.trainer.ppo.rollout import Rollout


class _OnDemand:
    """A dataclass field that may be given as a function, which is called when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, batch: Any, value: Tensor | Callable[[], Tensor]) -> None:
        vars(batch)[self._name] = value

    def __get__(self, batch: Any, owner: type) -> Tensor:
        if batch is None:
            raise AttributeError(self._name)  # tells `dataclass` that the field has no default
        if callable(value := vars(batch)[self._name]):
            value = vars(batch)[self._name] = value()
        tensor: Tensor = value
        return tensor


@dataclasses.dataclass(frozen=True)
class Batch:
    """B decisions of the policy, on the network's device. Forced moves are left out."""

    observations: _OnDemand = _OnDemand()  # [B, D]
    histories: _OnDemand = _OnDemand()  # [B, 48, 6] int64
    _: dataclasses.KW_ONLY
    action_masks: Tensor  # [B, 52] bool: one card of each set of like cards
    actions: Tensor  # [B]
    probabilities: Tensor  # [B, 52] when the move was made; zero off the mask
    advantages: Tensor  # [B, 52] the critic's Q(s, a) - V(s), for every action; zero off the mask
    td_errors: Tensor  # [B] the lambda-return less the critic's Q(s, a), for the action taken
    returns: Tensor  # [B] an estimate of the payoff still to come
    clip: float
    entropy_bonus: float


def make_batch(
    rollout: Rollout, minibatch: Minibatch, clip: float, entropy_bonus: float, device: torch.device
) -> Batch:
    """A rollout keeps numbers only for the legal actions. A `Batch` has a column for each card."""
    decisions = rollout.decisions.take(rows_of(minibatch))
    options = decisions["options"]
    rows, columns = np.nonzero(options >= 0)
    places = rows * NUM_CARDS + options[rows, columns]

    def by_card(by_option: NDArray[Any]) -> NDArray[Any]:
        spread = np.zeros((len(options), NUM_CARDS), by_option.dtype)
        spread.put(places, by_option[rows, columns])
        return spread

    def from_games(read: Callable[[Games, Rows], NDArray[Any]], dtype: torch.dtype) -> Tensor:
        parts = [
            read(rollout.games[span.step], rollout.rows[span.step][span.first : span.end])
            for span in minibatch
        ]
        return to_device(np.concatenate(parts), device).to(dtype)

    arrays = {
        "action_masks": by_card(options >= 0),
        "actions": options[np.arange(len(options)), decisions["pick"]].astype(np.int64),
        "probabilities": by_card(decisions["probabilities"]),
        "advantages": by_card(decisions["advantages"]),
        "td_errors": decisions["td_error"].copy(),
        "returns": decisions["value"].copy(),
    }
    return Batch(
        observations=lambda: from_games(lambda *some: observe_rows(*some)[0], torch.float32),
        histories=lambda: from_games(histories, torch.int64),
        clip=clip,
        entropy_bonus=entropy_bonus,
        **{name: to_device(array, device) for name, array in arrays.items()},
    )
