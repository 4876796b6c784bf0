"""Slow measurements of a generator, kept as safetensors files in the user's cache folder."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.files import cache_folder, replacing
from posable.core.generator import Generator
from posable.core.identity import identity_of

_CHECKSUM = "sha256"


def cache_path(generator: Generator, name: str, version: int) -> Path:
    """Return the file for one measurement of this generator, under POSABLE_CACHE or else the user's cache folder."""
    identity = identity_of(generator)
    return cache_folder() / f"{name}-v{version}-{identity.picture[:24]}-{identity.seeds[:24]}.safetensors"


def cached_on_disk(
    generator: Generator, name: str, version: int, measure: Callable[[], tuple[Tensor, ...]]
) -> tuple[Tensor, ...]:
    """Return the tensors that `measure` gave for this generator and precision in an earlier process, or call it now.

    Raise `version` whenever the measurement changes.
    """
    if generator.runs_users_code:
        return measure()
    path = cache_path(generator, f"{name}-{str(generator.compute_dtype).removeprefix('torch.')}", version)
    if not (stored := read_cached(path)):
        stored = {f"{index:02d}": tensor.contiguous() for index, tensor in enumerate(measure())}
        write_cached(path, stored)
    return tuple(stored[key].to(generator.device) for key in sorted(stored))


def read_cached(path: Path) -> dict[str, Tensor]:
    """Return the file's tensors, or none if it is missing or damaged."""
    try:
        content = path.read_bytes()
        tensors = safetensors.torch.load(content)
        del tensors[_CHECKSUM]
    except (OSError, SafetensorError, KeyError):
        return {}
    return tensors if content == _with_checksum(tensors) else {}


def write_cached(path: Path, tensors: dict[str, Tensor]) -> None:
    """Store tensors. If the folder is full or read-only, the next process merely measures again."""
    with suppress(PosableError), replacing(path) as file:
        file.write(_with_checksum({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))


def _with_checksum(tensors: dict[str, Tensor]) -> bytes:
    """Return a file of these tensors and their SHA-256. The format has no checksum of its own."""
    digest = hashlib.sha256(safetensors.torch.save(tensors)).digest()
    return safetensors.torch.save(tensors | {_CHECKSUM: torch.tensor([*digest], dtype=torch.uint8)})
