"""The rules of Chinese Ten. They are written here and nowhere else; docs/rules.md has the prose.

`start` deals, `move` makes a player's decision, and `flip` turns up the stock's top card.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core.bits import (
    NO_CARD,
    NUM_CARDS,
    RED_FIVES,
    as_int,
    holds,
    matches,
    only,
    partner,
    points,
    rank_of,
    richest,
    several,
    whole_rank,
)
from ten_chinese_env.core.house_rules import (
    ANY_FOUR_TO_DEALER,
    OPTIONAL_CAPTURE,
    PEEK_BOTTOM,
    RED_FIVES_BONUS,
    RED_FIVES_CAPTURE,
    REDEAL,
)
from ten_chinese_env.core.intrinsics import count, fill, lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import (
    BOTTOM,
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    FLIP,
    LAYOUT_START,
    MAX_PLAYERS,
    NUM_TURNS,
    OVER,
    PLAY,
    STOCK_START,
    Game,
)


@kernel
def clear(game: Game) -> None:
    """Empty the table. The rules and the deck stay."""
    for seat in range(MAX_PLAYERS):
        game.hands[seat] = game.piles[seat] = game.scores[seat] = game.paid[seat] = 0
    game.layout = game.triple = game.seat = game.num_actions = 0
    game.turn, game.phase = game.first_turn, PLAY
    game.pending = game.swept = NO_CARD
    fill(game.actions, NO_CARD)
    fill(game.shown, NO_CARD)
    fill(game.took, NO_CARD)
    fill(game.notes, 0)


@kernel
def start(game: Game) -> None:
    """Deal `game.deck`, and settle an opening three or four of a kind."""
    clear(game)
    hand_size = cards_each(game)
    for seat in range(game.players):
        game.hands[seat] = _as_set(game.deck, seat * hand_size, (seat + 1) * hand_size)
    game.layout = _opening_layout(game)
    alike, pairs_with_itself = _three_or_four_dealt(game)
    if count(alike) == 4 and (pairs_with_itself or game.rules[ANY_FOUR_TO_DEALER]):
        _collect(game, game.players - 1, alike)
    elif pairs_with_itself:
        game.triple = alike


@inlined
def is_misdeal(game: Game) -> bool:
    """Whether the layout in `game.deck` calls for a new shuffle."""
    if not game.rules[REDEAL]:
        return False
    alike, pairs_with_itself = _three_or_four_dealt(game)
    return pairs_with_itself or count(alike) == 4


@inlined
def cards_each(game: Game) -> int:
    """How many cards are dealt to each hand."""
    return (NUM_TURNS - game.first_turn) // game.players


@inlined
def legal(game: Game) -> int:
    """The cards that the seat to move may name."""
    if game.phase == PLAY:
        return game.hands[game.seat]
    if game.phase in (CHOOSE_FOR_PLAY, CHOOSE_FOR_FLIP):
        return outcomes(game, as_int(game.pending), game.phase == CHOOSE_FOR_FLIP)
    return 0


@inlined
def is_legal(game: Game, action: int) -> bool:
    """Whether the seat to move may take `action`, which can be any integer."""
    return 0 <= action < NUM_CARDS and holds(legal(game), action)


@inlined
def move(game: Game, action: int) -> None:
    """Make a legal decision: play a hand card, or settle a capture choice."""
    if game.phase == PLAY:
        game.hands[game.seat] &= ~only(action)
        _show(game, action, np.False_)
    else:
        taken = 0 if action == game.pending else only(action)
        _settle(game, as_int(game.pending), taken, game.phase == CHOOSE_FOR_FLIP)


@inlined
def flip(game: Game) -> None:
    """Turn up the top card of the stock, in phase FLIP."""
    _show(game, as_int(game.deck[STOCK_START + game.turn]), np.True_)


@inlined
def best_capture(game: Game, card: int) -> int:
    """The richest set of layout cards that `card` could capture now."""
    found = matches(card, game.layout)
    if several(found) and found != game.triple:
        return only(richest(found, game.values))
    return found


@inlined
def first_in_stock(game: Game) -> int:
    """Where in the deck the cards start that have not been flipped."""
    top = STOCK_START + game.turn
    if game.phase == OVER:  # a forfeit may have come while a flipped card waited
        return top + (top < NUM_CARDS and game.deck[top] == game.pending)
    return top + (game.phase == CHOOSE_FOR_FLIP)


@inlined
def stock(game: Game) -> int:
    return _as_set(game.deck, first_in_stock(game), as_int(NUM_CARDS))


@inlined
def peeked(game: Game, seat: int) -> int:
    """The stock cards that `seat` has seen: the bottom one or none."""
    if sees_bottom(game, seat) and first_in_stock(game) <= BOTTOM:
        return only(game.deck[BOTTOM])
    return 0


@inlined
def sees_bottom(game: Game, seat: int) -> bool:
    return game.rules[PEEK_BOTTOM] != 0 and seat == game.players - 1


@inlined
def capture_payment(game: Game, card: int, taken: int) -> int:
    """What each opponent pays at once when `card` captures `taken`, besides the cards' points."""
    red_five_takes_red_five = only(card) & RED_FIVES != 0 and taken & RED_FIVES != 0
    return game.rules[RED_FIVES_CAPTURE] if red_five_takes_red_five else 0


