"""The folder that a batch writes to: each photo's output, and which files there may be replaced."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO

from posable.core.errors import PosableError
from posable.core.files import digest_of
from posable.core.outputs import check_output, is_output, write_output
from posable.data.sources import Source
from posable.edit.export import PICTURES

_Identity = tuple[int, int] | Path


class BatchFolder:
    """Holds the results of one edit, whose digest is `edit`, on the photos of `source`.

    Each output is marked in the ledger with its folder, its photo and its edit. So a later batch can tell outputs from
    photos, this photo's result from that of another of its name, and finished work from outdated.
    """

    def __init__(self, path: Path, source: Source, edit: str, *, overwrite: bool) -> None:
        self._path = path
        self._source = source
        self._edit = edit
        self._overwrite = overwrite
        self._real_path = _real(path)
        self._root = _real(source.path)
        self._identity = _identity(path)
        if os.path.isfile(path):  # noqa: PTH113 (it does not raise for a name that is too long)
            raise PosableError(f"{path} is a file. Give a folder for the edited photos.")
        if self._identity == _identity(source.path):
            raise PosableError(f"{path} holds the photos themselves, which are never replaced. Give another folder.")
        # By identity, since links and a disk that ignores case give a file other names.
        self._originals = {_identity(self._file_of(name)) for name in source.names} - {None}
        self._written: set[_Identity | None] = set()

    def holds(self, name: str) -> bool:
        """Return whether a file of the source lies in this folder, which is then a subfolder of the source."""
        subfolders = PurePosixPath(name).parents[:-1]
        return self._identity is not None and any(_identity(self._root / each) == self._identity for each in subfolders)

    def is_earlier_output(self, name: str) -> bool:
        """Return whether a batch wrote a file of the source, into a folder that is only a part of the source."""
        file = _real(self._file_of(name).parent) / PurePosixPath(name).name
        folders = [folder for folder in file.parents if not self._root.is_relative_to(folder)]
        if not (folders and self._root.is_dir()):
            return False
        digest = digest_of(file)
        return any(is_output(file, digest, f"into {folder}") for folder in folders)

    def targets(self, names: Iterable[str]) -> dict[str, Path]:
        """Return the output of each photo. One that becomes a PNG keeps its suffix too, if it has a namesake."""
        paths = {name: PurePosixPath(name) for name in names}
        stems = {name: str(path.parent / path.stem) for name, path in paths.items()}
        counts = Counter(stem.casefold() for stem in stems.values())

        def renamed(name: str) -> str:
            return f"{stems[name] if counts[stems[name].casefold()] == 1 else name}.png"

        return {
            name: self._path / (name if path.suffix.lower() in PICTURES else renamed(name))
            for name, path in paths.items()
        }

    def claim(self, name: str, target: Path, photo_digest: str) -> bool:
        """Return whether a photo's output is finished already. Raise PosableError if it may not be written."""
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise PosableError("Its name in the archive leads out of the folder. Unpack the archive first.")
        identity = _identity(target)
        if identity and identity in self._written:
            raise PosableError("Another photo has the same name. Rename one of them.")
        digest = digest_of(target)
        is_own = is_output(target, digest, f"of {photo_digest}")
        is_inside = (_real(target.parent) / target.name).is_relative_to(self._root)
        may_be_inside = identity is None and self._real_path.is_relative_to(self._root)
        if not is_own and (identity in self._originals or (is_inside and not may_be_inside)):
            raise PosableError(
                f"{target} lies among the photos, where files that posable did not write for this photo are never "
                "replaced. Give another folder."
            )
        check_output(target, overwrite=self._overwrite)
        if identity and not (is_own or self._overwrite):
            raise PosableError(
                f"{target} was not made from this photo. "
                "Give another folder, or add --overwrite (in Python, overwrite=True)."
            )
        if is_finished := is_output(target, digest, f"of {photo_digest} with {self._edit}"):
            self._written.add(identity)
        return is_finished

    def write(
        self, name: str, target: Path, photo_digest: str, content: bytes | BinaryIO, inputs: Iterable[str]
    ) -> None:
        """Write a claimed output, which nobody may read who could not read the photo."""
        marks = f"into {self._real_path}", f"of {photo_digest}", f"of {photo_digest} with {self._edit}"
        allowed = self._file_of(name).stat().st_mode | 0o600
        write_output(target, content, overwrite=self._overwrite, inputs={*inputs}, marks=marks, allowed=allowed)
        self._written.add(_identity(target))

    def _file_of(self, name: str) -> Path:
        """Return the file that holds a photo: its own, or the archive."""
        return self._root / name if self._root.is_dir() else self._root


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises an error for links that loop


def _identity(path: Path) -> _Identity | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else _real(path)  # some network disks number no files
