"""A checkpoint as an agent."""

from pathlib import Path
from typing import Any

from ten_chinese_env.rules import Rules
from training.agents.network_agent import NetworkAgent
from training.networks.checkpoints import load_network, read_metadata


def agent_from_checkpoint(
    path: Path, name: str, seed: int | None = None, sample: bool | None = None, network: Any = None
) -> NetworkAgent:
    """`name` is for its warning about rules that it was not trained under."""
    metadata = read_metadata(path)
    sample = metadata.sample if sample is None else sample
    capture = metadata.made.config.get("capture")
    agent = NetworkAgent(load_network(path, network), sample=sample, seed=seed, capture=capture)
    agent._warn_unless([Rules.load(rules) for rules in metadata.rules], name)
    agent._values_are_points = metadata.made.config.get("reward", "margin") == "margin"
    return agent
