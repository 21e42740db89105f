"""A house rule added to a copy of the source. No solver has heard of it, and none may ignore it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
# Scopa's rule: a capture that clears the layout is paid 10 by each opponent. It takes three edits.
EDITS = [
    (
        "core/house_rules.py",
        "\n# The same facts as arrays",
        'SCOPA = _declare(HouseRule("scopa", "any_four_to_dealer", sign=-1))\n',
    ),
    ("rules.py", "    ranks: str = RANKS\n", "    scopa: bool = False\n"),
    ("core/game.py", "    REDEAL,\n", "    SCOPA,\n"),
    (
        "core/game.py",
        "        payment = capture_payment(",
        "        if game.rules[SCOPA] and not game.layout:\n"
        "            _pay_from_each(game, game.seat, 10)\n",
    ),
]
CHECKS = """
import numpy as np
import pytest

import ten_chinese_env
import training
from training.planning.planner import Planner

rules = {"ranks": "A9", "layout_size": 0, "scopa": True}
env = ten_chinese_env.env(2, rules, capture="best")
deal = {"hands": ["AC 9C", "AS 9S"], "layout": "", "stock": "9D 9H AD AH"}
env.reset(options={"deal": deal})
env.step(ten_chinese_env.parse_card("AC"))
assert env.scores == [10 + 10, -10], "the env pays for the clearing"
env.step(ten_chinese_env.parse_card("9S"))
inputs = [part[None] for part in (*env.last()[0].values(), env.history())]

# search:N falls back on the core. 9C makes three nines on the layout, and three aces follow. So
# the last flip, and no other play, clears the layout, and the rule costs seat 0 exactly 10 more.
# Without that it wins by 20 if it flips a red ace, which is two of the three, and otherwise draws.
plain = inputs[0].copy()
ten_chinese_env.views(plain)["any_four_to_dealer"][:] = 0
scopa, standard = (
    np.nanmax(ten_chinese_env.baseline("search:4096", 0).values(rows, inputs[1]))
    for rows in (inputs[0], plain)
)
assert (scopa, standard) == pytest.approx((40 / 3 - 10, 40 / 3), abs=0.6), (scopa, standard)


class Highest:
    def probabilities(self, observations, masks):
        return np.eye(52)[51 - masks[:, ::-1].argmax(axis=1)]

    def policy(self, observations, masks):
        raise AssertionError("the planner searched under a rule that it does not know")


env.reset(options={"deal": deal})
inputs = [part[None] for part in (*env.last()[0].values(), env.history())]
assert Planner(Highest(), Highest(), None).act(*inputs) == ten_chinese_env.parse_card("9C")

for solver in (
    lambda: training.exploit("random", audit="exact", rules=rules, turns=2),
    lambda: training.exploitability("random", rules=rules),
    lambda: training.solve(rules),
):
    with pytest.raises(ValueError, match="does not support the house rule scopa"):
        solver()
"""


def test_the_solvers_refuse_an_unknown_rule_or_fall_back_on_the_core(tmp_path):
    for package in ("ten_chinese_env", "training"):
        shutil.copytree(
            ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name, anchor, addition in EDITS:
        path = tmp_path / "ten_chinese_env" / name
        assert path.read_text("utf-8").count(anchor) == 1, f"{name} no longer has {anchor!r} once"
        path.write_text(path.read_text("utf-8").replace(anchor, addition + anchor), "utf-8")
    done = subprocess.run(
        [sys.executable, "-c", CHECKS], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
