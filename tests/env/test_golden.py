"""Seeded playthroughs, pinned. If one changes, so have users' results, and ENV_VERSION must rise.

After such a change, `python -m tests.env.test_golden` writes the playthroughs again.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import ten_chinese_env
from ten_chinese_env import CARD_NAMES, BatchEnv
from ten_chinese_env.table import ENV_VERSION
from tests.env.scenarios import named

DATA = Path(__file__).parents[1] / "data"
PLAYTHROUGHS = DATA / f"playthroughs_v{ENV_VERSION}.json"
HOUSE = {"optional_capture": True, "peek_bottom": True, "red_fives_bonus": 10, "preset": "thai"}
OPTIONS = {
    "two": {"num_players": 2},
    "three": {"num_players": 3, "reward": "win", "capture": "best"},
    "four": {"num_players": 4, "reward": "par"},
    "house": {"num_players": 3, "rules": HOUSE, "dense": True},
}


def digest(*arrays):
    numbers = b"".join(np.asarray(array, "<f4").tobytes() for array in arrays)
    return hashlib.sha256(numbers).hexdigest()[:10]


def playthrough(options):
    """A line a step: the agent, the card, a digest of all that can be observed, the rewards."""
    env = ten_chinese_env.env(**options)
    env.reset(seed=1)
    parts = ten_chinese_env.views(env.state())
    stock = sorted(named(parts["stock"]), key=lambda card: parts["stock"][CARD_NAMES.index(card)])
    hands = [parts["hand"], *parts["other_hands"][: len(env.agents) - 1]]
    lines = [" ".join(sorted(named(cards))) for cards in (*hands, parts["layout"])]
    lines.append(" ".join(stock))
    while not env.terminations["player_0"]:
        agent, legal = env.agent_selection, np.flatnonzero(env.last()[0]["action_mask"])
        seen = [array for name in env.agents for array in env.observe(name).values()]
        shown = digest(*seen, env.state(), env.history())
        env.step(action := legal[len(lines) * 7 % len(legal)])
        rewards = " ".join(f"{reward:.5f}" for reward in env.rewards.values())
        lines.append(f"{agent} {CARD_NAMES[action]} {shown} {rewards}")
    return [*lines, f"scores {env.scores}"]


def batch_digest(batch, step):
    shown = []
    for _ in range(80):
        step = batch.step(step.action_mask.argmax(axis=1))
        shown += [array.copy() for array in step]
    return digest(*shown)


def batch_playthrough(options):
    batch = BatchEnv(8, seed=1, **options)
    return batch_digest(batch, batch.reset())


@pytest.mark.parametrize("name", OPTIONS)
def test_a_seeded_playthrough_is_unchanged(name):
    golden = json.loads(PLAYTHROUGHS.read_text())[name]
    assert playthrough(OPTIONS[name]) == golden["aec"]
    assert batch_playthrough(OPTIONS[name]) == golden["batch"]


def test_games_saved_in_format_1_still_restore():
    """The file holds `BatchEnv(4, seed=1, ...)` after 50 steps of the lowest legal action."""
    batch, fresh = (BatchEnv(4, seed=seed, **OPTIONS["house"]) for seed in (None, 1))
    step = fresh.reset()
    for _ in range(50):
        step = fresh.step(step.action_mask.argmax(axis=1))
    with np.load(DATA / "batch_v1.npz") as saved:
        restored = batch.restore(saved)
    assert np.array_equal(batch.history(), fresh.history())
    assert batch_digest(batch, restored) == batch_digest(fresh, step)


if __name__ == "__main__":
    found = {
        name: {"aec": playthrough(options), "batch": batch_playthrough(options)}
        for name, options in OPTIONS.items()
    }
    PLAYTHROUGHS.write_text(json.dumps(found, indent=1) + "\n")
