import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

from ten_chinese_env import parse_card
from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import timeline
from ten_chinese_env.core.state import FLIP, OVER, PLAY, STOCK_START
from ten_chinese_env.records.record import Record
from ten_chinese_env.table import Table
from tests.training.advice.played import dealt, play, recorded
from training import load_agent
from training.advice.opinion import Adviser
from training.advice.review import review
from training.advice.text import describe_review
from training.networks.critic import released_critic

READER = Path(__file__).parents[2] / "data" / "reader_v1.safetensors"


class HighCards:
    """Values an action at its card's index, and so prefers the highest."""

    def act(self, observations, masks):
        return np.nanargmax(self.values(observations, masks), axis=1)

    def values(self, observations, masks):
        return np.where(masks, np.arange(52.0), np.nan)


class TopCard:
    """Calls a flip worth its card's index, times one more than the seat."""

    def flip_luck(self, games, rows):
        assert (games["phase"][rows] == FLIP).all()
        top = games["deck"][rows, STOCK_START + games["turn"][rows]]
        return top[:, None] * np.arange(1.0, 5.0)


def test_costs_and_luck_belong_to_the_right_moves_and_seat():
    record = recorded(Table(3))
    found = review(record, 1, Adviser(HighCards(), 3), TopCard())
    games, actions = record.decisions()
    assert [parse_card(each.card) for each in found.decisions] == list(actions[games["seat"] == 1])
    for decision in found.decisions:
        if not any(move.exact for move in decision.moves):
            best = max(parse_card(move.card) for move in decision.moves)
            assert decision.cost == best - parse_card(decision.card)
    costs = sorted((decision.cost for decision in found.decisions), reverse=True)
    assert [decision.cost for decision in found.costliest()] == costs[:4]
    assert [flip.card for flip in found.flips] == record.deal["stock"]
    assert [flip.seat for flip in found.flips] == [0, 1, 2] * 8
    assert [flip.luck for flip in found.flips] == [2 * parse_card(c) for c in record.deal["stock"]]
    assert found.margin == record.scores[1] - 80


def test_an_agents_own_moves_cost_nothing_and_luck_explains_margins():
    table, agent, critic = Table(), load_agent("pretrained"), released_critic(2)
    games, adviser = dealt(table, 30), Adviser(agent, 2)
    play(games, agent)
    reviews = [review(Record(table, games[row : row + 1]), 0, adviser, critic) for row in range(30)]
    assert max(each.cost for each in reviews) < 1e-3
    assert np.corrcoef([(each.margin, each.luck) for each in reviews], rowvar=False)[0, 1] > 0.3


def test_a_deal_forfeited_before_any_move():
    games = dealt(Table(), 1)
    games["phase"] = OVER
    found = review(Record(Table(), games), 1, Adviser("greedy", 2), TopCard())
    assert (found.decisions, found.flips, found.luck) == ([], [], 0)
    with pytest.raises(ValueError, match="seat must be"):
        review(Record(Table(), games), 2, Adviser("greedy", 2), TopCard())


def test_a_choice_of_captures_is_described_as_one():
    records = (recorded(Table(2, "optional_capture"), key=key) for key in range(5))
    described = set()
    for record in records:
        found = review(record, 0, Adviser(HighCards(), 2), TopCard())
        for decision in found.decisions:
            text = describe_review(dataclasses.replace(found, decisions=[decision]), "it")
            if decision.cost >= 0.5:
                choosing = timeline(record.games)[0]["phase"][decision.moment] != PLAY
                kind = re.search(r"Turn \d+: (playing|taking nothing|taking)", text)[1]
                assert choosing == (kind != "playing")
                described.add(kind)
    assert described == {"playing", "taking nothing", "taking"}


def test_beliefs_belong_to_the_right_seats():
    record = recorded(Table(3))
    moments = timeline(record.games)[0]
    for decision in review(record, 1, Adviser(READER, 3), TopCard()).decisions:
        hands = moments["hands"][decision.moment].tolist()
        assert set(decision.beliefs) == {0, 2}
        for seat, chances in decision.beliefs.items():
            assert sum(chances) == pytest.approx(hands[seat].bit_count(), abs=0.2)
            assert not any(chances[card] for card in cards_in(hands[1]))
