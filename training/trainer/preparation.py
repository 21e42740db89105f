"""What is settled and checked before a run touches its folder."""

import os
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ten_chinese_env.agents import Agent
from ten_chinese_env.batch import BatchEnv
from ten_chinese_env.seeds import Stream, stream_key
from training.agents.loading import checkpoint_path, load_agent, network_class
from training.agents.network_agent import NetworkAgent
from training.networks.checkpoints import load_network
from training.networks.rank_net import RankNet
from training.trainer.config import PAST, TrainConfig
from training.trainer.folder import StateHeader
from training.trainer.hardware import Hardware


def with_files_resolved(config: TrainConfig) -> TrainConfig:
    """Name the folder, and make paths absolute so that the run resumes from anywhere."""
    changes: dict[str, Any] = {"out": config.out or Path("runs", time.strftime("%Y%m%d-%H%M%S"))}
    changes["opponents"] = tuple(
        name if name == PAST else _resolved(name) for name in config.opponents
    )
    if config.init is not None:
        changes["init"] = Path(_resolved(str(config.init)))
    return config.model_copy(update=changes)


def _resolved(name: str) -> str:
    path = checkpoint_path(name)
    return os.path.abspath(path) if path and os.path.exists(name) and name != "pretrained" else name


def new_network(config: TrainConfig, network: Any) -> nn.Module:
    """The network to train. It also loads the opponents once, to refuse a bad name early."""
    for name in set(config.opponents) - {PAST}:
        load_agent(name, config.players[0], network=network)
    torch.manual_seed(stream_key(config.seed, Stream.TRAINING))
    build = (lambda: network) if isinstance(network, nn.Module) else network_class(network)
    if config.init is not None:
        path = checkpoint_path(str(config.init), config.players[0])
        if path is None:
            raise FileNotFoundError(f"there is no checkpoint at {config.init} to start from")
        return load_network(path, build)
    module = build() if build else RankNet(config.width, config.blocks)
    if not isinstance(module, nn.Module) or not any(
        each.requires_grad for each in module.parameters()
    ):
        raise ValueError(f"network must be a torch.nn.Module with weights, not {module!r:.60}")
    sample = BatchEnv(2, config.players[0], seed=0).reset()
    NetworkAgent(module.eval()).act(sample.observation, sample.action_mask)  # checks its output
    return module


def refuse_changes(old: dict[str, Any], new: dict[str, Any]) -> None:
    for name in sorted(old.keys() | new.keys()):
        was, now = old.get(name), new.get(name)
        if was != now and not (name in ("deals", "seconds") and was and now and now > was):
            raise ValueError(
                f"cannot change {name} from {was} to {now}: "
                "a resumed run may only be given a larger budget of the same kind"
            )


def refuse_other_company(
    header: StateHeader, module: nn.Module, hardware: Hardware, opponent: Agent | None
) -> None:
    if header.workers != hardware.workers:
        raise ValueError(f"cannot change the workers from {header.workers} to {hardware.workers}")
    if (header.architecture.name == "RankNet") != (type(module) is RankNet):
        raise ValueError(
            f"the run trains a {header.architecture.name}; "
            "--network, or network= in Python, must be what it was at the start"
        )
    if header.given_opponent != (opponent is not None):
        raise ValueError("opponent= must be what it was at the start of the run")
