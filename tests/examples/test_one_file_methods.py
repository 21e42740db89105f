"""The one-file examples: who is credited, what they import, and what they save."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ten_chinese_env
import training
from examples import (
    belief_search,
    deep_cfr,
    dmc,
    language_model,
    mccfr,
    neural_psro,
    nfsp,
    ppo,
    psro,
)
from ten_chinese_env import BatchEnv, views
from training.networks.checkpoints import read_metadata

PAY = torch.tensor([1.0, 10, 100])


class FixedPay(BatchEnv):
    """Pays the seats 1, 10 and 100 at the end of a deal, and nothing before."""

    def step(self, actions):
        step = super().step(actions)
        step.rewards[:] = step.done[:, None] * PAY[: self.num_players].numpy() / ppo.REWARD_SCALE
        return step


@pytest.fixture
def network():
    torch.manual_seed(0)
    return training.RankNet()


def seats_of(observations):
    return views(observations)["seat"].long()


@pytest.mark.parametrize("players", [2, 3])
@pytest.mark.parametrize(("example", "setting"), [(ppo, 1.0), (dmc, 0.1)])
def test_each_return_is_the_movers_own(example, setting, players, network):
    batch, _ = example.play(FixedPay(32, players, seed=0), network, setting)
    seats = seats_of(batch.observations)
    assert set(seats.tolist()) == set(range(players))
    torch.testing.assert_close(batch.returns, PAY[seats])


@pytest.mark.parametrize("players", [2, 3])
def test_ppo_bootstraps_from_the_same_seats_next_value(players, network):
    batch, _ = ppo.play(FixedPay(1, players, seed=0), network, 0.0)  # the last decision is first
    values = network(batch.observations)[1].detach()
    for seat in range(players):
        own = seats_of(batch.observations) == seat
        torch.testing.assert_close(batch.returns[own], torch.cat([PAY[[seat]], values[own][:-1]]))
    torch.testing.assert_close(batch.advantages, batch.returns - values)


@pytest.mark.parametrize("players", [2, 3])
def test_nfsp_joins_each_decision_to_the_same_seats_next(players, network):
    played, _ = nfsp.play(FixedPay(32, players, seed=0), network, network, 0.5, 0.1)
    seats, last = seats_of(played.observations), ~played.next_masks.any(1)
    assert seats[last].bincount().tolist() == [32] * players
    torch.testing.assert_close(played.rewards, PAY[seats] * last)
    assert torch.equal(seats_of(played.next_observations)[~last], seats[~last])

    played, _ = nfsp.play(FixedPay(1, players, seed=0), network, network, 0.5, 0.1)
    for seat in range(players):
        own = seats_of(played.observations) == seat
        assert torch.equal(played.next_observations[own][1:], played.observations[own][:-1])
        assert len(played.responding[own].unique()) == 1  # one policy for the whole deal


@pytest.mark.parametrize(
    ("example", "options"),
    [
        (ppo, {"rules": "standard", "num_envs": 8}),
        (dmc, {"rules": "standard", "num_envs": 8}),
        (nfsp, {"rules": "standard", "num_envs": 8}),
        (mccfr, {"deals": 8}),
        (deep_cfr, {"deals": 8, "memory": 1000}),
    ],
)
def test_they_report_every_decision_that_the_engine_made(example, options, tmp_path, monkeypatch):
    stepped, waiting = [], set()
    reset, step_batch, step_states = BatchEnv.reset, BatchEnv.step, ten_chinese_env.States.step

    def counting_reset(self):
        waiting.clear()
        return reset(self)

    def counting_batch(self, actions):
        if self.num_envs > 1:  # A lone game is the warm-up, and a finished one pads the batch.
            stepped.append(len(actions) - len(waiting))
        step = step_batch(self, actions)
        waiting.update(step.done.nonzero()[0])
        return step

    def counting_states(self, actions):
        if len(self) > 1:
            stepped.append(len(actions))
        return step_states(self, actions)

    monkeypatch.setattr(BatchEnv, "reset", counting_reset)
    monkeypatch.setattr(BatchEnv, "step", counting_batch)
    monkeypatch.setattr(ten_chinese_env.States, "step", counting_states)
    example.train(example.Config(out=str(tmp_path), decisions=600, checkpoints=1, **options))
    (path,) = tmp_path.iterdir()
    reported = int(path.stem) if example is mccfr else read_metadata(path).made.decisions
    assert reported == sum(stepped) >= 600


def test_a_reservoir_is_uniform_and_a_replay_memory_recent():
    torch.manual_seed(0)
    reservoir, replay = nfsp.Memory(1000, reservoir=True), nfsp.Memory(1000, reservoir=False)
    for rows in torch.arange(20_000).split(700):
        reservoir.add(rows, -rows)
        replay.add(rows)
    assert sorted(replay.columns[0].tolist()) == list(range(19_000, 20_000))
    assert torch.equal(reservoir.columns[0], -reservoir.columns[1])
    assert ((reservoir.columns[0] // 5000).bincount() - 250).abs().max() < 50


def test_mirror_descent_pulls_back_to_the_policy_that_played(network):
    batch, _ = ppo.play(BatchEnv(8, seed=0), network, 1.0)
    with torch.no_grad():
        network.head.weight.mul_(100)
        now = ppo.log_policy(network(batch.observations)[0], batch.masks)
    kl = torch.distributions.kl_divergence(
        torch.distributions.Categorical(logits=now),
        torch.distributions.Categorical(logits=batch.log_policies),
    )
    mmd = ppo.Config(mmd=True, magnet_weight=ppo.Config.entropy_bonus, kl_weight=2)
    added = ppo.loss(network, batch, mmd) - ppo.loss(network, batch, ppo.Config())
    assert added.item() == pytest.approx(2 * kl.mean().item(), rel=1e-3)
    assert added > 0.01


@pytest.mark.parametrize("rules", ["standard", "optional_capture", "thai", "red_fives"])
def test_they_choose_among_the_same_cards_as_a_loaded_checkpoint(rules):
    from training.networks.features import representatives

    env, player = BatchEnv(64, seed=0, rules=rules), ten_chinese_env.baseline("random", 0)
    step = env.reset()
    for _ in range(30):
        expected = representatives(step.observation, step.action_mask) == np.arange(52)
        for example in (ppo, dmc, nfsp):
            assert (example.distinct_actions(step) == expected).all()
        step = env.step(player.act(step.observation, step.action_mask))


@pytest.mark.parametrize(
    "example", [ppo, dmc, nfsp, mccfr, deep_cfr, psro, neural_psro, belief_search, language_model]
)
def test_they_import_only_public_names(example):
    public = {"ten_chinese_env": ten_chinese_env.__all__, "training": training.__all__}
    allowed = {
        *sys.stdlib_module_names,
        "collections.abc",
        "numpy",
        "scipy.optimize",
        "torch",
        *public,
    }
    for node in ast.walk(ast.parse(Path(example.__file__).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            assert {alias.name for alias in node.names} <= allowed
        elif isinstance(node, ast.ImportFrom):
            assert node.module in allowed
            if node.module in public:
                assert {alias.name for alias in node.names} <= set(public[node.module])
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in public:
            assert node.attr in public[node.value.id]


@pytest.mark.parametrize(
    ("example", "flags", "samples"),
    [(ppo, [], True), (ppo, ["--mmd"], True), (dmc, [], False), (nfsp, [], True)],
)
def test_they_learn_and_save_a_curve(example, flags, samples, tmp_path, capsys):
    table = {"rules": "tiny", "capture": "best"}
    settings = table | {"decisions": 4 * 6144, "num-envs": 128, "batch-size": 128, "checkpoints": 2}
    arguments = [*flags, *(f"--{name}={value}" for name, value in settings.items())]
    example.main([*arguments, f"--out={tmp_path}"])
    paths = sorted(tmp_path.iterdir())
    made = [read_metadata(path).made for path in paths]
    assert [(each.deals, each.decisions) for each in made] == [(3072, 12_288), (6144, 24_576)]
    agent = training.load_agent(paths[-1])
    assert agent.sample == samples
    assert training.exploitability(agent, **table).exploitability < 0.8  # random play: 1.59

    with pytest.raises(SystemExit):
        example.main([*arguments, f"--out={tmp_path}"])
    assert "is not empty" in capsys.readouterr().err
    assert sorted(tmp_path.iterdir()) == paths
