"""`training.tournament`: a field of agents on the same deals, in all pairs or against one."""

import itertools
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
from training.evaluation.evaluate import choose_estimator
from training.evaluation.exploitability import WholeGame
from training.evaluation.groups import join_runs
from training.evaluation.pairings import BEST_RESPONSE, Progress, Referee
from training.evaluation.ratings import Ranking, Ratings, SampledRanking
from training.evaluation.results import BLOCKS, block_sizes
from training.evaluation.standings import Pairing, Standings, save
from training.threads import using_threads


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
    openings: int | None = None,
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
            deck it may be "best response": that margin is minus the exploitability.
        deals: how many each pairing plays.
        seed: fixes the deals and our agents' draws, or the sample of `openings`.
        like_cards, openings: against a best response, as for `exploitability`.
        snapshots: how many of a run folder's snapshots play, beside its last checkpoint.
        out: a folder for the results, in which finished pairings are kept for the next call.
        progress: called with how many pairings are done, and how many there are.

    The other arguments are those of `evaluate`, so `network` may be a dict of classes by group.
    """
    table = Table(num_players, rules, capture=capture)
    deals, seed = checks.whole_number("deals", deals, 2), checks.whole_number("seed", seed, 0)
    snapshots = checks.whole_number("snapshots", snapshots, 0)
    exact = isinstance(against, str) and against == BEST_RESPONSE
    for name, value in (("like_cards", like_cards), ("openings", openings)):
        if value is not None and not exact:
            raise ValueError(f"{name} needs against={BEST_RESPONSE!r}")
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
    results: dict[tuple[str, str], Any] = {}  # by the names of the agent and its opponent
    with using_threads(threads):
        if exact:
            game = WholeGame(table, like_cards, openings=openings, seed=seed)
            deals, estimator = 0, "exact"
        else:
            estimator, critic = choose_estimator(estimator, table)
        for agent, other in pairs:
            if exact:
                result: Any = referee.audit(agent, game)
            else:
                result = referee.play(agent, other, deals, seed, estimator, critic)
                if reason := result.why_withheld:
                    notes.append(f"{agent.name} against {other.name} has no interval: {reason}.")
            results[agent.name, other.name] = result
            if not opponent and table.num_players == 2:
                results[other.name, agent.name] = result.mirrored()

    if exact and any(part.variance_factor for each in results.values() for part in each.sample):
        openings, estimator = game.openings, "sampled"
    else:
        openings = None  # A game may have no more openings than were asked for.
    pairings = tuple(Pairing(*names, *result.figures()) for names, result in results.items())
    if tried := ", ".join(each.agent for each in pairings if each.suit_trial):
        notes.append(f"A trial found that the suits of like cards do not matter to {tried}.")
    ranking = _rank(entrants, results, deals, all_pairs=not opponent)
    standings = Standings(
        ratings=ranking.ranking(),
        anchor=opponent.name if opponent else ranking.anchor,
        groups=ranking.groups(),
        pairings=pairings,
        notes=(*notes, *ranking.notes(), *ranking.withheld_notes()),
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
        openings=openings,
    )
    if out is not None:
        save(standings, Path(out))
    return standings


def _rank(
    entrants: list[Entrant], results: dict[tuple[str, str], Any], deals: int, all_pairs: bool
) -> Ranking:
    """Fit ratings to all pairs, or else rate each entrant by its one margin."""
    if all_pairs:
        block_sums = np.zeros((len(entrants), len(entrants), BLOCKS))
        for (row, agent), (column, other) in itertools.permutations(enumerate(entrants), 2):
            block_sums[row, column] = results[agent.name, other.name].block_sums
        return Ratings(entrants, block_sums, deals)
    if not deals:  # the opponent is a best response
        ratings = [np.negative(each.by_opening) for each in results.values()]
        return SampledRanking(entrants, [each.sample for each in results.values()], ratings)
    margins = {agent: result.figures()[:2] for (agent, _), result in results.items()}
    sizes = block_sizes(deals)
    by_block = np.array([result.block_sums[: len(sizes)] for result in results.values()]) / sizes
    return Ranking(entrants, by_block, deals, margins)
