"""The per-rank network."""

from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ten_chinese_env.core import NUM_CARDS, NUM_RANKS, fields
from ten_chinese_env.observation import compact
from ten_chinese_env.support import checks
from training.networks import encoder, features

MAX_WIDTH, MAX_BLOCKS = 1024, 16


class Heads(NamedTuple):
    """Values are in units of `POINTS_UNIT`, and count only the points still to come."""

    logits: Tensor  # [B, 52]
    value: Tensor  # [B]
    advantages: Tensor  # [B, 52]: what each action adds to `value`


class RankNet(nn.Module):
    """A policy and value network shaped like the game, for raw observations.

    Each rank is a token, and all 13 go through the same residual MLP, in which every block also
    sees the mean over the ranks. It plays any player count and any rules.

    It can be exported, traced and compiled like any other torch module.
    """

    wants_history = False

    def __init__(self, width: int = 32, blocks: int = 1) -> None:
        super().__init__()
        self.width = checks.whole_number("width", width, 1, MAX_WIDTH)
        self.blocks = checks.whole_number("blocks", blocks, 1, MAX_BLOCKS)
        self.embed = nn.Linear(features.TOKEN_SIZE, width, bias=False)
        self.own = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(blocks))
        self.shared = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.head = nn.Linear(width, 5, bias=False)
        if not self.head.weight.is_meta:  # on meta, this would import torch's compiler: seconds
            nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [..., 52], not yet masked, and a value [...], for observations [..., D]."""
        if not isinstance(observations, Tensor):
            observations = torch.as_tensor(observations)
        batch = observations.shape[:-1]
        heads = self.heads(*self.encode(observations.reshape(-1, observations.shape[-1])))
        return heads.logits.reshape(*batch, NUM_CARDS), heads.value.reshape(batch)

    def encode(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments of `heads` for observations [B, D]. They do not depend on the weights."""
        if not torch.jit.is_tracing() and observations.shape[-1] != fields.OBSERVATION_SIZE:
            raise ValueError(
                f"an observation has {fields.OBSERVATION_SIZE} numbers, "
                f"not {observations.shape[-1]}"
            )
        rows = _as_array(observations)
        if rows is None:
            tokens, cheapness = encoder.encode(observations)
        else:
            tokens, cheapness = map(torch.from_numpy, features.encode(compact(rows)))
        return tokens.to(self.embed.weight), cheapness.to(self.embed.weight.device)

    def heads(self, tokens: Tensor, cheapness: Tensor) -> Heads:
        hidden = self.embed(tokens).relu_()  # [13, B, width]: sums over ranks are contiguous
        for own, shared in zip(self.own, self.shared, strict=True):
            hidden = hidden + (own(hidden) + shared(hidden.sum(0) / NUM_RANKS)).relu_()
        out = self.head(hidden).float().permute(2, 1, 0)[..., None]  # [5, B, 13, 1]
        # A token gives the outputs for its highest-scoring card, and what the lowest adds to them.
        logit, logit_if_cheap, advantage, advantage_if_cheap, value_share = out.unbind()
        return Heads(
            logits=torch.addcmul(logit, logit_if_cheap, cheapness).flatten(1),
            value=value_share.sum((1, 2)),
            advantages=torch.addcmul(advantage, advantage_if_cheap, cheapness).flatten(1),
        )


def _as_array(observations: Tensor) -> NDArray[Any] | None:
    """The input for the compiled encoder, or None unless this is plain eager use on a CPU."""
    if not encoder.is_eager_on_cpu(observations):
        return None
    rows = observations.float() if observations.is_floating_point() else observations
    try:
        return rows.detach().numpy()
    except RuntimeError:  # inside `torch.vmap` and its kin, a tensor has no memory of its own
        return None
