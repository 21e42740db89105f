"""`training.tournament`: all pairs of a field of agents, on the same deals."""

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.table import Table
from training.evaluation import defaults
from training.evaluation.entrants import Field, load_entrants
from training.evaluation.pairings import Played, Referee
from training.evaluation.ratings import Ratings
from training.evaluation.results import BLOCKS
from training.evaluation.standings import Pairing, Standings, save


def tournament(
    agents: Field,
    *,
    num_players: int = defaults.NUM_PLAYERS,
    deals: int = defaults.PAIRING_DEALS,
    seed: int = defaults.SEED,
    rules: RulesLike = None,
    capture: str = defaults.CAPTURE,
    estimator: str | None = None,
    snapshots: int = defaults.SNAPSHOTS,
    out: StrPath | None = None,
    sample: bool = False,
    network: Any = None,
    progress: Callable[[float, int], None] | None = None,
) -> Standings:
    """Play every agent against a table of every other, and rate them.

    Args:
        agents: agents and run folders, as a list or as a dict by name.
        deals: for each pairing.
        snapshots: how many of a run folder's snapshots play, beside its last checkpoint.
        out: a folder for the results, in which finished pairings are kept for the next call.
        progress: called with how many pairings are done, and how many there are.

    The other arguments are those of `evaluate`.
    """
    table = Table(num_players, rules, capture=capture)
    deals, seed = checks.whole_number("deals", deals, 2), checks.whole_number("seed", seed, 0)
    snapshots = checks.whole_number("snapshots", snapshots, 0)
    entrants = load_entrants(agents, table.num_players, snapshots, sample, network)
    referee = Referee(table, deals, seed, estimator, None if out is None else Path(out, "pairings"))

    # The order of the arguments decides nothing. Pairings that cannot be kept come last, so that
    # a failure of a user's agent loses none of the others.
    entrants.sort(key=lambda entrant: (not entrant.identity, entrant.identity or "", entrant.name))
    pairs = [(first, second) for second in range(len(entrants)) for first in range(second)]
    if table.num_players > 2:
        pairs = list(itertools.chain.from_iterable((pair, pair[::-1]) for pair in pairs))

    def advance(done: int, share: float) -> None:
        if progress:
            progress(done + share, len(pairs))

    results: dict[tuple[int, int], Played] = {}
    for done, (row, column) in enumerate(pairs):
        played = referee.result(entrants[row], entrants[column], functools.partial(advance, done))
        results[row, column] = played
        if table.num_players == 2:
            results[column, row] = played.mirrored()

    block_sums, pairings = np.zeros((len(entrants), len(entrants), BLOCKS)), []
    for (row, column), played in results.items():
        block_sums[row, column] = played.block_sums
        ci95 = math.nan if played.margin_ci95 is None else played.margin_ci95
        figures = played.margin, ci95, played.win_rate, played.win_rate_ci95
        pairings.append(Pairing(entrants[row].name, entrants[column].name, *figures))
    ratings = Ratings(entrants, block_sums, deals)
    withheld = [
        f"{entrants[row].name} against {entrants[column].name} has no interval: {reason}."
        for row, column in pairs
        if (reason := results[row, column].why_withheld)
    ]
    standings = Standings(
        ratings=ratings.ranking(),
        anchor=ratings.anchor,
        groups=ratings.groups(),
        pairings=tuple(pairings),
        notes=(*ratings.notes(), *withheld, *ratings.withheld_notes()),
        played=referee.played,
        kept=referee.kept,
        deals=deals,
        estimator=str(referee.estimator),
        num_players=table.num_players,
        rules=table.rules.to_dict(),
        capture=table.capture,
        seed=seed,
    )
    if out is not None:
        save(standings, Path(out))
    return standings
