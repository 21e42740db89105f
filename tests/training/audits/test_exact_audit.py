import zlib

import numpy as np
import pytest

from ten_chinese_env import Rules
from ten_chinese_env.agents.baselines import GreedyAgent, baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.cards import CARD_NAMES, card_names
from ten_chinese_env.observation import views
from ten_chinese_env.table import Table
from tests import reference
from tests.training.audits import brute_force
from training.audits.exact import audit_endgame, ending_positions, exact_gains
from training.solver.policies import policy_of


def quirks(legal, *seen, turn):
    """Arbitrary chances that hang on all that is seen. Late in the deal some of them are zero."""
    text = repr(seen)
    weights = {card: zlib.crc32(f"{card}{text}".encode()) % 3 + (turn < 16) for card in legal}
    weights = weights if any(weights.values()) else dict.fromkeys(legal, 1)
    return {card: weight / sum(weights.values()) for card, weight in weights.items()}


class Quirky:
    def __init__(self, wants_history=False):
        self.wants_history = wants_history
        self.generator = np.random.default_rng(0)

    def act(self, *inputs):
        return np.array([self.generator.choice(52, p=row) for row in self.probabilities(*inputs)])

    def probabilities(self, observations, masks, histories=None):
        chances, parts = np.zeros(masks.shape), views(observations)
        for row, mask in enumerate(masks):
            seen = [np.flatnonzero(parts[name][row]) for name in ("hand", "layout", "peeked")]
            if self.wants_history:
                seen.append([card for card in histories[row, :, 1] if card >= 0])
            legal = card_names(np.flatnonzero(mask))
            for card, chance in quirks(
                legal, *map(card_names, seen), turn=parts["turn"][row]
            ).items():
                chances[row, CARD_NAMES.index(card)] = chance
        return chances

    def on_reference(self, game):
        sets = (game.hands[game.seat], game.layout, game.peeked(game.seat))
        seen = [sorted(cards, key=reference.INDEX.get) for cards in sets]
        if self.wants_history:
            seen.append([play.card for play in game.plays] + list(game.waiting or ())[:1])
        return quirks(game.legal(), *seen, turn=game.turn)


def by_brute_force(game, policy, capture="choose", **rules):
    deal = reference.deal_from(card_names(game["deck"]), 2)
    actions = card_names(game["actions"][: game["num_actions"]])
    return brute_force.gain(deal, actions, policy, capture=capture, **rules)


def positions_of(agent, table, deals, turns):
    """So many for seat 0, and then as many for seat 1."""
    numbers = np.arange(2 * deals)
    return ending_positions(Player("agent", agent), table, 5, numbers, numbers // deals, turns)


@pytest.mark.parametrize(
    ("rules", "capture", "wants_history"),
    [
        ({}, "choose", False),
        ({}, "choose", True),
        ({}, "best", False),
        ({"peek_bottom": True}, "choose", False),
        ({"optional_capture": True}, "choose", False),
        ({"red_fives_capture": 20, "peek_bottom": True, "redeal": True}, "choose", False),
        ({"red_fives_bonus": 20, "any_four_to_dealer": True}, "choose", False),
    ],
)
def test_last_two_turns_agree_with_brute_force(rules, capture, wants_history):
    agent = Quirky(wants_history)
    games = positions_of(agent, Table(2, Rules(**rules), capture=capture), 24, 2)
    gains = exact_gains(games, policy_of(Player("agent", agent)))
    # Seat 0's endings are dear to enumerate: take the one with most to gain, and all of seat 1's.
    rows = [gains[:24].argmax(), *range(24, 48)]
    expected = [by_brute_force(games[row], agent.on_reference, capture, **rules) for row in rows]
    assert gains[rows] == pytest.approx(expected, abs=1e-8)
    assert expected[0] > 0 and np.count_nonzero(expected) > 2


def test_last_three_turns_agree_with_brute_force():
    class Lowest(GreedyAgent):
        def _candidates(self, observations, masks):
            return np.eye(52, dtype=np.int8)[
                super()._candidates(observations, masks).argmax(axis=1)
            ]

    def lowest(game):
        return {min(game.greedy(), key=reference.INDEX.get): 1}

    games = positions_of(Lowest(), Table(2), 12, 3)[12:]
    gains = exact_gains(games, policy_of(Player("agent", Lowest())))
    rows = gains.argsort()[-2:]
    assert gains[rows] == pytest.approx([by_brute_force(games[row], lowest) for row in rows])
    assert gains[rows].all()


def test_a_position_has_the_same_gain_in_any_batch(monkeypatch):
    games = positions_of(GreedyAgent(0), Table(2), 2, 3)
    policy = policy_of(Player("greedy", GreedyAgent()))
    together = exact_gains(games, policy)
    monkeypatch.setattr("training.solver.tree._PAIRS_AT_A_TIME", 300)
    assert [exact_gains(game, policy)[0] for game in games[:, None]] == pytest.approx(together)
    assert together.any()


class FirstCard:
    def act(self, observations, masks):
        return masks.argmax(axis=1)


class FirstCardSaysSo(FirstCard):
    def probabilities(self, observations, masks):
        return np.eye(52)[self.act(observations, masks)]


def audit(agent, deals, turns=2):
    *_, last = audit_endgame(Player("mine", agent), Table(2), deals=deals, turns=turns, seed=0)
    return last


def test_an_agent_without_probabilities_is_taken_at_its_action():
    silent, stated = audit(FirstCard(), 200), audit(FirstCardSaysSo(), 200)
    assert (silent.method, stated.method) == ("actions", "probabilities")
    assert silent.margin == pytest.approx(stated.margin) and silent.margin > silent.margin_ci95
    assert silent.deals == 200


def test_probabilities_that_the_agent_does_not_follow_are_not_audited():
    class FirstCardSaysOtherwise(FirstCard):
        def probabilities(self, observations, masks):
            return masks / masks.sum(axis=1, keepdims=True)

    assert audit(FirstCardSaysOtherwise(), 10).method == "sampled"


def test_unstated_randomness_is_not_mistaken_for_a_weakness():
    class RandomInSilence:
        act = staticmethod(baseline("random", 0).act)

    silent, stated = audit(RandomInSilence(), 300), audit(baseline("random", 0), 300)
    assert silent.method == "sampled"
    assert silent.margin_ci95 < silent.margin < stated.margin + silent.margin_ci95


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda masks: masks[:, :5], r"probabilities of shape \[\d+, 5\]"),
        (lambda masks: np.full(masks.shape, 1 / 52), "not a distribution"),
        (lambda masks: masks * np.nan, "not a distribution"),
        (lambda masks: masks, "not a distribution"),
        (lambda masks: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_bad_probabilities_name_the_agent_and_the_position(answer, message):
    class Broken(FirstCard):
        def probabilities(self, observations, masks):
            return answer(masks)

    with pytest.raises((ValueError, RuntimeError), match=f"agent mine .*{message}.*turn .*hand"):
        audit(Broken(), 10)
