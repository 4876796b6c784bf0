"""Naming and measuring the files that the editor writes for its user."""

import re
from contextlib import suppress
from pathlib import Path

from posable.core.errors import PosableError

_NOT_IN_NAMES = re.compile(r'[\\/:*?"<>|\x00-\x1f\ud800-\udfff]')  # on one system or another
_MAX_NAME_BYTES = 255


def safe_name(name: str) -> str:
    """Turn one part of a name from the page into a file's name that cannot lead out of its folder.

    A name that is too long for a file system loses its beginning, so that it keeps its suffix.
    """
    name = _NOT_IN_NAMES.sub("_", name).encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    if not name.strip(". "):
        raise PosableError(f"A file cannot be called {name!r}.")
    return name


def folder_size(folder: Path) -> int:
    """Return the bytes that a folder takes on disk, while another thread or process may be writing in it."""
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total
