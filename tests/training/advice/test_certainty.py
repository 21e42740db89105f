import itertools

import numpy as np
import pytest

import training
from ten_chinese_env import CARD_NAMES, baseline
from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import OVER, STOCK_START, legal, margin, peeked, step_rows, stock
from ten_chinese_env.core.game import first_in_stock
from ten_chinese_env.table import Table
from tests.training.advice.played import dealt, describe, play
from training.advice.certainty import certain_margins
from training.advice.opinion import Adviser
from training.released import released_weights

pytestmark = pytest.mark.filterwarnings("ignore:.*was trained under")


def positions(table, first_turn, deals=6):
    found = play(dealt(table, deals), baseline("random", 0))
    return found[found["turn"] >= first_turn]


def worlds(games):
    """The one game, with the cards that its mover has not seen in every order."""
    game, seat = games[0], int(games["seat"][0])
    others = [other for other in range(game["players"]) if other != seat]
    top, unknown = first_in_stock(game), cards_in(stock(game) & ~peeked(game, seat))
    held = [(other, card) for other in others for card in cards_in(game["hands"][other])]
    assert top >= STOCK_START
    for order in itertools.permutations(unknown + [card for _, card in held]):
        world = games.copy()
        world["deck"][0, top : top + len(unknown)] = order[: len(unknown)]
        world["hands"][0, others] = 0
        for (other, _), card in zip(held, order[len(unknown) :], strict=True):
            world["hands"][0, other] |= 1 << card
        yield world


def results(games, card, seat):
    """The margins that can follow a move in one world, if `seat` then does the best that it can."""
    games = games.copy()
    step_rows(games, np.zeros(1, np.int64), np.array([card]))
    game = games[0]
    if game["phase"] == OVER:
        return {round(margin(game["scores"], game["players"], seat), 6)}
    after = [results(games, option, seat) for option in cards_in(legal(game))]
    return max(after, key=max) if game["seat"] == seat else set().union(*after)


@pytest.mark.parametrize(
    ("players", "rules"),
    [(2, "red_fives"), (2, "taiwan"), (3, "thai"), (4, "optional_capture"), (2, "small")],
)
def test_certain_margins_agree_with_playing_out_every_world(players, rules):
    games = positions(Table(players, rules), 21, deals=4)
    found, seen = certain_margins(games), set()
    for row, game in enumerate(games):
        every = list(worlds(games[row : row + 1]))
        for card in cards_in(legal(game)):
            possible = set().union(*(results(world, card, game["seat"]) for world in every))
            certain = not np.isnan(found[row, card])
            if certain:
                assert possible == {round(found[row, card], 6)}
            elif game["turn"] >= 22 and rules != "optional_capture":
                assert len(possible) > 1
            seen.add(certain)
        for world in every[::40]:
            np.testing.assert_array_equal(certain_margins(world)[0], found[row])
    assert seen == {True, False}


def test_a_network_gives_way_to_a_certain_result():
    games = positions(Table(2, "red_fives"), 20, deals=20)
    agent = training.load_agent("pretrained")
    opinion, certain = Adviser(agent, 2).opinion(games), certain_margins(games)
    np.testing.assert_array_equal(opinion.points[opinion.exact], certain[~np.isnan(certain)])
    for row, game in enumerate(games):
        moves = opinion.moves(game, row)
        assert game["turn"] < 23 or all(move.exact for move in moves)
        if all(move.exact for move in moves):
            assert moves[0].expected_points == np.nanmax(certain[row])


def test_advise_calls_a_figure_exact_only_if_no_card_was_guessed():
    games = positions(Table(2, "red_fives"), 23, deals=1)[:1]
    told, guessed = (
        training.advise(**describe(games[0], piles), rules="red_fives", seat=1) for piles in (2, 0)
    )
    (move,) = told.moves
    assert {move.expected_points} == results(games, CARD_NAMES.index(move.card), 1)
    assert (move.exact, guessed.moves[0].exact) == (True, False)
    assert any("not trained under these rules" in note for note in guessed.assumptions)


@pytest.mark.parametrize(
    ("agent", "table", "expected"),
    [
        ("pretrained", Table(4), ()),
        ("pretrained", Table(3, "spade_ace"), ()),  # which is the standard value with three
        ("pretrained", Table(2, "spade_ace"), ("rules",)),
        ("planner", Table(2, "small"), ("rules",)),
        ("search:8", Table(2, "thai"), ()),
        (released_weights("pretrained", 2), Table(3), ("players",)),
        (released_weights("pretrained", 4), Table(2, "taiwan"), ("rules", "players")),
    ],
)
@pytest.mark.filterwarnings("ignore:.*was trained under")
def test_what_an_agent_was_not_trained_with(agent, table, expected):
    opinion = Adviser(agent, table.num_players).opinion(dealt(table, 1))
    assert opinion.method.unfamiliar == expected
