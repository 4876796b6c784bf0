"""Lists the files of a folder, a zip or a tar. No member is ever written to disk under its own name."""

import io
import os
import posixpath
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Self

from posable.data.entries import Entry, is_system_name, refused
from posable.data.reading import explaining_damage
from posable.data.spool import Span, Spool, open_span

_ZIP_UTF8_FLAG = 0x800
_ZIP_PASSWORD_FLAG = 0x1
_ZIP_MADE_ON_UNIX = 3
_COMPRESSED_STARTS = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0")
_LARGEST_TAR_HEADER = 2**24
_TAR_HEADER_TYPES = (b"L", b"K", b"x", b"X", b"g")  # long names and pax records, which tarfile reads whole


def open_file(path: Path) -> IO[bytes]:
    if path.is_fifo() or path.is_char_device():
        raise OSError(0, "not a regular file")
    return path.open("rb")


def folder_entries(root: Path) -> Iterator[Entry]:
    """Yield the files below a folder, following each link once."""

    def open_named(name: str) -> IO[bytes]:
        return open_file(root / name)

    def entry(path: Path) -> Entry:
        name = path.relative_to(root).as_posix()
        return Entry(name, open_named, name)

    visited: set[str] = set()
    unlisted: list[OSError] = []
    for folder, children, files in os.walk(root, onerror=unlisted.append, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited:  # links can loop
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(child for child in children if not is_system_name(child))
        yield from (entry(Path(folder, file)) for file in files)
    # Opening these fails too, which reports them with the other skipped files.
    yield from (entry(Path(error.filename)) for error in unlisted)


def zip_entries(archive: zipfile.ZipFile) -> Iterator[Entry]:
    """Yield the members of a zip, also those that share a name."""

    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        if member.flag_bits & _ZIP_PASSWORD_FLAG:
            raise OSError(0, "it needs a password; unpack the zip first")
        try:
            return archive.open(member)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise OSError(0, f"{error}; unpack the zip first") from error

    return (Entry(_zip_name(member), open_member, member) for member in archive.infolist())


def _zip_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    # macOS and Linux write UTF-8 names without setting the flag for it.
    if member.create_system == _ZIP_MADE_ON_UNIX and not member.flag_bits & _ZIP_UTF8_FLAG:
        name = name.encode("cp437", "replace").decode("utf-8", "surrogateescape")
    return name.replace("\\", "/")


def is_tar(name: str, start: bytes) -> bool:
    """Return whether a file is a tar, by its first 512 bytes and, if it is compressed, by its name."""
    if start.startswith(_COMPRESSED_STARTS):
        return ".tar" in name.lower() or name.lower().endswith((".tgz", ".tbz", ".tbz2", ".txz"))
    return start[257:262] == b"ustar" or name.lower().endswith(".tar")


def tar_entries(tar: Entry, prefix: str, spool: Spool, on_progress: Callable[[], None], file: IO[bytes]) -> list[Entry]:
    """List the members of a tar, which is open as `file`, in one pass. `prefix` goes before each name.

    A plain tar is later read in place. A compressed one cannot seek, so its members are copied to the spool.
    """

    def open_in_place(span: Span) -> IO[bytes]:
        return open_span(tar.open(), span)

    entries: list[Entry] = []
    links: list[tuple[str, str]] = []
    with explaining_damage(tar.name), _open_tar(file) as archive:
        is_in_place = archive.fileobj is file and isinstance(file, io.BufferedReader)
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header
            on_progress()
            name = posixpath.normpath(member.name.replace("\\", "/"))
            if member.isdir():
                continue
            if name.startswith(("/", "../")) or name == "..":
                entries.append(refused(prefix + name, "its name leads out of the tar; pack it with a relative name"))
            elif member.islnk() or member.issym():
                folder = posixpath.dirname(name) if member.issym() else ""
                links.append((prefix + name, prefix + posixpath.normpath(posixpath.join(folder, member.linkname))))
            elif not member.isreg() or member.issparse():
                entries.append(refused(prefix + name, "it is not a regular file"))
            elif is_in_place:
                entries.append(Entry(prefix + name, open_in_place, Span(member.offset_data, member.size)))
            else:
                entries.append(Entry(prefix + name, spool.open, spool.copy(archive.extractfile(member))))  # type: ignore[arg-type]
        _check_end(archive)
    targets = {entry.name: entry for entry in entries} if links else {}
    for name, target in links:
        is_known = target in targets
        entries.append(
            targets[target]._replace(name=name) if is_known else refused(name, "it links to no file in the tar")
        )
    return entries


def _open_tar(file: IO[bytes]) -> tarfile.TarFile:
    try:
        return tarfile.open(fileobj=file, tarinfo=_BoundedTarInfo, encoding="utf-8")
    except tarfile.ReadError as error:  # its message has a line for each compression that it tried
        raise ValueError("it does not begin as a tar does") from error


def _check_end(archive: tarfile.TarFile) -> None:
    """Raise ValueError unless only zeros follow the last member. tarfile takes a broken header for the end."""
    stream: Any = archive.fileobj
    is_marked = stream.tell() == archive.offset + tarfile.BLOCKSIZE
    if not is_marked or any(chunk.strip(b"\0") for chunk in iter(lambda: stream.read(2**16), b"")):
        raise ValueError("a member's header is missing or broken")


class _BoundedTarInfo(tarfile.TarInfo):
    """A tar header that refuses extensions so large that they would fill the memory."""

    @classmethod
    def frombuf(cls, *arguments: Any, **keywords: Any) -> Self:
        header = super().frombuf(*arguments, **keywords)
        if header.size < 0 or (header.type in _TAR_HEADER_TYPES and header.size > _LARGEST_TAR_HEADER):
            raise ValueError("a member's header has an impossible size")
        return header
