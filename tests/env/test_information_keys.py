"""Information keys and like cards, and the game tree that they and `States` span."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import ten_chinese_env
from ten_chinese_env import (
    CARD_NAMES,
    Match,
    Rules,
    States,
    information_keys,
    like_cards,
    parse_cards,
    views,
)
from tests.env.test_states import TABLES, draw, walk


def keys_of(states):
    return information_keys(states.observation, states.history())


def all_deals(rules):
    """Every pair of hands, once, for a two-player deck without a layout."""
    dealt = States.deal(5000, seed=0, rules=rules, capture="best")
    firsts = np.unique(dealt.observation, axis=0)
    rows, hands = [], []
    for observation, seen in zip(firsts, map(views, firsts), strict=True):
        for hand in itertools.combinations(np.flatnonzero(seen["unseen"]), seen["hand"].sum()):
            rows.append(observation)
            hands.append(np.zeros((3, 52), np.int8))
            hands[-1][0, list(hand)] = 1
    return States.resample(rows, dealt.history()[[0] * len(rows)], hands=hands)


def best_response_value(states, reach, responder):
    """Each row's value to the best response to `random`. `reach` leaves out its own moves."""
    if states.done.all():
        return states.margins[:, responder]
    masks = states.action_mask
    rows, cards = np.nonzero(masks)
    children, probability = states[rows].step(cards, flip=False), 1 / masks.sum(axis=1)[rows]
    if states.seat[0] != responder:  # a flip or `random`: every card is equally likely
        values = best_response_value(children, reach[rows] * probability, responder)
        return np.bincount(rows, probability * values)
    values = best_response_value(children, reach[rows], responder)
    sets = np.unique(keys_of(states), return_inverse=True)[1]
    actions = like_cards(states.observation)[rows, cards]
    totals, weights = np.zeros((2, sets.max() + 1, 52))
    np.add.at(totals, (sets[rows], actions), reach[rows] * values)
    np.add.at(weights, (sets[rows], actions), reach[rows])
    best = np.where(weights > 0, totals / weights.clip(1e-300), -np.inf).argmax(axis=1)
    chosen = actions == best[sets[rows]]
    return np.bincount(rows, chosen * values) / np.bincount(rows, chosen)


def test_randoms_exploitability_on_tiny_from_states_and_keys_alone():
    deals = all_deals("tiny")
    wins = [best_response_value(deals, np.ones(len(deals)), seat).mean() for seat in (0, 1)]
    assert np.mean(wins) == pytest.approx(1.587302, abs=1e-6)


def one_of_each_kind(states, labels):
    """Rows and cards: one legal card, or one possible flip, of each kind in each row."""
    rows, cards = np.nonzero(states.action_mask)
    firsts = np.unique(52 * rows + labels[cards], return_index=True)[1]
    return rows[firsts], cards[firsts]


@pytest.mark.parametrize(("rules", "expected"), [("tiny", 90), ("small", 235_970)])
def test_the_keys_with_a_choice_are_as_many_as_the_solvers_information_sets(rules, expected):
    deals = all_deals(rules)
    labels, found = like_cards(deals[0].observation)[0], []
    # One deal stands for all that have the same kinds of card in each hand.
    second, parts = deals.step(deals.action_mask.argmax(axis=1)), defaultdict(dict)
    for row, hands in enumerate(zip(deals.action_mask, second.action_mask, strict=True)):
        own, other = (tuple(sorted(labels[hand == 1])) for hand in hands)
        parts[own].setdefault(other, row)
    for part in parts.values():
        states = deals[list(part.values())]
        while True:
            rows, cards = one_of_each_kind(states, labels)
            if states.seat[0] >= 0:
                found.append(keys_of(states[np.bincount(rows) > 1]))
            if views(states[0].observation)["turn"] == 21:  # each later hand is a single card
                break
            states = states[rows].step(cards, flip=False)
    assert len(np.unique(np.concatenate(found))) == expected


def knowledge(observation, history, labels):
    """All that a seat has seen, as kinds of card, worked out without the package's own key."""
    seen, plays = views(observation), history[history[:, 1] >= 0]
    opening = set(np.flatnonzero(seen["layout"] + seen["piles"])) - set(plays[:, 1])
    parts = [opening, np.flatnonzero(seen["hand"]), np.flatnonzero(seen["peeked"])]
    for play in plays:
        parts += [play[1:2], play[3:][play[3:] >= 0]]
    kinds = tuple(tuple(sorted(labels[card] for card in part)) for part in parts)
    return int(seen["seat"]), int(seen["phase"]), kinds


