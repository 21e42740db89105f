"""The compiled game. Kernels trust their arguments, and their callers check them.

The names below are the core's interface to `training`, which imports them from here and never from
the core's own files (`make lint` checks that). They are internal: a release may change them.
"""

from ten_chinese_env.core import fields, house_rules
from ten_chinese_env.core.arrays import (
    Rows,
    all_rows,
    deal_decks,
    deal_numbered,
    histories,
    observe_rows,
    step_rows,
)
from ten_chinese_env.core.bits import (
    FIVE,
    NO_CARD,
    NUM_CARDS,
    NUM_RANKS,
    PARTNERS,
    RED_FIVES,
    TEN,
    as_int,
    holds,
    matches,
    only,
    partner,
    points,
    rank_of,
    read_set,
    several,
    whole_rank,
    without_lowest,
)
from ten_chinese_env.core.branches import (
    alike_among,
    like_cards,
    marked_cards,
    marked_cards_shown,
    possible_flips,
)
from ten_chinese_env.core.fields import MAX_MATCH_DEALS, MAX_SCORE
from ten_chinese_env.core.game import (
    best_capture,
    cards_each,
    first_in_stock,
    flip,
    is_legal,
    is_misdeal,
    legal,
    move,
    outcomes,
    peeked,
    put_on_top,
    sees_bottom,
    start,
    stock,
)
from ten_chinese_env.core.house_rules import (
    refuse_other_rules,
    rows_using_only,
    rule_set,
)
from ten_chinese_env.core.information import information_key, like_sets, lowest_alike
from ten_chinese_env.core.intrinsics import borrowed, count, intrinsic, lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.observe import seat_at, shown_setting
from ten_chinese_env.core.play import HISTORY_SHAPE, captured, decide, step
from ten_chinese_env.core.replay import (
    UNSETTLED,
    advance,
    first_bad_deck,
    replay_plays,
    rewind,
    timeline,
)
from ten_chinese_env.core.results import MARGIN, PAR, REWARDS, margin, par_result, payoff, win_share
from ten_chinese_env.core.state import (
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    DISCARDED,
    FLIP,
    FORGONE,
    FULL_LAYOUT,
    GAME,
    LAYOUT_START,
    MAX_PLAYERS,
    NUM_PLAYS,
    NUM_TURNS,
    OVER,
    PASSED,
    PLAY,
    PLAYED,
    STOCK_START,
    Game,
    Games,
)
