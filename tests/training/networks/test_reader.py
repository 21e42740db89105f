"""The network that reads hands: what it is shown, what its beliefs obey, and its export."""

from pathlib import Path

import numpy as np
import pytest
import torch

import training
from ten_chinese_env import views
from ten_chinese_env.core import all_rows, histories, rewind
from ten_chinese_env.core.worlds import deal_unseen
from tests.training.positions import observed, random_positions
from training.networks import encoder
from training.networks.features import representatives
from training.networks.hand_reader import describe_turns
from training.networks.reader import Reader
from training.trainer.ppo.losses import true_places

TABLES = [(2, None), (3, "thai"), (4, None), (2, {"peek_bottom": True, "optional_capture": True})]


@pytest.fixture(scope="module")
def reader():
    torch.manual_seed(0)
    return Reader().eval()


def inputs_of(games):
    return torch.tensor(observed(games)[0]).float(), torch.tensor(histories(games, all_rows(games)))


def by_rank(cards):
    return cards.reshape(-1, 13, 4).sum(2)


@pytest.mark.parametrize(("players", "rules"), TABLES)
def test_each_opponents_turn_is_described_as_the_table_then_lay(players, rules):
    games = random_positions(players, rules)
    observations, history = inputs_of(games)
    turns = describe_turns(encoder.parts(observations), history.long())
    listed = [
        (row, turn)
        for row in range(len(games))
        for turn in range(24)
        if history[row, 2 * turn, 0] not in (-1, games["seat"][row])
    ]
    rows, turn_numbers = np.array(listed).T
    then = games.take(rows)
    rewind(then, turn_numbers)
    seen = views(observed(then)[0])
    assert turns.game.tolist() == rows.tolist()
    assert turns.place.tolist() == ((then["seat"] - games["seat"][rows]) % players).tolist()

    hidden = seen["unseen"] + seen["hand"] + seen["peeked"]
    points = seen["values"] * 21 / seen["values"].sum(1, keepdims=True)
    played, held, *table = turns.ranks[:, :, :12:2].numpy().transpose(2, 0, 1)
    expected = [seen["layout"], seen["layout"] * points, hidden, hidden * points]
    np.testing.assert_allclose(table, list(map(by_rank, expected)), atol=1e-5)
    assert (played.argmax(1) == history[rows, 2 * turn_numbers, 1].numpy() // 4).all()
    assert held.any() and (played + held <= by_rank(seen["hand"])).all()


@pytest.mark.parametrize(("players", "rules"), TABLES)
def test_beliefs_place_each_unseen_card_once_and_fill_each_hand(reader, players, rules):
    games = random_positions(players, rules)
    observations, masks = observed(games)
    beliefs = training.NetworkAgent(reader).beliefs(observations, masks, inputs_of(games)[1])
    held = true_places(games)[:, None] == np.arange(3)[:, None]
    assert beliefs.shape == (60, 3, 52)
    np.testing.assert_allclose(beliefs.sum(2), held.sum(2), atol=0.02)
    assert (beliefs[held] > 0).all()
    assert (beliefs.sum(1) <= views(observations)["unseen"] + 1e-6).all()


@pytest.mark.parametrize(("players", "rules"), TABLES)
def test_reshuffling_the_hidden_cards_changes_no_output(reader, players, rules):
    games = random_positions(players, rules)
    others = games.copy()
    for game, unseen in zip(others, views(observed(games)[0])["unseen"], strict=True):
        deal_unseen(game, int(game["seat"]), sum(1 << int(card) for card in unseen.nonzero()[0]))
    assert (true_places(games) != true_places(others)).any()
    agent = training.NetworkAgent(reader)
    for method in (agent.policy, agent.values, agent.beliefs):
        first, second = (method(*observed(each), inputs_of(each)[1]) for each in (games, others))
        np.testing.assert_array_equal(first, second)


def test_it_draws_evenly_among_the_cards_that_make_its_best_action(reader):
    games = random_positions()
    inputs = *observed(games), inputs_of(games)[1].numpy()
    agent, first = training.NetworkAgent(reader, seed=0), representatives(*observed(games))
    best = np.where(inputs[1], reader(*inputs_of(games))[0].detach(), -np.inf).argmax(1)
    alike = first == first[all_rows(games), best][:, None]
    np.testing.assert_allclose(agent.probabilities(*inputs), alike / alike.sum(1, keepdims=True))
    row = alike.sum(1).argmax()
    drawn = agent.act(*(each[[row] * 200] for each in inputs))
    assert len(set(drawn)) == alike[row].sum() > 1 and alike[row, drawn].all()


def test_a_row_is_read_alike_in_any_batch(reader):
    two, four = inputs_of(random_positions(2)), inputs_of(random_positions(4))
    together = reader(*map(torch.cat, zip(two, four, strict=True)))[0]
    torch.testing.assert_close(together[:60], reader(*two)[0])
    torch.testing.assert_close(together[0], reader(two[0][0], two[1][0])[0])
    assert reader(two[0][:0], two[1][:0])[0].shape == (0, 52)


def test_made_from_a_rank_net_it_starts_with_the_same_outputs():
    network, inputs = training.load_agent("pretrained").module, inputs_of(random_positions())
    torch.testing.assert_close(
        Reader.from_rank_net(network)(*inputs), network(inputs[0]), rtol=1e-4, atol=1e-4
    )


def test_a_stored_checkpoint_keeps_its_outputs():
    path = Path(__file__).parents[2] / "data" / "reader_v1.safetensors"
    stored = training.load_agent(path).module
    inputs = [each[[20, 40]] for each in inputs_of(random_positions())]
    logits, values = stored(*inputs)
    assert logits[:, 0].tolist() == pytest.approx([-0.0638, -0.0359], abs=2e-4)
    assert values.tolist() == pytest.approx([3.8585, 3.8620], abs=2e-4)
    likeliest = stored.beliefs(*inputs)[:, 0].amax(1)
    assert likeliest.tolist() == pytest.approx([0.6154, 0.6539], abs=2e-4)


def test_the_policys_gradient_leaves_the_beliefs_alone():
    reader = Reader()
    reader(*inputs_of(random_positions()))[0].square().sum().backward()
    assert all(each.grad is None for each in reader.hands.parameters())
    assert reader.policy.embed.weight.grad[:, -1].any()


def test_it_runs_on_another_device():
    inputs = (each.to("meta") for each in inputs_of(random_positions()))
    logits, value = Reader().to("meta")(*inputs)
    assert (logits.is_meta, logits.shape, value.shape) == (True, (60, 52), (60,))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_it_exports_to_onnx(reader, tmp_path):
    import onnxruntime

    any_batch = [{0: torch.export.Dim.DYNAMIC}] * 2
    example = tuple(each[:4] for each in inputs_of(random_positions()))
    program = torch.export.export(reader, example, dynamic_shapes=any_batch)
    torch.onnx.export(program, f=tmp_path / "reader.onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "reader.onnx")
    for players, size in ((2, 1), (2, 40), (4, 7)):
        observations, history = (
            each[10 : 10 + size] for each in inputs_of(random_positions(players))
        )
        found = session.run(
            None, {"observations": observations.numpy(), "histories": history.numpy()}
        )
        expected = reader(observations, history)
        torch.testing.assert_close(tuple(map(torch.tensor, found)), expected, rtol=1e-4, atol=1e-4)
