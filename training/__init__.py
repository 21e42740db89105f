"""Training, evaluating and consulting Chinese Ten agents.

Names load on first use, so that the command line starts without importing torch.
"""

import importlib
from typing import Any

_HOMES = {
    "Mixture": "training.agents.mixture",
    "NetworkAgent": "training.agents.network_agent",
    "RankNet": "training.networks.rank_net",
    "TrainConfig": "training.trainer.config",
    "Trainer": "training.trainer.trainer",
    "advise": "training.advice.advise",
    "benchmark": "training.benchmarking.benchmark",
    "compare": "training.evaluation.compare",
    "evaluate": "training.evaluation.evaluate",
    "expected_margin": "training.evaluation.exploitability",
    "exploit": "training.audits.exploit",
    "exploitability": "training.evaluation.exploitability",
    "load_agent": "training.agents.loading",
    "ppo_loss": "training.trainer.ppo.losses",
    "resume": "training.trainer.trainer",
    "save_checkpoint": "training.agents.checkpoints",
    "solve": "training.solver.agents",
    "tournament": "training.evaluation.tournament",
    "train": "training.trainer.trainer",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
