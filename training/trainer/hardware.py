"""Where a run computes: the device, the precision, and the other processes under `torchrun`."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from ten_chinese_env.support.tasks import Task, results, thread_pool
from training.networks.checkpoints import plain_module
from training.networks.fused import FusedRankNet, fuse_policy
from training.trainer.config import TrainConfig

Value = TypeVar("Value")

_CALLS_PER_TASK = 4
_LARGE_BLOCK = 31 << 20  # bytes; glibc does not adapt to a block of 32 MiB or more


@dataclasses.dataclass(frozen=True)
class Hardware:
    """This process's place in the run. Only the leader, rank 0, touches the run's folder."""

    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    workers: int = 1
    helpers: ThreadPoolExecutor | None = None
    dtype_required: bool = False  # otherwise a network may use float32 where that is quicker

    def submit(self, function: Callable[..., Value], *arguments: Any) -> Task[Value]:
        return Task(self.helpers, function, *arguments)

    def map(self, function: Callable[..., Value], calls: Sequence[Sequence[Any]]) -> list[Value]:
        """Call `function` with each list of arguments, on all threads, and return the results.

        The calls are short, so each task makes several of them.
        """
        waiting = list(calls)

        def call(first: int) -> list[Value]:
            return [function(*arguments) for arguments in waiting[first : first + _CALLS_PER_TASK]]

        tasks = [self.submit(call, first) for first in range(0, len(calls), _CALLS_PER_TASK)]
        values = [value for part in results(tasks) for value in part]
        waiting.clear()  # a task that was taken back stays in the pool's queue, with all it holds
        return values

    def seed(self, key: int) -> None:
        """Unlike `torch.manual_seed`, this leaves the generators of other devices alone."""
        torch.default_generator.manual_seed(key)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(key)

    def autocast(self, *, built_in: bool = True) -> Any:
        """A user's network gets bfloat16 only on request, because many operations fail in it."""
        if self.dtype == torch.float32 or not (built_in or self.dtype_required):
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, self.dtype)

    def sum_(self, tensor: torch.Tensor) -> torch.Tensor:
        """Add a tensor up over the workers, in place."""
        if self.workers > 1:
            with _naming_a_lost_worker():
                dist.all_reduce(tensor)
        return tensor

    def from_leader(self, value: Value) -> Value:
        box = [value]
        if self.workers > 1:
            with _naming_a_lost_worker():
                dist.broadcast_object_list(box, 0)
        return box[0]

    def from_all(self, value: Value) -> list[Value]:
        values = [value] * self.workers
        if self.workers > 1:
            with _naming_a_lost_worker():
                dist.all_gather_object(values, value)
        return values


def worker_rank() -> int:
    return int(os.environ.get("RANK", 0)) if "WORLD_SIZE" in os.environ else 0


@contextlib.contextmanager
def join_workers(config: TrainConfig) -> Iterator[Hardware]:
    """Join the other workers, on the CPU. torch's threads and random state are restored after."""
    workers = int(os.environ.get("WORLD_SIZE", 1))
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        # Splitting such small operations gains little, and loses much on a busy machine.
        torch.set_num_threads(1)
        # Allocate one large array, and free it at once. From then on, glibc's malloc keeps up to
        # twice that much free memory for reuse. Without this it would return a rollout's arrays to
        # the system after every update, and the next rollout would be slowed by page faults.
        np.empty(_LARGE_BLOCK, np.uint8)
        stack.enter_context(torch.enable_grad())  # as in the helpers, whatever the caller has set
        # torch would keep its first bfloat16 copy of the weights until the outermost block ends.
        stack.enter_context(torch.autocast("cpu", enabled=False, cache_enabled=False))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        if workers > 1 and not dist.is_initialized():
            # NCCL starts only when a CUDA tensor is first sent.
            nccl = config.device != "cpu" and torch.cuda.is_available() and dist.is_nccl_available()
            dist.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo")
            stack.callback(dist.destroy_process_group)
        yield Hardware(torch.device("cpu"), torch.float32, worker_rank(), workers)


@contextlib.contextmanager
def open_device(config: TrainConfig, joined: Hardware, module: nn.Module) -> Iterator[Hardware]:
    """Add to what `join_workers` gave the device, precision and threads that suit `module`."""
    required = config.precision == "bfloat16"
    name = config.device
    if name == "auto":  # never MPS, where older versions of torch lack what the critic needs
        # A reader's beliefs learn in torch, so it gains from a GPU even where it has kernels.
        has_kernels = not required and type(fuse_policy(plain_module(module))) is FusedRankNet
        name = "cuda" if not has_kernels and all(joined.from_all(_has_working_gpu())) else "cpu"
    device = named_device(name, joined.workers)
    with contextlib.ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if device.type != "cpu":
            stack.enter_context(torch.random.fork_rng([device], device_type=device.type))
        fast = config.precision == "auto" and _has_fast_bfloat16(device)
        dtype = torch.bfloat16 if fast or required else torch.float32
        threads = config.threads if joined.workers == 1 and device.type == "cpu" else 1
        helpers = stack.enter_context(thread_pool(threads - 1, lambda: torch.set_num_threads(1)))
        yield Hardware(device, dtype, joined.rank, joined.workers, helpers, required)


def _has_working_gpu() -> bool:
    """A GPU may be visible although this build of torch has no code for it, so try it once."""
    try:
        return bool(torch.ones(1, device=named_device("cuda", 1)).add(1).item())
    except (ValueError, RuntimeError):
        return False


def named_device(name: str, workers: int) -> torch.device:
    """This worker's device of that kind. Raises ValueError if the machine has none for it."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    local_workers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if not {"cpu": True, "cuda": gpus, "mps": torch.backends.mps.is_available()}[name]:
        raise ValueError(f"device {name!r} is not available to torch {torch.__version__} here")
    if name == "mps" and workers > 1:
        raise ValueError("device 'mps' takes one process; several can share the CPU")
    if name != "cuda":
        return torch.device(name)
    if gpus < local_workers:
        raise ValueError(f"{local_workers} workers need a GPU each, and this machine has {gpus}")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, bfloat16 is emulated, and much slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()  # older versions cannot say
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16"))


@contextlib.contextmanager
def _naming_a_lost_worker() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(
            f"lost contact with another worker; --resume goes on from the last save ({error})"
        ) from error
