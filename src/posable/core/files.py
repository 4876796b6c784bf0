"""Atomic writes, file digests, and the names of the files and folders that several parts of posable share."""

import errno
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from posable.core.errors import FileInUseError, PosableError
from posable.core.partial_files import clear_abandoned, locked, partial_path

MODEL_NAME = "model.safetensors"
RUN_SETTINGS_NAME = "posable-run.json"
MANIFEST_NAME = "pictures.jsonl"
FINISHED_FOLDER_NAME = "finished"
CHECK_SHEET_NAME = "posable-check.png"

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_IN_USE = (5, 32)  # Windows' ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION
_RETRY_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


def work_folder() -> Path:
    """Return the folder for the user's kept work and models: POSABLE_WORK, or else their state folder."""
    chosen = os.environ.get("POSABLE_WORK")
    return Path(chosen).expanduser() if chosen else platformdirs.user_state_path("posable", appauthor=False)


def cache_folder() -> Path:
    """Return the folder for what can be downloaded or measured again: POSABLE_CACHE, or else the user's own."""
    chosen = os.environ.get("POSABLE_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("posable", appauthor=False)


def make_private_folder(folder: Path) -> None:
    """Create a folder that only the user can enter, unless it exists already."""
    folder.mkdir(0o700, parents=True, exist_ok=True)


def digest_of(path: Path) -> str:
    """Return the SHA-256 of a file, or an empty string if it cannot be read."""
    try:
        if not path.is_file():  # reading a pipe would never end
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@contextmanager
def replacing(path: Path, *, private: bool = False, allowed: int = 0o777) -> Iterator[BinaryIO]:
    """Yield a file to write, which replaces `path` atomically once it is whole and on disk.

    The new file keeps those permissions of the old one that are `allowed`. With `private`, only the user can read it.
    """
    partial = partial_path(path)
    with explaining_failure(path), ExitStack() as until_renamed:
        path.parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(path.parent)
        mode = 0o600 if private or path.exists() else 0o666 & allowed
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            until_renamed.callback(partial.unlink, missing_ok=True)
            until_renamed.enter_context(locked(partial))
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not private:
            with suppress(FileNotFoundError, PermissionError):  # a new file, or a disk that has no modes
                partial.chmod(path.stat().st_mode & allowed & 0o777)
        _replace_patiently(partial, path)


def _replace_patiently(partial: Path, path: Path) -> None:
    """Rename a file over another. Windows refuses while either is open, as in a viewer or a virus scanner."""
    for pause in (0, *_RETRY_SECONDS):
        time.sleep(pause)
        try:
            partial.replace(path)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
    raise FileInUseError(f"Cannot replace {path}: another program has it open, or it is read-only. Close it there.")


@contextmanager
def appending(path: Path) -> Iterator[BinaryIO]:
    """Open a log to add to it. Its readers must tolerate a last record that was cut short."""
    with explaining_failure(path), path.open("ab") as file:
        yield file


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write a file into a PosableError."""
    try:
        yield
    except OSError as error:
        way_out = "\nFree some space, and try again." if error.errno in _DISK_FULL else ""
        raise PosableError(
            f"Cannot write {path}: {error.strerror}. What was saved before is unchanged.{way_out}"
        ) from error
