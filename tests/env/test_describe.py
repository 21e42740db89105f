"""`describe`, checked against the env that gave the observation."""

import re

import numpy as np
import pytest

import ten_chinese_env
from ten_chinese_env import Match, describe, parse_cards, views


def cards_after(label, text):
    listed = re.search(rf"^{label}: (.*)", text, re.MULTILINE)[1]
    return parse_cards(listed.strip("-"))


@pytest.mark.parametrize(
    ("players", "rules", "turns"),
    [(2, "standard", 24), (3, "optional_capture", 24), (4, "taiwan", 24), (2, "small", 6)],
)
def test_every_seat_is_told_its_cards_and_moves(players, rules, turns):
    env = ten_chinese_env.env(num_players=players, rules=rules)
    generator = np.random.default_rng(0)
    env.reset(seed=0)
    assert f"Turn 1 of {turns}." in describe(env.observe("player_0"))
    while True:
        observations = [env.observe(agent) for agent in env.possible_agents]
        hands = [np.flatnonzero(views(each)["hand"]).tolist() for each in observations]
        over = env.terminations[env.agent_selection]
        for seat, observation in enumerate(observations):
            text, seen = describe(observation), views(observation)
            assert text == describe(observation["observation"].astype(np.int16))
            assert cards_after("Your hand", text) == hands[seat]
            assert cards_after("Layout", text) == np.flatnonzero(seen["layout"]).tolist()
            assert cards_after("Unseen.*", text) == np.flatnonzero(seen["unseen"]).tolist()
            assert ("Bottom of the stock" in text) == seen["peeked"].any()
            actions = [int(each) for each in re.findall(r"^  (\d+): ", text, re.MULTILINE)]
            assert actions == np.flatnonzero(observation["action_mask"]).tolist()
            for other, theirs in enumerate(observations):
                held = "$" if over else f", {len(hands[other])} in hand"
                score = int(views(theirs)["scores"][0])
                assert re.search(rf"^Seat {other}.*: {score} points{held}", text, re.MULTILINE)
            if not over:
                assert f"in the stock: {np.count_nonzero(views(env.state())['stock'])}\n" in text
        if over:
            assert "Deal over" in text
            break
        env.step(generator.choice(np.flatnonzero(env.last()[0]["action_mask"])))


def test_rules_and_standings_are_told_by_seat():
    env = ten_chinese_env.env(num_players=3, rules="taiwan", match=Match(deals=3))
    env.reset(seed=0)
    observation = env.observe("player_1")
    views(observation)["standings"][:3] = [10, 20, 30]
    text = describe(observation)
    assert "Standings: seat 0 has 30, seat 1 has 10, seat 2 has 20." in text
    assert "deals left, with this one: 3" in text
    assert "House rules: peek_bottom, red_fives_capture=20" in text


def test_what_is_not_one_observation_is_refused():
    env = ten_chinese_env.env()
    env.reset(seed=0)
    vector = env.observe("player_0")["observation"]
    for given, message in [
        (vector[None], "one row at a time"),
        (env.state(), "one observation of 594 numbers"),
        ({"obs": vector}, "not dict"),
        (vector / 2, "was it rescaled"),
        (vector * np.nan, "was it rescaled"),
        (vector * 0, "do not fit together"),
    ]:
        with pytest.raises(ValueError, match=message):
            describe(given)


@pytest.mark.parametrize(("players", "rules"), [(3, "optional_capture"), (2, "small")])
def test_the_history_adds_the_plays_in_order_and_nothing_hidden(players, rules):
    env = ten_chinese_env.env(players, rules)
    env.reset(seed=0)
    assert "No card has been played." in describe(env.last()[0], env.history())
    opening = np.flatnonzero(views(env.last()[0])["layout"]).tolist()
    while not env.last()[2]:
        env.step(env.last()[0]["action_mask"].argmax())
        seen, history = env.observe("player_1"), env.history()
        text, plays = describe(seen, history), history[history[:, 1] >= 0]
        told = re.findall(r"^  Turn (\d+)\. Seat (\d) (plays|flips) (.*)", text, re.MULTILINE)
        for index, (words, play) in enumerate(zip(told, plays.tolist(), strict=True)):
            assert words[:3] == (str(index // 2 + 1), str(play[0]), ("plays", "flips")[play[2]])
            named = parse_cards(re.findall(r"\w+[♣♦♥♠]", words[3]))
            assert named == [card for card in (play[1], *play[3:]) if card >= 0]
        added = [line for line in text.splitlines() if line not in describe(seen).splitlines()]
        assert len(added) == len(plays) + 1 + bool(opening)
        assert not opening or cards_after("Opening layout", text) == opening
    with pytest.raises(ValueError, match="history does not lead"):
        describe(seen, np.full_like(history, -1))


def test_a_row_that_waits_for_its_flip_offers_no_action():
    states = ten_chinese_env.States.deal(1, seed=0, capture="best")
    states = states.step(states.action_mask.argmax(axis=1), flip=False)
    assert describe(states.observation[0]).endswith("about to flip the top card of the stock.")
