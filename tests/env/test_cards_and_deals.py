import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ten_chinese_env import CARD_NAMES, parse_card, parse_cards
from ten_chinese_env.cards import card_label
from ten_chinese_env.deals import name_deal, parse_deal
from tests.env.scenarios import deal_with
from tests.reference import DECK, INDEX

CARD_TEXT = st.text("A23456789TJQK10cdhsCDHS♣♦♥♠♡１Ｈ, ;\ufe0f\x00ſ", max_size=8)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary(max_size=3) | CARD_TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(CARD_TEXT, inner, max_size=3),
    max_leaves=6,
)


def test_a_cards_index_is_four_times_its_rank_plus_its_suit():
    assert list(CARD_NAMES) == DECK
    assert [parse_card(name) for name in ("AC", "AS", "2C", "TH", "KS")] == [0, 3, 4, 38, 51]


def test_every_card_reads_in_every_spelling():
    for card, (rank, suit) in enumerate(DECK):
        assert parse_card(card_label(card)) == card
        symbols = {"C": "♣♧", "D": "♦♢", "H": "♥♡", "S": "♠♤"}[suit]
        for written in {rank, rank.lower(), rank.replace("T", "10"), rank.replace("T", "１０")}:
            for mark in (suit, suit.lower(), *symbols, symbols[0] + "\ufe0f"):
                assert parse_card(written + mark) == parse_card(f" {mark}{written}\n") == card


@pytest.mark.parametrize(
    "cards",
    [
        "TH 5C as",
        "10h,5c,AS",
        " ♥10, ♣5 ,♠A, ",
        "１０ｈ，5♣、A♠",
        "\ufeff TH;\t5C\r\nAS\u3000",
        ["TH", "5c", "♠a"],
        np.array(["TH", "5C", "AS"]),
    ],
)
def test_lists_read_as_people_type_them(cards):
    assert parse_cards(cards) == [38, 16, 3]


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ("5C 1H", "'1H'.*ace or a ten"),
        ("10", "'10'.*no suit"),
        ("♥ 10", "'♥'.*no rank"),
        ("11S", "'11S'"),
        ("TH5C", "'TH5C'"),
        ("H01", "'H01'"),
        ("TH 10♥", "TH is repeated"),
        ([38], "name such as"),
        (None, "list of names"),
        (np.array(3), "list of names"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(cards, cause):
    with pytest.raises(ValueError, match=cause):
        parse_cards(cards)


@settings(max_examples=300)
@given(CARD_TEXT | st.text(max_size=4) | DATA)
def test_any_input_gives_distinct_cards_or_a_short_error(cards):
    try:
        parsed = parse_cards(cards)
    except ValueError as error:
        assert len(str(error)) < 200
    else:
        assert len(set(parsed) & set(range(52))) == len(parsed)


@pytest.mark.parametrize("players", [2, 3, 4])
def test_a_deal_survives_the_round_trip_in_any_container(players):
    deal = deal_with(random.Random(0), players)
    as_arrays = {part: np.array(cards) for part, cards in deal.items()}
    as_text = deal | {"hands": [" ".join(hand).lower() for hand in deal["hands"]]}
    for form in (deal, as_arrays, as_text):
        assert name_deal(parse_deal(form, players), players) == deal
    assert parse_deal(deal, players)[28] == INDEX[deal["stock"][0]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hands": [DECK[:12]]}, "2 hands"),
        ({"hands": [DECK[:11], DECK[11:24]]}, "hand 0 needs 12 cards, not 11"),
        ({"layout": ["AC", *DECK[25:28]]}, "AC is repeated and 7C is missing"),
        ({"layout": ["7D", *DECK[25:28]]}, "layout.*7D is repeated"),
        ({"layout": ["7X", *DECK[25:28]]}, "layout.*'7X'"),
        ({"stock": set(DECK[28:])}, "stock needs an order"),
        ({"stock": None}, "stock"),
    ],
)
def test_a_bad_deal_is_named(change, cause):
    deal = {"hands": [DECK[:12], DECK[12:24]], "layout": DECK[24:28], "stock": DECK[28:]}
    with pytest.raises(ValueError, match=cause):
        parse_deal(deal | change, 2)


@settings(max_examples=200)
@given(st.randoms(use_true_random=True), st.integers(2, 4), DATA | st.sampled_from(DECK))
def test_any_damage_to_a_deal_gives_a_whole_deck_or_an_error(draw, players, junk):
    root = [deal_with(draw, players)]
    holder, key = root, 0
    while isinstance(inner := holder[key], dict | list) and draw.random() < 0.8:
        holder = inner
        key = draw.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
    if holder is not root and draw.random() < 0.2:
        del holder[key]
    else:
        holder[key] = junk
    try:
        deck = parse_deal(root[0], players)
    except ValueError as error:
        assert "deal" in str(error)
    else:
        assert sorted(deck) == list(range(52))
