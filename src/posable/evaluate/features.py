"""Features of many pictures, kept in a file so that memory does not grow with their number."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError

_CHUNK_ROWS = 1024
_HEADER_BYTES = 8  # the width; then come the rows, in float32


class Network(Protocol):
    """A feature extractor, which maps N images to [N, width]."""

    name: str  # stands for its weights and its resizing, in the cache

    def __call__(self, images: Sequence[Image.Image]) -> Tensor: ...


class Features:
    """A growing matrix of features in a file. By default the file is anonymous, so it never outlives the process."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file = file or tempfile.TemporaryFile()  # noqa: SIM115 (see __del__)
        self._file.seek(0)
        self._width = int.from_bytes(self._file.read(_HEADER_BYTES), "little")

    def __len__(self) -> int:
        return self._width and (self._file.seek(0, os.SEEK_END) - _HEADER_BYTES) // (4 * self._width)

    def __del__(self) -> None:
        self._file.close()

    def append(self, rows: Tensor) -> None:
        try:
            if not self._file.seek(0, os.SEEK_END):
                self._width = rows.shape[1]
                self._file.write(self._width.to_bytes(_HEADER_BYTES, "little"))
            self._file.write(rows.float().cpu().numpy().tobytes())
            self._file.flush()
        except OSError as error:
            raise PosableError(f"Cannot keep features in {tempfile.gettempdir()}: {error.strerror}.") from error

    def chunks(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the rows in chunks, each with its indices. Several iterations may be under way at once."""
        count = len(self)
        for start in range(0, count, _CHUNK_ROWS):
            rows = np.empty((min(_CHUNK_ROWS, count - start), self._width), np.float32)
            self._file.seek(_HEADER_BYTES + 4 * self._width * start)
            self._file.readinto(rows.data)  # type: ignore[attr-defined]
            yield torch.arange(start, start + len(rows)), torch.from_numpy(rows)

    def write_to(self, file: IO[bytes]) -> None:
        self._file.seek(0)
        shutil.copyfileobj(self._file, file)
