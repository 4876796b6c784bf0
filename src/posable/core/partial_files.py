"""The temporary files of atomic writes. A writer locks its own, so that those of killed writers can be cleared."""

import os
import re
import secrets
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"\..+\.[0-9a-f]{16}\.partial", re.DOTALL)
_GRACE_SECONDS = 60  # where a lock cannot tell: before a writer has taken it, and on Windows
_NAMES_PER_WRITE = 100  # that are listed on average, so that filling a large folder stays quick

_writes_until_listing: dict[Path, int] = {}


def partial_path(path: Path) -> Path:
    """Return a new name beside a file's, cut short so that it is legal wherever that one is."""
    return path.with_name(f".{path.name[:48]}.{secrets.token_hex(8)}.partial")


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Try to lock a file until the block or the process ends, and yield whether that worked.

    Windows takes no lock, as it could not rename the file meanwhile. It refuses to delete an open file anyway.
    """
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    with path.open("r+b") as file:
        is_locked = False
        with suppress(OSError):  # another has the lock, or the disk has none
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        yield is_locked


def clear_abandoned(folder: Path) -> None:
    """Delete the partial files in a folder whose writers are gone. A large folder is not listed at every call."""
    if (remaining := _writes_until_listing.pop(folder, 0)) == 0:
        with suppress(OSError):
            names = os.listdir(folder)  # noqa: PTH208 (paths take ten times as long)
            remaining = 1 + len(names) // _NAMES_PER_WRITE
            for name in filter(_NAME.fullmatch, names):
                with suppress(OSError):
                    _delete_if_abandoned(folder / name)
    if remaining > 1:
        _writes_until_listing[folder] = remaining - 1


def _delete_if_abandoned(partial: Path) -> None:
    status = partial.lstat()
    is_old = time.time() - status.st_mtime > _GRACE_SECONDS
    if stat.S_ISREG(status.st_mode) and (is_old or status.st_size):
        with locked(partial) as is_free:
            if is_free or (is_old and sys.platform == "win32"):
                partial.unlink()
