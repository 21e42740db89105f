"""The policy network in training: its moves in a rollout, and its outputs in an update."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import Games, Rows, histories
from training.networks.built_in import BuiltIn, is_built_in, is_reader
from training.networks.calling import logits_of, not_finite, reads_history, to_device
from training.networks.checkpoints import plain_module
from training.networks.fused import FusedRankNet, fuse_policy
from training.trainer.hardware import Hardware
from training.trainer.ppo.batch import Batch, Minibatch
from training.trainer.ppo.optimizer import diverged
from training.trainer.ppo.rollout import Inputs, Rollout

# torch compiles a bfloat16 matrix product again for each new shape. So batches are padded to a
# multiple of this many rows, which keeps the shapes few.
_ROW_BLOCK = 16


class Actor:
    """Runs the policy network, in one of three ways.

    A built-in network on the CPU uses the compiled kernels of `networks/fused`, if they fit its
    width. Otherwise it runs `encode` and `heads` in torch. A user's network runs its `forward`.
    """

    def __init__(self, module: nn.Module, hardware: Hardware) -> None:
        """`module` may come from `torch.compile`; `network` is then the module inside it."""
        self.network = plain_module(module)
        self._module, self._hardware = module, hardware
        self.fused: FusedRankNet | None = None

    @contextlib.contextmanager
    def iteration(self) -> Iterator[None]:
        """Hold the network in eval mode for a rollout and its update.

        PPO compares the update's probabilities with the rollout's, so only a gradient step may
        change them: there is no dropout, and running statistics stand still.
        """
        # The caller may have changed the network since the last iteration, as by adding a hook.
        self.fused = None if self._hardware.dtype_required else fuse_policy(self.network)
        with contextlib.ExitStack() as stack:
            stack.callback(self.network.train)
            for layer in self.network.eval().modules():
                if isinstance(layer, nn.RNNBase):  # cuDNN has its gradient only in training mode
                    stack.callback(setattr, layer, "dropout", layer.dropout)
                    layer.train().dropout = 0.0
            yield

    def decide(
        self, games: Games, observations: NDArray[np.int16], options: NDArray[np.int8], rows: Rows
    ) -> tuple[Inputs, NDArray[np.float32]]:
        """Return the inputs to keep for the update, and the logits of the options of `rows`.

        Only encoded inputs that would be slow to compute again are kept. See `rollout.Decide`.
        """
        observations, cards = observations.take(rows, 0), options.take(rows, 0)
        seen: list[NDArray[Any]] = [observations]
        if reads_history(self.network):
            seen.append(histories(games, rows))
        if self.fused:
            described = *self.fused.describe(*seen), cards
            return described, self.fused.logits(*described)
        if not len(rows):
            return (), np.empty(cards.shape, np.float32)
        inputs = [to_device(each, self._hardware.device) for each in seen]
        kept: Inputs = ()
        with torch.no_grad():
            if is_reader(self.network) and inputs[0].is_cpu:
                tokens, cheapness = self.network.encode(*inputs)
                kept = tokens.float().numpy().swapaxes(0, 1), cheapness.float().numpy()
                outputs = self._heads(tokens, cheapness)
            else:
                outputs = self._forward(*inputs)
        logits = np.take_along_axis(outputs[0].cpu().numpy(), cards, 1)
        if not np.isfinite(logits[cards >= 0]).all():
            raise diverged(str(not_finite(self.network)))
        return kept, logits

    def outputs(
        self, rollout: Rollout, minibatch: Minibatch, batch: Batch, cards: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Return a minibatch's unmasked logits, then a built-in network's value and advantages.

        Logits and advantages have a column for each of `cards` [B, 12]. If `cards` is None, they
        have a column for each of the 52 cards.
        """
        kept = [[each[a:b] for each in rollout.inputs[step]] for step, a, b, _ in minibatch]
        if self.fused and isinstance(self.network, BuiltIn):
            self.fused = type(self.fused)(self.network)  # each gradient step changes the weights
            spans = [(*features, None if cards is None else options) for *features, options in kept]
            weights = self.fused.parameters(self.network)
            return tuple(_FusedHeads.apply(self.fused, self._hardware, spans, *weights))
        if kept[0]:  # `decide` kept the encoded inputs, as for a `Reader` of another width.
            tokens = np.concatenate([tokens.swapaxes(0, 1) for tokens, _ in kept], 1)
            cheapness = np.concatenate([cheapness for _, cheapness in kept])
            outputs = self._heads(torch.from_numpy(tokens), torch.from_numpy(cheapness))
        else:
            outputs = self._forward_batch(batch)
        return outputs if cards is None else for_cards(outputs, cards)

    @torch.no_grad()
    def update_running_statistics(self, batches: Iterable[Batch]) -> None:
        """Show batches to the layers that keep buffers, such as batch norm, in training mode."""
        if not list(self.network.buffers()):
            return
        for layer in self.network.train().modules():
            layer.training &= any(True for _ in layer.buffers(recurse=False))
        for batch in batches:
            self._forward_batch(batch)
        self.network.train()
        if self._hardware.workers > 1:  # only the leader's buffers are saved
            leaders = self._hardware.from_leader([each.cpu() for each in self.network.buffers()])
            for mine, theirs in zip(self.network.buffers(), leaders, strict=True):
                mine.copy_(theirs)

    def _forward_batch(self, batch: Batch) -> tuple[Tensor, ...]:
        more = [batch.histories] if reads_history(self.network) else []
        return self._forward(batch.observations, *more)

    def _forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if is_built_in(self.network):
            return self._heads(*self.network.encode(*inputs))
        with self._hardware.autocast(built_in=False):
            return (logits_of(self._module, *map(_padded, inputs)).float()[: len(inputs[0])],)

    def _heads(self, tokens: Tensor, cheapness: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs of a built-in network, from the two results of its `encode`.

        `tokens` holds the features of each rank. `cheapness` tells the cards of a rank apart: it is
        0 for the one that is worth most, and 1 for the one that is worth least.
        """
        assert is_built_in(self.network)
        dtype = next(self.network.parameters()).dtype
        with self._hardware.autocast():
            heads = self.network.heads(_padded(tokens.to(dtype), 1), _padded(cheapness.to(dtype)))
        return tuple(each[: len(cheapness)].float() for each in heads)


def for_cards(outputs: tuple[Tensor, ...], cards: Tensor) -> tuple[Tensor, ...]:
    """Of each output that has a column for every card, keep the columns of `cards` [B, K]."""
    return tuple(each.gather(1, cards.long()) if each.ndim == 2 else each for each in outputs)


class _FusedHeads(torch.autograd.Function):
    """The fused kernels as one operation of autograd. Threads share the spans of a minibatch."""

    @staticmethod
    def forward(
        context: Any, fused: FusedRankNet, hardware: Hardware, spans: list[Any], *weights: Tensor
    ) -> tuple[Tensor, ...]:
        # One thread allocates the activations, or each would keep memory of its own for them.
        calls = [(*inputs, fused.new_activations(len(inputs[0]))) for inputs in spans]
        context.saved = fused, hardware, calls
        heads = hardware.map(fused.forward, calls)
        return tuple(torch.from_numpy(np.concatenate(each)) for each in zip(*heads, strict=True))

    @staticmethod
    def backward(context: Any, *head_gradients: Tensor) -> tuple[Tensor | None, ...]:
        fused, hardware, spans = vars(context).pop("saved")  # so as to free the activations
        gradients, calls, end = [each.contiguous().numpy() for each in head_gradients], [], 0
        for inputs in spans:
            first, end = end, end + len(inputs[0])
            calls.append((*inputs, [each[first:end] for each in gradients]))
        return None, None, None, *fused.by_parameter(hardware.map(fused.backward, calls))


def _padded(rows: Tensor, dim: int = 0) -> Tensor:
    size = rows.shape[dim]
    repeated = torch.arange(-size % _ROW_BLOCK, device=rows.device) % size
    return torch.cat([rows, rows.index_select(dim, repeated)], dim) if len(repeated) else rows
