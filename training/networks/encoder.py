"""The definition of `RankNet`'s input, in plain torch, so that it exports and runs on any device.

It has no branch on the data and no float64. `features.py` is the fast path for eager use on a CPU.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ten_chinese_env.core import (
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    FIVE,
    MAX_PLAYERS,
    NUM_RANKS,
    NUM_TURNS,
    TEN,
    fields,
)
from training.networks.feature_names import POINTS_UNIT, DealFeatures, PairFeatures, RankFeatures

_BEYOND_POINTS = 2.0**16  # more than any int16

Parts = dict[str, Tensor]  # an observation's fields by name, each [B, size]


class _Cards(NamedTuple):
    """A set's cards of each rank, [B, 13]: how many, and their points, which are 0 if none."""

    number: Tensor
    total: Tensor
    high: Tensor
    low: Tensor


def encode(observations: Tensor) -> tuple[Tensor, Tensor]:
    """Tokens [13, B, TOKEN_SIZE] and cheapness [B, 13, 4], for observations [B, D].

    A rank's token is its own features, its partner's, the pair's and the deal's. A card's cheapness
    runs from 0, for the highest-scoring card of its rank that an action could name now, to 1 for
    the lowest. Any numbers may be passed: they are truncated to int16, as observations are.
    """
    seen = parts(observations)
    scale = points_scale(seen)
    own = _rank_features(seen, scale)
    ranks = _stack(own)
    partners = ranks[:, partner_ranks(ranks.device)]
    pair = _stack(_pair_features(seen, scale, own, RankFeatures(*partners.unbind(2))))
    deal = _stack(_deal_features(seen, scale)).expand(-1, NUM_RANKS, -1)
    tokens = torch.cat([ranks, partners, pair, deal], 2)
    return tokens.transpose(0, 1), _cheapness(seen)


def parts(observations: Tensor) -> Parts:
    rows = observations.to(torch.int32).to(torch.int16).float()
    return {name: rows[:, at.start : at.end] for name, at in fields.OBSERVATION_FIELDS.items()}


def partner_ranks(device: torch.device) -> Tensor:
    """The core's `partner` of every rank. A list would be copied to a GPU at each use."""
    ranks = torch.arange(NUM_RANKS, device=device)
    return torch.where(ranks < TEN, TEN - 1 - ranks, ranks)


def points_scale(seen: Parts) -> Tensor:
    """From the game's points to the networks' units, [B, 1]."""
    return POINTS_UNIT / seen["values"].sum(1, keepdim=True).clamp(min=1)


