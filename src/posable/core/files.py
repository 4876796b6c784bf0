"""Writes that leave either the old file or the whole new one, and the names in a run folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from posable.core.errors import PosableError

MODEL_NAME = "model.safetensors"
RUN_SETTINGS_NAME = "posable-run.json"
CHECK_SHEET_NAME = "posable-check.png"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise PosableError(f"Cannot write {path}: {error.strerror}. Any earlier version is unchanged.") from error
