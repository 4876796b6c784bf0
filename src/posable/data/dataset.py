"""Training pictures, decoded once and kept on disk, so that memory does not grow with their number."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.data.proportions import Size
from posable.data.sources import Source
from posable.data.survey import Framing, Skipped, read_fitted, survey

CACHE_LIMIT = 16 * 2**30  # holds 70,000 pictures of 256 px


class Dataset:
    """Gives random access to a source's usable pictures at one size, through a cache in a temporary file.

    The cache takes at most `CACHE_LIMIT` bytes, and at most a quarter of the free disk, which is divided among the
    run's `processes`. Pictures that do not fit in it are decoded each time that they are loaded.
    """

    def __init__(
        self,
        source: Source,
        size: Size,
        framing: Framing,
        cache_folder: Path,
        on_file: Callable[[], None] = lambda: None,
        processes: int = 1,
    ) -> None:
        self.source = source
        self.size = size
        self.framing = framing
        self._picture_bytes = 3 * size[0] * size[1]
        room = shutil.disk_usage(cache_folder).free // 4 // processes
        self._capacity = min(CACHE_LIMIT, room) // self._picture_bytes
        self._cached = 0
        # It has no name, so it goes away however the process ends.
        self._cache = tempfile.TemporaryFile(dir=cache_folder, buffering=0)  # noqa: SIM115 (see close)
        self.survey = survey(source, size, framing, self._keep, on_file)

    def __len__(self) -> int:
        return len(self.survey.usable)

    def load(self, indices: Sequence[int]) -> np.ndarray:
        """Return the pictures at these indices as uint8 [N, height, width, 3]."""
        pictures = np.empty((len(indices), *self.size[::-1], 3), np.uint8)
        uncached = [self.survey.usable[index] for index in indices if index >= self._cached]
        decoded = iter(list(read_fitted(self.source, uncached, self.size, self.framing)))
        for picture, index in zip(pictures, indices, strict=True):
            if index < self._cached:
                self._cache.seek(index * self._picture_bytes)
                self._cache.readinto(picture.data)
            elif isinstance(outcome := next(decoded), Skipped):
                raise PosableError(f"A picture changed during training. {outcome.reason}\nRestore it, then resume.")
            else:
                picture[:] = np.asarray(outcome.image)
        return pictures

    def close(self) -> None:
        self._cache.close()

    def _keep(self, picture: Image.Image) -> None:
        if self._cached < self._capacity:
            try:
                is_kept = self._cache.write(picture.tobytes()) == self._picture_bytes
            except OSError:  # something else has filled the disk
                is_kept = False
            if is_kept:
                self._cached += 1
            else:
                self._capacity = 0
