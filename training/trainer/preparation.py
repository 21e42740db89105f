"""What is settled and checked before a run touches its folder."""

import os
import secrets
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import torch
from torch import nn

from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.rules import Rules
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
from training.trainer.folder import SavedState, StateHeader
from training.trainer.hardware import Hardware
from training.trainer.names import code_name, file_name, same_code
from training.trainer.ppo.own_loss import OwnLoss
from training.trainer.ppo.update import ppo_loss

_BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
_MACHINE_SETTINGS = {"device", "precision", "threads"}  # a run may be resumed on another machine


class Given(NamedTuple):
    """The user's code. A run's folder cannot hold it, so a resume must be given it again."""

    network: Any
    loss: OwnLoss | None
    opponent: Agent | None


def own_loss(loss: Any) -> OwnLoss | None:
    """None for the default loss, whether or not it was named."""
    function = import_attribute(loss) if isinstance(loss, str) else loss
    return None if function is None or function is ppo_loss else OwnLoss(function)


def with_files_resolved(config: TrainConfig) -> TrainConfig:
    """Name the folder, and make paths absolute so that the run resumes from anywhere."""
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"  # runs may start together
    changes: dict[str, Any] = {"out": config.out or Path("runs", name)}
    changes["opponents"] = tuple(
        name if name in OWN_PAST else _resolved(name) for name in config.opponents
    )
    if config.eval_opponent is not None:
        changes["eval_opponent"] = _resolved(config.eval_opponent)
    if config.init is not None:
        changes["init"] = Path(_resolved(str(config.init)))
    return config.model_copy(update=changes)


def _resolved(name: str) -> str:
    path = checkpoint_path(name)
    is_file = path and os.path.exists(name) and name not in NAMED_AGENTS
    return os.path.abspath(str(path)) if is_file else name


def shared_names(config: TrainConfig, given: Given) -> dict[str, Any]:
    """What checkpoints say in place of the config's paths, and about the user's code."""
    names = {
        "init": config.init and file_name(str(config.init)),
        "opponents": [file_name(each) for each in config.opponents],
        "eval_opponent": config.eval_opponent and file_name(config.eval_opponent),
        "loss": given.loss and given.loss.name + given.loss.digest(),
        "opponent": None if given.opponent is None else code_name(given.opponent),
    }
    return {key: name for key, name in names.items() if name}


def check_opponents(config: TrainConfig, network: Any, opponent: Agent | None) -> None:
    """Load each for every player count, to refuse a bad one early."""
    names: list[Any] = [name for name in config.opponents if name not in OWN_PAST]
    names += [] if config.eval_opponent is None else [config.eval_opponent]
    for each in names if opponent is None else [*names, opponent]:
        for players in config.players:
            load_agent(each, players, network=network)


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
    parts = ((*key.partition("/"), tensor) for key, tensor in state.tensors.items())
    weights = {name: each for part, _, name, each in parts if part == "network"}
    saved = state.header.architecture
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
    """The critic to train. Given weights get a released one, as a new one would mislead them."""
    if state and "critic/group.0.weight" in state.tensors:
        return Critic(min(len(state.tensors["critic/group.0.weight"]), MAX_WIDTH))
    if config.init is not None and config.reward == "margin":
        return released_critic(config.players[0])
    return Critic(config.critic_width)


def _own(network: Any, config: TrainConfig) -> nn.Module:
    """A user's network, tried once. A module is trained in place."""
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


def refuse_changes(old: dict[str, Any], new: dict[str, Any]) -> None:
    for name in sorted((old.keys() | new.keys()) - _MACHINE_SETTINGS):
        was, now = old.get(name), new.get(name)
        if was != now and not (name in ("deals", "seconds") and was and now and now > was):
            raise ValueError(
                f"cannot change {name} from {was} to {now}: "
                "a resumed run may only be given a larger budget of the same kind, "
                "or another device, precision or number of threads"
            )


def refuse_other_setup(header: StateHeader, hardware: Hardware, given: Given) -> None:
    if header.workers != hardware.workers:
        raise ValueError(f"cannot change the workers from {header.workers} to {hardware.workers}")
    loss = given.loss
    if not _same_or_absent(header.loss, loss.name if loss else None):
        raise ValueError(
            f"the run trains with the loss {header.loss or 'ppo_loss'}; "
            "--loss, or loss= in Python, must be what it was at the start"
        )
    # Version 0.1.0 stored no digest, and no name for the opponent.
    if loss and header.loss_digests and loss.digest() not in header.loss_digests:
        raise ValueError(
            f"the loss {header.loss} has other settings or code than at the start of the run; "
            "give it as it was, or start another run from this one with init"
        )
    opponent = None if given.opponent is None else code_name(given.opponent)
    stored = (
        header.names.get("opponent", opponent or "an object") if header.given_opponent else None
    )
    if not _same_or_absent(stored, opponent):
        raise ValueError(f"opponent= must be what it was at the start of the run: {stored}")


def _same_or_absent(stored: str | None, given: str | None) -> bool:
    return same_code(stored, given) if stored and given else stored == given
