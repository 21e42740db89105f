"""Refusing a rollout that cannot fit in memory, before the system kills the run for it."""

import contextlib
import os
from pathlib import Path

from torch import nn

from training.networks.built_in import is_built_in, is_reader
from training.networks.checkpoints import plain_module
from training.networks.reader import READER_TOKEN_SIZE
from training.trainer.config import TrainConfig
from training.trainer.hardware import Hardware
from training.trainer.ppo.fast_path import FastPath

# Bytes, fitted to the peak memory of runs.
_PER_GAME = 4_000  # the outcomes that the critic values in one step
_PER_DECISION = 800  # the game, its values and its targets
_FEATURES = 1_800  # of a decision, which the fast path keeps
_PER_POSITION = 2_100  # that the critic learns from
_PER_BATCH_ROW = 6_000  # a `Batch`, and the loss's intermediate tensors


def rollout_bytes(
    config: TrainConfig, hardware: Hardware, module: nn.Module, own_loss: bool = False
) -> int:
    """About what one worker's iteration needs. A user's network and a GPU are not counted."""
    network, on_cpu = plain_module(module), hardware.device.type == "cpu"
    inputs, batch_row = 0, _PER_BATCH_ROW
    if FastPath.of(network, hardware) and on_cpu:
        inputs, batch_row = _FEATURES, own_loss * batch_row
    if is_reader(network):
        inputs = 13 * 4 * (READER_TOKEN_SIZE + 4)  # its tokens are kept, in float32
    if batch_row and is_built_in(network) and on_cpu:  # 13 tokens' activations
        batch_row += 13 * hardware.dtype.itemsize * (64 + network.width * (3 + 2 * network.blocks))
    critic_row = _PER_POSITION + on_cpu * 10 * 4 * 4 * config.critic_width  # 10 tokens' activations
    kept = _PER_DECISION + inputs + config.critic_share * _PER_POSITION
    in_minibatch = max(batch_row, config.critic_share * critic_row) / config.minibatches
    games = config._envs_per_worker(hardware.workers)
    return int(games * (_PER_GAME + config.rollout_steps * (kept + in_minibatch)))


def require_memory(
    config: TrainConfig, hardware: Hardware, module: nn.Module, own_loss: bool = False
) -> None:
    local_workers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    needed, limit = (
        local_workers * rollout_bytes(config, hardware, module, own_loss),
        memory_limit(),
    )
    if limit is not None and needed > limit:
        raise ValueError(
            f"num_envs {config.num_envs:,} times rollout_steps {config.rollout_steps} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and there is {limit / 1e9:,.1f} GB; lower either"
        )


def memory_limit(root: Path = Path("/")) -> int | None:
    """The machine's memory, or its container's or job's limit if lower. None if unknown."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _cgroup_limit_files(root):
        with contextlib.suppress(ValueError, OSError):  # it may be absent, or say "max"
            limits.append(int(file.read_text()))
    return min((each for each in limits if each > 0), default=None)


def _cgroup_limit_files(root: Path) -> list[Path]:
    """Those of this process's group and of the groups above it, in either version of cgroups."""
    patterns = {"": "{}/memory.max", "memory": "memory/{}/memory.limit_in_bytes"}
    files = []
    with contextlib.suppress(ValueError, OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for each in (group, *group.parents) if controller in patterns else ():
                files.append(root / "sys/fs/cgroup" / patterns[controller].format(each))
    return files
