"""The features that `RankNet` reads, in the order of a token's columns.

`encoder.py` defines each one, and `features.py` computes the same faster. Their order and meaning
are part of the checkpoint format. Suits matter only through their points, so the features of a
rank speak of its highest-scoring and lowest-scoring cards.
"""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")  # a feature's values, or its column

POINTS_UNIT = 21  # networks count in 21sts of the deck's points: tens, in the two-player game


class RankFeatures(NamedTuple, Generic[T]):
    """What the observer knows about the four cards of one rank."""

    in_hand: T  # 1 if the hand has any
    hand_high: T  # the points of the highest in the hand
    hand_low: T
    on_layout: T
    layout_high: T
    unseen_mean: T
    opponent_chance: T  # that some opponent holds one
    flip_chance: T  # that the next flip is one
    hand_extra_count: T  # how many beyond the first
    layout_extra_count: T
    layout_extra_points: T
    unseen_count: T
    unseen_points: T
    unseen_high: T
    pending_or_peeked: T  # 1 + its points for the pending card, and minus that for the peeked one
    # What the next seat's moves have shown of its hand.
    next_has_passed: T
    next_passed: T
    next_forgone: T
    next_discarded: T
    next_captured_with: T
    # The same for the remaining opponents together, and for the observer.
    others_passed: T
    others_discarded: T
    own_discarded: T


class PairFeatures(NamedTuple, Generic[T]):
    """What playing a rank would win or risk, given its partner: the rank that it captures."""

    can_capture: T
    capture_points: T
    waiting_risk: T  # the points that an opponent may capture first
    discard_risk: T  # the points that an opponent may capture with the discard
    can_recapture: T  # the hand could capture the discard later
    is_own_partner: T
    is_triple: T
    red_fives_bonus: T


class DealFeatures(NamedTuple, Generic[T]):
    """What is the same for every rank."""

    bias: T
    turns_left: T
    near_end: T
    three_players: T
    four_players: T
    seat: T
    choosing: T  # 1 if the action names a layout card to capture, and not a hand card
    optional_capture: T
    own_score: T
    best_other_score: T


class BeliefFeatures(NamedTuple, Generic[T]):
    """What a `Reader`'s beliefs say of one rank. `reader.py` defines them.

    The first three are differences from `RankFeatures`, which take every deal to be as likely.
    """

    opponent_chance: T  # that some opponent holds one
    next_chance: T  # that the next seat does, less the plain chance that some opponent does
    flip_chance: T
    held_count: T  # how many the opponents are expected to hold
    held_points: T
    flip_points: T


# The column of each feature within its group.
RANK = RankFeatures(*range(len(RankFeatures._fields)))
PAIR = PairFeatures(*range(len(PairFeatures._fields)))
DEAL = DealFeatures(*range(len(DealFeatures._fields)))
BELIEF = BeliefFeatures(*range(len(BeliefFeatures._fields)))
