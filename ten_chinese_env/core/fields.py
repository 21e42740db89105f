"""Where each part of an observation, and of the all-seeing state, lies in its vector."""

import math
from typing import NamedTuple

import numpy as np

from ten_chinese_env.core.bits import MAX_VALUE, NUM_CARDS, NUM_RANKS
from ten_chinese_env.core.house_rules import HOUSE_RULES
from ten_chinese_env.core.state import MAX_PLAYERS, NUM_TURNS, OVER

MAX_SCORE = (NUM_CARDS + MAX_PLAYERS - 1) * MAX_VALUE
MAX_MATCH_DEALS = 1000


class Field(NamedTuple):
    start: int
    end: int
    shape: tuple[int, ...]
    low: int
    high: int


STATE_FIELDS: dict[str, Field] = {}


def _field(name: str, shape: tuple[int, ...], high: int, low: int = 0) -> int:
    start = max((field.end for field in STATE_FIELDS.values()), default=0)
    STATE_FIELDS[name] = Field(start, start + math.prod(shape), shape, low, high)
    return start


# A *place* counts seats from the observer: 0 is the observer and 1 the next to play after them.
_BY_CARD, _BY_PLACE, _BY_PLACE_AND_RANK = (NUM_CARDS,), (MAX_PLAYERS,), (MAX_PLAYERS, NUM_RANKS)

HAND = _field("hand", _BY_CARD, 1)
LAYOUT = _field("layout", _BY_CARD, 1)
UNSEEN = _field("unseen", _BY_CARD, 1)
PENDING = _field("pending", _BY_CARD, 1)
PEEKED = _field("peeked", _BY_CARD, 1)
PILES = _field("piles", _BY_CARD, MAX_PLAYERS)  # 1 + the place of the card's holder, or 0
VALUES = _field("values", _BY_CARD, MAX_VALUE, -MAX_VALUE)
NOTES = _field("played", _BY_PLACE_AND_RANK, 4)  # these four are in the order of a game's notes
_field("discarded", _BY_PLACE_AND_RANK, 4)
_field("passed", _BY_PLACE_AND_RANK, NUM_TURNS // 2)
_field("forgone", _BY_PLACE_AND_RANK, MAX_VALUE)
SCORES = _field("scores", _BY_PLACE, MAX_SCORE, -MAX_SCORE)
TRIPLE = _field("triple", (), NUM_RANKS)  # 1 + its rank, or 0
TURN = _field("turn", (), NUM_TURNS)
PHASE = _field("phase", (), OVER)
SEAT = _field("seat", (), MAX_PLAYERS - 1)
TO_MOVE = _field("to_move", (), MAX_PLAYERS - 1)
PLAYERS = _field("players", (), MAX_PLAYERS)
TAKE_BEST = _field("capture_best", (), 1)
OPTIONAL_CAPTURE = _field("optional_capture", (), 1)
PEEK_BOTTOM = _field("peek_bottom", (), 1)
ANY_FOUR_TO_DEALER = _field("any_four_to_dealer", (), 1)
RED_FIVES_BONUS = _field("red_fives_bonus", (), MAX_VALUE)
# The core leaves the rest at zero, and a match fills it in.
STANDINGS = _field(
    "standings", _BY_PLACE, MAX_MATCH_DEALS * MAX_SCORE, -MAX_MATCH_DEALS * MAX_SCORE
)
DEALS_LEFT = _field("deals_left", (), MAX_MATCH_DEALS)
TARGET = _field("target", (), MAX_MATCH_DEALS * MAX_SCORE)
BY_POINTS = _field("by_points", (), 1)

OBSERVATION_FIELDS = dict(STATE_FIELDS)

# A state is the observation of the seat to move, followed by what that seat cannot see.
OBSERVATION_SIZE = OTHER_HANDS = _field("other_hands", (MAX_PLAYERS - 1, NUM_CARDS), 1)
STOCK = _field("stock", _BY_CARD, NUM_TURNS)  # 1 for the top card, 2 for the next, or 0
STATE_SIZE = STOCK + NUM_CARDS

# Where each house rule's setting is shown, or -1.
RULE_COLUMNS = np.array(
    [STATE_FIELDS[rule.shown_in].start if rule.shown_in else -1 for rule in HOUSE_RULES]
)
# The columns that show the card values, the house rules and the number of players.
TABLE_COLUMNS = np.r_[VALUES : VALUES + NUM_CARDS, TAKE_BEST + 1 : STANDINGS, PLAYERS]
