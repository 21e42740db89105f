"""`training.evaluate`: how strong an agent is against a table of others."""

from collections.abc import Callable, Sequence
from typing import Any

from ten_chinese_env import checks
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.evaluation.contest import Contest
from training.evaluation.players import AgentLike, load_player
from training.evaluation.results import Evaluation, Tally


def evaluate(
    agent: AgentLike,
    against: AgentLike | Sequence[AgentLike] = "greedy",
    *,
    num_players: int = 2,
    deals: int = 10_000,
    seed: int = 0,
    rules: RulesLike = None,
    capture: str = "choose",
    estimator: str | None = None,
    sample: bool = False,
    network: Any = None,
    progress: Callable[[Evaluation], None] | None = None,
    stream: Stream = Stream.EVALUATION,
) -> Evaluation:
    """Play `deals` deals with the agent in each seat in turn."""
    table = Table(num_players, rules, capture=capture)
    deals = checks.whole_number("deals", deals, 1)
    estimator = checks.one_of("estimator", estimator or "duplicate", ("plain", "duplicate"))
    others = list(against) if isinstance(against, list | tuple) else [against]
    players = [
        load_player(spec, num_players, stream_key(seed, stream, 1, place), sample, network)
        for place, spec in enumerate([agent, *others])
    ]
    contest = Contest(table, players, stream_key(seed, stream), duplicate=estimator != "plain")
    tally = Tally(num_players, duplicate=contest.duplicate)
    while True:
        size = min(contest.next_size(tally.deals), deals - tally.deals)
        tally.add(contest.play(tally.deals, size)[0])
        result = Evaluation(
            **tally.figures(),
            estimator=estimator,
            partial=tally.deals < deals,
            agent=players[0].name,
            against=tuple(player.name for player in players[1:]),
            num_players=num_players,
            rules=table.rules.to_dict(),
            capture=capture,
            seed=seed,
        )
        if progress:
            progress(result)
        if not result.partial:
            return result
