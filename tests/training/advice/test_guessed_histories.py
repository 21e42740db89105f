import numpy as np
import pytest

from ten_chinese_env import baseline
from ten_chinese_env.cards import card_names, cards_in, parse_cards
from ten_chinese_env.core.arrays import deal_decks
from ten_chinese_env.core.game import legal
from ten_chinese_env.table import Table
from tests.training.advice.played import dealt, describe, play
from training.advice import histories
from training.advice.position import possible_seats, read_position


@pytest.mark.parametrize("players", [2, 3, 4])
@pytest.mark.parametrize(
    ("rules", "capture"),
    [
        ("standard", "best"),
        ("standard", "choose"),
        ("optional_capture", "choose"),
        ("any_four_to_dealer", "choose"),
    ],
)
def test_every_real_position_is_completed_to_real_games(players, rules, capture, monkeypatch):
    monkeypatch.setattr(histories, "GUESSES", 2)
    table = Table(players, rules, capture=capture)
    games = dealt(table, 4)
    for deck, opening in zip(
        games["deck"], ("KC KD KH 2S", "5C 5D 5H 5S", "3C 3D 3H 3S"), strict=False
    ):
        rest = [card for card in deck if card not in parse_cards(opening)]
        deck[:] = rest[:24] + parse_cards(opening) + rest[24:]
    deal_decks(games)
    positions = play(games, baseline("random", 0))
    for number, game in enumerate(positions):
        known = (0, 1, players)[number % 3]
        position = read_position(table, **describe(game, known))
        # With all the piles, the seat follows from the cards.
        seats = possible_seats(position, None if known == players else int(game["seat"]))
        guesses = histories.complete(position, seats)
        assert (np.sort(guesses["deck"]) == np.arange(52)).all()
        for guess in guesses:
            assert describe(guess, known) == describe(game, known)
            assert (guess["turn"], legal(guess)) == (game["turn"], legal(game))


def test_guesses_differ_in_what_was_not_given():
    position = read_position(Table(), "9S 3C KH", "AH 3H")
    guesses = histories.complete(position, [0])
    assert len({tuple(piles) for piles in guesses["piles"]}) == histories.GUESSES
    assert (guesses["notes"][:, 0].sum(axis=(1, 2)) == 18).all()  # one hand card for each turn


def test_a_seen_bottom_card_stays_at_the_bottom():
    position = read_position(Table(2, "peek_bottom"), "9S 3C KH", "AH 3H", bottom="7D")
    guesses = histories.complete(position, possible_seats(position, None))
    assert set(card_names(guesses["deck"][:, -1])) == {"7D"}
    assert (guesses["seat"] == 1).all()


def test_the_dealers_four_is_assumed_only_when_it_must_be():
    position = read_position(Table(4), "2C 3C 4C 6C 7C 8C", "")
    assert histories.complete(position, possible_seats(position, None))["seat"][0] == 2
    for game in histories.complete(position, [0]):
        assert len({card // 4 for card in cards_in(game["piles"][3])}) == 1
