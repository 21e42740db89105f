import itertools

import numpy as np
import pytest

import ten_chinese_env
import training
from ten_chinese_env import Rules
from ten_chinese_env.agents.baselines import GreedyAgent, RandomAgent
from ten_chinese_env.agents.player import Player, agent_inputs
from ten_chinese_env.cards import CARD_NAMES, card_names
from ten_chinese_env.core.arrays import all_rows, observe_rows
from ten_chinese_env.table import Table
from tests import reference
from tests.training.audits.brute_force import copy_of
from training.audits.exact import ending_positions, exact_gains
from training.networks.critic import released_critic
from training.networks.features import list_options, representatives
from training.planning.guessing import guessed_values
from training.planning.planner import Planner, weigh_by_cards
from training.solver.policies import distinct, policy_of
from training.solver.ranges import known_worlds, possible_worlds, posterior
from training.solver.subgame import open_hand_values


def endings(agent, deals, turns, rules=None, seats=(0, 1)):
    numbers = np.arange(deals)
    seats = np.resize(seats, deals)
    return ending_positions(Player("agent", agent), Table(2, rules), 3, numbers, seats, turns)


@pytest.fixture(scope="module")
def network():
    return training.load_agent("pretrained")


def open_value(orders, seat):
    """Plain expectiminimax, over games that differ only in the order of their stocks."""
    if orders[0].over:
        return orders[0].margins()[seat]
    best = max if orders[0].seat == seat else min
    return best(value_after(orders, action, seat) for action in orders[0].legal())


def value_after(orders, action, seat):
    by_flip = {}
    for game in map(copy_of, orders):
        game.act(action)
        by_flip.setdefault(frozenset(game.stock), []).append(game)
    return np.mean([open_value(alike, seat) for alike in by_flip.values()])


@pytest.mark.parametrize("rules", [{}, {"optional_capture": True}, {"red_fives_bonus": 20}])
def test_open_hand_values_agree_with_plain_expectiminimax(rules):
    games = endings(GreedyAgent(0), 12, 2, Rules(**rules))
    found = open_hand_values(games)
    for game, values in zip(games, found, strict=True):
        plain = reference.Game(reference.deal_from(card_names(game["deck"]), 2), **rules)
        for action in card_names(game["actions"][: game["num_actions"]]):
            plain.act(action)
        orders = []
        for stock in itertools.permutations(plain.stock):
            orders.append(copy_of(plain))
            orders[-1].stock = list(stock)
        for action in plain.legal():
            expected = value_after(orders, action, plain.seat)
            assert values[CARD_NAMES.index(action)] == pytest.approx(expected)


@pytest.mark.parametrize(("rules", "counts"), [(None, [84, 21]), ("peek_bottom", [504, 15])])
def test_worlds_are_all_different_and_look_like_the_real_one(rules, counts):
    games = endings(GreedyAgent(0), 2, 3, rules)
    worlds, positions, _ = possible_worlds(games)
    assert np.bincount(positions).tolist() == counts
    assert len({deck.tobytes() for deck in worlds["deck"]}) == sum(counts)
    assert (np.sort(worlds["deck"]) == np.arange(52)).all()
    seen = observe_rows(games, positions)[0]
    assert (observe_rows(worlds, all_rows(worlds))[0] == seen).all()


def test_distinct_groups_equal_rows_in_order():
    table = np.random.default_rng(0).integers(3, size=(500, 5)).astype(np.uint32) << 30
    firsts, groups = distinct(table)
    assert (table[firsts][groups] == table).all()
    assert firsts.tolist() == sorted(np.unique(table, axis=0, return_index=True)[1])


def test_open_hands_leave_less_to_the_exact_audit_than_the_network(network):
    def left(agent):
        games = endings(network, 200, 2, seats=(1,))
        return exact_gains(games, policy_of(Player("agent", agent))).mean()

    class LastChoiceOnly(Planner):
        """The audit then sees the same past and the same opponent as it does for the network."""

        def probabilities(self, seen, masks, histories):
            last = ten_chinese_env.views(seen)["turn"] == 21
            chances = network.probabilities(seen, masks)
            chances[last] = super().probabilities(seen[last], masks[last], histories[last])
            return chances

    assert left(LastChoiceOnly(network)) < left(network) / 2


