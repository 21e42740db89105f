"""Who plays in a tournament: agents, and the checkpoints of run folders."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ten_chinese_env.agents.baselines import is_baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.support.seeds import Stream, stream_key
from training.agents.loading import AgentLike, checkpoint_path, load_player
from training.agents.named import NAMED_AGENTS

Field = Sequence[AgentLike] | Mapping[str, AgentLike]

_NOT_OF_THE_METHOD = ("seed", "eval_opponent", "eval_deals", "eval_every")


@dataclasses.dataclass(frozen=True)
class Entrant:
    name: str
    agent: Any
    identity: str | None = None  # fixes its play; None where that rests on a user's code
    seeded: bool = False  # whether we made it, and so may restart its random stream
    run: str | None = None  # the name of the last checkpoint of its learning curve
    deals: int | None = None  # of training
    seconds: float | None = None
    method: dict[str, Any] | None = None  # what the seeds of a group share; only on a curve's end
    training_seed: Any = None
    group: str | None = None  # the name that its owner gave its method

    def player(self, seed: int) -> Player:
        """As if just loaded with `seed`, so that no pairing depends on those played before it."""
        if self.seeded:
            self.agent.generator = np.random.default_rng(stream_key(seed, Stream.AGENT))
        return Player(self.name, self.agent)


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
        if isinstance(spec, str) and is_baseline(spec):
            entrants.append(Entrant(name, player.agent, player.name, seeded=True))
        elif isinstance(spec, str) and spec in NAMED_AGENTS:
            identity = _identity(player.agent) if path else None
            entrants.append(Entrant(name, player.agent, identity, seeded=True))
        elif path is None:
            entrants.append(Entrant(name, player.agent))
        else:
            name = os.path.normpath(name) if label is None else name
            last = _from_checkpoint(name, name, path, player.agent)
            if Path(str(spec)).is_dir():
                for file in _spaced_snapshots(path.parent, last.deals, snapshots):
                    agent = load_player(file, num_players, 0, sample, network).agent
                    entrants.append(_from_checkpoint(None, name, file, agent))
            entrants.append(last)
    names = [entrant.name for entrant in entrants]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two agents are named {twice}; in Python, a dict gives them other names")
    return _join_curves(entrants)


def weights_hash(module: Any) -> str:
    """Of a torch module's tensors alone, so that a copy under any name is the same player."""
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        digest.update(f"{name}{list(tensor.shape)}".encode())
        digest.update(tensor.cpu().double().numpy().tobytes())
    return digest.hexdigest()


def _identity(agent: Any) -> str | None:
    from training.networks.built_in import is_built_in

    if not is_built_in(agent.module):
        return None
    return weights_hash(agent.module) + (" sampled" if agent.sample else "")


def _from_checkpoint(name: str | None, run: str, path: Path, agent: Any) -> Entrant:
    from training.networks.checkpoints import read_metadata  # baselines alone need no torch

    metadata = read_metadata(path)
    made = metadata.made
    method = {key: value for key, value in made.config.items() if key not in _NOT_OF_THE_METHOD}
    method["network"] = metadata.architecture.name
    finished = any(
        isinstance(method.get(budget), int | float) and getattr(made, budget) >= method[budget]
        for budget in ("deals", "seconds")
    )
    return Entrant(
        name=f"{run}@{made.deals}" if name is None else name,
        agent=agent,
        identity=_identity(agent),
        seeded=True,
        run=run,
        deals=made.deals,
        seconds=made.seconds or (None if made.deals else 0),  # `save_checkpoint` may not be told
        training_seed=made.config.get("seed"),
        method=method if finished and name is not None else None,
        group=made.group,
    )


def _join_curves(entrants: list[Entrant]) -> list[Entrant]:
    """Checkpoints that share a named group and a seed are one run, which ends at the most deals."""

    def curve(entrant: Entrant) -> tuple[str | None, str]:
        return entrant.group, str(entrant.training_seed)

    in_order = sorted(entrants, key=lambda each: (each.deals or 0, each.seconds or 0, each.name))
    ends, joined = {curve(each): each for each in in_order if each.group}, []
    for entrant in entrants:
        if end := ends.get(curve(entrant)):
            method = {"group": entrant.group} if entrant is end else None
            entrant = dataclasses.replace(entrant, run=end.name, method=method)
        joined.append(entrant)
    return joined


def _spaced_snapshots(folder: Path, last_deals: int | None, count: int) -> list[Path]:
    """At most `count` snapshots, evenly spread between the run's start and its last checkpoint."""
    from training.networks.checkpoints import read_metadata

    files = sorted(folder.glob("snapshots/*.safetensors")) if count else []
    files = [file for file in files if read_metadata(file).made.deals < (last_deals or 0)]
    if len(files) <= count:
        return files
    return [files[(len(files) + 1) * (step + 1) // (count + 1) - 1] for step in range(count)]
