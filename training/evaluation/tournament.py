"""`training.tournament`: a field of agents on the same deals, in all pairs or against one."""

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike
from training.evaluation import defaults
from training.evaluation.best_responses import BEST_RESPONSE, Auditor
from training.evaluation.entrants import Entrant, Field, load_entrants
from training.evaluation.groups import join_runs
from training.evaluation.pairings import Played, Referee
from training.evaluation.ratings import ExactMargins, Margins, Ranking, Ratings
from training.evaluation.results import BLOCKS
from training.evaluation.standings import Pairing, Standings, save
from training.threads import using_threads

Progress = Callable[[float, int], None]


class _Outcome(NamedTuple):
    ranking: Ranking
    pairings: list[Pairing]
    withheld: list[str]  # a note for each pairing that has no interval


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
    report = progress or (lambda done, total: None)

    judge: Auditor | Referee
    opponent_name = None
    with using_threads(threads):
        if exact:
            judge, opponent_name = Auditor(table, like_cards, folder), BEST_RESPONSE
            ranking, pairings, withheld = _against_best_responses(entrants, judge, report)
            deals, estimator = 0, "exact"
        elif against is None:
            judge = Referee(table, deals, seed, estimator, folder)
            ranking, pairings, withheld = _all_pairs(entrants, judge, report)
        else:
            (opponent,) = load_entrants([against], table.num_players, 0, sample, network)
            judge, opponent_name = Referee(table, deals, seed, estimator, folder), opponent.name
            ranking, pairings, withheld = _against_one(entrants, opponent, judge, report)

    standings = Standings(
        ratings=ranking.ranking(),
        anchor=opponent_name or ranking.anchor,
        groups=ranking.groups(),
        pairings=tuple(pairings),
        notes=(*notes, *ranking.notes(), *withheld, *ranking.withheld_notes()),
        played=judge.played,
        kept=judge.kept,
        deals=deals,
        estimator=str(judge.estimator if isinstance(judge, Referee) else estimator),
        num_players=table.num_players,
        rules=table.rules.to_dict(),
        capture=table.capture,
        seed=seed,
        against=opponent_name,
        like_cards=like_cards,
    )
    if out is not None:
        save(standings, Path(out))
    return standings


def _all_pairs(entrants: list[Entrant], referee: Referee, progress: Progress) -> _Outcome:
    two_players = referee.table.num_players == 2
    pairs = [(first, second) for second in range(len(entrants)) for first in range(second)]
    if not two_players:
        pairs = list(itertools.chain.from_iterable((pair, pair[::-1]) for pair in pairs))
    results, withheld = _play([(entrants[i], entrants[j]) for i, j in pairs], referee, progress)
    block_sums, pairings = np.zeros((len(entrants), len(entrants), BLOCKS)), []
    for pair, result in zip(pairs, results, strict=True):
        sides = [(pair, result), (pair[::-1], result.mirrored())]
        for (row, column), played in sides if two_players else sides[:1]:
            block_sums[row, column] = played.block_sums
            pairings.append(_pairing(entrants[row], entrants[column], played))
    return _Outcome(Ratings(entrants, block_sums, referee.deals), pairings, withheld)


def _against_one(
    entrants: list[Entrant], opponent: Entrant, referee: Referee, progress: Progress
) -> _Outcome:
    results, withheld = _play([(each, opponent) for each in entrants], referee, progress)
    pairings = [
        _pairing(each, opponent, played) for each, played in zip(entrants, results, strict=True)
    ]
    return _Outcome(Margins(entrants, results, referee.deals), pairings, withheld)


def _against_best_responses(
    entrants: list[Entrant], auditor: Auditor, progress: Progress
) -> _Outcome:
    pairings = []
    for done, entrant in enumerate(entrants):
        advance = functools.partial(_advance, progress, done, len(entrants))
        found = auditor.result(entrant, advance)
        figures = -found.exploitability, 0.0, math.nan, math.nan
        pairings.append(
            Pairing(entrant.name, BEST_RESPONSE, *figures, found.like_cards, found.suit_trial)
        )
    tried = ", ".join(each.agent for each in pairings if each.suit_trial)
    notes = [f"A trial found that the suits of like cards do not matter to {tried}."] * bool(tried)
    return _Outcome(ExactMargins(entrants, [each.margin for each in pairings]), pairings, notes)


def _play(
    pairs: list[tuple[Entrant, Entrant]], referee: Referee, progress: Progress
) -> tuple[list[Played], list[str]]:
    """Each pair's result, and a note for each that has no interval."""
    results, withheld = [], []
    for done, (agent, other) in enumerate(pairs):
        advance = functools.partial(_advance, progress, done, len(pairs))
        results.append(referee.result(agent, other, advance))
        if reason := results[-1].why_withheld:
            withheld.append(f"{agent.name} against {other.name} has no interval: {reason}.")
    return results, withheld


def _advance(progress: Progress, done: int, total: int, share: float) -> None:
    progress(done + share, total)


def _pairing(agent: Entrant, other: Entrant, played: Played) -> Pairing:
    figures = *played.estimate(), played.win_rate, played.win_rate_ci95
    return Pairing(agent.name, other.name, *figures)
