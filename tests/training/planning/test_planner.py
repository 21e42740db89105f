import pickle

import numpy as np
import pytest

import ten_chinese_env
import training
from ten_chinese_env.agents.player import Player, agent_inputs
from ten_chinese_env.core import all_rows, deal_numbered, like_sets, observe_rows, step_rows
from ten_chinese_env.table import Table
from ten_chinese_env.worlds import draw_worlds
from training.agents.loading import load_player
from training.audits.exact import exact_gains
from training.planning.planner import Planner
from training.planning.rollouts import kinds_of_move
from training.solver.policies import policy_of

pytestmark = pytest.mark.filterwarnings("ignore:.*trained under the rules")


def positions(agent, deals, turn, table=None, odd_turn=None):
    """Deals that `agent` has played up to a turn. In `odd_turn` it plays its least likely card."""
    table = table or Table(2)
    player = agent if isinstance(agent, Player) else load_player(agent, table.num_players, 0)
    games = table.new_games(deals)
    deal_numbered(games, all_rows(games), 3, all_rows(games))
    while len(rows := np.flatnonzero(games["turn"] < turn)):
        actions = player.choose(games, rows)
        if len(odd := np.flatnonzero(games["turn"][rows] == odd_turn)):
            policy = player.probabilities(games, rows[odd], method="policy")
            actions[odd] = np.where(observe_rows(games, rows[odd])[1], policy, 2).argmin(axis=1)
        step_rows(games, rows, actions)
    return games


def probabilities(agent, games):
    return agent.probabilities(*agent_inputs(agent, games, all_rows(games)))


@pytest.fixture(scope="module")
def planner():
    return training.load_agent("planner", seed=0)


@pytest.mark.parametrize(
    ("rules", "capture"), [("tiny", "best"), ("tiny", "choose"), ("small", "best")]
)
def test_it_is_an_equilibrium_in_a_small_deck(planner, rules, capture):
    assert training.exploitability(planner, rules=rules, capture=capture).exploitability < 0.005


def test_its_endings_leave_the_exact_audit_far_less_than_the_networks_do(planner):
    def gains(player):
        return exact_gains(positions(player, 8, 19), policy_of(player))

    left = gains(Player("planner", planner))
    assert left.mean() < 0.02 < gains(load_player("pretrained", 2, 0)).mean() / 5


@pytest.mark.parametrize(
    ("opponent", "odd_turn", "solved"), [("reader", 5, True), ("greedy", None, False)]
)
def test_one_odd_move_leaves_the_solver_on(planner, monkeypatch, opponent, odd_turn, solved):
    found, solve = [], Planner._solve
    monkeypatch.setattr(Planner, "_solve", lambda *given: found.append(solve(*given)) or found[-1])
    probabilities(planner, positions(opponent, 4, 18, odd_turn=odd_turn))
    assert len(found) >= 3
    assert np.mean([(each is not None) == solved for each in found]) >= 0.75


@pytest.mark.parametrize(("players", "turn"), [(2, 16), (2, 20), (3, 13)])
def test_probabilities_depend_on_neither_the_batch_nor_the_seed(players, turn):
    tables = [Table(players, rules) for rules in (None, "thai", "peek_bottom", "optional_capture")]
    games = np.concatenate([positions("greedy", 8, turn, table) for table in tables])
    games = games.astype(tables[0].new_games(1).dtype)
    first, second = (training.load_agent("planner", players, seed) for seed in (1, 2))
    together = probabilities(first, games)
    alone = [probabilities(second, games[row : row + 1])[0] for row in all_rows(games)]
    np.testing.assert_allclose(together, alone, atol=1e-6)
    assert abs(together - probabilities(first.network, games)).max() > 0.5, "it has searched"


@pytest.mark.parametrize("turn", [17, 19])
def test_the_suits_of_like_cards_in_its_hand_change_nothing(planner, turn):
    games = positions("reader", 12, turn)
    seen, _, histories = agent_inputs(planner, games, all_rows(games))
    worlds = draw_worlds(seen, histories, 0)
    swapped, alike, swaps = np.tile(np.arange(52), (len(games), 1)), like_sets(games[0]), 0
    for world, swap in zip(worlds, swapped, strict=True):
        hidden = [card for card in range(52) if card not in world["shown"]]
        for card in (card for card in hidden if world["hands"][1] >> card & 1):
            twin = int(alike[card] & ~(1 << card)).bit_length() - 1
            if twin in world["deck"][28 + turn :]:
                swap[[card, twin]], swaps = (twin, card), swaps + 1
                world["hands"][1] ^= alike[card]
        world["deck"] = swap[world["deck"]]
    found = probabilities(planner, games)
    assert swaps > 1
    in_twins = np.take_along_axis(probabilities(planner, worlds), swapped, axis=1)
    np.testing.assert_allclose(in_twins, found, atol=1e-6)
    kinds = kinds_of_move(games).astype(np.int64)
    assert (np.take_along_axis(found, kinds, axis=1) == found)[kinds >= 0].all()


@pytest.mark.parametrize(
    ("players", "options"),
    [
        (2, {}),
        (2, {"rules": "taiwan"}),
        (3, {"capture": "best"}),
        (4, {"rules": "optional_capture"}),
        (3, {"rules": "peek_bottom"}),
    ],
)
def test_it_plays_whole_deals_as_the_network_does_for_twelve_turns(players, options):
    planner = pickle.loads(pickle.dumps(training.load_agent("planner", players)))
    batch = ten_chinese_env.BatchEnv(3, num_players=players, seed=0, **options)
    step, finished = batch.reset(), 0
    while finished < 3:
        inputs = step.observation, step.action_mask, batch.history()
        actions = planner.act(*inputs)
        early = ten_chinese_env.views(step.observation)["turn"] < 12
        assert planner.network.probabilities(*inputs)[range(3), actions][early].all()
        step = batch.step(actions)
        finished += step.done.sum()


def test_what_it_cannot_use_is_refused(planner):
    games = positions("greedy", 2, 18)
    seen, masks, histories = agent_inputs(planner, games, all_rows(games))
    with pytest.raises(ValueError, match="history does not lead"):
        planner.act(seen, masks, histories[::-1])
    with pytest.raises(ValueError, match=r"histories must be numbers of shape \[2, 48, 6\]"):
        planner.act(seen, masks, histories[:1])
    with pytest.raises(ValueError, match="masks are not those"):
        planner.act(seen, masks[::-1], histories)
