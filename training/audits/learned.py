"""The learned audit: measure responses to the frozen agent, newly trained or already released."""

import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ten_chinese_env.agents.player import Player
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.agents.loading import load_agent, network_for
from training.evaluation.evaluate import evaluate
from training.evaluation.results import Evaluation
from training.networks.built_in import BUILT_IN
from training.networks.checkpoints import read_metadata
from training.released import PRETRAINED, READER
from training.trainer.config import TrainConfig
from training.trainer.trainer import train

# Not `planner`: measuring it on the default number of deals would take hours.
RELEASED = (PRETRAINED, READER)
_FINE_TUNING_DIVISOR = 4  # of the learning rate: the full one would first damage trained weights
# A new response needs a larger network than the default, and must explore more, to find the rare
# positions in which a good agent errs. These were tuned on `small`, where the truth is known.
_FROM_SCRATCH = {
    "width": 64,
    "blocks": 2,
    "critic_width": 64,
    "critic_share": 1.0,
    "minibatches": 8,
    "learning_rate": 0.01,
    "entropy_start": 0.1,
}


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
    notes: tuple[str, ...] = ()  # why its interval is withheld


@dataclasses.dataclass(frozen=True)
class ReleasedAudit:
    """What a released agent, as it is, wins against copies of the agent."""

    name: str
    margin: float
    margin_ci95: float
    deals: int
    estimator: str
    notes: tuple[str, ...] = ()


def try_released(name: str, player: Player, table: Table, deals: int, seed: int) -> ReleasedAudit:
    with warnings.catch_warnings():
        # Its margin is a lower bound under any rules, whether it was trained for them or not.
        warnings.filterwarnings("ignore", f"{name} was trained under")
        result = _measure(name, player, table, deals, seed)
    return ReleasedAudit(
        name, result.margin, result.margin_ci95, result.deals, result.estimator, result.notes
    )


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

    The last weights are measured, not those that did best, which avoids selection bias.
    """
    (table,) = config.tables()
    # A seed of its own, or an agent trained with the same one would meet its training deals again.
    changes: dict[str, Any] = {"seed": stream_key(config.seed, Stream.AUDIT, 1)}
    if weights is None or read_metadata(weights).architecture.name in BUILT_IN:
        changes["architecture"] = "reader"  # a user's own network can only stay what it is
    if weights is None:
        network = None
        changes |= _FROM_SCRATCH
    else:
        network = network_for(weights, network)
        changes |= {
            "init": weights,
            "learning_rate": config.learning_rate / _FINE_TUNING_DIVISOR,
            "entropy_start": config.entropy_end,
        }
    settings = config.model_copy(update=changes)
    final = train(settings, network=network, opponent=player.agent, progress=progress)
    # The agent is frozen, so a response gains nothing by mixing its moves.
    response = load_agent(final, table.num_players, config.seed, sample=False, network=network)
    result = _measure(response, player, table, deals, config.seed)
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
        notes=result.notes,
    )


def _measure(response: Any, player: Player, table: Table, deals: int, seed: int) -> Evaluation:
    return evaluate(
        response,
        player.agent,
        num_players=table.num_players,
        deals=deals,
        seed=seed,
        rules=table.rules,
        capture=table.capture,
    )
