"""What every agent is given, and what ours refuse."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import training
from ten_chinese_env import BatchEnv, Match, record_arrays, views
from ten_chinese_env.core import fields


def with_number(column, number):
    def change(rows):
        rows[1, column] = number
        return rows

    return change


@pytest.mark.parametrize("name", ["greedy", "search:2", "pretrained", "planner"])
@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows / 100,
        lambda rows: rows * 2,
        np.zeros_like,
        with_number(fields.NOTES, np.nan),
        with_number(fields.STANDINGS, np.nan),
        with_number(fields.SCORES, np.inf),
        with_number(fields.SCORES, 0.5),
    ],
    ids=["scaled down", "scaled up", "zeros", "NaN", "NaN standing", "infinite", "a fraction"],
)
def test_our_agents_refuse_numbers_that_no_game_gives(name, change):
    env, agent = BatchEnv(3, seed=0), training.load_agent(name)
    rows, masks = env.reset()[:2]
    history = [env.history()] if name == "planner" else []
    for method in {"act", "probabilities", "values", "policy"} & set(dir(agent)):
        with pytest.raises(ValueError, match="not an observation that a game can give"):
            getattr(agent, method)(change(rows.astype(np.float32)), masks, *history)


class Watcher:
    def __init__(self, reads_int16):
        self.reads_int16, self.types, self.standings = reads_int16, set(), []

    def act(self, observations, masks):
        self.types.add(observations.dtype.name)
        self.standings += views(observations)["standings"].tolist()
        return masks.argmax(axis=1)


@pytest.mark.parametrize(
    ("match", "rules", "types"),
    [
        (Match(3), None, {"int16"}),
        (Match(3, by="deals"), {"card_values": [1] * 52}, {"int16", "float32"}),  # shared wins
    ],
)
def test_an_agent_that_reads_int16_sees_the_standings(match, rules, types):
    compact, plain = Watcher(reads_int16=True), Watcher(reads_int16=False)
    for agent in (compact, plain):
        training.evaluate(agent, deals=60, match=match, rules=rules)
    assert compact.standings == plain.standings and np.any(compact.standings)
    assert compact.types == types


def test_copies_of_an_unseeded_sampling_network_draw_apart():
    agent, step = training.load_agent("pretrained", sample=True), BatchEnv(256, seed=0).reset()
    assert len({pickle.loads(pickle.dumps(agent)).act(*step[:2]).tobytes() for _ in range(3)}) == 3


def test_record_arrays_say_which_games_share_a_deal(tmp_path):
    path = tmp_path / "games.jsonl"
    path.write_bytes((Path(__file__).parents[2] / "data" / "eval_records_v1.jsonl").read_bytes())
    training.evaluate("greedy", num_players=3, deals=2, estimator="duplicate", record=path)
    training.evaluate("greedy", deals=1, estimator="plain", seed=1, record=path)
    arrays = record_arrays(path)
    first_rows = np.unique(arrays["games"], return_index=True)[1]
    assert arrays["deals"][first_rows].tolist() == [0, 0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5]
