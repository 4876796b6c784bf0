"""Records which files in a run folder training wrote, so that it never replaces or deletes one of the user's."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from posable.core.errors import FileInUseError
from posable.core.files import appending, digest_of, replacing
from posable.training.callbacks.dispatch import emit
from posable.training.callbacks.events import Notice

LEDGER_NAME = ".written"


class Ledger:
    """A file with the digest and name of each sheet, report and model copy. It moves with the run folder."""

    def __init__(self, folder: Path, written_before: Callable[[], Iterable[Path]]) -> None:
        """`written_before` lists what training wrote in a folder that has no ledger yet."""
        self._path = folder / LEDGER_NAME
        self._written_before = written_before
        self._spared: set[Path] = set()

    def write(self, path: Path, content: bytes) -> bool:
        """Write a file and return True, unless the user has put a file of their own there or holds it open."""
        if (path.exists() or path.is_symlink()) and not self.is_ours(path):
            self._spare(path, f"{path} is not as training wrote it, so it is left alone. Move it to have it updated.")
            return False
        self._create()
        with appending(self._path) as ledger:  # first, so that a kill cannot leave a file that is not listed
            ledger.write(_entry(path, hashlib.sha256(content).hexdigest()))
        try:
            with replacing(path) as file:
                file.write(content)
        except FileInUseError:
            self._spare(path, f"{path} is open in another program, so it is not updated. Training goes on.")
            return False
        return True

    def is_ours(self, path: Path) -> bool:
        """Return whether training wrote this file as it is now."""
        self._create()
        return path.is_file() and _entry(path, digest_of(path)) in self._path.read_bytes()

    def _spare(self, path: Path, warning: str) -> None:
        if path not in self._spared:
            self._spared.add(path)
            emit(Notice(warning, is_warning=True))

    def _create(self) -> None:
        if not self._path.exists():
            with replacing(self._path) as ledger:
                ledger.writelines(_entry(path, digest_of(path)) for path in self._written_before())


def _entry(path: Path, digest: str) -> bytes:
    return f"{digest[:16]} {path.name}\n".encode()
