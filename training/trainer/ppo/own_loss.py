"""A user's loss function: its name, and the checks on what it returns."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from training.trainer.names import code_name, settings_digest
from training.trainer.ppo.batch import Batch
from training.trainer.ppo.optimizer import diverged

Loss = Callable[[Tensor, Batch], Tensor]

_ADVICE = "Mask logits with -1e9 and not with -inf, and clamp probabilities before a log"


class OwnLoss:
    def __init__(self, function: Any) -> None:
        if not callable(function) or isinstance(function, type):
            raise ValueError(f"loss must be a function of logits and a batch, not {function!r:.60}")
        self._function, self.name = function, code_name(function)

    def digest(self) -> str:
        return settings_digest(self._function)

    def __call__(self, logits: Tensor, batch: Batch) -> Tensor:
        loss = self._function(logits.clone(), batch)  # it may mask them in place
        if not isinstance(loss, Tensor) or loss.ndim:
            given = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ValueError(f"the loss {self.name} must return a scalar tensor, not {given}")
        if loss.is_cpu and not loss.isfinite():  # elsewhere the optimiser checks, without waiting
            if not logits[batch.action_masks].isfinite().all():
                raise diverged(f"the network gave the loss {self.name} logits that are not finite")
            raise diverged(f"the loss {self.name} is not finite", advice=_ADVICE)
        if not loss.requires_grad:
            raise ValueError(f"the loss {self.name} has no gradient: is it made from the logits?")
        return loss
