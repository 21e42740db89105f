"""How exploitable are the agents, and how much do the audits find?

Small decks are played with capture="best". Times are wall times on all cores, after a call that
compiles. The part `openspiel` needs that extra.
"""

import contextlib
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import training
from benchmarks.common import (
    cpu_name,
    margin_of,
    print_header,
    print_row,
    run_parts,
    watching_memory,
)
from ten_chinese_env import Rules, baseline
from training import TrainConfig
from training.agents.loading import load_player
from training.audits.learned import learn_response
from training.released import released_file, released_weights

PRESETS = ("tiny", "small", "medium")
SPIEL_TINY = "chinese_ten(rules=tiny,capture=best)"
TINY_PAR = Rules.load("tiny").par(2)  # OpenSpiel's returns are margins over this
RESPONSE_SEED, POWER_SEED, LOCAL_SEED, PLANNER_SEED = (
    1228,
    1230,
    2702,
    2703,
)  # each is used for nothing else


def timed(function, *arguments, clock=time.perf_counter, **options):
    started = clock()
    return function(*arguments, **options), clock() - started


def audit(agent, rules, **options):
    return timed(training.exploitability, agent, rules=rules, capture="best", **options)


@contextlib.contextmanager
def trained(rules, deals, seed, file=None):
    """Gives a run's final checkpoint, and its log."""
    with tempfile.TemporaryDirectory() as out:
        settings = {"rules": rules, "capture": "best", "deals": deals, "seed": seed, "out": out}
        config, log = TrainConfig.load(file, **settings) if file else TrainConfig(**settings), []
        yield training.train(config, progress=log.append), log


def baselines(rules: list[str] = PRESETS) -> None:
    """The exact exploitability of `random` and `greedy`."""
    print_header("Rules", "Agent", "Exploitability", "Seat 0", "Seat 1")
    for name in rules:
        for agent in ("random", "greedy"):
            found = audit(agent, name)[0]
            seats = (f"{margin:+.6f}" for margin in found.by_seat)
            print_row(f"`{name}`", f"`{agent}`", f"{found.exploitability:.6f}", *seats)


def solve(rules: list[str] = PRESETS) -> None:
    """The time and memory to find an equilibrium, its value, and how exploitable it still is."""
    print(f"{cpu_name()}\n")
    training.exploitability(training.solve("tiny", capture="best"), rules="tiny", capture="best")
    print_header("Rules", "Value", "Seconds", "Peak GB", "Exploitability")
    for name in rules:
        agent = training.solve(name, capture="best")
        with watching_memory() as peak:
            value, seconds = timed(getattr, agent, "value")
        figures = f"{value:+.4f}", f"{seconds:.1f}", f"{peak() / 1000:.2f}"
        print_row(f"`{name}`", *figures, f"{audit(agent, name)[0].exploitability:.5f}")


def planner(rules: list[str] = PRESETS, endings: int = 400) -> None:
    """The planner's exact exploitability in the small decks, and what the ending audit wins."""
    for name in rules:
        with warnings.catch_warnings(action="ignore"):  # Its networks know only the full game.
            print(f"{name}: {audit('planner', name)[0].exploitability:.4f}", flush=True)
    if endings:
        print(training.exploit("planner", audit="exact", endgames=endings, seed=PLANNER_SEED))


def local(
    agents: list[str] = ("pretrained", "reader"), players: list[int] = (2, 3, 4), deals: int = 600
) -> None:
    """What the local audit wins from the released networks."""
    print_header("Agent", "Players", "Margin", "Seconds")
    for agent in agents:
        for n in players:
            settings = {"num_players": n, "deals": deals, "seed": LOCAL_SEED}
            found, seconds = timed(training.exploit, agent, audit="local", **settings)
            print_row(f"`{agent}`", n, margin_of(found.local), f"{seconds:.0f}")


def trainer(
    rules: str = "small",
    seeds: int = 3,
    deals: int = 1_000_000,
    config: Path | None = None,
    sample: bool = False,
) -> None:
    """The exact exploitability of what the trainer learns.

    --config is a TOML file of settings. --sample audits both sampling and the best action.
    """
    for seed in range(seeds):
        with trained(rules, deals, seed, config) as (checkpoint, log):
            evaluating = sum(entry["time"].get("evaluation", 0) for entry in log)
            print(
                f"{rules}, seed {seed}: trained for {log[-1]['seconds']:.0f} s, of which "
                f"{evaluating:.1f} s went on evaluations"
            )
            for samples in (False, True) if sample else (training.load_agent(checkpoint).sample,):
                found, seconds = audit(checkpoint, rules, sample=samples)
                how = "sampling" if samples else "its best action"
                print(
                    f"  {how}: {found.exploitability:.4f}, audited in {seconds:.1f} s", flush=True
                )


