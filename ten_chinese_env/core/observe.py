"""Writes what one seat knows of a game as an observation and an action mask."""

from typing import Any

from numpy.typing import NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS, NUM_RANKS, as_int, only, rank_of
from ten_chinese_env.core.game import first_in_stock, legal, peeked
from ten_chinese_env.core.house_rules import NUM_RULES, SIGNS
from ten_chinese_env.core.intrinsics import lowest, store_bytes, store_sets
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import MAX_PLAYERS, Game


@inlined
def seat_at(game: Game, observer: int, place: int) -> int:
    """The seat `place` turns after the observer. Empty places map to the empty seats."""
    if place >= game.players:
        return place
    seat = observer + place
    return seat - game.players if seat >= game.players else seat


@inlined
def shown_setting(game: Game, column: int) -> int:
    """The number that an observation has in a column that shows house rules."""
    shown = 0
    for rule in range(NUM_RULES):
        if fields.RULE_COLUMNS[rule] == column:
            shown += SIGNS[rule] * game.rules[rule]
    return shown


@inlined
def write_mask(game: Game, seat: int, mask: NDArray[Any]) -> None:
    store_sets(mask, 0, (legal(game) if seat == game.seat else 0,))


@inlined
def write_observation(game: Game, seat: int, row: NDArray[Any]) -> None:
    """Fill a contiguous row, of int16 or float32, with what `seat` knows."""
    pending = 0 if game.pending == NO_CARD else only(game.pending)
    seat = as_int(seat)
    first, second = game.piles[seat], game.piles[seat_at(game, seat, as_int(1))]
    third = game.piles[seat_at(game, seat, as_int(2))]
    fourth = game.piles[seat_at(game, seat, as_int(3))]
    public = game.layout | pending | first | second | third | fourth
    unseen = game.cards & ~(public | game.hands[seat] | peeked(game, seat))
    store_sets(row, fields.HAND, (game.hands[seat],))
    store_sets(row, fields.LAYOUT, (game.layout,))
    store_sets(row, fields.UNSEEN, (unseen,))
    store_sets(row, fields.PENDING, (pending,))
    store_sets(row, fields.PEEKED, (peeked(game, seat),))
    store_sets(row, fields.PILES, (first | third, second | third, fourth))  # 1 to 4 in binary
    store_bytes(row, fields.VALUES, game.values, NUM_CARDS)
    for place in range(MAX_PLAYERS):
        other = seat_at(game, seat, place)
        for kind in range(4):
            start = fields.NOTES + (kind * MAX_PLAYERS + place) * NUM_RANKS
            store_bytes(row, start, game.notes[kind, other], NUM_RANKS)
        row[fields.SCORES + place] = game.scores[other]
    row[fields.TRIPLE] = 1 + rank_of(lowest(game.triple)) if game.triple else 0
    row[fields.TURN] = game.turn
    row[fields.PHASE] = game.phase
    row[fields.SEAT] = seat
    row[fields.TO_MOVE] = game.seat - seat + (game.players if game.seat < seat else 0)
    row[fields.PLAYERS] = game.players
    row[fields.TAKE_BEST] = game.take_best
    for column in range(fields.TAKE_BEST + 1, fields.STANDINGS):
        row[column] = shown_setting(game, column)
    for index in range(fields.STANDINGS, fields.OBSERVATION_SIZE):
        row[index] = 0


@kernel
def write_state(game: Game, row: NDArray[Any]) -> None:
    """Fill a contiguous row with the mover's observation, the other hands and the stock."""
    write_observation(game, game.seat, row)
    for place in range(1, MAX_PLAYERS):
        hand = game.hands[seat_at(game, game.seat, place)]
        store_sets(row, fields.OTHER_HANDS + (place - 1) * NUM_CARDS, (hand,))
    store_sets(row, fields.STOCK, (0,))
    top = first_in_stock(game)
    for place in range(top, NUM_CARDS):
        row[fields.STOCK + game.deck[place]] = 1 + place - top
