"""Muon for weight matrices and Adam for the rest, on one flat gradient.

Muon (Jordan et al., 2024) steps along the orthogonalised momentum. torch has both optimisers, but
runs them one matrix at a time, which for matrices this small takes longer than the backward pass.
"""

import collections
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.trainer.hardware import Hardware

_BETA1, _BETA2 = 0.9, 0.99
_MIN_SIDE = 16  # a thinner matrix is an output head, which Adam suits better
# Matrices up to this size are padded into one batch, because calling torch once for each of them
# would take longer than the arithmetic.
_SMALL_SIDE = 64
_MUON_GAIN = 1.3  # lets one learning rate serve both optimisers
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimizer:
    """It takes the gradient of a loss, averages it over the workers, and applies it."""

    def __init__(self, module: nn.Module, hardware: Hardware, loss: str = "the loss") -> None:
        """`loss` is named in the error about a gradient that is not finite."""
        self._loss = loss
        self._weights = [each for each in module.parameters() if each.requires_grad]
        self._hardware = hardware
        sizes = [each.numel() for each in self._weights]
        # This buffer holds the flat gradient, and is then overwritten with the update. Its extra
        # last element is where the padding of `_matrix_indices` points.
        self._padded = torch.zeros(sum(sizes) + 1, device=hardware.device)
        self._update = self._padded[:-1]
        self._updates = [
            part.view(each.shape)
            for part, each in zip(self._update.split(sizes), self._weights, strict=True)
        ]
        self.state = {
            "mean": torch.zeros_like(self._update),
            "square": torch.zeros_like(self._update),
            "steps": torch.zeros((), dtype=torch.int64),
        }
        self._finite = torch.ones((), dtype=torch.bool, device=hardware.device)
        self._matrices = [each.to(hardware.device) for each in _matrix_indices(self._weights)]

    def step(self, loss: Tensor | None, learning_rate: float, weight_decay: float = 0) -> None:
        """Descend a loss. A worker with no data passes None, and still follows the others."""
        gradient: Sequence[Tensor | None] = [None] * len(self._weights)
        if loss is not None:
            gradient = torch.autograd.grad(loss, self._weights, allow_unused=True)
        with torch.no_grad():
            for part, each in zip(self._updates, gradient, strict=True):
                part.zero_() if each is None else part.copy_(each.to_dense())
            flat = self._hardware.sum_(self._update).div_(self._hardware.workers)
            self._finite &= flat.square().sum().isfinite()
            if flat.is_cpu:
                self.require_finite()
            self._turn_into_update(flat)
            for weight, update in zip(self._weights, self._updates, strict=True):
                weight.mul_(1 - learning_rate * weight_decay).add_(update, alpha=-learning_rate)

    def require_finite(self) -> None:
        """Raise an error if any gradient so far was not finite.

        On a GPU this check waits for all queued work, so it is made only at the end of an update.
        """
        if not self._finite:
            raise diverged(f"the gradient of {self._loss} is not finite")

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state.items():
            tensor.copy_(tensors[name].view(tensor.shape))

    def _turn_into_update(self, gradient: Tensor) -> None:
        """Write Adam's update for every weight, then replace it with Muon's for the matrices."""
        steps = int(self.state["steps"].add_(1))
        mean = self.state["mean"].lerp_(gradient, 1 - _BETA1)
        square = self.state["square"].lerp_(gradient.square(), 1 - _BETA2)
        nesterov = functional.pad(gradient.lerp(mean, _BETA1), (0, 1))
        spread = (square / (1 - _BETA2**steps)).sqrt_().add_(1e-8)
        torch.div(mean / (1 - _BETA1**steps), spread, out=self._update)
        for indices in self._matrices:  # not `take` and `put_`, which torch lacks on MPS
            matrices = nesterov.index_select(0, indices.flatten()).view(indices.shape)
            update = _MUON_GAIN * _orthogonalise(matrices)
            self._padded.scatter_(0, indices.flatten(), update.flatten())


def diverged(sign: str, advice: str = "A lower learning_rate may help") -> RuntimeError:
    return RuntimeError(f"{sign}, so training stopped; the last save is untouched. {advice}")


def _matrix_indices(weights: Sequence[Tensor]) -> list[Tensor]:
    """The matrices' indices in the flat vector, as stacks of one shape. Tall ones are transposed.

    All small matrices share one stack, in which they are padded with the index of a zero
    that follows the vector. Zeros make no difference to the rest of a matrix.
    """
    sizes, stacks = [each.numel() for each in weights], collections.defaultdict(list)
    for part, each in zip(torch.arange(sum(sizes)).split(sizes), weights, strict=True):
        if each.ndim == 2 and min(each.shape) >= _MIN_SIDE:
            matrix = part.view(each.shape)
            matrix = matrix.T if each.shape[0] > each.shape[1] else matrix
            stacks[None if max(each.shape) <= _SMALL_SIDE else matrix.shape].append(matrix)
    found = []
    for stack in stacks.values():
        shape = (max(each.shape[side] for each in stack) for side in (0, 1))
        found.append(torch.full((len(stack), *shape), sum(sizes)))
        for indices, matrix in zip(found[-1], stack, strict=True):
            indices[: len(matrix), : matrix.shape[1]] = matrix
    return found


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value near 1, for a batch of matrices."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
