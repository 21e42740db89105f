"""The trained agents that have a name. To release another, add it to `NAMED_AGENTS`.

The command line reads this for its help, so the imports that need torch are inside the functions.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from training.released import released_weights

PRETRAINED = "pretrained"


class NamedAgent(NamedTuple):
    """Either a checkpoint for each player count, or a function of that count and a seed."""

    weights: Callable[[int], Path] | None = None
    build: Callable[[int, int | None], Any] | None = None


def _pretrained_weights(num_players: int) -> Path:
    return released_weights(PRETRAINED, num_players)


def _build_planner(num_players: int, seed: int | None) -> Any:
    from training.agents.from_checkpoint import agent_from_checkpoint
    from training.networks.critic import released_critic
    from training.planning.planner import Planner

    network = agent_from_checkpoint(_pretrained_weights(num_players), PRETRAINED)
    return Planner(network, released_critic(num_players), seed)


NAMED_AGENTS = {
    PRETRAINED: NamedAgent(weights=_pretrained_weights),
    "planner": NamedAgent(build=_build_planner),
}
