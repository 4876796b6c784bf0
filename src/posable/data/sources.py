"""Lists and opens the files of a folder or a zip that might be training pictures."""

import hashlib
import os
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from posable.core.errors import PosableError
from posable.core.files import FINISHED_FOLDER_NAME, RUN_SETTINGS_NAME, work_folder
from posable.data.own_pictures import has_default_name

DIGEST_BYTES = 8  # of each file's SHA-256 that a run's manifest stores
READ_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, EOFError)

_SYSTEM_NAMES = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r"}
_SIDECAR_SUFFIXES = {".aae", ".csv", ".db", ".ini", ".json", ".md", ".thm", ".txt", ".xml", ".xmp", ".yaml", ".yml"}
_ZIP_UTF8_FLAG = 0x800
_ZIP_PASSWORD_FLAG = 0x1
_ZIP_MADE_ON_UNIX = 3


class Source(ABC):
    """A collection of files, opened by their index in `names`. Names are sorted, relative and use forward slashes."""

    path: Path
    names: list[str]

    @abstractmethod
    def open(self, index: int) -> IO[bytes]: ...

    @abstractmethod
    def close(self) -> None: ...

    def retain(self, indices: Sequence[int]) -> None:
        """Drop every file but these."""
        self.names = [self.names[index] for index in indices]

    def digest(self, index: int) -> bytes:
        """Return a file's SHA-256, or zeros if it cannot be read."""
        try:
            with self.open(index) as file:
                return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        except READ_ERRORS:
            return bytes(32)


def open_source(data: str | os.PathLike[str], used_digests: Collection[str] = ()) -> Source:
    """Open a folder or a zip of pictures, leaving out system files and the pictures that posable wrote for itself.

    `used_digests` are those in the manifest of a run that is resuming. A picture of posable's that is among them stays,
    because that run began with it.
    """
    source = _open_container(Path(data).expanduser())
    work_prefix = _work_folder_prefix(source.path)

    def is_data(index: int, name: str) -> bool:
        if has_default_name(name) or (work_prefix and name.startswith(work_prefix)):
            return bool(used_digests) and source.digest(index)[:DIGEST_BYTES].hex() in used_digests
        return True

    source.retain([index for index, name in enumerate(source.names) if is_data(index, name)])
    return source


def _work_folder_prefix(data: Path) -> str | None:
    """Return how the names of the editor's kept pictures begin, if its work folder lies inside the data."""
    work = work_folder().resolve()
    root = data.resolve()
    return f"{work.relative_to(root).as_posix()}/" if root in work.parents else None


def _open_container(path: Path) -> Source:
    if path.is_dir():
        return _Folder(path)
    if not path.is_file():
        raise PosableError(f"There is nothing at {path}. Give a folder or a zip of pictures.")
    try:
        return _Zip(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise PosableError(
            f"{path} is neither a folder nor a whole zip. Give a folder or a zip of pictures."
        ) from error
    except OSError as error:
        raise PosableError(f"Cannot read {path}: {error.strerror}.") from error


def _is_system_name(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name.lower() in _SYSTEM_NAMES


def _candidates(names: Sequence[str]) -> list[int]:
    """Return the indices of the names in sorted order, without system files, sidecar files and the files of runs."""
    runs = {PurePosixPath(name).parent for name in names if name.rpartition("/")[2] == RUN_SETTINGS_NAME}
    runs |= {run / FINISHED_FOLDER_NAME for run in runs}

    def is_clutter(path: PurePosixPath) -> bool:
        return path.parent in runs or path.suffix.lower() in _SIDECAR_SUFFIXES or any(map(_is_system_name, path.parts))

    kept = (index for index, name in enumerate(names) if not (name.endswith("/") or is_clutter(PurePosixPath(name))))
    return sorted(kept, key=names.__getitem__)


class _Folder(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        names = list(self._walk())
        self.names = [names[index] for index in _candidates(names)]

    def _walk(self) -> Iterator[str]:
        visited: set[str] = set()
        unlisted: list[OSError] = []
        for folder, children, files in os.walk(self.path, onerror=unlisted.append, followlinks=True):
            real = os.path.realpath(folder)
            if real in visited:  # links can loop
                children.clear()
                continue
            visited.add(real)
            children[:] = sorted(child for child in children if not _is_system_name(child))
            inside = Path(folder).relative_to(self.path)
            yield from ((inside / file).as_posix() for file in files)
        # Opening these fails too, which reports them with the other skipped files.
        yield from (Path(error.filename).relative_to(self.path).as_posix() for error in unlisted)

    def open(self, index: int) -> IO[bytes]:
        path = self.path / self.names[index]
        if path.is_fifo() or path.is_char_device():
            raise OSError(0, "not a regular file")
        return path.open("rb")

    def close(self) -> None:
        pass


class _Zip(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._archive = zipfile.ZipFile(path)
        # By position, because two members of a zip can share a name.
        members = self._archive.infolist()
        self._members = [members[index] for index in _candidates([*map(_member_name, members)])]
        self.names = [*map(_member_name, self._members)]

    def retain(self, indices: Sequence[int]) -> None:
        super().retain(indices)
        self._members = [self._members[index] for index in indices]

    def open(self, index: int) -> IO[bytes]:
        member = self._members[index]
        if member.flag_bits & _ZIP_PASSWORD_FLAG:
            raise OSError(0, "it needs a password; unpack the zip first")
        try:
            return self._archive.open(member)
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise OSError(0, f"{error}; unpack the zip first") from error

    def close(self) -> None:
        self._archive.close()


def _member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    # macOS and Linux write UTF-8 names without setting the flag for it.
    if member.create_system == _ZIP_MADE_ON_UNIX and not member.flag_bits & _ZIP_UTF8_FLAG:
        name = name.encode("cp437", "replace").decode("utf-8", "surrogateescape")
    return name.replace("\\", "/")