@kernel
def put_on_top(game: Game, card: int) -> None:
    """Make a stock card the next to be flipped, for code that treats the flip as chance."""
    top = first_in_stock(game)
    for place in range(top, NUM_CARDS):
        if game.deck[place] == card:
            game.deck[place] = game.deck[top]
            game.deck[top] = card
            return


@inlined
def _as_set(deck: NDArray[Any], first: int, end: int) -> int:
    cards = 0
    for place in range(first, end):
        cards |= only(deck[place])
    return cards


@inlined
def _opening_layout(game: Game) -> int:
    return _as_set(game.deck, as_int(LAYOUT_START), LAYOUT_START + game.layout_size)


@inlined
def _three_or_four_dealt(game: Game) -> tuple[int, bool]:
    """The opening layout's three or four of a rank, if any, and whether that rank pairs."""
    layout = _opening_layout(game)
    # Three alike among four cards include one of the first two.
    for place in range(LAYOUT_START, LAYOUT_START + game.layout_size - 2):
        rank = rank_of(game.deck[place])
        if count(layout & whole_rank(rank)) >= 3:
            return layout & whole_rank(rank), partner(rank) == rank
    return 0, False


@inlined
def outcomes(game: Game, card: int, flipped: bool) -> int:
    """The cards that `card` may capture, and the card itself where it may be left."""
    found = matches(card, game.layout)
    return found | only(card) if game.rules[OPTIONAL_CAPTURE] and not flipped else found


@inlined
def _show(game: Game, card: int, flipped: Any) -> None:
    game.shown[2 * game.turn + flipped] = card
    sweeps = game.triple != 0 and matches(card, game.layout) == game.triple
    if several(outcomes(game, card, flipped)) and not (sweeps or game.take_best):
        game.pending = card
        game.phase = CHOOSE_FOR_FLIP if flipped else CHOOSE_FOR_PLAY
    else:
        _settle(game, card, best_capture(game, card), flipped)


@inlined
def _settle(game: Game, card: int, taken: int, flipped: Any) -> None:
    """`card` captures `taken`, or stays on the layout if that is empty."""
    game.pending = NO_CARD
    if taken:
        game.took[2 * game.turn + flipped] = lowest(taken)
        if taken == game.triple:
            game.triple = 0
            game.swept = 2 * game.turn + flipped
        _collect(game, as_int(game.seat), taken | only(card))
        payment = capture_payment(game, card, taken)
        if payment:
            _pay_from_each(game, as_int(game.seat), payment)
    else:
        game.layout |= only(card)
    if not flipped:
        game.phase = FLIP
        return
    game.turn += 1
    game.seat = 0 if game.seat == game.players - 1 else game.seat + 1
    game.phase = PLAY
    if game.turn == NUM_TURNS:
        _finish(game)


@inlined
def _collect(game: Game, seat: int, cards: int) -> None:
    game.layout &= ~cards
    game.piles[seat] |= cards
    game.scores[seat] += points(cards, game.values)


@kernel
def _finish(game: Game) -> None:
    game.phase = OVER
    for holder in range(game.players):
        if game.piles[holder] & RED_FIVES == RED_FIVES:
            _pay_from_each(game, as_int(holder), as_int(game.rules[RED_FIVES_BONUS]))


@inlined
def _pay_from_each(game: Game, receiver: int, amount: int) -> None:
    for payer in range(game.players):
        game.scores[payer] -= amount
        game.scores[receiver] += amount
