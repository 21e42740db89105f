"""The learned audit: train a response to the frozen agent, and measure it on fresh deals."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ten_chinese_env.support.seeds import Stream, stream_key
from training.agents.loading import load_agent
from training.evaluation.evaluate import evaluate
from training.evaluation.players import Player
from training.networks.checkpoints import read_metadata
from training.trainer.config import TrainConfig
from training.trainer.run import train

_GENTLER = 4  # times smaller steps from the agent's weights, which full ones would first undo


@dataclasses.dataclass(frozen=True)
class LearnedAudit:
    """What one response wins against copies of the agent, in points over par a deal."""

    start: str  # "scratch", or "weights" for the agent's own
    margin: float
    margin_ci95: float
    deals: int  # that it was measured on
    estimator: str
    training_deals: int
    training_seconds: float
    checkpoint: str | None  # where the response was kept, if it was


def learn_response(
    player: Player,
    config: TrainConfig,
    *,
    weights: Path | None,
    network: Any,
    deals: int,
    keep: bool,
    progress: Callable[[dict[str, Any]], None] | None = None,
) -> LearnedAudit:
    """Train by `config`, from `weights` or else from scratch, and play `deals` evaluation deals.

    The last weights are measured, not those that did best, so no figure has chosen its own subject.
    """
    (table,) = config.tables()
    # A seed of its own, or an agent trained with the same one would meet its training deals again.
    changes: dict[str, Any] = {"seed": stream_key(config.seed, Stream.AUDIT, 1)}
    if weights is None:
        network = None
    else:
        changes |= {
            "init": weights,
            "learning_rate": config.learning_rate / _GENTLER,
            "entropy_start": config.entropy_end,
        }
    settings = config.model_copy(update=changes)
    final = train(settings, network=network, opponent=player.agent, progress=progress)
    result = evaluate(
        load_agent(final, table.num_players, network=network),
        player.agent,
        num_players=table.num_players,
        deals=deals,
        seed=config.seed,
        rules=table.rules,
        capture=table.capture,
    )
    made = read_metadata(final).made
    return LearnedAudit(
        start="scratch" if weights is None else "weights",
        margin=result.margin,
        margin_ci95=result.margin_ci95,
        deals=result.deals,
        estimator=result.estimator,
        training_deals=made.deals,
        training_seconds=made.seconds,
        checkpoint=str(final) if keep else None,
    )
