"""Opens the user's data, which is a folder, an archive, a video or an animation, as one list of picture files."""

import io
import os
import zipfile
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from posable.core.errors import PosableError
from posable.core.files import work_folder
from posable.data.containers import folder_entries, is_tar, open_file, tar_entries, zip_entries
from posable.data.entries import DIGEST_BYTES, READ_ERRORS, Entry, has_classes, refused, without_clutter
from posable.data.frames import Clip, frame_entries, is_animation
from posable.data.own_pictures import has_default_name
from posable.data.reading import UnreadablePictureError, explaining_damage
from posable.data.spool import Spool
from posable.data.video import video_format

# Takes a title and a total, and yields a function to call with each amount that is done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_Kind = Literal["tar", "video", "animation"]
_WAY_OUT = "Give a folder, a zip or a tar of pictures, or a video."
_TICKS = 1000  # of the progress bar for each file that is unpacked


def no_progress(title: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda amount: None)


@dataclass
class Source:
    """A collection of files and frames, opened by their index in `names`."""

    path: Path
    entries: list[Entry] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of the entries
    clips: list[Clip] = field(default_factory=list)  # the videos and animations that gave frames
    videos: list[str] = field(default_factory=list)  # the names of those that were not to be unpacked
    label_files: list[str] = field(default_factory=list)  # the names of those that give the pictures classes
    has_unpacked: bool = False  # whether any entry comes from a tar or a clip that lies inside the data
    resources: ExitStack = field(default_factory=ExitStack)

    def open(self, index: int) -> IO[bytes]:
        return self.entries[index].open()

    def digest(self, index: int) -> bytes:
        return self.entries[index].digest()

    def close(self) -> None:
        self.resources.close()


def open_source(
    data: str | os.PathLike[str],
    used_digests: Collection[str] = (),
    *,
    unpack: bool = True,
    progress: Progress = no_progress,
) -> Source:
    """Open a set of pictures, leaving out system files and the pictures that posable wrote for itself.

    `used_digests` are those in the manifest of a run that is resuming. A picture of posable's that is among them stays,
    because that run began with it. Without `unpack`, the tars and videos inside the data are skipped, and an animation
    gives its first frame.
    """
    source = Source(Path(data).expanduser())
    with ExitStack() as on_failure:
        on_failure.callback(source.close)
        source.entries = _Lister(source, used_digests, unpack, progress).entries()
        on_failure.pop_all()
    source.names = [entry.name for entry in source.entries]
    return source