def power(
    rules: str = "small",
    method: str = "local",
    agent_deals: int = 300_000,
    deals: int | None = None,
    eval_deals: int = 40_000,
) -> None:
    """The share of a default agent's exact exploitability that the local or learned audit finds.

    --deals are those that the local audit plays (24,000), or that a response trains for (400,000).
    """
    settings = {"deals": deals or 24_000, "rules": rules, "capture": "best", "seed": POWER_SEED}
    if method == "learned":
        settings |= {"deals": deals or 400_000, "eval_deals": eval_deals}
    with trained(rules, agent_deals, seed=0) as (checkpoint, _):
        truth = audit(checkpoint, rules)[0].exploitability
        print(f"{rules}: the default agent is exploitable by {truth:.3f}", flush=True)
        found = training.exploit(checkpoint, audit=method, **settings)
    for name, each in found.responses().items():
        margin, ci95 = each.margin, each.margin_ci95
        print(f"{name}: {margin:+.3f} ± {ci95:.3f}, or {margin / truth:.0%} ± {ci95 / truth:.0%}")


def response(
    agent: str = "pretrained",
    players: int = 2,
    minutes: float = 30,
    games: int = 24_000,
    out: Path | None = None,
) -> None:
    """What a response that starts from a released agent's weights wins in the full game.

    This is the stronger half of `chinese-ten exploit --audit learned`, with the released agents'
    settings: a response from scratch spends its time catching up. --out keeps its run.
    """
    with tempfile.TemporaryDirectory() as temporary:
        config = TrainConfig.load(
            released_file("pretrained.toml"),
            players=players,
            seconds=60 * minutes,
            seed=RESPONSE_SEED,
            out=out or temporary,
        )
        found = learn_response(
            load_player(agent, players, RESPONSE_SEED),
            config,
            weights=released_weights(agent, players),
            network=None,
            deals=games // players,
            keep=False,
        )
    print(f"{cpu_name()}, {players} players, {found.training_deals:,} training deals")
    print(f"the response wins {margin_of(found)}")


class SpielAgent:
    """An OpenSpiel policy for `tiny` as one of our agents."""

    wants_history = True

    def __init__(self, game, chances):
        self.game, self.chances, self.generator = game, chances, np.random.default_rng(0)

    def act(self, observations, masks, histories):
        rows = self.probabilities(observations, masks, histories)
        return np.array([self.generator.choice(len(row), p=row) for row in rows])

    def probabilities(self, observations, masks, histories):
        chances = np.zeros(masks.shape)
        for row, (observation, history) in enumerate(zip(observations, histories, strict=True)):
            state = self.game.resample(observation, history)
            for action, chance in self.chances[state.information_state_string()]:
                chances[row, action] = chance
        return chances


def openspiel(iterations: int = 100) -> None:
    """Our exploitability beside OpenSpiel's on `tiny`, for `random` and for its own CFR.

    OpenSpiel uses one core, so the times are CPU times.
    """
    import pyspiel
    from open_spiel.python import policy
    from open_spiel.python.algorithms import exploitability

    import ten_chinese_env.openspiel  # noqa: F401

    game = pyspiel.load_game(SPIEL_TINY)
    game.new_initial_state().child(0).child(1).child(2).child(3).child(0).child(32).returns()
    theirs, their_seconds = timed(
        exploitability.exploitability,
        game,
        policy.UniformRandomPolicy(game),
        clock=time.process_time,
    )
    print(f"random, by OpenSpiel: {theirs * TINY_PAR:.6f} in {their_seconds:.1f} CPU s")
    audit("random", "tiny")
    for like_cards in ("apart", "merged"):
        ours, seconds = audit(
            baseline("random"), "tiny", like_cards=like_cards, clock=time.process_time
        )
        print(
            f"random, by us, {like_cards}: {ours.exploitability:.6f} in {seconds:.3f} s, "
            f"{their_seconds / seconds:,.0f} times as fast",
            flush=True,
        )

    theirs, ours, value = by_openspiels_cfr(iterations)
    print(
        f"CFRSolver after {iterations} iterations: exploitable by {theirs:.6f} by "
        f"OpenSpiel and {ours:.6f} by us; value {value:+.4f}, against our "
        f"{training.solve('tiny', capture='best').value:+.4f}"
    )


def by_openspiels_cfr(iterations):
    """In points: its policy's exploitability by OpenSpiel and by us, and its value."""
    import pyspiel

    # OpenSpiel's own cache of a game's tree lets its compiled CFR run at its full speed.
    game = pyspiel.load_game(f"cached_tree(game={SPIEL_TINY})")
    solver = pyspiel.CFRSolver(game)
    for _ in range(iterations):
        solver.evaluate_and_update_policy()
    average = solver.tabular_average_policy()
    agent = SpielAgent(pyspiel.load_game(SPIEL_TINY), average.policy_table())
    ours = audit(agent, "tiny", like_cards="apart")[0].exploitability
    value = pyspiel.expected_returns(game.new_initial_state(), average, -1, True)[0]
    return pyspiel.exploitability(game, average) * TINY_PAR, ours, value * TINY_PAR


if __name__ == "__main__":
    run_parts(__doc__, baselines, solve, planner, trainer, local, power, response, openspiel)
