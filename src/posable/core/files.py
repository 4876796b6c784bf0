"""Writes that leave either the old file or the whole new one, digests, and the names in a run folder."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from posable.core.errors import PosableError

MODEL_NAME = "model.safetensors"
RUN_SETTINGS_NAME = "posable-run.json"
CHECK_SHEET_NAME = "posable-check.png"

_FULL = (errno.ENOSPC, errno.EDQUOT)


def digest_of(path: Path) -> str:
    """The SHA-256 of a file; empty for what cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def appending(path: Path) -> Iterator[BinaryIO]:
    """For logs, whose readers put up with a last record that was cut short."""
    with _explained(path), path.open("ab") as file:
        yield file


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        way_out = "\nFree some space, and run the same command again." if error.errno in _FULL else ""
        raise PosableError(
            f"Cannot write {path}: {error.strerror}. What was saved before is unchanged.{way_out}"
        ) from error
