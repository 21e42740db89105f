"""`Trainer`, a loss of one's own, and networks that read the history."""

import dataclasses
import inspect
import signal

import numpy as np
import pytest
import torch

import ten_chinese_env
import training
from tests.training.trainer import own_method
from tests.training.trainer.own_method import Recall, mirror_descent
from tests.training.trainer.runs import flags, log_of, same_weights, tiny
from tests.training.trainer.test_update import CPU, card_batch, played
from training.evaluation.entrants import load_entrants
from training.networks.checkpoints import read_metadata
from training.trainer.log import RunLog
from training.trainer.ppo.actor import Actor

OFTEN = {"eval_every": 10, "eval_deals": 2}  # so that entries do not wait for the wall clock


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr(RunLog, "plot", lambda _: None)


def saved_deals(folder):
    return read_metadata(folder / "latest.safetensors").made.deals


def test_a_method_in_40_lines_trains_stops_resumes_saves_and_is_ranked(tmp_path):
    assert len(inspect.getsource(own_method).splitlines()) < 40
    settings = OFTEN | {"group": "mirror", "opponents": "past", "self_play": 0.5}
    final, standings = own_method.study(tiny(tmp_path / "stopped", **settings))
    whole = training.train(
        tiny(tmp_path / "whole", **settings), network=Recall, loss=mirror_descent
    )
    assert same_weights(final, whole)
    assert not same_weights(
        final, training.train(tiny(tmp_path / "ppo", **settings), network=Recall)
    )
    early, last = sorted(r.training_deals for r in standings.ratings if r.run == str(final))
    assert 30 < early < 100 <= last
    assert [(group.name, group.members) for group in standings.groups] == [
        ("mirror", (str(final),))
    ]


def test_leaving_the_loop_in_any_way_saves_and_changes_nothing(tmp_path):
    settings = OFTEN | {"width": 32, "deals": 150}
    whole, out = training.train(tiny(tmp_path / "whole", **settings)), tmp_path / "parts"
    handler = signal.getsignal(signal.SIGINT)
    with training.Trainer(tiny(out, **settings), loss=training.ppo_loss) as trainer:
        for entry in trainer:  # noqa: B007
            agent = trainer.agent()
            break
        assert saved_deals(out) == entry["deals"] and signal.getsignal(signal.SIGINT) is handler
        with torch.no_grad():
            entry = next(trainer)
        assert not torch.equal(agent.module.head.weight, trainer.network.head.weight)
    assert saved_deals(out) == entry["deals"]
    with pytest.raises(ZeroDivisionError), training.Trainer.resume(out) as trainer:
        entry = next(held := iter(trainer))
        raise ZeroDivisionError(held)
    assert saved_deals(out) == entry["deals"] < 150 and signal.getsignal(signal.SIGINT) is handler
    with pytest.raises(RuntimeError, match=r"Trainer\.resume"):
        next(trainer)
    assert [entry["progress"] for entry in training.Trainer.resume(out)][-1] == 1
    assert same_weights(out / "final.safetensors", whole)


def test_a_resume_needs_the_loss_again(tmp_path, cli):
    name = f"{own_method.__name__}:mirror_descent"
    assert cli("train", *flags(deals=10, out=tmp_path / "own"), "--loss", name).code == 0
    assert "loss" in log_of(tmp_path / "own")[-1]
    refused = cli("train", "--resume", tmp_path / "own", "--deals", 20)
    assert (refused.code, name in refused.err, "--loss" in refused.err) == (1, True, True)
    assert training.resume(tmp_path / "own", loss=mirror_descent, deals=40).exists()
    training.train(tiny(tmp_path / "ppo", deals=10))
    with pytest.raises(ValueError, match="ppo_loss"):
        training.resume(tmp_path / "ppo", loss=mirror_descent)
    assert load_entrants([tmp_path / "own"], 2, 0, None, None)[0].method["loss"] == name


@pytest.mark.parametrize("kind", [Recall, training.RankNet])
def test_a_batch_has_the_history_of_each_decision(kind):
    network = kind()
    batch = dataclasses.replace(card_batch(*played(tiny(None), Actor(network, CPU), 8)))
    seen, cards = ten_chinese_env.views(batch.observations), batch.histories[:, :, 1]
    in_this_turn = (cards >= 0).sum(1) - 2 * seen["turn"]
    assert seen["turn"].max() > 3 and set(in_this_turn.tolist()) <= {0, 1, 2}
    assert not seen["unseen"].gather(1, cards.clamp(min=0))[cards >= 0].any()
    if kind is Recall:
        logits = network(batch.observations, batch.histories)
        policy = logits.masked_fill(~batch.action_masks, -torch.inf).softmax(1)
        torch.testing.assert_close(batch.probabilities, policy)


