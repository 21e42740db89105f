"""Finding a player by name. The command line and Python use the same names."""

import importlib
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ten_chinese_env.agents.baselines import BASELINES, baseline, is_baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.core import MAX_PLAYERS
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from training.released import (
    NAMED_AGENTS,
    PLANNER,
    PRETRAINED,
    READER,
    RELEASED_NETWORKS,
    released_weights,
)

AgentLike = Agent | StrPath

_IMPORT_NAME = re.compile(r"[\w.]+:[\w.]+")


def load_agent(
    spec: AgentLike,
    num_players: int = 2,
    seed: int | None = None,
    *,
    sample: bool | None = None,
    network: Any = None,
) -> Any:
    """A player, by its name, its path, or `module:attribute`.

    The names are `random`, `greedy`, `search:N`, `pretrained`, `reader` and `planner`. A name
    comes first, then a checkpoint or run folder that exists. An attribute is an agent, or a
    callable without arguments that returns one. An agent is returned as it is.

    Args:
        num_players: picks a released agent's weights.
        seed: fixes the agent's own random choices.
        sample: a network draws from its policy, in place of taking its best action. By default a
            checkpoint does as it was saved to: of our trainer's, only a reader draws, and the
            released `reader` does not.
        network: the class, or its `module:Class`, for a checkpoint of a network of your own;
            or a dict of these by the checkpoint's group.
    """
    checks.whole_number("num_players", num_players, 2, MAX_PLAYERS)
    if not isinstance(spec, str | os.PathLike):
        return _as_agent(spec, " ".join(repr(spec).split())[:60])
    if isinstance(spec, str) and is_baseline(spec):
        return baseline(spec, seed)
    if spec == PLANNER:
        return _planner(num_players, seed)
    if path := checkpoint_path(spec, num_players):
        # Imported here, so that the baselines load without torch.
        from training.agents.checkpoints import agent_from_checkpoint

        return agent_from_checkpoint(path, str(spec), seed, sample, network_for(path, network))
    if _IMPORT_NAME.fullmatch(str(spec)):
        return _as_agent(import_attribute(str(spec)), str(spec))
    if isinstance(spec, os.PathLike) or re.search(r"[./\\]", spec):
        hint = "; name code as module:attribute, with dots and no .py" * (".py:" in str(spec))
        raise FileNotFoundError(f"there is no checkpoint at {spec}{hint}")
    raise checks.unknown("agent", spec, [*BASELINES, *NAMED_AGENTS, "a path", "module:attribute"])


def load_player(
    spec: AgentLike | Player,
    num_players: int,
    seed: int,
    sample: bool | None = None,
    network: Any = None,
) -> Player:
    """`load_agent`, with a name for reports and errors. `seed` also covers an agent object."""
    if isinstance(spec, Player):
        return spec
    agent = load_agent(spec, num_players, seed, sample=sample, network=network)
    return Player(name_of_agent(spec, agent), agent).seeded(seed)


def name_of_agent(spec: AgentLike, agent: Agent) -> str:
    """The name or path that an agent was loaded from, or else the name of its class."""
    return str(spec) if isinstance(spec, str | os.PathLike) else type(agent).__name__


def checkpoint_path(spec: AgentLike, num_players: int = 2) -> Path | None:
    """The checkpoint that an agent's name or folder stands for, or None if it has none."""
    if not isinstance(spec, str | os.PathLike) or (isinstance(spec, str) and is_baseline(spec)):
        return None
    if spec in NAMED_AGENTS:
        return released_weights(str(spec), num_players) if spec in RELEASED_NETWORKS else None
    if not os.fspath(spec) or not os.path.exists(spec):
        return None
    if not Path(spec).is_dir():
        return Path(spec)
    files = [Path(spec, f"{name}.safetensors") for name in ("final", "latest")]
    if not (files := [file for file in files if file.is_file()]):
        raise FileNotFoundError(f"the folder {spec} has no final.safetensors or latest.safetensors")
    from training.networks.checkpoints import read_metadata

    # A finished run that was extended and then stopped has a `latest` beyond its `final`.
    return max(files, key=lambda file: read_metadata(file).made.deals)


def import_attribute(name: str) -> Any:
    """What `module:attribute` names. The module may also be a file in the working folder."""
    if not _IMPORT_NAME.fullmatch(name):
        raise ValueError(f"expected module:attribute, not {name!r:.60}")
    module, _, path = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that it shadows nothing that is installed
    try:
        found = importlib.import_module(module)
        for attribute in path.split("."):
            found = getattr(found, attribute)
    except (Exception, SystemExit) as error:  # a script may run, and exit, when it is imported
        shadowed = (
            "; `training` is this project's own package, so rename yours"
            if module.partition(".")[0] == "training"
            else ""
        )
        raise ImportError(
            f"cannot load {name}: {type(error).__name__}: {error}{shadowed}"
        ) from error
    return found


def network_class(network: Any) -> Any:
    """Import a `network=` argument that is a name. Anything else is returned as it is."""
    return import_attribute(network) if isinstance(network, str) else network


def network_for(path: Path, network: Any) -> Any:
    """`network_class` for a checkpoint, where `network` may also be a dict by group."""
    if not isinstance(network, Mapping):
        return network_class(network)
    from training.networks.built_in import BUILT_IN
    from training.networks.checkpoints import read_metadata

    metadata = read_metadata(path)
    name, group = metadata.architecture.name, metadata.made.group
    if name in BUILT_IN:
        return None
    if group is None or group not in network:
        raise ValueError(
            f"{path} holds a network of your own ({name}), and its group is {group!r}; "
            f"network= has classes only for {', '.join(map(repr, network)) or 'no group'}"
        )
    return network_class(network[group])


def _planner(num_players: int, seed: int | None) -> Any:
    from training.networks.critic import released_critic
    from training.planning.planner import Planner

    network, model = (load_agent(name, num_players, sample=False) for name in (READER, PRETRAINED))
    return Planner(network, model, released_critic(num_players), seed)


def _as_agent(found: Any, name: str) -> Any:
    if hasattr(found, "state_dict") and not isinstance(found, Agent):
        raise ValueError(f"{name} is a network; training.NetworkAgent(module) makes it an agent")
    if isinstance(found, type) or (callable(found) and not isinstance(found, Agent)):
        try:
            found = found()
        except Exception as error:
            raise ValueError(f"calling {name} failed: {type(error).__name__}: {error}") from error
    if not isinstance(found, Agent):
        raise ValueError(f"{name} is not an agent: it has no act(observations, action_masks)")
    return found
