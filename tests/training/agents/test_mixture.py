"""A mixture plays as if it drew one member for each deal."""

import collections
import pickle

import gymnasium
import numpy as np
import pytest

import training
from ten_chinese_env import BatchEnv, Match, Rules, baseline, views
from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import all_rows, deal_decks, histories, step_rows
from ten_chinese_env.table import Table
from tests import reference
from tests.training.evaluation import enumeration
from tests.training.positions import observed, random_positions
from tests.training.trainer.runs import same_weights, tiny
from training import Mixture
from training.trainer.names import agent_name

pytestmark = pytest.mark.filterwarnings("ignore:.*was trained under")


class Lowest:
    def act(self, observations, action_masks):
        return action_masks.argmax(axis=1)


class Highest:
    def act(self, observations, action_masks):
        return 51 - action_masks[:, ::-1].argmax(axis=1)


class Moody:
    """Its probabilities depend on the whole history."""

    wants_history = True

    def probabilities(self, observations, action_masks, past):
        mood = (past[:, :, 1] * np.arange(1, 49)).sum(axis=1, keepdims=True)
        weights = action_masks * (1 + (mood + np.arange(52)) % 5) ** 2
        return weights / weights.sum(axis=1, keepdims=True)

    def act(self, *inputs):
        raise AssertionError("a member with probabilities is never asked to act")


def inputs_of(games):
    return *observed(games), histories(games, all_rows(games))


def exact_margins(agents, rules, every):
    """[i, j]: agent i's margin in seat 0 against agent j, over all lines of one deal in `every`.

    The second implementation says what is legal and who wins. Our games only show the agents.
    """
    deals, table = list(enumeration._deals(rules.ranks, rules.layout_size, False)), Table(2, rules)
    deals = deals[::every]
    games = table.new_games(len(deals))
    games["deck"] = [table.parse_deal(deal) for deal in deals]
    deal_decks(games)
    lines = [reference.Game(deal, optional_capture=rules.optional_capture) for deal in deals]
    reach, margins = np.ones((len(deals), 2, len(agents))), np.zeros((len(agents), len(agents)))
    while lines:
        answers = np.stack(
            [Player("", each).probabilities(games, all_rows(games)) for each in agents], 2
        )
        moves = [(row, card) for row, line in enumerate(lines) for card in line.legal()]
        rows, actions = np.array(
            [(row, reference.DECK.index(card)) for row, card in moves]
        ).T.copy()
        reach, seats = reach[rows], [lines[row].seat for row in rows]
        reach[all_rows(rows), seats] *= answers[rows, actions]
        games, lines = games.take(rows), [enumeration._copy(lines[row]) for row in rows]
        assert step_rows(games, all_rows(games), actions) == -1
        for line, (_, card) in zip(lines, moves, strict=True):
            line.act(card)
        over = np.array([line.over for line in lines])
        won = np.array([line.margins()[0] for line in lines if line.over])
        margins += (reach[over, 0].T * won) @ reach[over, 1] / len(deals)
        going = np.flatnonzero(~over)
        games, reach, lines = games.take(going), reach[going], [lines[row] for row in going]
    return margins


@pytest.mark.parametrize(
    ("rules", "every"),
    [
        pytest.param(Rules.load("tiny"), 1, marks=pytest.mark.slow),
        (Rules.load("tiny"), 23),
        (Rules(ranks="A9", layout_size=4, optional_capture=True), 7),
    ],
)
def test_its_exact_margin_against_any_agent_is_its_members_weighted_mean(rules, every):
    members = [Lowest(), Highest(), Moody(), baseline("greedy")]
    mixture = Mixture([Mixture(members[:2], [1, 3]), Moody(), "greedy"], [0.4, 0.35, 0.25])
    weights = np.array([0.1, 0.3, 0.35, 0.25])
    margins = exact_margins([*members, baseline("random"), mixture], rules, every)
    np.testing.assert_allclose(margins[-1], weights @ margins[:4], atol=1e-9)
    np.testing.assert_allclose(margins[:, -1], margins[:, :4] @ weights, atol=1e-9)


