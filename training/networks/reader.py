"""`Reader`: a `RankNet` that is also shown a `HandReader`'s beliefs about the unseen cards."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ten_chinese_env.core import HISTORY_SHAPE, NUM_CARDS, NUM_RANKS
from training.networks import encoder
from training.networks.feature_names import BELIEF, RANK, BeliefFeatures, RankFeatures
from training.networks.features import TOKEN_SIZE
from training.networks.hand_reader import MAX_OPPONENTS, HandReader
from training.networks.rank_net import Heads, RankNet

_RISKS = 4  # of waiting and of discarding, each to an opponent's card and to a flip
READER_TOKEN_SIZE = TOKEN_SIZE + 2 * len(BELIEF) + _RISKS


class Reader(nn.Module):
    """A policy and value network that reads the opponents' hands from the history.

    `forward` maps observations [..., D] and histories [..., 48, 6] to logits [..., 52], not yet
    masked, and a value [...]. No gradient passes from those to `hands`, which learns only by
    predicting where the cards really were.
    """

    wants_history = True

    def __init__(self, width: int = 32, blocks: int = 1) -> None:
        super().__init__()
        self.policy, self.hands = RankNet(width, blocks), HandReader()
        self.width, self.blocks = self.policy.width, self.policy.blocks
        self.policy.embed = nn.Linear(READER_TOKEN_SIZE, width, bias=False)

    @classmethod
    def from_rank_net(cls, network: RankNet) -> Self:
        """A reader that plays as `network` does, until it learns to use its beliefs."""
        reader, weights = cls(network.width, network.blocks), network.state_dict()
        new_columns = (0, READER_TOKEN_SIZE - TOKEN_SIZE)
        weights["embed.weight"] = functional.pad(weights["embed.weight"], new_columns)
        reader.policy.load_state_dict(weights)
        return reader

    def forward(self, observations: Tensor, histories: Tensor) -> tuple[Tensor, Tensor]:
        observations, histories = torch.as_tensor(observations), torch.as_tensor(histories)
        batch = observations.shape[:-1]
        rows = observations.reshape(-1, observations.shape[-1])
        heads = self.heads(*self.encode(rows, histories.reshape(-1, *HISTORY_SHAPE)))
        return heads.logits.reshape(*batch, NUM_CARDS), heads.value.reshape(batch)

    def beliefs(self, observations: Tensor, histories: Tensor) -> Tensor:
        """The chance that each of places 1 to 3, and last the stock, has each card: [B, 4, 52].

        It is zero for a card that the observer has seen.
        """
        probabilities = self._read(observations, histories)[-1]
        empty_places = MAX_OPPONENTS + 1 - probabilities.shape[1]
        hands = functional.pad(probabilities[:, :-1], (0, 0, 0, empty_places))
        return torch.cat([hands, probabilities[:, -1:]], 1)

    def encode(self, observations: Tensor, histories: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments of `heads`. They depend on the weights of `hands` alone."""
        tokens, cheapness, seen, probabilities = self._read(observations, histories)
        more = _belief_features(probabilities.detach(), tokens.float(), seen)
        return torch.cat([tokens, more.to(tokens.dtype)], 2), cheapness

    def heads(self, tokens: Tensor, cheapness: Tensor) -> Heads:
        return self.policy.heads(tokens, cheapness)

    def _read(
        self, observations: Tensor, histories: Tensor
    ) -> tuple[Tensor, Tensor, encoder.Parts, Tensor]:
        tokens, cheapness = self.policy.encode(observations)
        seen = encoder.parts(observations.to(tokens.device))
        probabilities = self.hands(seen, histories.to(tokens.device, torch.int64), tokens)
        return tokens, cheapness, seen, probabilities


def _belief_features(probabilities: Tensor, tokens: Tensor, seen: encoder.Parts) -> Tensor:
    """A rank's `BeliefFeatures`, its partner's, and the risks that follow: [13, B, F]."""
    plain = tokens[:, :, : 2 * len(RANK)].unbind(2)
    own, partner = RankFeatures(*plain[: len(RANK)]), RankFeatures(*plain[len(RANK) :])

    def by_suit(cards: Tensor) -> tuple[Tensor, ...]:
        return cards.T.reshape(NUM_RANKS, 4, -1).unbind(1)

    def total(cards: Tensor) -> Tensor:
        clubs, diamonds, hearts, spades = by_suit(cards)
        return clubs + diamonds + hearts + spades

    def at_least_one(cards: Tensor) -> Tensor:
        clubs, diamonds, hearts, spades = by_suit(1 - cards)
        return 1 - clubs * diamonds * hearts * spades

    points, in_stock = seen["values"] * encoder.points_scale(seen), probabilities[:, -1]
    held, flipped = seen["unseen"] - in_stock, in_stock / in_stock.sum(1, keepdim=True).clamp(min=1)
    read = BeliefFeatures(
        opponent_chance=2 * (at_least_one(held) - own.opponent_chance),
        next_chance=2 * (at_least_one(probabilities[:, 0]) - own.opponent_chance),
        flip_chance=2 * (4 * total(flipped) - own.flip_chance),
        held_count=total(held) / 2,
        held_points=total(held * points) / 2,
        flip_points=4 * total(flipped * points),
    )
    partners = encoder.partner_ranks(probabilities.device)
    of_partner = BeliefFeatures(*(each[partners] for each in read))
    risks = (
        *encoder.risks(own, partner, read.opponent_chance, of_partner.opponent_chance),
        *encoder.risks(own, partner, read.flip_chance, of_partner.flip_chance),
    )
    return torch.stack([*read, *of_partner, *risks], 2)
