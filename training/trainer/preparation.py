"""What is settled and checked before a run touches its folder."""

import os
import secrets
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import safetensors
import torch
from torch import nn

from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.rules import Rules
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, stream_key
from training.agents.loading import checkpoint_path, import_attribute, load_agent, network_class
from training.networks.built_in import BUILT_IN, is_built_in, is_reader
from training.networks.calling import name_of, try_network
from training.networks.checkpoints import (
    Architecture,
    build_network,
    load_network,
    load_weights,
    plain_module,
)
from training.networks.critic import Critic, released_critic
from training.networks.rank_net import MAX_WIDTH, RankNet
from training.networks.reader import Reader
from training.networks.tensor_files import read_tensors
from training.released import NAMED_AGENTS
from training.trainer.config import OWN_PAST, TrainConfig
from training.trainer.folder import RunFolder, SavedState, StateHeader
from training.trainer.names import agent_name, file_name, same_code
from training.trainer.ppo.learner import part_of
from training.trainer.ppo.losses import UserLoss, ppo_loss
from training.validation import BUDGETS

_BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
_BYTES_PER_DECISION = 3_500  # A rollout of the default network keeps about this much memory.
_MACHINE_SETTINGS = {"device", "precision", "threads"}  # a run may be resumed on another machine


class Given(NamedTuple):
    """The user's code. A run's folder cannot hold it, so a resume must be given it again."""

    network: Any
    loss: UserLoss | None
    opponent: Agent | None


def user_loss(loss: Any) -> UserLoss | None:
    """The user's loss, or None if they gave none, or gave `ppo_loss` itself."""
    function = import_attribute(loss) if isinstance(loss, str) else loss
    return None if function is None or function is ppo_loss else UserLoss(function)


def with_files_resolved(config: TrainConfig) -> TrainConfig:
    """Name the folder, and make paths absolute so that the run resumes from anywhere."""
    if not isinstance(config, TrainConfig):
        raise ValueError(f"train takes a TrainConfig, not {config!r:.40}")
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"  # runs may start together
    changes = _renamed_agents(config, _resolved) | {"out": config.out or Path("runs", name)}
    return config.model_copy(update=changes | {"init": config.init and Path(changes["init"])})


def resumed_config(path: StrPath, changes: dict[str, Any]) -> TrainConfig:
    """The settings of the run in a folder, with those changes that a resume allows."""
    folder = RunFolder(Path(path))
    stored = folder.read_config()
    config = with_files_resolved(TrainConfig.load(folder.config_file, **{"out": path} | changes))
    if Path(str(config.out)).resolve() != folder.path.resolve():
        raise ValueError(f"cannot change out: a resumed run stays in {folder.path}")
    _refuse_changes(stored.to_dict(), config.to_dict())
    return config


def shared_names(config: TrainConfig, given: Given) -> dict[str, Any]:
    """Return the names that checkpoints store for the run's input files, loss and opponent.

    People share checkpoints, so these names replace the paths on this machine.
    """
    names = _renamed_agents(config, file_name)
    names["loss"] = given.loss and given.loss.full_name()
    names["opponent"] = None if given.opponent is None else agent_name(given.opponent)
    return {key: name for key, name in names.items() if name}


def _renamed_agents(config: TrainConfig, rename: Callable[[str], str]) -> dict[str, Any]:
    """The settings that may name a checkpoint, with each name passed through `rename`."""
    return {
        "init": config.init and rename(str(config.init)),
        "opponents": tuple(map(rename, config.opponents)),
        "eval_opponent": config.eval_opponent and rename(config.eval_opponent),
    }


def _resolved(name: str) -> str:
    is_file = os.path.exists(name) and name not in (*NAMED_AGENTS, *OWN_PAST)
    return os.path.abspath(path) if is_file and (path := checkpoint_path(name)) else name


def require_memory(config: TrainConfig) -> None:
    """Refuse a rollout that cannot fit in memory, before the system kills the run for it."""
    machines = int(os.environ.get("WORLD_SIZE", 1)) / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    needed = config.num_envs * config.rollout_steps * _BYTES_PER_DECISION / machines
    if needed > (total := psutil.virtual_memory().total):
        raise ValueError(
            f"num_envs {config.num_envs:,} times rollout_steps {config.rollout_steps} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and there is {total / 1e9:,.1f} GB; lower either"
        )


def check_opponents(config: TrainConfig, given: Given) -> None:
    """Load each opponent for every player count, to refuse a bad one early."""
    named = [name for name in config.opponents if name not in OWN_PAST]
    given_too = [each for each in (config.eval_opponent, given.opponent) if each is not None]
    for each in (*named, *given_too):
        for players in config.players:
            load_agent(each, players, network=given.network)


def new_network(config: TrainConfig, network: Any) -> nn.Module:
    """The network that a run starts with."""
    torch.default_generator.manual_seed(stream_key(config.seed, Stream.TRAINING))
    module = _initial_network(config, network)
    if config.architecture != "reader" or is_reader(plain_module(module)):
        return module
    if is_built_in(module) and isinstance(module, RankNet):
        return Reader.from_rank_net(module)
    raise ValueError(
        f"architecture 'reader' cannot go with a network of your own ({name_of(module)})"
    )


