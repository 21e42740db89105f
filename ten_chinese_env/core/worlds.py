"""Rebuilds a game from an observation, and deals the cards that the observer cannot see."""

from typing import Any

from numpy.typing import NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import (
    ALL_CARDS,
    NO_CARD,
    NUM_CARDS,
    NUM_RANKS,
    as_int,
    matches,
    only,
    read_set,
    whole_rank,
    without_lowest,
)
from ten_chinese_env.core.chance import shuffle
from ten_chinese_env.core.game import clear, first_in_stock, peeked
from ten_chinese_env.core.house_rules import MAXIMA, NUM_RULES, SIGNS
from ten_chinese_env.core.intrinsics import borrowed, count, find_cards, lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.observe import seat_at, shown_setting
from ten_chinese_env.core.state import (
    BOTTOM,
    CHOOSE_FOR_FLIP,
    CHOOSE_FOR_PLAY,
    FLIP,
    FULL_LAYOUT,
    MAX_PLAYERS,
    NUM_TURNS,
    OVER,
    PLAY,
    PLAYED,
    Game,
)

_CLUBS = ALL_CARDS // 0b1111  # the lowest card of each rank


@kernel
def rebuild(row: NDArray[Any], game: Game) -> bool:
    """Set `game` to what an int16 observation shows; False if no game could have shown it.

    Any numbers are safe to pass. The hidden cards stay undealt until `deal_unseen`, and the
    game's history holds only the card that waits for a choice.
    """
    row = borrowed(row)
    players, seat, turn, phase = (
        row[fields.PLAYERS],
        row[fields.SEAT],
        row[fields.TURN],
        row[fields.PHASE],
    )
    if not (2 <= players <= MAX_PLAYERS and 0 <= seat < players and PLAY <= phase <= OVER):
        return False
    if not (0 <= turn < NUM_TURNS + (phase == OVER) and 0 <= row[fields.TRIPLE] <= NUM_RANKS):
        return False
    clear(game)
    game.players, game.turn, game.phase, game.seat = players, turn, phase, turn % players
    _read_record(row, game, as_int(seat))
    return _read_rules(row, game) and _read_cards(row, game, as_int(seat))


@inlined
def hand_size(game: Game, seat: int) -> int:
    """How many cards a seat holds, which all can tell from the turn."""
    started = game.turn + (game.phase != PLAY and game.phase != OVER)
    return NUM_TURNS // game.players - (started - seat + game.players - 1) // game.players


@kernel
def deal_unseen(game: Game, observer: int, unseen: int) -> None:
    """Deal `unseen` to the other hands and the stock, uniformly, from the game's own stream."""
    place = shuffle_into_stock(game, observer, unseen)
    for seat in range(game.players):
        if seat != observer:
            game.hands[seat] = 0
            for _ in range(hand_size(game, seat)):
                game.hands[seat] |= only(game.deck[place])
                place += 1


@inlined
def shuffle_into_stock(game: Game, observer: int, cards: int) -> int:
    """Shuffle `cards` into the end of the deck, above a peeked card; return where they start."""
    end = NUM_CARDS - count(peeked(game, observer))
    first = end - count(cards)
    for place in range(first, end):
        game.deck[place] = lowest(cards)
        cards = without_lowest(cards)
    shuffle(game, first, end)
    return first


@inlined
def _read_rules(row: NDArray[Any], game: Game) -> bool:
    game.take_best = row[fields.TAKE_BEST] != 0
    for rule in range(NUM_RULES):
        column = fields.RULE_COLUMNS[rule]
        game.rules[rule] = min(max(SIGNS[rule] * row[column], 0), MAXIMA[rule]) * (column >= 0)
    total, in_bounds = 0, True
    for column in range(fields.TAKE_BEST + 1, fields.STANDINGS):
        in_bounds &= shown_setting(game, column) == row[column]
    for card in range(NUM_CARDS):
        value = row[fields.VALUES + card]
        game.values[card] = value
        total += value
        in_bounds &= (value >= -fields.MAX_VALUE) & (value <= fields.MAX_VALUE)
    game.total = total
    return bool(in_bounds and total > 0)


@inlined
def _read_record(row: NDArray[Any], game: Game, observer: int) -> None:
    for place in range(game.players):
        seat = seat_at(game, observer, place)
        game.scores[seat] = row[fields.SCORES + place]
        for kind in range(4):
            start = fields.NOTES + (kind * MAX_PLAYERS + place) * NUM_RANKS
            for rank in range(NUM_RANKS):
                game.notes[kind, seat, rank] = row[start + rank]
        game.piles[seat] = find_cards(row, fields.PILES, place + 1)


@inlined
def _read_cards(row: NDArray[Any], game: Game, observer: int) -> bool:
    """Place the cards in sight, and check that they and the unseen ones make up one deck."""
    hand, unseen = read_set(row, fields.HAND), read_set(row, fields.UNSEEN)
    pending, bottom = read_set(row, fields.PENDING), read_set(row, fields.PEEKED)
    piles = game.piles[0] | game.piles[1] | game.piles[2] | game.piles[3]
    game.hands[observer] = hand
    game.layout = read_set(row, fields.LAYOUT)
    game.pending = lowest(pending) if pending else NO_CARD
    game.deck[BOTTOM] = lowest(bottom) if bottom else 0
    if row[fields.TRIPLE]:
        game.triple = game.layout & whole_rank(row[fields.TRIPLE] - 1)

    placed, placings = as_int(0), 0
    for cards in (hand, unseen, pending, bottom, piles, game.layout):
        placed, placings = placed | cards, placings + count(cards)
    if placings != count(placed) or not _read_deck(placed, game):
        return False
    if game.phase == OVER:
        return True
    hidden = NUM_CARDS - first_in_stock(game) - count(bottom)
    for seat in range(game.players):
        hidden += hand_size(game, seat) if seat != observer else 0
    choosing = game.phase in (CHOOSE_FOR_PLAY, CHOOSE_FOR_FLIP)
    if choosing:
        game.shown[2 * game.turn + (game.phase == CHOOSE_FOR_FLIP)] = game.pending
    return bool(
        count(hand) == hand_size(game, observer)
        and count(unseen) == hidden
        and bottom == peeked(game, observer)
        and count(pending) == choosing
        and (not choosing or matches(game.pending, game.layout) != 0)
        and count(game.triple) == (3 if row[fields.TRIPLE] else 0)
    )


@inlined
def _read_deck(cards: int, game: Game) -> bool:
    """Work out the deck's size and its opening from all of its cards, and the turns played."""
    game.cards, game.first_turn, game.layout_size = cards, 0, FULL_LAYOUT
    if cards == ALL_CARDS:
        return True
    played = 0
    for seat in range(game.players):
        for rank in range(NUM_RANKS):
            played += game.notes[PLAYED, seat, rank]
    first_turn = game.turn - played + (game.phase in (FLIP, CHOOSE_FOR_FLIP))
    first_turn += game.phase == OVER and first_turn % 2  # a forfeit after the turn's hand card
    layout_size = count(cards) - 2 * (NUM_TURNS - first_turn)
    game.first_turn, game.layout_size = first_turn, layout_size
    whole_ranks = (cards & _CLUBS) * 0b1111 == cards
    deals_evenly = 0 <= first_turn <= game.turn and first_turn % game.players == 0
    return bool(whole_ranks and deals_evenly and layout_size in (0, FULL_LAYOUT))
