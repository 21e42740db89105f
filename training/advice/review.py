"""A finished deal from one seat: what each move cost, and how much the flips were worth."""

import dataclasses
from typing import Any

import numpy as np

from ten_chinese_env.cards import CARD_NAMES
from ten_chinese_env.core import FLIP, NO_CARD, margin, timeline
from ten_chinese_env.records.record import Record
from ten_chinese_env.support import checks
from training.advice.opinion import Adviser, Beliefs, Method, Move
from training.planning.playing import LuckMeter

NOTABLE = 0.5  # points; smaller costs are within an agent's own error


@dataclasses.dataclass(frozen=True)
class Decision:
    """One of the seat's moves, beside what the adviser thinks of that position."""

    moment: int  # of the game's timeline, before the move
    turn: int  # from 0
    card: str
    moves: tuple[Move, ...]  # best first
    cost: float  # the points by which it falls short of the agent's choice
    pending: str | None  # at a choice of captures, the card that takes `card`, or that is left
    beliefs: Beliefs


@dataclasses.dataclass(frozen=True)
class Flip:
    moment: int  # after the flip
    turn: int
    seat: int  # whose flip it was
    card: str
    luck: float  # for the seat under review, over the mean of the cards that it could have been


@dataclasses.dataclass(frozen=True)
class Review:
    margin: float
    decisions: list[Decision]
    flips: list[Flip]
    method: Method

    @property
    def luck(self) -> float:
        return sum(flip.luck for flip in self.flips)

    @property
    def cost(self) -> float:
        return sum(decision.cost for decision in self.decisions)

    def costliest(self, count: int = 4) -> list[Decision]:
        notable = (decision for decision in self.decisions if decision.cost >= NOTABLE)
        return sorted(notable, key=lambda decision: -decision.cost)[:count]

    def swings(self, count: int = 3) -> list[Flip]:
        notable = (flip for flip in self.flips if abs(flip.luck) >= NOTABLE)
        return sorted(notable, key=lambda flip: -abs(flip.luck))[:count]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "luck": self.luck,
            "cost": self.cost,
            "costliest": [decision.moment for decision in self.costliest()],
            "swings": [flip.moment for flip in self.swings()],
        }


def review(record: Record, seat: int, adviser: Adviser, critic: LuckMeter) -> Review:
    """Judge a seat's moves on what it could see at the time. Only the luck uses all hands."""
    seat = checks.whole_number("seat", seat, 0, record.num_players - 1)
    moments, actions = timeline(record.games)
    turns = (moments["turn"] - moments["first_turn"]).tolist()

    own = np.flatnonzero((moments["seat"] == seat) & (actions != NO_CARD))
    decisions, method = [], Method(has_probabilities=True, worlds=0)
    if len(own):  # a forfeit can come before a seat's first move
        opinion = adviser.opinion(moments[own])
        method, beliefs = opinion.method, opinion.beliefs
        for row, moment in enumerate(own.tolist()):
            moves, action = opinion.moves(moments[moment], row), actions[moment]
            cost = max(moves[0].expected_points - float(opinion.points[row, action]), 0.0)
            card, waiting = CARD_NAMES[action], moments["pending"][moment]
            pending = None if waiting == NO_CARD else CARD_NAMES[waiting]
            decisions.append(
                Decision(moment, turns[moment], card, moves, cost, pending, beliefs[row])
            )

    before_flips = np.flatnonzero(moments["phase"] == FLIP).astype(np.int64)
    luck = critic.flip_luck(moments, before_flips)[:, seat].tolist() if len(before_flips) else []
    flips = []
    for moment, worth in zip(before_flips.tolist(), luck, strict=True):
        card = CARD_NAMES[moments["shown"][moment + 1, 2 * moments["turn"][moment] + 1]]
        flips.append(Flip(moment + 1, turns[moment], int(moments["seat"][moment]), card, worth))
    final = margin(record.games["scores"][0], record.num_players, seat)
    return Review(final, decisions, flips, method)
