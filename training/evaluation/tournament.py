"""`training.tournament`: a field of agents on the same deals, in all pairs or against one."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np

from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike
from training.evaluation import defaults
from training.evaluation.entrants import Entrant, Field, load_entrants
from training.evaluation.exploitability import WholeGame
from training.evaluation.groups import join_runs
from training.evaluation.measurement import choose_estimator
from training.evaluation.pairings import BEST_RESPONSE, Audited, Played, Progress, Referee
from training.evaluation.ratings import ExactMargins, Margins, Ranking, Ratings
from training.evaluation.results import BLOCKS
from training.evaluation.standings import Pairing, Standings, save
from training.threads import using_threads

Outcome = tuple[Ranking, list[Pairing], list[str]]  # the last holds notes


def tournament(
    agents: Field,
    *,
    against: AgentLike | None = None,
    num_players: int = defaults.NUM_PLAYERS,
    deals: int = defaults.PAIRING_DEALS,
    seed: int = defaults.SEED,
    rules: RulesLike = None,
    capture: str = defaults.CAPTURE,
    estimator: str | None = None,
    like_cards: str | None = defaults.LIKE_CARDS,
    snapshots: int = defaults.SNAPSHOTS,
    out: StrPath | None = None,
    sample: bool | None = None,
    network: Any = None,
    progress: Progress | None = None,
    threads: int | None = None,
) -> Standings:
    """Play every agent against a table of every other, and rate them.

    Args:
        agents: agents and run folders, as a list or as a dict by name.
        against: in place of all pairs, rate each agent by its margin against this one. On a small
            deck it may be "best response": that margin is minus the exact exploitability.
        deals: for each pairing.
        like_cards: against a best response, as for `exploitability`.
        snapshots: how many of a run folder's snapshots play, beside its last checkpoint.
        out: a folder for the results, in which finished pairings are kept for the next call.
        progress: called with how many pairings are done, and how many there are.

    The other arguments are those of `evaluate`, so `network` may be a dict of classes by group.
    """
    table = Table(num_players, rules, capture=capture)
    deals, seed = checks.whole_number("deals", deals, 2), checks.whole_number("seed", seed, 0)
    snapshots = checks.whole_number("snapshots", snapshots, 0)
    exact = isinstance(against, str) and against == BEST_RESPONSE
    if like_cards is not None and not exact:
        raise ValueError(f"like_cards needs against={BEST_RESPONSE!r}")
    entrants, notes = join_runs(
        load_entrants(agents, table.num_players, snapshots, sample, network)
    )
    if len(entrants) < (2 if against is None else 1):
        raise ValueError("a tournament needs at least two agents, or one and an opponent `against`")
    # The order of the arguments decides nothing. Pairings that cannot be kept come last, so that
    # a failure of a user's agent loses none of the others.
    entrants.sort(key=lambda entrant: (not entrant.identity, entrant.identity or "", entrant.name))
    folder = None if out is None else Path(out, "pairings")
    opponent = Entrant(BEST_RESPONSE, None) if exact else None
    if against is not None and not exact:
        (opponent,) = load_entrants([against], table.num_players, 0, sample, network)
    if opponent:
        pairs = [(entrant, opponent) for entrant in entrants]
    else:
        # Two players' games give the results of both sides. At a larger table each plays alone.
        pairs = [(first, last) for end, last in enumerate(entrants) for first in entrants[:end]]
        if table.num_players > 2:
            pairs = [each for pair in pairs for each in (pair, pair[::-1])]

    referee = Referee(table, folder, len(pairs), progress)
    with using_threads(threads):
        if exact:
            deals, estimator, game = 0, "exact", WholeGame(table, like_cards)
            audits = [referee.audit(entrant, game, like_cards) for entrant in entrants]
            ranking, pairings, more_notes = _rate_audits(entrants, audits)
        else:
            estimator, critic = choose_estimator(estimator, table)
            results = {
                (agent.name, other.name): referee.play(agent, other, deals, seed, estimator, critic)
                for agent, other in pairs
            }
            ranking, pairings, more_notes = _rate_games(entrants, results, deals, not opponent)

    standings = Standings(
        ratings=ranking.ranking(),
        anchor=opponent.name if opponent else ranking.anchor,
        groups=ranking.groups(),
        pairings=tuple(pairings),
        notes=(*notes, *ranking.notes(), *more_notes, *ranking.withheld_notes()),
        played=referee.played,
        kept=referee.kept,
        deals=deals,
        estimator=estimator,
        num_players=table.num_players,
        rules=table.rules.to_dict(),
        capture=table.capture,
        seed=seed,
        against=opponent.name if opponent else None,
        like_cards=like_cards,
    )
    if out is not None:
        save(standings, Path(out))
    return standings


def _rate_games(
    entrants: list[Entrant], results: dict[tuple[str, str], Played], deals: int, all_pairs: bool
) -> Outcome:
    """Rate the entrants by their results, which are keyed by the agent's and opponent's names."""
    notes = [
        f"{agent} against {other} has no interval: {played.why_withheld}."
        for (agent, other), played in results.items()
        if played.why_withheld
    ]
    ranking: Ranking
    if all_pairs:
        played_results, results = results, {}
        for (first, second), played in played_results.items():
            results[first, second] = played
            results[second, first] = played_results.get((second, first)) or played.mirrored()
        block_sums = np.zeros((len(entrants), len(entrants), BLOCKS))
        for (row, agent), (column, other) in itertools.permutations(enumerate(entrants), 2):
            block_sums[row, column] = results[agent.name, other.name].block_sums
        ranking = Ratings(entrants, block_sums, deals)
    else:
        ranking = Margins(entrants, list(results.values()), deals)
    pairings = [
        Pairing(*pair, *played.estimate(), played.win_rate, played.win_rate_ci95)
        for pair, played in results.items()
    ]
    return ranking, pairings, notes


def _rate_audits(entrants: list[Entrant], audits: list[Audited]) -> Outcome:
    pairings = []
    for entrant, found in zip(entrants, audits, strict=True):
        figures = -found.exploitability, 0.0, math.nan, math.nan
        pairings.append(
            Pairing(entrant.name, BEST_RESPONSE, *figures, found.like_cards, found.suit_trial)
        )
    tried = ", ".join(each.agent for each in pairings if each.suit_trial)
    notes = [f"A trial found that the suits of like cards do not matter to {tried}."] * bool(tried)
    return ExactMargins(entrants, [each.margin for each in pairings]), pairings, notes
