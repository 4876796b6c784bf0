"""The files of a folder or an archive that might be training pictures, and the rules for passing over the rest."""

import hashlib
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

from posable.core.files import FINISHED_FOLDER_NAME, RUN_SETTINGS_NAME
from posable.data.reading import UnreadablePictureError

DIGEST_BYTES = 8  # of each file's SHA-256 that a run's manifest stores
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
READ_ERRORS = (OSError, *ZIP_ERRORS, UnreadablePictureError)

_SYSTEM_NAMES = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r"}
_SIDECAR_SUFFIXES = {
    *(".aae", ".cls", ".csv", ".db", ".ini", ".json", ".md", ".srt"),
    *(".thm", ".txt", ".vtt", ".xml", ".xmp", ".yaml", ".yml"),
}


class Entry(NamedTuple):
    """One file, archive member or video frame. Its name is relative and uses forward slashes."""

    name: str
    opener: Callable[[Any], IO[bytes]]  # shared by the entries of one container
    key: Any  # by which the opener knows this one
    known_digest: bytes | None = None  # a frame's, which does not depend on how it is encoded

    def open(self) -> IO[bytes]:
        return self.opener(self.key)

    def digest(self) -> bytes:
        """Return the file's SHA-256, or zeros if it cannot be read."""
        try:
            with self.open() as file:
                return self.digest_from(file)
        except READ_ERRORS:
            return bytes(32)

    def digest_from(self, file: IO[bytes]) -> bytes:
        """Return what `digest` does, given the file when it is open already."""
        file.seek(0)
        return self.known_digest or hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]


def refused(name: str, cause: str) -> Entry:
    """Return an entry that cannot be opened, so that it is reported with the other skipped files."""
    return Entry(name, _refuse, (name, cause))


def _refuse(reason: tuple[str, str]) -> IO[bytes]:
    raise UnreadablePictureError(*reason)


def is_system_name(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name.lower() in _SYSTEM_NAMES


def has_classes(entry: Entry) -> bool:
    """Return whether a file is NVIDIA's dataset.json and has labels, where a set without classes has null."""
    if entry.name.rpartition("/")[2] != "dataset.json":
        return False
    try:
        with entry.open() as file:
            return re.search(rb'"labels"\s*:\s*\[\s*\[', file.read(2**16)) is not None
    except READ_ERRORS:
        return False


def without_clutter(entries: Iterable[Entry]) -> list[Entry]:
    """Sort entries by name, and leave out system files, sidecar files and the files of runs."""
    ordered = sorted(entries, key=lambda entry: entry.name)
    runs = {PurePosixPath(name).parent for name, *_ in ordered if name.rpartition("/")[2] == RUN_SETTINGS_NAME}
    runs |= {run / FINISHED_FOLDER_NAME for run in runs}

    def is_clutter(path: PurePosixPath) -> bool:
        return path.parent in runs or path.suffix.lower() in _SIDECAR_SUFFIXES or any(map(is_system_name, path.parts))

    return [entry for entry in ordered if not (entry.name.endswith("/") or is_clutter(PurePosixPath(entry.name)))]
