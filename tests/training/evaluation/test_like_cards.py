"""The default exploitability is the agent's own, whether or not suits matter to it."""

import threading
import zlib

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import training
from ten_chinese_env import Rules, views
from tests import reference
from tests.training.evaluation import enumeration
from tests.training.evaluation.test_exploitability import (
    GreedyPlayingTheLowerOfLikeCards,
    Highest,
)
from training.evaluation import exploitability

pytestmark = pytest.mark.filterwarnings("ignore:.*was trained under")
PARTS = ("action", "hand", "layout", "history")


class Drawn:
    """An arbitrary policy, which sees suits in some `PARTS` and only colours in the rest."""

    wants_history = True

    def __init__(self, salt, suits_in):
        self.salt, self.suits_in, self.generator = salt, suits_in, np.random.default_rng(0)

    def policy(self, legal, hand, layout, history, waiting):
        def read(part, cards):
            return [card if part in self.suits_in else (card[0], card[1] in "DH") for card in cards]

        seen = sorted(read("hand", hand)), sorted(read("layout", layout)), read("history", history)
        weights = {
            card: zlib.crc32(repr((self.salt, name, card in waiting, seen)).encode()) % 3
            for card, name in zip(legal, read("action", legal), strict=True)
        }
        weights = weights if any(weights.values()) else dict.fromkeys(legal, 1)
        return {card: weight / sum(weights.values()) for card, weight in weights.items()}

    def on_reference(self, game):
        waiting = list(game.waiting or ())[:1]
        history = [play.card for play in game.plays] + waiting
        return self.policy(game.legal(), game.hands[game.seat], game.layout, history, waiting)

    def probabilities(self, observations, masks, histories):
        def names(row):
            return [reference.DECK[card] for card in np.flatnonzero(row)]

        found, parts = np.zeros(masks.shape), views(observations)
        for row, mask in enumerate(masks):
            hand, layout, waiting = (names(parts[p][row]) for p in ("hand", "layout", "pending"))
            history = [reference.DECK[card] for card in histories[row, :, 1] if card >= 0]
            for card, chance in self.policy(names(mask), hand, layout, history, waiting).items():
                found[row, reference.INDEX[card]] = chance
        return found

    def act(self, *inputs):
        cumulative = self.probabilities(*inputs).cumsum(axis=1)
        return (cumulative > self.generator.random((len(cumulative), 1)) * 0.999999).argmax(axis=1)


# With a layout, eight cards leave one for each hand, so the choices are those of captures.
WITH_LAYOUT = [
    ("A9", 4, "choose", {}),
    ("A9", 4, "choose", {"optional_capture": True}),
    ("5K", 4, "choose", {"optional_capture": True, "red_fives_capture": 20}),
]


SEEDED = settings(
    derandomize=True, deadline=None, database=None, phases=[Phase.explicit, Phase.generate]
)
AGENTS = st.integers(0, 999), st.sets(st.sampled_from(PARTS), max_size=1)


@settings(SEEDED, max_examples=6)
@given(*AGENTS, st.sampled_from(WITH_LAYOUT))
def test_the_default_equals_a_plain_enumeration(salt, suits_in, game):
    check_against_enumeration(salt, suits_in, game)


@pytest.mark.slow
@settings(SEEDED, max_examples=3)
@given(*AGENTS)
@example(1, set())
@example(2, {"history"})
def test_the_default_equals_a_plain_enumeration_of_tiny(salt, suits_in):
    check_against_enumeration(salt, suits_in, ("A9", 0, "best", {}))


def check_against_enumeration(salt, suits_in, game):
    ranks, layout_size, capture, house = game
    agent, rules = Drawn(salt, suits_in), Rules(ranks=ranks, layout_size=layout_size, **house)
    truth = enumeration.best_responses(
        ranks, layout_size, agent.on_reference, capture=capture, **house
    )
    found = training.exploitability(agent, rules=rules, capture=capture)
    assert found.by_seat == pytest.approx(truth, abs=1e-9)
    assert (found.like_cards, found.suit_trial) == ("apart", False)

    with pytest.MonkeyPatch.context() as patch:  # The trial decides, as it does in a larger deck.
        patch.setattr(exploitability, "_SMALL_TREE", -1)
        found = training.exploitability(agent, rules=rules, capture=capture)
    assert found.by_seat == pytest.approx(truth, abs=1e-9)
    assert found.suit_trial or suits_in


@pytest.mark.parametrize(
    ("agent", "sample"), [("greedy", None), ("pretrained", None), ("reader", True)]
)
def test_our_agents_pass_the_trial_and_have_the_same_figure_in_both_trees(
    monkeypatch, agent, sample
):
    options = {"rules": "tiny", "capture": "choose", "sample": sample}
    apart = training.exploitability(agent, **options)
    monkeypatch.setattr(exploitability, "_SMALL_TREE", -1)
    merged = training.exploitability(agent, **options)
    assert (merged.like_cards, merged.suit_trial) == ("merged", True)
    assert "trial" in str(merged) and "apart" in str(apart)
    assert merged.by_seat == pytest.approx(apart.by_seat, abs=1e-5)


def test_a_merged_figure_that_was_asked_for_says_what_it_measures():
    found = training.exploitability(Highest(), rules="tiny", capture="best", like_cards="merged")
    assert not found.suit_trial and "suits in a fixed order" in str(found)


def test_the_command_measures_an_agent_as_it_plays(cli):
    agent = "tests.training.evaluation.test_exploitability:Highest"
    printed = cli("exploit", agent, "--rules", "tiny", "--capture", "best").out
    assert "2.3254" in printed and "like cards apart" in printed
    found = cli("exploit", agent, "--rules", "tiny", "--json").json()
    assert found["env_version"] == 0 and "package_version" in found


@pytest.mark.parametrize("agent", [Highest(), GreedyPlayingTheLowerOfLikeCards()])
def test_a_habit_among_suits_is_refused_where_its_tree_is_too_large(agent):
    with pytest.raises(ValueError, match=r"suits of like cards matter.*like_cards='merged'"):
        training.exploitability(agent, rules="medium", capture="best")


def test_memory_is_bounded_because_at_most_eight_threads_walk():
    threads, crowd = set(), threading.Barrier(9)

    class Watched(Highest):
        thread_safe = True

        def probabilities(self, observations, masks):
            if threading.current_thread() is not threading.main_thread():
                threads.add(threading.current_thread())
                try:
                    crowd.wait(0.5)  # Each waits for others, so that all that may start do.
                except threading.BrokenBarrierError:
                    assert len(threads) <= 8
            return np.eye(52)[self.act(observations, masks)]

    rules = Rules(ranks="A95", layout_size=4)
    training.exploitability(Watched(), rules=rules, like_cards="merged", threads=64)
    assert 1 < len(threads) <= 8