@pytest.mark.parametrize(
    ("players", "rules", "capture"),
    [
        (2, "tiny", "choose"),
        (2, {"ranks": "5K", "layout_size": 0, "optional_capture": True}, "choose"),
        (2, {"ranks": "5K", "layout_size": 0, "peek_bottom": True, "red_fives_bonus": 5}, "best"),
        (4, {"ranks": "A95", "peek_bottom": True}, "choose"),
    ],
    ids=str,
)
def test_keys_are_equal_just_where_a_seat_has_seen_the_same_kinds(players, rules, capture):
    dealt = States.deal(400, players, 0, rules=rules, capture=capture)
    labels, generator = like_cards(dealt[0].observation)[0], np.random.default_rng(0)
    by_key, by_knowledge, earlier, outcomes = {}, {}, {}, {}
    last = np.zeros((len(dealt), players, 2), np.uint64)  # each seat's last key and kind of action
    states, repeats = dealt, 0
    while not states.done.all():
        observations, histories, keys = states.observation, states.history(), keys_of(states)
        actions = draw(states.action_mask, generator)
        kinds, seats = like_cards(observations)[np.arange(len(dealt)), actions], states.seat
        after = keys_of(states.step(actions, flip=False))
        for row in np.flatnonzero(~states.done):
            known, key = knowledge(observations[row], histories[row], labels), keys[row]
            repeats += key in by_key
            assert by_key.setdefault(key, known) == known
            assert by_knowledge.setdefault(known, key) == key
            recalled = last[row, seats[row]].tolist()
            assert earlier.setdefault(key, recalled) == recalled, "perfect recall"
            last[row, seats[row]] = key, np.uint64(kinds[row])
            if views(observations[row])["phase"] != 3:  # after that, the next seat is shown
                assert outcomes.setdefault((key, kinds[row]), after[row]) == after[row]
        states = states.step(actions)
    assert repeats > 100


@pytest.mark.parametrize(("players", "rules", "capture"), TABLES[-7:], ids=str)
def test_a_key_never_depends_on_a_hidden_card(players, rules, capture):
    for states in walk(States.deal(16, players, 0, rules=rules, capture=capture), flip=False):
        worlds = States.resample(states.observation, states.history(), seed=1)
        np.testing.assert_array_equal(keys_of(worlds), keys_of(states))


def test_a_key_covers_the_rules_and_the_standings_and_is_the_same_in_any_batch():
    deck = list(CARD_NAMES)
    deal = {"hands": [deck[:12], deck[12:24]], "layout": deck[24:28], "stock": deck[28:]}
    tables = [{}, {"capture": "best"}, {"rules": "red_nine"}, {"rules": "optional_capture"}]
    observations = []
    for options in [*tables, {"match": Match(2)}, {"match": Match(3)}]:
        (env := ten_chinese_env.env(**options)).reset(options={"deal": deal})
        observations.append(env.observe("player_0")["observation"])
    keys = information_keys(observations, [env.history()] * 6)
    assert keys.dtype == np.uint64 and len(set(keys)) == 6
    for observation, key in zip(observations, keys, strict=True):
        assert information_keys([observation.astype(np.int16)], [env.history()]) == key
    assert keys[0] == 11310894621488399655, "users keep tables under these keys"


@pytest.mark.parametrize(
    ("options", "alike", "unlike"),
    [
        ({}, ["7C 7S", "7D 7H", "AC AS"], ["7C 7D", "7C 8C", "KD QD"]),
        ({"num_players": 3}, ["AD AH"], ["AC AS"]),
        ({"rules": "small"}, ["5C 5S"], ["7C 7S"]),
        ({"rules": Rules(card_values={"5D": 0, "5H": 0})}, ["5C 5D 5H 5S"], []),
        ({"rules": Rules(card_values={"5D": 0, "5H": 0}, red_fives_bonus=5)}, ["5C 5S"], ["5C 5D"]),
        (
            {"rules": Rules(card_values={"5D": 0, "5H": 0}, red_fives_bonus=5), "capture": "best"},
            ["5D 5H"],
            ["5C 5S"],  # of equal cards the lowest is taken: 5♣ before 5♦, but 5♦ before 5♠
        ),
    ],
)
def test_like_cards_are_those_that_no_rule_tells_apart(options, alike, unlike):
    tables = [States.deal(1, **each).observation for each in ({"rules": "thai"}, options)]
    labels = like_cards(np.concatenate(tables))[1]
    for cards in map(parse_cards, alike):
        assert labels[cards].tolist() == [min(cards)] * len(cards)
    for first, second in map(parse_cards, unlike):
        assert labels[first] != labels[second]


def test_bad_input_names_its_row():
    states = States.deal(3, seed=0)
    observations, histories = states.observation, states.history()
    with pytest.raises(ValueError, match="needs the histories"):
        information_keys(observations, None)
    with pytest.raises(ValueError, match=r"shape \[3, 48, 6\]"):
        information_keys(observations, histories[0])
    histories[1, 0] = 0
    with pytest.raises(ValueError, match="row 1: the history does not lead"):
        information_keys(observations, histories)
    observations[2] *= 2
    with pytest.raises(ValueError, match="row 2 is not an observation"):
        like_cards(observations)
