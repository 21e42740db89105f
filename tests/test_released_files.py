"""Files that release 0.1.0 wrote open whole. They were made at commit 19017c0, and never again."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import ten_chinese_env
import training

FOLDER = Path(__file__).parent / "data" / "release_0.1.0"
TINY = {"rules": "tiny", "capture": "best"}


class Narrow(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.Linear(594, 1), torch.nn.Tanh(), torch.nn.Linear(1, 52))


def scaled_loss(logits, batch, scale=1.0):
    return scale * training.ppo_loss(logits, batch)


LOSSES = {
    "reader_run": None,
    "own_loss_run": scaled_loss,
    "partial_loss_run": functools.partial(scaled_loss, scale=0.5),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the files, as the working folder."""
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "copy"))
    monkeypatch.setattr("training.evaluation.standings.plot_strength", lambda *_: None)
    return Path()


def stored(name):
    return json.loads((FOLDER / name).read_text())


@pytest.mark.parametrize("run", LOSSES)
def test_a_run_is_saved_again_as_it_was_and_goes_on(folder, run):
    before = safetensors.torch.load_file(FOLDER / run / "resume.state")
    assert any(name.startswith("belief_optimizer/") for name in before) == (run == "reader_run")
    with training.Trainer.resume(run, loss=LOSSES[run]):
        Path(run, "resume.state").unlink()
    after = safetensors.torch.load_file(folder / run / "resume.state")
    assert all(torch.equal(after[name], tensor) for name, tensor in before.items())
    longer = safetensors.torch.load_file(training.resume(run, loss=LOSSES[run], deals=200))
    assert any(not torch.equal(before[f"network/{name}"], each) for name, each in longer.items())


def test_a_checkpoint_of_an_own_network(folder):
    agent = training.load_agent("own.safetensors", network={"narrow": Narrow})
    step = ten_chinese_env.BatchEnv(2, seed=0, **TINY).reset()
    assert agent.sample
    expected = np.array(stored("expected.json")["own_policy"])
    assert agent.policy(step.observation, step.action_mask) == pytest.approx(expected, abs=1e-5)
    standings = training.tournament(["own.safetensors"], against="greedy", network=Narrow, **TINY)
    (rating,), (group,) = standings.ratings, standings.groups
    assert (group.name, rating.training_deals, rating.training_seconds) == ("narrow", 70, 1.5)


def test_kept_pairings_in_format_2(folder):
    before = stored("sampled/tournament.json")
    settings = {"deals": 300, "estimator": "duplicate", "out": "sampled"}
    standings = training.tournament(["greedy", "random"], **TINY, **settings)
    assert (standings.played, standings.kept) == (0, 1)
    for pairing in standings.to_dict()["pairings"]:
        assert any(each.items() <= pairing.items() for each in before["pairings"])
    # The network then played the lowest of like cards, so its pairings no longer hold.
    standings = training.tournament(["greedy", "random", "own_loss_run"], **TINY, **settings)
    assert (standings.played, standings.kept) == (2, 1)


def test_kept_exact_results_in_format_1_are_merged_ones(folder):
    before = {each["name"]: each["rating"] for each in stored("exact/tournament.json")["ratings"]}
    field = ["greedy", "own.safetensors"]
    settings = TINY | {"against": "best response", "network": Narrow, "out": "exact"}
    merged = training.tournament(field, like_cards="merged", **settings)
    assert {each.name: each.rating for each in merged.ratings} == pytest.approx(
        {name: before[name] for name in field}
    )
    assert merged.kept >= 1  # on another processor, the own network's policy may round otherwise
    assert {each.like_cards for each in merged.pairings} == {"merged"}
    assert training.tournament(field, **settings).kept == 0


def test_records_of_a_small_deck():
    path = FOLDER / "small_records.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    records = list(ten_chinese_env.read_records(path))
    assert [record.to_dict() for record in records] == lines
    assert {str(record.rules) for record in records} == {"small"}


def test_saved_games_of_a_small_deck():
    batch = ten_chinese_env.BatchEnv(3, rules="small")
    with np.load(FOLDER / "small_batch.npz") as saved:
        step = batch.restore(saved)
    for _ in range(20):  # into the next deals
        step = batch.step(step.action_mask.argmax(axis=1))
    assert step.observation.tolist() == stored("expected.json")["observations"]