@pytest.mark.parametrize("players", [2, 3, 4])
def test_it_keeps_to_one_member_for_a_deal_and_draws_that_by_the_weights(players):
    mixture, env = (
        Mixture([Lowest(), Highest()], [0.7, 0.3], seed=0),
        BatchEnv(500, players, seed=0),
    )
    step, going = env.reset(), np.ones(500, bool)
    always = np.ones((2, 500, players), bool)
    while going.any():
        actions = mixture.act(step.observation, step.action_mask, env.history())
        seats = views(step.observation)["seat"].astype(int)
        for index, member in enumerate((Lowest(), Highest())):
            always[index, np.arange(500), seats] &= ~going | (actions == member.act(*step[:2]))
        step = env.step(actions)
        going &= ~step.done
    assert (always.sum(axis=0) == 1).all()
    assert always[0].mean() == pytest.approx(0.7, abs=0.05)


def test_where_no_member_explains_the_history_the_weights_stand():
    games = random_positions(size=230)
    seen, masks, past = inputs_of(games.take(np.flatnonzero(games["turn"] >= 18)))
    found = Mixture([Lowest(), Highest()], [7, 3]).probabilities(seen, masks, past)
    lowest, highest = (np.eye(52)[each().act(seen, masks)] for each in (Lowest, Highest))
    np.testing.assert_allclose(found, 0.7 * lowest + 0.3 * highest)


def test_a_member_is_asked_once_about_a_position_and_never_once_ruled_out():
    asked = collections.defaultdict(list)

    def counted(kind):
        class Counted(kind):
            def act(self, observations, action_masks):
                asked[kind] += [row.tobytes() for row in observations]
                return super().act(observations, action_masks)

        return Counted()

    env = BatchEnv(1, seed=0, capture="best")
    step = env.reset()
    for _ in range(8):
        step = env.step(Lowest().act(*step[:2]))
    copies = (np.repeat(each, 50, axis=0) for each in (*step[:2], env.history()))
    Mixture([counted(Lowest), counted(Highest)], [1, 1]).probabilities(*copies)
    # Without `probabilities`, the present position is asked about twice, to see that moves repeat.
    assert [len(asked[kind]) for kind in (Lowest, Highest)] == [5 + 1, 1]


@pytest.mark.parametrize("players", [2, 3])
def test_a_named_member_has_the_weights_for_the_player_count(players):
    inputs = inputs_of(random_positions(players))
    found = Mixture(["reader", "greedy"], [1, 0]).probabilities(*inputs)
    expected = training.load_agent("reader", players).probabilities(*inputs)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_members_are_shown_the_standings_of_a_match_in_the_replay_too():
    class Counting(Lowest):
        def act(self, observations, action_masks):
            assert views(observations)["deals_left"].all()
            return super().act(observations, action_masks)

    mixture = Mixture([Counting(), "greedy"], [1, 1])
    assert training.evaluate(mixture, match=Match(2), deals=8).deals >= 8


@pytest.mark.parametrize(
    ("members", "weights", "message"),
    [
        ([], [], "a list of one agent or more"),
        ("greedy", [1], "a list of one agent or more"),
        (["greedy", "random"], [1], "must be 2 numbers, one for each member"),
        (["greedy"], ["1"], "must be 1 numbers"),
        (["greedy", "random"], [1.5, -0.5], "at least 0"),
        (["greedy", "random"], [0, 0], "not all 0"),
        (["greedy", "random"], [1, np.nan], "finite"),
        (["greedy", "random"], [1, np.inf], "finite"),
        (["gready"], [1], "did you mean 'greedy'"),
        (["search:4"], [1], "search:4 draws its moves and has no `probabilities`"),
    ],
)
def test_bad_arguments_are_explained(members, weights, message):
    with pytest.raises(ValueError, match=message):
        Mixture(members, weights)


def test_inputs_that_do_not_belong_together_are_refused():
    mixture, (seen, masks, past) = blend(), inputs_of(random_positions())
    with pytest.raises(ValueError, match="does not lead to the observation"):
        mixture.act(seen, masks, past[::-1])
    with pytest.raises(ValueError, match="masks are not those of the observations"):
        mixture.act(seen, masks[::-1], past)
    with pytest.raises(ValueError, match="reads the history"):
        mixture.act(seen, masks, None)


