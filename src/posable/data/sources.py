"""The files in a folder or a zip that might be pictures."""

import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from posable.core.errors import PosableError
from posable.core.files import CHECK_SHEET_NAME, RUN_SETTINGS_NAME

_SYSTEM_NAMES = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r", CHECK_SHEET_NAME}
_SIDECAR_SUFFIXES = {".aae", ".csv", ".db", ".ini", ".json", ".md", ".thm", ".txt", ".xml", ".xmp", ".yaml", ".yml"}
_ZIP_UTF8_FLAG, _ZIP_PASSWORD_FLAG, _ZIP_MADE_ON_UNIX = 0x800, 0x1, 3


class Source(ABC):
    """Files in the order of their `names`, which are relative and use forward slashes."""

    path: Path
    names: list[str]

    @abstractmethod
    def open(self, index: int) -> IO[bytes]: ...

    @abstractmethod
    def close(self) -> None: ...


def open_source(data: str | os.PathLike[str]) -> Source:
    path = Path(data).expanduser()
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
    """Indices in order of name, without what systems and tools leave beside pictures, such as a run's sample sheet."""
    runs = {PurePosixPath(name).parent for name in names if name.rpartition("/")[2] == RUN_SETTINGS_NAME}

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