def _initial_network(config: TrainConfig, network: Any) -> nn.Module:
    if config.init is None:
        return RankNet(config.width, config.blocks) if network is None else _own(network, config)
    path = checkpoint_path(str(config.init), config.players[0])
    if path is None:
        raise FileNotFoundError(f"there is no checkpoint at {config.init} to start from")
    if network is not None and _is_bare_state_dict(path):
        module = _own(network, config)
        load_weights(path, module, read_tensors(path))
        return module
    module = load_network(path, None if network is None else lambda: _own(network, config))
    if is_built_in(module):
        sizes = sorted(config.model_fields_set & {"width", "blocks"})
        unused = [name for name in sizes if getattr(config, name) != getattr(module, name)]
        unused += ["network"] * (
            network is not None and not (config.opponents or config.eval_opponent)
        )
        if "architecture" in config.model_fields_set and is_reader(module):
            unused += ["architecture"] * (config.architecture != "reader")
        if unused:
            warnings.warn(
                f"{' and '.join(unused)} ignored: "
                f"the run trains the {name_of(module)} of {config.init}",
                stacklevel=4,
            )
    return module


def _is_bare_state_dict(path: Path) -> bool:
    """Whether this is a safetensors file that we did not write."""
    try:
        with safetensors.safe_open(str(path), "pt") as file:
            return "chinese-ten" not in (file.metadata() or {}).get("format", "")
    except (safetensors.SafetensorError, OSError):
        return False  # `load_network` says what is wrong with it


def saved_network(config: TrainConfig, network: Any, state: SavedState, file: Path) -> nn.Module:
    """A network that fits a resume state. The checkpoint of `init` may be gone by now."""
    saved, weights = state.header.architecture, part_of(state.tensors, "network")
    ours = saved.name in BUILT_IN
    module: nn.Module | None = None
    if ours and (network is None or config.init is not None):
        module = BUILT_IN[saved.name](saved.width or config.width, saved.blocks or config.blocks)
        module.to(next((each.dtype for each in weights.values()), torch.float32))
    elif network is not None:
        module = _own(network, config)
    # Version 0.1.0 named only the wrapper of a compiled network, which may have held any.
    unknown = saved.name.endswith(":OptimizedModule")
    if module is None or not (
        unknown or same_code(saved.name, Architecture.of(plain_module(module)).name)
    ):
        raise ValueError(
            f"the run trains a {saved.name}; "
            "--network, or network= in Python, must be what it was at the start"
        )
    load_weights(file, plain_module(module), weights)
    return module


def new_critic(config: TrainConfig, state: SavedState | None) -> Critic:
    """A run with `init` gets a released critic, as a new one would mislead a trained policy."""
    if state and "critic/group.0.weight" in state.tensors:
        return Critic(min(len(state.tensors["critic/group.0.weight"]), MAX_WIDTH))
    if config.init is not None and config.reward == "margin":
        return released_critic(config.players[0])
    return Critic(config.critic_width)


def _own(network: Any, config: TrainConfig) -> nn.Module:
    """Build and check a user's network. One that is already a module is trained in place."""
    module = network if isinstance(network, nn.Module) else build_network(network_class(network))
    if not any(each.requires_grad for each in module.parameters()):
        raise ValueError(f"the network {type(module).__name__} has no weights to train")
    for layer in module.modules():
        if isinstance(layer, _BATCH_NORMS) and not layer.track_running_stats:
            raise ValueError(
                f"the network {name_of(module)} has batch norm without track_running_stats, so "
                "its policy in one game would depend on the other games in the batch"
            )
    if any(each.is_complex() for each in module.parameters()):
        raise ValueError(
            f"the network {name_of(module)} has complex weights, which cannot be trained"
        )
    try_network(module, Rules.load(config.rules[0]))
    return module


def _refuse_changes(old: dict[str, Any], new: dict[str, Any]) -> None:
    for name in sorted((old.keys() | new.keys()) - _MACHINE_SETTINGS):
        was, now = old.get(name), new.get(name)
        if was != now and not (name in BUDGETS and was and now and now > was):
            raise ValueError(
                f"cannot change {name} from {was} to {now}: "
                "a resumed run may only be given a larger budget of the same kind, "
                "or another device, precision or number of threads"
            )


def refuse_other_setup(
    header: StateHeader, config: TrainConfig, workers: int, given: Given
) -> None:
    """Refuse to resume with other settings, workers or code than those of the last save."""
    _refuse_changes(TrainConfig(**header.config).to_dict(), config.to_dict())
    if header.workers != workers:
        raise ValueError(f"cannot change the workers from {header.workers} to {workers}")
    # A state of version 0.1.0 has no `names`, and its `loss` has no digest.
    loss = None
    if given.loss:
        loss = given.loss.full_name() if header.names else given.loss.name
    first = header.names.get("loss", header.loss)
    if not (same_code(first, loss) or same_code(header.loss, loss)):
        raise ValueError(
            f"the run trains with the loss {first or 'ppo_loss'}, not {loss or 'ppo_loss'}; "
            "--loss, or loss= in Python, must be what it was at the start, with the same settings"
        )
    opponent = None if given.opponent is None else agent_name(given.opponent)
    first = header.names.get("opponent", opponent or "an object") if header.given_opponent else None
    if not same_code(first, opponent):
        raise ValueError(f"opponent= must be what it was at the start of the run: {first}")
