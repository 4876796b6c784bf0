"""Naming, measuring and deleting the files that the editor writes for its user."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import filelock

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
    """Return the bytes in a folder's files, while another thread or process may be writing in it."""
    total = 0
    for file in filter(Path.is_file, folder.rglob("*")):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def require_room(folder: Path, size: int, name: str) -> None:
    """Refuse to copy `size` bytes, which the user knows as `name`, to a disk that they would fill."""
    if size > (free := shutil.disk_usage(folder).free):
        raise PosableError(
            f"There is no room for {name}: it takes {size / 1e6:,.0f} MB, and the editor's disk has "
            f"{free / 1e6:,.0f} MB free. Free some space, and try again."
        )


def delete_locked_folder(lock: filelock.BaseFileLock, label: Path) -> None:
    """Delete the folder of a lock that the caller holds, and release the lock.

    Windows cannot delete an open file, so the lock's own goes after its release. `label` is the file that says what
    the folder is. It outlasts the rest, so that a folder that could not be deleted keeps its name.
    """
    lock_file = Path(lock.lock_file)
    try:
        try:
            for entry in sorted(lock_file.parent.iterdir(), key=lambda each: each == label):
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                elif entry != lock_file:
                    entry.unlink()
        finally:
            lock.release()
        shutil.rmtree(lock_file.parent)
    except OSError as error:
        raise PosableError(
            f"Not all of it could be deleted: {error.strerror}. Close any program that uses it, and try again."
        ) from error