@pytest.mark.parametrize("width", [16, 32], ids=["torch", "fused"])
def test_a_bad_loss_is_named_and_the_last_save_stays(tmp_path, width):
    def faulty(logits, batch):
        faulty.calls += 1
        return faulty.spoil(logits) if faulty.calls == 2 else mirror_descent(logits, batch)

    faulty.calls = 2
    training.train(tiny(tmp_path, deals=10, width=width), loss=faulty)
    before = (tmp_path / "resume.state").read_bytes()
    for spoil, words in [
        (lambda logits: logits.sum(1), "scalar tensor, not shape"),
        (lambda logits: 1.0, "not float"),
        (lambda logits: logits.detach().sum(), "no gradient"),
        (lambda logits: logits.sum() * torch.nan, "is not finite"),
        (lambda logits: (logits * 0).sqrt().sum(), "for the network RankNet is not finite"),
    ]:
        faulty.calls, faulty.spoil = 0, spoil
        with pytest.raises((ValueError, RuntimeError), match=f"faulty.* {words}"):
            training.resume(tmp_path, loss=faulty, deals=100)
        assert (tmp_path / "resume.state").read_bytes() == before
    with pytest.raises(ValueError, match="loss must be a function"):
        training.train(tiny(tmp_path / "new"), loss=3)


def test_a_network_that_fails_in_training_is_named(tmp_path):
    class Fragile(Recall):
        def forward(self, observations, histories):
            return super().forward(observations, histories) * (
                torch.nan if len(histories) > 16 and torch.is_grad_enabled() else 1
            )

    with pytest.raises(RuntimeError, match="Fragile is not finite"):
        training.train(tiny(tmp_path), network=Fragile)
    assert saved_deals(tmp_path) == 0


def test_the_evaluation_has_settings_that_do_not_split_a_group(tmp_path):
    settings = {"eval_opponent": "random", "eval_deals": 7, "eval_every": 40}
    watched = training.train(tiny(tmp_path / "a", **settings))
    entries = [entry for entry in log_of(watched.parent) if "evaluation" in entry]
    assert {e["evaluation"]["against random, 2 players"]["games"] for e in entries} == {14}
    assert 40 <= entries[0]["deals"] < 80 and len(entries) in (2, 3)
    plain = training.train(tiny(tmp_path / "b"))
    assert same_weights(watched, plain)
    assert not {*settings, "group", "loss"} & set(read_metadata(plain).made.config)
    first, second = load_entrants([watched, plain], 2, 0, None, None)
    assert first.method == second.method
    with pytest.raises(ValueError, match="nobody"):
        training.train(tiny(tmp_path / "c", eval_opponent="nobody"))
    assert not (tmp_path / "c").exists()


@pytest.fixture
def recall(tmp_path):
    torch.manual_seed(0)
    return training.save_checkpoint(Recall(), tmp_path / "recall", rules=[None, "tiny"], group="g")


def test_records_hold_the_histories_that_the_agent_played_by(tmp_path, recall):
    agent, record = training.load_agent(recall, network=Recall), tmp_path / "games.jsonl"
    training.evaluate(agent, agent, deals=3, estimator="plain", record=record)
    assert "histories" not in ten_chinese_env.record_arrays(record)
    rows = ten_chinese_env.record_arrays(record, history=True)
    seen, histories = (rows["observations"], rows["action_masks"]), rows["histories"]
    played = np.arange(len(histories)), rows["actions"]
    assert agent.probabilities(*seen, histories)[played].all()
    assert not agent.probabilities(*seen, np.full_like(histories, -1))[played].all()
    with pytest.raises(ValueError, match="Recall reads the history"):
        agent.act(*seen)
    advice = training.advise(agent=recall, network=Recall, record=record, turn=1)
    assert advice.moves[0].probability <= agent.policy(*seen, histories)[0].max() + 1e-6
    assert sum(move.probability for move in advice.moves) == pytest.approx(1)


def test_a_network_that_reads_the_history_can_be_audited(recall):
    settings = {"network": {"g": Recall}, "rules": "tiny", "capture": "best"}
    exact = training.exploitability(recall, **settings).exploitability
    ending = training.exploit(recall, audit="exact", endgames=20, turns=1, network=Recall)
    assert ending.exact.method == "probabilities"
    learned = training.exploit(recall, audit="learned", deals=10, eval_deals=200, **settings)
    assert [each.start for each in learned.learned] == ["scratch", "weights"]
    assert exact > 0 and not any(each.margin - each.margin_ci95 > exact for each in learned.learned)
