"""The RLlib example. Ray is started only in a network namespace that has nothing but loopback."""

import importlib.util
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(monkeypatch):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs the rllib extra")
    from examples import rllib_self_play

    if not rllib_self_play.can_go_offline():
        pytest.skip("Ray reaches outside as it starts, and no network namespace can be made here")
    monkeypatch.chdir(ROOT)
    return rllib_self_play


def test_the_learners_targets_are_its_own_seats_and_its_actions_legal(example, capfd):
    assert example.run_offline(["-m", "tests.frameworks.rllib_credit"]) == 0
    assert "seats checked: [0, 1, 2]" in capfd.readouterr().out


def test_a_short_run_of_the_example_learns(example, capfd):
    assert example.run_offline([example.__file__, "--steps=12000", "--deals=300"]) == 0
    margin = re.search(r"margin against greedy: (\S+)", capfd.readouterr().out)[1]
    assert float(margin) > -8  # random play loses 24
