"""A temporary file that holds what was unpacked from tars and videos, so that memory does not grow with their size."""

import io
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, NamedTuple

from posable.core.errors import PosableError

_CHUNK = 2**20
_ON_DISK = "/var/tmp"  # /tmp is often kept in memory


class Span(NamedTuple):
    """A range of bytes in a file."""

    start: int
    size: int


class Spool:
    """Appends contents to one nameless temporary file, and opens them again from any thread.

    The file is made when it is first needed, and takes at most half of the free disk.
    """

    def __init__(self) -> None:
        self._folder = _ON_DISK if "TMPDIR" not in os.environ and os.access(_ON_DISK, os.W_OK) else None
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._size = 0
        self._limit = 0

    def add(self, chunks: Iterable[bytes]) -> Span:
        start = self._size
        for chunk in chunks:
            self._append(chunk)
        return Span(start, self._size - start)

    def copy(self, file: IO[bytes]) -> Span:
        return self.add(iter(lambda: file.read(_CHUNK), b""))

    def open(self, span: Span) -> IO[bytes]:
        return open_span(self._file or io.BytesIO(), span, self._lock)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _append(self, chunk: bytes) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115 (see close)
                self._limit = shutil.disk_usage(self._folder or tempfile.gettempdir()).free // 2
            with self._lock:
                self._file.seek(self._size)
                if self._size + len(chunk) > self._limit or self._file.write(chunk) < len(chunk):
                    raise OSError(0, "it would take over half of the free space")
        except OSError as error:
            raise PosableError(
                f"Cannot unpack the data in {self._folder or tempfile.gettempdir()}: {error.strerror}.\n"
                "Set TMPDIR to a folder with more room."
            ) from error
        self._size += len(chunk)


def open_span(file: IO[bytes], span: Span, lock: AbstractContextManager[Any] | None = None) -> IO[bytes]:
    """Open a range of a file as a file of its own. Closing it closes `file` too, unless that is shared under `lock`."""
    return io.BufferedReader(_SpanReader(file, span, lock))


class _SpanReader(io.RawIOBase):
    def __init__(self, file: IO[bytes], span: Span, lock: AbstractContextManager[Any] | None) -> None:
        self._file = file
        self._span = span
        self._lock = lock
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._span.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._lock or nullcontext():
            self._file.seek(self._span.start + self._position)
            content = self._file.read(max(0, min(len(buffer), self._span.size - self._position)))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def close(self) -> None:
        if self._lock is None:
            self._file.close()
        super().close()
