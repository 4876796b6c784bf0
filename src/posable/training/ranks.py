"""The processes that `torchrun` starts. Alone, a process is the only rank, and these functions do nothing more.

Rank 0 leads: it alone decides, prints and writes. The others read the same run folder.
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

from posable.core import terminal
from posable.core.devices import Placement, choose_placement
from posable.core.errors import PosableError

Result = TypeVar("Result")

_PATIENCE = timedelta(hours=2)  # one machine may read its pictures much more slowly than another
_is_leading = ContextVar("is_leading", default=False)


def join(device: str | torch.device | None) -> Placement:
    """Meet the other ranks, if there are any. Each takes the card of its number on its machine."""
    placement = choose_placement(device)
    if not dist.is_available() or not dist.is_torchelastic_launched():
        return placement
    if placement.device.type == "mps":
        raise PosableError("torchrun cannot train on mps. Run posable by itself, or give --device cpu.")
    if on_cards := placement.device.type == "cuda":
        placement = choose_placement(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(placement.device)
    if not dist.is_initialized():
        store, rank, size = next(dist.rendezvous("env://", timeout=_PATIENCE))
        backend, store = (
            "cpu:gloo,cuda:nccl" if on_cards else "gloo",
            dist.PrefixStore(_attempt(store, rank, size), store),
        )
        dist.init_process_group(backend, timeout=_PATIENCE, store=store, rank=rank, world_size=size)
        atexit.register(dist.destroy_process_group)
    if not leads():
        terminal.keep_quiet()
    return placement


def _attempt(store: dist.Store, rank: int, size: int) -> str:
    """A new name that all ranks agree on. torchrun's store outlives a restart, with the dead ranks' addresses in it.

    Its count of restarts would not do, because that can differ between machines.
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


def count() -> int:
    is_joined = dist.is_available() and dist.is_initialized() and not _is_leading.get()
    return dist.get_world_size() if is_joined else 1


def index() -> int:
    return dist.get_rank() if count() > 1 else 0


def leads() -> bool:
    return index() == 0


def led(work: Callable[[], Result]) -> Result:
    """The leader does the work as if it were alone, while the others wait. All get its result, or its refusal."""
    if count() == 1:
        return work()
    outcome: list[Any] = [None]
    if leads():
        before = _is_leading.set(True)
        try:
            outcome[0] = work()
        except PosableError as error:
            outcome[0] = error
        finally:
            _is_leading.reset(before)
    with _in_touch():
        dist.broadcast_object_list(outcome, device=torch.device("cpu"))
    if isinstance(outcome[0], PosableError):
        raise outcome[0]
    return outcome[0]


def gathered(tensor: Tensor) -> list[Tensor]:
    """Every rank's tensor, in the order of the ranks."""
    if count() == 1:
        return [tensor]
    everyones = [torch.empty_like(tensor, memory_format=torch.contiguous_format) for _ in range(count())]
    with _in_touch():
        dist.all_gather(everyones, tensor.contiguous())
    return everyones


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the ranks, in one exchange."""
    if count() == 1 or not tensors:
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / count()
    with _in_touch():
        dist.all_reduce(flat)
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:  # gloo has no class of its own for a lost peer
        cause = str(error).partition("\n")[0]
        raise PosableError(f"Rank {index()} lost touch with the others ({cause})\nThe same command resumes.") from error
