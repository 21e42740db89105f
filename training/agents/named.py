"""The trained agents that have a name. To release another, add it to `NAMED_AGENTS`.

The command line reads this for its help, so the imports that need torch are inside the functions.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from training.released import released_weights

PRETRAINED, READER = "pretrained", "reader"


class NamedAgent(NamedTuple):
    """Either a checkpoint for each player count, or a function of that count and a seed."""

    weights: Callable[[int], Path] | None = None
    build: Callable[[int, int | None], Any] | None = None


def _build_planner(num_players: int, seed: int | None) -> Any:
    from training.agents.from_checkpoint import agent_from_checkpoint
    from training.networks.critic import released_critic
    from training.planning.planner import Planner

    network, model = (
        agent_from_checkpoint(released_weights(name, num_players), name, sample=False)
        for name in (READER, PRETRAINED)
    )
    return Planner(network, released_critic(num_players), seed, model=model)


NAMED_AGENTS = {
    PRETRAINED: NamedAgent(weights=partial(released_weights, PRETRAINED)),
    READER: NamedAgent(weights=partial(released_weights, READER)),
    "planner": NamedAgent(build=_build_planner),
}
