"""One game as a NumPy record. It carries its own rules, so one kernel plays every variant."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import NUM_CARDS, NUM_RANKS
from ten_chinese_env.core.house_rules import NUM_RULES

MAX_PLAYERS = 4
NUM_TURNS = 24
NUM_PLAYS = 2 * NUM_TURNS  # a hand card and a flip each turn
MAX_ACTIONS = 3 * NUM_TURNS  # a hand card and up to two capture choices each turn

# A deck lists a deal: the hands seat by seat, the layout, then the stock from the top. A small deck
# is a late start of the full game: it begins at `first_turn`, so its stock lies at the end of the
# stock's places, and the places that it does not fill hold NO_CARD.
LAYOUT_START = NUM_TURNS
FULL_LAYOUT = 4
STOCK_START = LAYOUT_START + FULL_LAYOUT
BOTTOM = NUM_CARDS - 1

# What the game waits for.
PLAY, CHOOSE_FOR_PLAY, FLIP, CHOOSE_FOR_FLIP, OVER = range(5)

# The kinds of `notes`.
PLAYED, DISCARDED, PASSED, FORGONE = range(4)

GAME = np.dtype(
    [
        # The position. int64 fields are card sets.
        ("hands", np.int64, (MAX_PLAYERS,)),
        ("piles", np.int64, (MAX_PLAYERS,)),
        ("layout", np.int64),
        ("triple", np.int64),  # a dealt triple that waits for its fourth card
        ("scores", np.int32, (MAX_PLAYERS,)),
        ("phase", np.int8),
        ("turn", np.int8),
        ("seat", np.int8),
        ("pending", np.int8),  # the card that waits for a capture choice, or NO_CARD
        ("deck", np.int8, (NUM_CARDS,)),
        # The rules.
        ("players", np.int8),
        ("take_best", np.bool_),
        ("first_turn", np.int8),
        ("layout_size", np.int8),  # as dealt
        ("cards", np.int64),  # all that are in the deck
        ("rules", np.int8, (NUM_RULES,)),  # the setting of each house rule
        ("total", np.int16),  # the sum of `values`
        ("values", np.int8, (NUM_CARDS,)),
        # What has happened. Play 2t is turn t's hand card, and play 2t + 1 its flip.
        ("num_actions", np.int8),
        ("actions", np.int8, (MAX_ACTIONS,)),
        ("shown", np.int8, (NUM_PLAYS,)),  # each play's card, or NO_CARD
        ("took", np.int8, (NUM_PLAYS,)),  # the (lowest) card that it captured, or NO_CARD
        ("swept", np.int8),  # the play that took a dealt triple, or -1
        ("notes", np.int8, (4, MAX_PLAYERS, NUM_RANKS)),
        ("paid", np.float64, (MAX_PLAYERS,)),  # the reward handed out so far
        ("rng", np.uint64),  # the stream that shuffles this game and breaks its players' ties
    ],
    align=True,
)

# One GAME record; kernels read its fields as attributes. A record points into its array without
# keeping it alive, so a kernel takes its scratch games as an argument and allocates none.
Game: TypeAlias = Any
Games: TypeAlias = NDArray[Any]  # an array of them
