"""The example that plays a language model, with scripted functions in the model's place."""

import re

import numpy as np
import pytest

from examples import language_model
from ten_chinese_env import read_records


def first_listed(prompt):
    return "I like 3 cards.\nAction: " + re.search(r"legal actions:\s+(\d+):", prompt)[1]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        (" 17\n", 17),
        ("Not action 3, but... **Action:** 21.", 21),
        ("I hold the 9 and the 10", None),
        ("Action: 10H", None),
        ("", None),
    ],
)
def test_only_a_stated_action_is_read(reply, action):
    assert language_model.parse_action(reply) == action


def test_an_illegal_reply_is_counted_and_tried_again():
    def careless(prompt):
        return first_listed(prompt) if "Action: 99" in prompt else "Action: 99"

    careful, retried = (language_model.play(each, games=4) for each in (first_listed, careless))
    assert (careful.error, careful.illegal_replies, len(careful.margins)) == (None, 0, 4)
    assert (retried.margins, retried.random_moves) == (careful.margins, 0)
    assert retried.illegal_replies == careful.replies == retried.replies / 2
    assert f"4 games, margin {np.mean(careful.margins):+.1f} (standard error" in str(careful)


def test_a_model_that_never_answers_gets_random_moves():
    results = language_model.play(lambda prompt: None, "reader", games=1, attempts=2)
    assert (results.error, len(results.margins)) == (None, 1)
    assert results.replies == results.illegal_replies == 2 * results.random_moves > 0


@pytest.mark.parametrize("error", [ConnectionError(), KeyboardInterrupt()])
def test_an_error_loses_no_finished_game(tmp_path, error):
    whole = language_model.play(first_listed, games=3)
    replies_left = iter(range(whole.replies + 2))

    def failing(prompt):
        if next(replies_left, None) is None:
            raise error
        return first_listed(prompt)

    results = language_model.play(failing, games=9, record=tmp_path / "games.jsonl")
    assert (results.error, results.margins) == (error, whole.margins)
    scores = np.array([record.scores for record in read_records(tmp_path / "games.jsonl")])
    assert (scores[[0, 1, 2], [0, 1, 0]] - scores.mean(axis=1)).tolist() == whole.margins
