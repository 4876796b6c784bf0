"""Slow measurements of a generator, kept as safetensors files in the user's cache folder."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs
import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.files import replacing
from posable.core.generator import Generator
from posable.core.identity import identity_of


def cache_path(generator: Generator, name: str, version: int) -> Path:
    """Return the file for one measurement of this generator, under POSABLE_CACHE or else the user's cache folder."""
    chosen = os.environ.get("POSABLE_CACHE")
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("posable", appauthor=False)
    identity = identity_of(generator)
    return folder / f"{name}-v{version}-{identity.picture[:24]}-{identity.seeds[:24]}.safetensors"


def read_cached(path: Path) -> dict[str, Tensor]:
    """Return the file's tensors, or none if it is missing or damaged."""
    try:
        return safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError):
        return {}


def write_cached(path: Path, tensors: dict[str, Tensor]) -> None:
    """Store tensors. If the folder is full or read-only, the next process merely measures again."""
    with suppress(PosableError), replacing(path) as file:
        file.write(safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))
