"""Data-parallel training over the processes that `torchrun` starts. A process started alone is rank 0 of 1.

Rank 0 alone decides, emits events and writes. The other ranks read the same run folder.
"""

import atexit
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from posable.core.devices import Placement, choose_placement, is_out_of_memory
from posable.core.errors import PosableError

Result = TypeVar("Result")

_TIMEOUT = timedelta(hours=2)  # one machine may read its pictures much more slowly than another
_is_working_alone = ContextVar("is_working_alone", default=False)


def join(device: str | torch.device | None) -> Placement:
    """Join the process group, if torchrun started one, and return this rank's device: the GPU of its local rank."""
    if not dist.is_available() or not dist.is_torchelastic_launched():
        return choose_placement(device)
    # Choosing a card tries it out, which would take memory on the first card for every rank.
    if torch.cuda.is_available() and str(device or "auto").startswith(("auto", "cuda")):
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    placement = choose_placement(device)
    if placement.device.type == "mps":
        raise PosableError("torchrun cannot train on mps. Run posable by itself, or give --device cpu.")
    if is_cuda := placement.device.type == "cuda":
        torch.cuda.set_device(placement.device)
    if not dist.is_initialized():
        store, rank, size = next(dist.rendezvous("env://", timeout=_TIMEOUT))
        store = dist.PrefixStore(_agree_on_prefix(store, rank, size), store)
        backend = "cpu:gloo,cuda:nccl" if is_cuda else "gloo"
        dist.init_process_group(backend, timeout=_TIMEOUT, store=store, rank=rank, world_size=size)
        atexit.register(dist.destroy_process_group)
    return placement


def _agree_on_prefix(store: dist.Store, rank: int, size: int) -> str:
    """Return a fresh key prefix that all ranks share, for torchrun's store.

    That store outlives a restart, with the dead ranks' addresses in it. torchrun's count of restarts would not do as a
    prefix, because it can differ between machines.
    """
    ours = uuid.uuid4().hex
    if rank:
        store.set(f"question/{rank}", ours)
        name = store.get(f"answer/{ours}").decode()
        store.add(f"heard/{name}", 1)
        return name
    while store.add(f"heard/{ours}", 0) < size - 1:
        for other in range(1, size):
            store.set(f"answer/{store.get(f'question/{other}').decode()}", ours)
        time.sleep(0.05)
    return ours


def world_size() -> int:
    """Return the number of ranks. It is 1 inside `run_on_rank0`, where the others do not take part."""
    is_joined = dist.is_available() and dist.is_initialized() and not _is_working_alone.get()
    return dist.get_world_size() if is_joined else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def is_rank0() -> bool:
    return rank() == 0


def run_on_rank0(work: Callable[[], Result]) -> Result:
    """Run `work` on rank 0 while the other ranks wait. Every rank gets its result, or raises its PosableError."""
    if world_size() == 1:
        return work()
    outcome: list[Any] = [None]
    if is_rank0():
        before = _is_working_alone.set(True)
        try:
            outcome[0] = work()
        except PosableError as error:
            outcome[0] = error
        finally:
            _is_working_alone.reset(before)
    with _explaining_lost_ranks():
        dist.broadcast_object_list(outcome, device=torch.device("cpu"))
    if isinstance(outcome[0], PosableError):
        raise outcome[0]
    return outcome[0]


def all_gather(tensor: Tensor) -> list[Tensor]:
    """Return every rank's tensor, in the order of the ranks."""
    if world_size() == 1:
        return [tensor]
    gathered = [torch.empty_like(tensor, memory_format=torch.contiguous_format) for _ in range(world_size())]
    with _explaining_lost_ranks():
        dist.all_gather(gathered, tensor.contiguous())
    return gathered


def all_reduce_mean(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in one exchange."""
    if world_size() == 1 or not tensors:
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / world_size()
    with _explaining_lost_ranks():
        dist.all_reduce(flat)
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


@contextmanager
def _explaining_lost_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo has no class of its own for a lost peer
        if is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        raise PosableError(f"Rank {rank()} lost touch with the others ({cause})\nThe same command resumes.") from error