def is_eager_on_cpu(tensor: Tensor) -> bool:
    """Whether code may look at this tensor's numbers. A tracer would record them as constants."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    if type(tensor) is not Tensor or torch.overrides.has_torch_function((tensor,)):
        return False  # fake tensors, and tracers such as `make_fx`
    return tensor.is_cpu


def risks(
    own: RankFeatures[Tensor], other: RankFeatures[Tensor], own_chance: Tensor, other_chance: Tensor
) -> tuple[Tensor, Tensor]:
    """The points that are lost by waiting to capture with a rank, and by discarding it.

    The chances are that a card of this rank, and of its partner, turns up for someone else.
    """
    captures, discards = own.in_hand * other.on_layout, own.in_hand * (1 - other.on_layout)
    return (
        captures * own_chance * (other.layout_high + own.unseen_mean),
        discards * other_chance * (own.hand_low + other.unseen_mean),
    )


def _rank_features(seen: Parts, scale: Tensor) -> RankFeatures[Tensor]:
    hand, layout, unseen, pending, peeked = (
        _summarise(seen[name], seen["values"])
        for name in ("hand", "layout", "unseen", "pending", "peeked")
    )
    played, discarded, passed, forgone = (  # each by place, of which 0 is the observer's
        seen[name].reshape(-1, MAX_PLAYERS, NUM_RANKS)
        for name in ("played", "discarded", "passed", "forgone")
    )
    all_unseen = seen["unseen"].sum(1, keepdim=True).clamp(min=1)
    return RankFeatures(
        in_hand=hand.number.clamp(max=1),
        hand_high=hand.high * scale,
        hand_low=hand.low * scale,
        on_layout=layout.number.clamp(max=1),
        layout_high=layout.high * scale,
        unseen_mean=unseen.total * scale / unseen.number.clamp(min=1),
        opponent_chance=1 - _chance_all_in_stock(unseen.number, all_unseen, _turns_left(seen)),
        flip_chance=4 * (unseen.number / all_unseen).clamp(max=1),
        hand_extra_count=(hand.number - 1).clamp(min=0),
        layout_extra_count=(layout.number - 1).clamp(min=0),
        layout_extra_points=(layout.total - layout.high) * scale,
        unseen_count=unseen.number / 2,
        unseen_points=unseen.total * scale / 2,
        unseen_high=unseen.high * scale,
        pending_or_peeked=pending.number - peeked.number + (pending.total - peeked.total) * scale,
        next_has_passed=passed[:, 1] > 0,
        next_passed=passed[:, 1].clamp(max=6) / 4,
        next_forgone=forgone[:, 1] * scale,
        next_discarded=discarded[:, 1],
        next_captured_with=played[:, 1] - discarded[:, 1],
        others_passed=((forgone[:, 2:] > 0).float() + (passed[:, 2:] > 0).float()).sum(1) / 2,
        others_discarded=discarded[:, 2:].sum(1),
        own_discarded=discarded[:, 0],
    )


def _pair_features(
    seen: Parts, scale: Tensor, own: RankFeatures[Tensor], other: RankFeatures[Tensor]
) -> PairFeatures[Tensor]:
    captures = own.in_hand * other.on_layout
    discards = own.in_hand * (1 - other.on_layout)
    rank = torch.ones_like(captures).cumsum(1) - 1
    waiting_risk, discard_risk = risks(own, other, own.opponent_chance, other.opponent_chance)
    return PairFeatures(
        can_capture=captures,
        capture_points=captures * (own.hand_high + other.layout_high),
        waiting_risk=waiting_risk,
        discard_risk=discard_risk,
        can_recapture=discards * other.in_hand,
        is_own_partner=rank[:, partner_ranks(rank.device)] == rank,
        is_triple=seen["triple"] == rank + 1,
        red_fives_bonus=(rank == FIVE).float() * seen["red_fives_bonus"] * scale,
    )


def _deal_features(seen: Parts, scale: Tensor) -> DealFeatures[Tensor]:
    players, scores, left = seen["players"], seen["scores"].split(1, 1), _turns_left(seen)
    best_other = scores[1]
    for place in range(2, MAX_PLAYERS):
        best_other = torch.where(players > place, best_other.maximum(scores[place]), best_other)
    return DealFeatures(
        bias=torch.ones_like(left),
        turns_left=left / (NUM_TURNS / 2) - 1,
        near_end=4 / (left + 2),
        three_players=players == 3,
        four_players=players == 4,
        seat=seen["seat"] / (players - 1).clamp(min=1) - 0.5,
        choosing=_choosing(seen),
        optional_capture=seen["optional_capture"],
        own_score=scores[0] * scale / 16,
        best_other_score=best_other * scale / 16,
    )


def _cheapness(seen: Parts) -> Tensor:
    cards = _summarise(torch.where(_choosing(seen), seen["layout"], seen["hand"]), seen["values"])
    high, spread = cards.high[:, :, None], (cards.high - cards.low)[:, :, None]
    return (high - _by_rank(seen["values"])) * ((spread > 0).float() / spread.clamp(min=1))


def _summarise(cards: Tensor, values: Tensor) -> _Cards:
    present, values = (_by_rank(cards) != 0).float(), _by_rank(values)
    number, penalty = present.sum(2), (1 - present) * _BEYOND_POINTS
    some = number.clamp(max=1)
    high, low = (values - penalty).amax(2), (values + penalty).amin(2)
    return _Cards(number, (present * values).sum(2), some * high, some * low)


def _chance_all_in_stock(number: Tensor, all_unseen: Tensor, turns_left: Tensor) -> Tensor:
    """That `number` given cards, of all the unseen ones, are in the stock and so in no hand."""
    in_stock, chance = turns_left.minimum(all_unseen), torch.ones_like(number)
    for placed in range(4):
        next_too = (in_stock - placed).clamp(min=0) / (all_unseen - placed).clamp(min=1)
        chance = torch.where(number > placed, chance * next_too, chance)
    return chance


def _choosing(seen: Parts) -> Tensor:
    return (seen["phase"] == CHOOSE_FOR_PLAY) | (seen["phase"] == CHOOSE_FOR_FLIP)


def _turns_left(seen: Parts) -> Tensor:
    return (NUM_TURNS - seen["turn"]).clamp(min=0)


def _by_rank(cards: Tensor) -> Tensor:
    return cards.reshape(-1, NUM_RANKS, 4)


def _stack(features: Sequence[Tensor]) -> Tensor:
    return torch.stack([feature.float() for feature in features], 2)