def blend():
    return Mixture(["pretrained", "greedy", Lowest()], [0.5, 0.3, 0.2])


BLEND = f"{__name__}:blend"


def test_evaluations_take_it_and_repeat():
    mixture, options = pickle.loads(pickle.dumps(blend())), {"deals": 20, "estimator": "duplicate"}
    first, second = (training.evaluate(mixture, mixture, **options) for _ in range(2))
    assert first.margin == second.margin != 0
    assert "Mixture" in str(training.compare(mixture, "random", **options))
    assert "Mixture" in str(training.tournament([mixture, "random"], **options))


def test_audits_take_it():
    options = {"rules": "tiny", "capture": "best"}
    members = [
        training.exploitability(name, **options).exploitability for name in ("random", "greedy")
    ]
    mixture = Mixture(["random", "greedy"], [1, 1])
    found = training.exploitability(mixture, **options).exploitability
    assert 0 < found <= np.mean(members) + 1e-9
    audit = training.exploit(mixture, audit="full", **options)
    assert audit.full.exploitability == pytest.approx(found)


def test_a_seeded_env_repeats_against_it():
    env, found = gymnasium.make("ten_chinese_env:ChineseTen-v0", opponent=blend()), []
    for _ in range(2):
        info, over = env.reset(seed=1)[1], False
        while not over:
            _, _, over, _, info = env.step(info["action_mask"].argmax())
        found.append(env.unwrapped.history())
    np.testing.assert_array_equal(*found)


def test_it_plays_and_advises_at_the_table(cli, monkeypatch):
    answers = iter(["hint"])

    def answer(prompt):
        for each in answers:
            return each
        raise EOFError

    monkeypatch.setattr("builtins.input", answer)
    run = cli("play", BLEND, "--terminal", "--seat", 1, "--seed", 0, "--adviser", BLEND)
    assert "Seat 0 plays" in run.out and "80%" in run.out  # pretrained and greedy agree
    advice = training.advise("AH 2C 3D 4S 5H 6C 7D 8S 9H TC JD QS", "9D KC KS 5D", agent=blend())
    assert "AH" in str(advice) or "A♥" in str(advice)


def test_a_run_against_it_resumes_identically(tmp_path):
    unbroken = training.train(tiny(tmp_path / "unbroken", deals=60), opponent=blend())
    with training.Trainer(tiny(tmp_path / "broken", deals=60), opponent=blend()) as trainer:
        for entry in trainer:
            if entry["deals"] > 10:
                break
    assert same_weights(training.resume(tmp_path / "broken", opponent=blend()), unbroken)


def test_a_users_member_that_draws_in_silence_is_refused_by_name():
    class Silent:
        generator = np.random.default_rng(0)

        def act(self, observations, masks):
            return (self.generator.random(masks.shape) * masks).argmax(axis=1)

    with pytest.raises(RuntimeError, match="Silent draws its moves and has no `probabilities`"):
        training.evaluate(training.Mixture([Silent(), "greedy"], [1, 1]), deals=20)


def test_runs_tell_opponent_objects_apart_by_members_weights_and_settings(tmp_path):
    def opponents():
        return [
            training.Mixture(["greedy", "random"], [1, 1]),
            training.Mixture(["greedy", "random"], [1, 2]),
            training.Mixture(["greedy", "pretrained"], [1, 1]),
            training.load_agent("pretrained"),
            training.load_agent("pretrained", sample=True),
            training.load_agent("pretrained", 3),
            training.load_agent("search:2"),
            training.load_agent("search:4"),
        ]

    names = [agent_name(each) for each in opponents()]
    assert names == [agent_name(each) for each in opponents()] and len(set(names)) == len(names)

    first, second = opponents()[:2]
    config = training.TrainConfig(deals=50, num_envs=16, eval_deals=4, out=tmp_path)
    training.train(config, opponent=first)
    with pytest.raises(ValueError, match="opponent= must be what it was"):
        training.resume(tmp_path, opponent=second, deals=100)
    training.resume(tmp_path, opponent=first, deals=100)
