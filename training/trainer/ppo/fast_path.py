"""The policy's gradient by hand, for a `RankNet` that the fused kernels compute.

This is only an optimisation. The loss is defined in `update.py`, and a test holds this file to it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import NO_CARD, Games, Rows, kernel
from ten_chinese_env.support.tasks import results
from training.networks.features import MAX_OPTIONS, describe
from training.networks.fused import FusedRankNet, fuse_rank_net
from training.trainer.hardware import Hardware
from training.trainer.ppo.actor import Inputs
from training.trainer.ppo.minibatches import Minibatch, Span
from training.trainer.ppo.optimizer import Gradient, gradient_of
from training.trainer.ppo.rollout import Rollout

Floats = NDArray[np.float32]

_STATISTICS = ("policy_loss", "entropy", "kl", "clip_fraction")
_TINY, _LOWEST_LOG = np.float32(1e-12), np.float32(-30)  # smaller numbers are slow to compute with


class _Pass(NamedTuple):
    """A span's forward pass, and all that its backward pass needs."""

    inputs: list[Floats]
    hidden: Floats
    logits: Floats
    grads: tuple[Floats, Floats, Floats]  # of the loss, with respect to the heads
    statistics: NDArray[np.float64]


class FastPath(NamedTuple):
    network: Any  # a RankNet
    fused: FusedRankNet
    hardware: Hardware

    @classmethod
    def of(cls, network: nn.Module, hardware: Hardware) -> "FastPath | None":
        """None if the network needs torch."""
        fused = None if hardware.dtype_required else fuse_rank_net(network)
        return cls(network, fused, hardware) if fused else None

    def refresh(self) -> None:
        """Call this when the network's weights have changed."""
        self.fused.pack(self.network)

    def decide(
        self, games: Games, observations: NDArray[np.int16], options: NDArray[np.int8], rows: Rows
    ) -> tuple[Inputs, Floats]:
        """As `Actor.decide`. It keeps the features, so that the update need not compute them."""
        inputs = describe(observations.take(rows, 0))
        return inputs, self.fused.logits(*inputs, options.take(rows, 0))

    def gradient(
        self,
        rollout: Rollout,
        minibatch: Minibatch,
        clip: float,
        entropy_bonus: float,
        value_weight: float,
        own_loss: Callable[[Tensor], Tensor] | None = None,
    ) -> tuple[Gradient, dict[str, float]]:
        """As `update.policy_gradient`. Spans fit the CPU's cache, and the threads share them.

        `own_loss`, a function of the minibatch's logits, takes the place of PPO's. Autograd then
        gives the logits' gradient, and the kernels do the rest.
        """
        size = sum(span.end - span.first for span in minibatch)
        settings = float(clip), float(entropy_bonus), float(value_weight), 1 / size

        def forward(span: Span) -> _Pass:
            inputs: Any = [each[span.first : span.end] for each in rollout.inputs[span.step]]
            outputs, hidden = self.fused.forward(inputs[0], inputs[1], keep=True)
            grads, statistics = _loss_gradient(rollout.decisions[span.rows], *outputs, *settings)
            return _Pass(inputs, hidden, outputs[0], grads, statistics)

        def backward(done: _Pass) -> tuple[Floats, NDArray[np.float64]]:
            features, cheapness = done.inputs
            return self.fused.backward(
                features, cheapness, done.hidden, done.grads
            ), done.statistics

        direct: Gradient = {}
        if own_loss is None:
            reports = {}
            tasks = [self.hardware.submit(lambda s: backward(forward(s)), s) for s in minibatch]
        else:
            passes = results([self.hardware.submit(forward, span) for span in minibatch])
            loss, direct = self._replace_logit_gradients(passes, own_loss)
            reports = {"loss": loss}
            tasks = [self.hardware.submit(backward, each) for each in passes]
        gradients, statistics = zip(*results(tasks), strict=True)
        by_weight = dict(
            zip(self.network.parameters(), self.fused.by_parameter(gradients), strict=True)
        )
        by_weight |= {
            key: by_weight[key] + more for key, more in direct.items() if more is not None
        }
        return by_weight, reports | dict(
            zip(_STATISTICS, np.sum(statistics, 0).tolist(), strict=True)
        )

    def _replace_logit_gradients(
        self, passes: list[_Pass], own_loss: Callable[[Tensor], Tensor]
    ) -> tuple[float, Gradient]:
        """Returns the loss, and its gradient by other paths than the logits: a weight penalty's."""
        logits = torch.from_numpy(np.concatenate([each.logits for each in passes])).requires_grad_()
        loss = own_loss(logits)
        gradient = gradient_of(loss, self.network, logits)
        of_logits = gradient.pop(logits)
        of_logits = torch.zeros_like(logits) if of_logits is None else of_logits
        for each, part in zip(
            passes, of_logits.split([len(each.logits) for each in passes]), strict=True
        ):
            each.grads[0][:] = part.numpy()
        return loss.item(), gradient


@kernel
def _loss_gradient(
    decisions: NDArray[Any],
    logits: Floats,
    values: Floats,
    advantages: Floats,
    clip: float,
    entropy_bonus: float,
    value_weight: float,
    share: float,
) -> tuple[tuple[Floats, Floats, Floats], NDArray[np.float64]]:
    """The loss's gradient with respect to the heads, and these rows' part of `_STATISTICS`.

    `share` is one row's weight in the minibatch's mean.
    """
    logit_grads, advantage_grads = np.zeros_like(logits), np.zeros_like(advantages)
    value_grads, statistics = np.empty_like(values), np.zeros(len(_STATISTICS))
    logs, new = np.empty(MAX_OPTIONS, np.float32), np.empty(MAX_OPTIONS, np.float32)
    for row in range(len(decisions)):
        decision, size, top, total = decisions[row], 0, np.float32(-np.inf), np.float32(0)
        while size < MAX_OPTIONS and decision.options[size] != NO_CARD:
            logs[size] = logits[row, decision.options[size]]
            size, top = size + 1, max(top, logs[size])
        for option in range(size):
            new[option] = np.exp(np.maximum(logs[option] - top, _LOWEST_LOG))
            total += new[option]

        grad_sum, offset = 0.0, top + np.log(total)
        for option in range(size):
            new[option] /= total
            card, old = decision.options[option], max(decision.probabilities[option], _TINY)
            ratio, log = new[option] / old, logs[option] - offset
            weight = old * decision.advantages[option]
            weight += decision.td_error * (option == decision.pick)
            clipped = ratio > 1 + clip if weight > 0 else ratio < 1 - clip
            # With respect to the option's log-probability:
            grad = share * (entropy_bonus * new[option] * log - (not clipped) * ratio * weight)
            logit_grads[row, card], grad_sum = grad, grad_sum + grad
            error = advantages[row, card] - decision.advantages[option]
            advantage_grads[row, card] = 2 * value_weight * share * error
            statistics[0] -= ratio * weight
            statistics[1] -= new[option] * log
            statistics[2] += old * (np.log(old) - log)
            statistics[3] += old * clipped
        for option in range(size):  # through the softmax
            logit_grads[row, decision.options[option]] -= new[option] * grad_sum
        value_grads[row] = 2 * value_weight * share * (values[row] - decision.value)
    return (logit_grads, value_grads, advantage_grads), statistics * share
