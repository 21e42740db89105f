"""Who plays in a tournament: agents, and the checkpoints of run folders."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ten_chinese_env.agents.baselines import is_baseline
from training.agents.loading import AgentLike, checkpoint_path, load_player
from training.released import NAMED_AGENTS
from training.validation import BUDGETS

Field = Sequence[AgentLike] | Mapping[str, AgentLike]
Method = dict[str, Any]  # the settings that decide what a run learns, apart from its seed

_NOT_OF_THE_METHOD = (
    *("seed", "architecture"),  # the method names the network that the file really holds
    *("eval_opponent", "eval_deals", "eval_every", "eval_openings", "save_every", "snapshots"),
    *("device", "threads", "precision"),  # these may change when a run is resumed
)


@dataclasses.dataclass(frozen=True)
class Entrant:
    """An agent in a tournament. The fields from `run` on describe a checkpoint's training."""

    name: str
    agent: Any
    identity: str | None = None  # equal for agents that play alike; None for a user's code
    run: str | None = None  # the name of the last checkpoint of its learning curve
    deals: int | None = None
    seconds: float | None = None
    method: Method | None = None  # None unless it may stand for its seed in a group
    training_seed: Any = None
    group: str | None = None  # the name that its owner gave its method
    finished: bool | None = None  # whether it reached its run's budget, if that is known
    folder: Path | None = None  # its run's folder, if it lies in one


def load_entrants(
    field: Field, num_players: int, snapshots: int, sample: bool | None, network: Any
) -> list[Entrant]:
    """Load every agent now: a bad name fails early, and a run that goes on changes nothing."""
    if isinstance(field, str) or not isinstance(field, Sequence | Mapping):
        raise ValueError(f"agents must be a list, or a dict by name, not {field!r:.40}")
    named = field.items() if isinstance(field, Mapping) else [(None, spec) for spec in field]
    entrants: list[Entrant] = []
    for label, spec in named:
        player = load_player(spec, num_players, 0, sample, network)
        name = player.name if label is None else str(label)
        path = checkpoint_path(spec, num_players)
        if path is None:
            identity = spec if isinstance(spec, str) and is_baseline(spec) else None
            entrants.append(Entrant(name, player.agent, identity))
        elif isinstance(spec, str) and spec in NAMED_AGENTS:
            entrants.append(Entrant(name, player.agent, _identity(player.agent)))
        else:
            name = os.path.normpath(name) if label is None else name
            last = _from_checkpoint(name, path, player.agent)
            if Path(str(spec)).is_dir():
                for file in _spaced_snapshots(path.parent, last.deals, snapshots):
                    agent = load_player(file, num_players, 0, sample, network).agent
                    early = _from_checkpoint(name, file, agent)
                    label = f"{name}@{early.deals}"
                    entrants.append(dataclasses.replace(early, name=label, method=None))
            entrants.append(last)
    names = [entrant.name for entrant in entrants]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two agents are named {twice}; in Python, a dict gives them other names")
    return entrants


def weights_hash(module: Any) -> str:
    """A digest of a torch module's tensors alone, so that a copy under any name has the same."""
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        digest.update(f"{name}{list(tensor.shape)}".encode())
        digest.update(tensor.cpu().double().numpy().tobytes())
    return digest.hexdigest()


def _identity(agent: Any) -> str | None:
    """Describe all that decides how a network plays, so that its results can be kept under it.

    When a change to the code makes the same weights play differently, these words must change too.
    """
    from training.networks.built_in import is_built_in

    if not is_built_in(agent.module):
        return None
    moves = "sampled" if agent.sample else "best action, even among like cards"
    captures = ", richest capture" if agent.capture == "best" else ""
    return f"{weights_hash(agent.module)} {moves}{captures}"


def _from_checkpoint(name: str, path: Path, agent: Any) -> Entrant:
    from training.networks.checkpoints import read_metadata  # baselines alone need no torch

    metadata = read_metadata(path)
    made, architecture = metadata.made, metadata.architecture.model_dump(exclude_none=True)
    method = {key: value for key, value in made.config.items() if key not in _NOT_OF_THE_METHOD}
    method |= {"network": architecture.pop("name")} | architecture
    parent = path.resolve().parent
    folder = parent.parent if parent.name == "snapshots" else parent
    in_a_run = (folder / "config.toml").is_file()
    # A run's best checkpoint was picked from the whole run, so the run's end counts for it.
    end = checkpoint_path(folder) if in_a_run and path.name == "best.safetensors" else None
    return Entrant(
        name=name,
        agent=agent,
        identity=_identity(agent),
        run=name,
        deals=made.deals,
        seconds=made.seconds or (None if made.deals else 0),  # `save_checkpoint` may not be told
        method=method,
        training_seed=made.config.get("seed"),
        group=made.group,
        finished=_reached_budget(read_metadata(end).made if end else made),
        folder=folder if in_a_run else None,
    )


def _reached_budget(made: Any) -> bool | None:
    for unit in BUDGETS:
        if isinstance(budget := made.config.get(unit), int | float):
            return bool(getattr(made, unit) >= budget)
    return None


def _spaced_snapshots(folder: Path, last_deals: int | None, count: int) -> list[Path]:
    """At most `count` snapshots, evenly spread between the run's start and its last checkpoint."""
    from training.networks.checkpoints import read_metadata

    files = sorted(folder.glob("snapshots/*.safetensors")) if count else []
    files = [file for file in files if read_metadata(file).made.deals < (last_deals or 0)]
    if len(files) <= count:
        return files
    return [files[(len(files) + 1) * (step + 1) // (count + 1) - 1] for step in range(count)]
