import numpy as np
import pytest

from ten_chinese_env.core import all_rows, histories, matches, observe_rows
from ten_chinese_env.table import Table
from ten_chinese_env.worlds import draw_worlds
from tests.training.planning.test_planner import positions
from training.agents.loading import load_player
from training.audits.exact import _ending, _opponent_range
from training.networks.critic import released_critic
from training.planning.beliefs import infer_hands
from training.planning.rollouts import Rollouts, Trial, kinds_of_move
from training.solver.policies import policy_of

GREEDY = policy_of(load_player("greedy", 2, 0))


def beliefs_in(games, most, **options):
    generators = [np.random.default_rng(row) for row in all_rows(games)]
    return infer_hands(games, [GREEDY], np.full(len(games), most), generators, **options)


@pytest.mark.parametrize("rules", [None, "taiwan", "optional_capture"])
def test_rollouts_approach_the_exact_value_and_the_critic_cuts_their_noise(rules):
    games = positions("greedy", 6, 19, Table(2, rules))
    exact = -_ending(games, _opponent_range(games, GREEDY)).value(GREEDY)
    own, errors = GREEDY(games, all_rows(games)), []
    for critic in (None, released_critic(2)):
        trials = list(map(Trial, beliefs_in(games, 1000), own[:, None], [3000] * 6))
        margins = np.concatenate(Rollouts(GREEDY, critic).margins(trials))
        errors.append(margins.std(axis=1) / np.sqrt(3000))
        assert (abs(margins.mean(axis=1) - exact) <= 4 * errors[-1] + 1e-3).all()
    assert errors[1].mean() < errors[0].mean()


@pytest.mark.parametrize(("players", "rules"), [(2, None), (3, "peek_bottom"), (4, "peek_bottom")])
def test_worlds_look_like_the_real_one_and_do_not_depend_on_its_hidden_cards(players, rules):
    for turn in (13, 14, 15):
        games = positions("greedy", 3, turn, Table(players, rules))
        seen = observe_rows(games, all_rows(games))[0]
        twins = draw_worlds(seen, histories(games, all_rows(games)), 1)
        for row, both in enumerate(zip(beliefs_in(games, 50), beliefs_in(twins, 50), strict=True)):
            worlds, from_twin = (each.draw(20) for each in both)
            assert (observe_rows(worlds, all_rows(worlds))[0] == seen[row]).all()
            assert (np.sort(worlds["deck"]) == np.arange(52)).all()
            assert (worlds["hands"] == from_twin["hands"]).all()
            assert (worlds["deck"][:, 28:] == from_twin["deck"][:, 28:]).all()


@pytest.mark.parametrize("players", [2, 3])
def test_a_small_sample_of_hands_is_unbiased_only_with_the_real_one(players):
    games = positions("greedy", 1000, 12, Table(players))
    capturing = [
        [matches(card, layout) != 0 for card in range(52)] for layout in games["layout"].tolist()
    ]

    def captures(hands, row):
        """How many of the last mover's cards match the layout. It would have played them."""
        return (hands[:, players - 1, None] >> np.arange(52) & 1) @ capturing[row]

    def error(**options):
        gaps = [
            np.average(captures(each.hands, row), weights=each.weights)
            - captures(each.game["hands"], row)
            for row, each in enumerate(beliefs_in(games, 2, **options))
        ]
        return abs(np.mean(gaps)) / (np.std(gaps) / np.sqrt(len(gaps)))

    assert error(with_real_hands=True) < 3 < error()


def test_the_race_finds_nearly_all_that_the_best_action_gains():
    games = positions("greedy", 60, 20)
    own, tried = GREEDY(games, all_rows(games)), kinds_of_move(games) >= 0
    ending = _ending(games, _opponent_range(games, GREEDY))
    chosen = Rollouts(GREEDY, released_critic(2)).choose(
        beliefs_in(games, 1000), tried, own, np.full(60, 4000)
    )
    by_pile = dict(zip(games["piles"][:, 0].tolist(), chosen, strict=True))

    def improved(later, rows):
        found = GREEDY(later, rows)
        for index, game in enumerate(later[rows]):
            if (game["turn"], game["phase"]) == (20, 0):
                cards = by_pile[game["piles"][0]]
                found[index] = cards / cards.sum()
        return found

    best = ending.best_response(GREEDY, [0])
    gained = (ending.value(improved) - best.policy_margins[0]).sum()
    assert gained > 0.9 * (best.margins[0] - best.policy_margins[0]).sum() > 1
