"""The per-rank network."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ten_chinese_env.core import NUM_CARDS, NUM_RANKS
from ten_chinese_env.observation import compact
from ten_chinese_env.support import checks
from training.networks.features import TOKEN_SIZE, encode

MAX_WIDTH, MAX_BLOCKS = 1024, 16


class Heads(NamedTuple):
    """Values are in units of `features.POINTS_UNIT`, and count only the points still to come."""

    logits: Tensor  # [B, 52]
    value: Tensor  # [B]
    advantages: Tensor  # [B, 52]: what each action adds to `value`


class RankNet(nn.Module):
    """A policy and value network shaped like the game, for raw observations.

    Each rank is a token, and all 13 go through the same residual MLP, in which every block also
    sees the mean over the ranks. It plays any player count and any rules.

    `forward` maps observations [..., D] to logits [..., 52], not yet masked, and a value [...].
    """

    def __init__(self, width: int = 32, blocks: int = 1) -> None:
        super().__init__()
        self.width = checks.whole_number("width", width, 1, MAX_WIDTH)
        self.blocks = checks.whole_number("blocks", blocks, 1, MAX_BLOCKS)
        self.embed = nn.Linear(TOKEN_SIZE, width, bias=False)
        self.own = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(blocks))
        self.shared = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.head = nn.Linear(width, 5, bias=False)
        if not self.head.weight.is_meta:  # there, torch would spend seconds loading its compiler
            nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        observations = torch.as_tensor(observations)
        batch = observations.shape[:-1]
        heads = self.heads(*self.encode(observations.reshape(-1, observations.shape[-1])))
        return heads.logits.reshape(*batch, NUM_CARDS), heads.value.reshape(batch)

    def encode(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments of `heads` for observations [B, D]. They do not depend on the weights."""
        tokens, grades = _Encode.apply(observations.detach())
        return tokens.to(self.embed.weight), grades.to(self.embed.weight.device)

    def heads(self, tokens: Tensor, grades: Tensor) -> Heads:
        hidden = self.embed(tokens).relu_()  # [13, B, width]: sums over ranks are contiguous
        for own, shared in zip(self.own, self.shared, strict=True):
            hidden = hidden + (own(hidden) + shared(hidden.sum(0) / NUM_RANKS)).relu_()
        out = self.head(hidden).float().permute(2, 1, 0)[..., None]  # [5, B, 13, 1]
        logit, logit_slope, advantage, advantage_slope, share = out.unbind()
        return Heads(
            logits=torch.addcmul(logit, logit_slope, grades).flatten(1),
            value=share.sum((1, 2)),
            advantages=torch.addcmul(advantage, advantage_slope, grades).flatten(1),
        )


class _Encode(torch.autograd.Function):
    """The compiled encoder as a torch operation, so that `torch.vmap` can pass through it."""

    @staticmethod
    def forward(observations: Tensor) -> tuple[Tensor, Tensor]:
        rows = observations.float() if observations.is_floating_point() else observations
        tokens, grades = encode(compact(rows.cpu().numpy()))
        return torch.from_numpy(tokens), torch.from_numpy(grades)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        context.mark_non_differentiable(*output)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int], observations: Tensor) -> Any:
        stacked = observations.movedim(in_dims[0], 0)
        tokens, grades = _Encode.apply(stacked.flatten(0, 1))
        return (tokens.unflatten(1, stacked.shape[:2]), grades.unflatten(0, stacked.shape[:2])), (
            1,
            0,
        )
