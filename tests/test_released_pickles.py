"""Users' files hold pickles of our classes: an SB3 archive names RankNet, and RLlib's name Rules.

These were written at commit 44ccf20, and are never made again.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from ten_chinese_env import BatchEnv, Match, Rules

FOLDER = Path(__file__).parent / "data" / "pickles_44ccf20"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def load(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_rules_are_equal_to_new_ones_and_can_be_played():
    rules, new = load("rules"), Rules(card_values={"AS": 30}, peek_bottom=True, red_fives_bonus=10)
    assert (rules, hash(rules), rules.to_dict()) == (new, hash(new), new.to_dict())
    np.testing.assert_equal(*(BatchEnv(2, seed=0, rules=each).reset() for each in (rules, new)))


def test_a_match():
    assert load("match") == Match(5, target=3, by="deals")


def test_a_network_gives_the_same_logits():
    observations = torch.tensor(BatchEnv(8, seed=0).reset().observation).float()
    logits = load("rank_net")(observations)[0][0]
    assert logits.tolist() == pytest.approx(EXPECTED["logits"], abs=1e-4)
