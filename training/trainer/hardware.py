"""Where a run computes: the device, the precision, and the other processes under `torchrun`."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from ten_chinese_env.support.tasks import Task
from training.trainer.config import TrainConfig

Value = TypeVar("Value")

_LARGE_BLOCK = 31 << 20  # bytes; from 32 MiB on, it has no effect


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

    def autocast(self) -> Any:
        if self.dtype == torch.float32:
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
def open_hardware(config: TrainConfig) -> Iterator[Hardware]:
    """Join the other workers, if any. torch's threads and random state are put back afterwards."""
    workers = int(os.environ.get("WORLD_SIZE", 1))
    device = choose_device(config.device, workers)
    fast = config.precision == "auto" and _has_fast_bfloat16(device)
    dtype = torch.bfloat16 if fast or config.precision == "bfloat16" else torch.float32
    with contextlib.ExitStack() as stack:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        # Splitting such small operations gains little, and loses much on a busy machine.
        torch.set_num_threads(1)
        # Once it has freed a large block, glibc keeps twice as much memory for reuse. It would
        # otherwise give a rollout's arrays back, and fault them in again, at every update.
        np.empty(_LARGE_BLOCK, np.uint8)
        stack.enter_context(torch.enable_grad())  # as in the helpers, whatever the caller has set
        # torch would keep its first bfloat16 copy of the weights until the outermost block ends.
        stack.enter_context(torch.autocast("cpu", enabled=False, cache_enabled=False))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        if workers > 1 and not dist.is_initialized():
            dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            stack.callback(dist.destroy_process_group)
        helpers = None
        if config.threads > 1 and workers == 1 and device.type == "cpu":
            helpers = ThreadPoolExecutor(config.threads - 1, "", torch.set_num_threads, (1,))
            stack.callback(helpers.shutdown, cancel_futures=True)
        yield Hardware(
            device, dtype, worker_rank(), workers, helpers, config.precision == "bfloat16"
        )


def choose_device(name: str, workers: int) -> torch.device:
    """`auto` is CUDA if each worker on this machine can have a GPU, and otherwise the CPU.

    It is never MPS, where older versions of torch lack operations that the critic needs.
    """
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    local_workers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if name == "auto":
        name = "cuda" if gpus >= local_workers else "cpu"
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
    if device.type != "cpu":
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())  # older torch: private


@contextlib.contextmanager
def _naming_a_lost_worker() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(
            f"lost contact with another worker; --resume goes on from the last save ({error})"
        ) from error