class FirstCard:
    policy = GreedyAgent().probabilities

    def act(self, observations, masks):
        return masks.argmax(axis=1)

    def probabilities(self, observations, masks, histories=None):
        return np.eye(52)[self.act(observations, masks)]


def test_an_action_does_not_depend_on_the_batch():
    network = FirstCard()
    planner = Planner(network)
    rule_sets = (None, "thai", "peek_bottom", "optional_capture")
    games = np.concatenate([endings(GreedyAgent(0), 6, 3, rules, (1,)) for rules in rule_sets])
    games = games.astype(Table(2).new_games(1).dtype)
    inputs = agent_inputs(planner, games, all_rows(games))
    together = planner.act(*inputs)
    alone = [planner.act(*(part[row : row + 1] for part in inputs))[0] for row in all_rows(games)]
    assert together.tolist() == alone
    assert (together != network.act(*inputs[:2])).any()
    assert (planner.probabilities(*inputs).argmax(axis=1) == together).all()


@pytest.mark.parametrize(
    ("players", "options"),
    [
        (2, {}),
        (3, {"capture": "best"}),
        (4, {"rules": "optional_capture"}),
        (3, {"rules": "peek_bottom"}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*trained under the rules")
def test_it_plays_whole_deals_as_the_network_does_for_ten_turns(players, options):
    planner = training.load_agent("planner", players)
    batch = ten_chinese_env.BatchEnv(3, num_players=players, seed=0, **options)
    step, finished = batch.reset(), 0
    while finished < 3:
        inputs = step.observation, step.action_mask, batch.history()
        actions = planner.act(*inputs)
        early = ten_chinese_env.views(step.observation)["turn"] < 10
        assert planner.network.probabilities(*inputs)[range(3), actions][early].all()
        step = batch.step(actions)
        finished += step.done.sum()


def test_guessed_values_approach_those_over_all_the_hands(network):
    games, critic = endings(network, 8, 3), released_critic(2)
    seen, masks, histories = agent_inputs(Planner(network), games, all_rows(games))
    options = list_options(representatives(seen, masks))

    def opponent(games, rows):
        seen, masks = observe_rows(games, rows)
        return 0.8 * network.policy(seen, masks) + 0.2 * masks / masks.sum(1, keepdims=True)

    def over(beliefs):
        found = critic.option_values(beliefs.worlds, options[beliefs.positions])
        return (np.eye(8)[beliefs.positions].T * beliefs.weights) @ found

    found = guessed_values(seen, histories, options, opponent, critic)[0]
    alike = possible_worlds(games)
    weighed = over(posterior(alike, opponent)[0])
    assert abs(found - weighed).mean() < abs(over(alike) - weighed).mean() / 3
    alone = guessed_values(seen[5:6], histories[5:6], options[5:6], opponent, critic)[0]
    assert (alone == found[5]).all()


class FondOfTheFirst:
    def __init__(self, bonus):
        self.bonus = bonus

    def option_values(self, games, options):
        return np.eye(12)[[0] * len(games)] * self.bonus


@pytest.mark.parametrize(("bonus", "changes"), [(0.1, False), (50, True)])
def test_it_leaves_the_networks_action_only_for_one_that_is_clearly_better(network, bonus, changes):
    class Indifferent:
        probabilities, policy = network.probabilities, network.policy

        def values(self, seen, masks, histories):
            return np.where(masks, 0.0, np.nan)

    planner, games = Planner(Indifferent(), FondOfTheFirst(bonus)), endings(network, 6, 4)
    seen, masks, histories = agent_inputs(planner, games, all_rows(games))
    # Both draw among like cards, so each is known by the lowest card that it may play.
    first, own = masks.argmax(axis=1), network.probabilities(seen, masks).argmax(axis=1)
    assert (first != own).any()
    chosen = planner.probabilities(seen, masks, histories).argmax(axis=1)
    assert (chosen == (first if changes else own)).all()


def test_the_likelihood_is_the_mean_chance_of_the_opponents_choices(network):
    games = endings(network, 4, 2)
    alike = possible_worlds(games)
    policy = policy_of(Player("agent", training.load_agent("pretrained", sample=True)))
    by_world = posterior(known_worlds(alike.worlds), policy)[1]
    beliefs, likelihood = posterior(alike, policy)
    assert likelihood == pytest.approx(np.bincount(alike.positions, by_world * alike.weights))
    assert beliefs.weights == pytest.approx(by_world * alike.weights / likelihood[alike.positions])
    assert not posterior(alike, policy_of(Player("agent", FirstCard())))[1].any()


def test_a_hands_weight_is_the_product_of_its_cards_odds():
    alike = possible_worlds(endings(GreedyAgent(0), 1, 2, seats=(1,)))
    cards = np.log2(alike.worlds["hands"][:, 0]).astype(int)  # one in each hand
    chances = np.zeros((1, 52))
    chances[0, cards] = [0.8, 0.5, 0.2, 0.2]
    assert weigh_by_cards(alike, chances, 1).weights == pytest.approx(np.r_[16, 4, 1, 1] / 22)
    assert weigh_by_cards(alike, chances, 0.5).weights == pytest.approx(np.r_[4, 2, 1, 1] / 8)


def test_it_reads_hands_by_the_model_only_where_that_fits_the_opponent(network):
    planner, strangers = training.load_agent("planner"), endings(RandomAgent(0), 8, 3)
    games = np.concatenate([strangers[:4], endings(network, 8, 3), strangers[4:]])
    games = games.astype(strangers.dtype)
    alike, found = possible_worlds(games), planner._read_hands(games)
    chances = planner.network.beliefs(*agent_inputs(planner, games, all_rows(games)))[:, 0]
    by_network = weigh_by_cards(alike, chances, 0.5)
    by_model = posterior(alike, planner._odds_on_model, 0.003)[0]
    for position in all_rows(games):
        expected = by_model if 4 <= position < 12 else by_network
        weights = expected.weights[expected.positions == position]
        assert found.weights[found.positions == position] == pytest.approx(weights, rel=1e-3)
    assert (np.diff(found.positions) >= 0).all()


def test_it_does_not_search_before_the_ending_against_a_stranger(network):
    planner = Planner(network, FondOfTheFirst(50))
    for opponent, searches in [(network, True), (RandomAgent(0), False)]:
        inputs = agent_inputs(planner, endings(opponent, 12, 4), np.arange(12))
        assert (planner.probabilities(*inputs) != network.probabilities(*inputs)).any() == searches


@pytest.mark.parametrize("turns", [6, 3])
def test_the_released_planner_draws_evenly_among_like_cards(network, turns):
    planner, games = training.load_agent("planner"), endings(network, 24, turns)
    seen, masks, histories = agent_inputs(planner, games, all_rows(games))
    chances, first = planner.probabilities(seen, masks, histories), representatives(seen, masks)
    alike = first == chances.argmax(axis=1)[:, None]
    assert alike.sum(axis=1).max() > 1
    np.testing.assert_allclose(chances, alike / alike.sum(axis=1, keepdims=True))


def test_what_it_cannot_use_is_refused(network):
    planner = Planner(network)
    games = endings(GreedyAgent(0), 2, 3)
    seen, masks, histories = agent_inputs(planner, games, all_rows(games))
    with pytest.raises(ValueError, match="history does not lead"):
        planner.act(seen, masks, histories[::-1])
    with pytest.raises(ValueError, match="histories must have shape"):
        planner.act(seen, masks, histories[:1])
    with pytest.raises(ValueError, match="masks are not those"):
        planner.act(seen, masks[::-1], histories)
    for agent in (GreedyAgent(), training.load_agent("pretrained", sample=True)):
        with pytest.raises(ValueError, match="network agent that takes its best action"):
            Planner(agent)