class _Lister:
    """Lists a source's files, and replaces each tar by its members and each clip by its frames."""

    def __init__(self, source: Source, used_digests: Collection[str], unpack: bool, progress: Progress) -> None:
        self._source = source
        self._used_digests = used_digests
        self._unpack = unpack
        self._progress = progress
        self._spool = source.resources.enter_context(closing(Spool()))
        self._work_prefix = _work_folder_prefix(source.path)

    def entries(self) -> list[Entry]:
        path = self._source.path
        if path.is_dir():
            return self._expanded(folder_entries(path))
        if not path.is_file():
            raise PosableError(f"There is nothing at {path}. {_WAY_OUT}")
        whole = Entry(path.name, open_file, path)
        if (kind := _kind_of(whole)) is None:
            return self._expanded(zip_entries(self._source.resources.enter_context(_open_zip(path))))
        try:
            with self._progress(f"reading the {kind}", _TICKS) as advance:
                entries = self._contents(whole, kind, "", advance)
            if kind == "tar":
                return self._expanded(entries)
            entries[0].open().close()  # a clip with no frames has only the entry that says why
        except UnreadablePictureError as error:
            raise PosableError(f"Cannot read {path}: {error.cause}.") from error
        return entries

    def _expanded(self, listed: Iterable[Entry]) -> list[Entry]:
        entries = self._data_among(listed)
        kinds = [*map(_kind_of, entries)]
        if not any(kinds):
            return entries
        expanded = []
        with self._progress("reading videos and tars", _TICKS * sum(map(bool, kinds))) as advance:
            for entry, kind in zip(entries, kinds, strict=True):
                expanded += self._unpacked(entry, kind, advance) if kind else [entry]
        return expanded

    def _unpacked(self, entry: Entry, kind: _Kind, advance: Callable[[int], None]) -> list[Entry]:
        """Return what a tar or a clip inside the data holds, or an entry that says why it is skipped."""
        if not self._unpack:
            self._source.videos += [entry.name] * (kind == "video")
            cause = f"it is a {kind}, and this run takes only single pictures"
            return [entry if kind == "animation" else refused(entry.name, cause)]
        try:
            contents = self._contents(entry, kind, f"{entry.name}/", advance)
        except UnreadablePictureError as error:
            return [refused(entry.name, error.cause)]
        if kind != "tar":
            self._source.has_unpacked |= contents[0].known_digest is not None  # as only a frame's is
            return contents
        self._source.has_unpacked = True
        members = []
        for member in self._data_among(contents):
            if (inner := _kind_of(member)) == "tar":
                members.append(refused(member.name, "it is a tar inside another; unpack the outer one"))
            else:
                members += self._unpacked(member, inner, lambda _: advance(0)) if inner else [member]
        return members

    def _contents(self, entry: Entry, kind: _Kind, prefix: str, advance: Callable[[int], None]) -> list[Entry]:
        """Read a tar's members or a clip's frames, and advance a progress bar by `_TICKS` meanwhile."""
        entry = self._seekable(entry)
        with explaining_damage(entry.name), entry.open() as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            done = 0

            def on_progress() -> None:
                nonlocal done
                amount = max(0, _TICKS * min(file.tell(), size) // size - done)
                done += amount
                advance(amount)

            if kind == "tar":
                return tar_entries(entry, prefix, self._spool, on_progress, file)
            frames, clip = frame_entries(entry, self._used_digests, self._spool, on_progress, file)
        if clip.frames:
            self._source.clips.append(clip)
        return frames

    def _seekable(self, entry: Entry) -> Entry:
        """Return an entry that allows random access. A zip's member is copied, as each seek would unpack it again."""
        with explaining_damage(entry.name), entry.open() as file:
            is_seekable = isinstance(file, io.BufferedReader)
            return entry if is_seekable else Entry(entry.name, self._spool.open, self._spool.copy(file))

    def _data_among(self, entries: Iterable[Entry]) -> list[Entry]:
        def is_data(entry: Entry) -> bool:
            if has_default_name(entry.name) or (self._work_prefix and entry.name.startswith(self._work_prefix)):
                return bool(self._used_digests) and entry.digest()[:DIGEST_BYTES].hex() in self._used_digests
            return True

        listed = [*entries]
        self._source.label_files += [entry.name for entry in listed if has_classes(entry)]
        return [*filter(is_data, without_clutter(listed))]


def _kind_of(entry: Entry) -> _Kind | None:
    """Return which kind of container a file is, by its content, or None if it is none or cannot be read."""
    try:
        with entry.open() as file:
            start = file.read(512)
            if is_tar(entry.name, start):
                return "tar"
            if video_format(start):
                return "video"
            return "animation" if is_animation(file, entry.name, start) else None
    except READ_ERRORS:
        return None


def _open_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise PosableError(f"{path} is not a folder, a whole zip, a tar or a video. {_WAY_OUT}") from error
    except OSError as error:
        raise PosableError(f"Cannot read {path}: {error.strerror}.") from error


def _work_folder_prefix(data: Path) -> str | None:
    """Return how the names of the editor's kept pictures begin, if its work folder lies inside the data."""
    work = work_folder().resolve()
    root = data.resolve()
    return f"{work.relative_to(root).as_posix()}/" if root in work.parents else None
