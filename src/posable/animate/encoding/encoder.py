"""One interface to every format of animation."""

import tempfile
import zipfile
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, Protocol

from PIL import Image

from posable.animate.encoding.gif import GifWriter
from posable.animate.encoding.mp4 import Mp4Writer
from posable.animate.encoding.webp import WebpWriter
from posable.animate.timing import FRAME_RATE
from posable.core.files import explaining_failure
from posable.core.pictures import encoded

ANIMATIONS = {".gif": "GIF", ".webp": "WEBP", ".mp4": "MP4", ".zip": "ZIP"}

Rate = Fraction | int  # frames in a second


class _Writer(Protocol):
    def write(self, frame: Image.Image, start: float, end: float) -> None:
        """Add a frame that shows between these times, in seconds."""

    def close(self) -> None:
        """Complete the file."""


class Encoder:
    """Encodes frames of one size into a private temporary file, which is gone once it is closed or forgotten.

    WebP and the zip of PNG files keep alpha, GIF keeps it as on or off, and MP4 is laid on white.
    """

    def __init__(self, kind: str, frame_rate: Rate = FRAME_RATE, sound: Path | None = None) -> None:
        """`kind` is among `ANIMATIONS`. An MP4 takes the sound of the video `sound`, from its first frame on."""
        writers: dict[str, Callable[[BinaryIO], _Writer]] = {
            "GIF": GifWriter,
            "WEBP": WebpWriter,
            "MP4": lambda file: Mp4Writer(file, Fraction(frame_rate), sound),
            "ZIP": _ZipWriter,
        }
        self.count = 0
        self._frame_rate = frame_rate
        self._waiting: tuple[Image.Image, float] | None = None  # for the next frame's time, at which it ends
        self._place = Path(tempfile.gettempdir())
        with explaining_failure(self._place):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`finish` hands it on)
            self._writer = writers[kind](self._file)

    @property
    def newest(self) -> Image.Image | None:
        return self._waiting[0] if self._waiting else None

    def add(self, frame: Image.Image, time: float | None = None) -> None:
        """Add the next frame. It needs a `time` in seconds only if the frame rate varies."""
        time = float(self.count / self._frame_rate) if time is None else time
        if self._waiting:
            with explaining_failure(self._place):
                self._writer.write(*self._waiting, time)
        self._waiting = frame, time
        self.count += 1

    def finish(self) -> BinaryIO:
        """Return the whole file, for the caller to read and close. It needs at least one frame."""
        assert self._waiting is not None
        frame, time = self._waiting
        with explaining_failure(self._place):
            self._writer.write(frame, time, time + 1 / self._frame_rate)
            self._writer.close()
            self._file.seek(0)
        return self._file


def frame_name(number: int) -> str:
    """Return the name of one frame's PNG file."""
    return f"frame{number:05d}.png"


def frame_file(frame: Image.Image) -> bytes:
    """Return the content of one frame's PNG file. Packing it tighter would take longer than drawing it."""
    return encoded(frame, "PNG", compress_level=1)


class _ZipWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._archive = zipfile.ZipFile(file, "w")

    def write(self, frame: Image.Image, start: float, end: float) -> None:
        self._archive.writestr(frame_name(len(self._archive.filelist)), frame_file(frame))

    def close(self) -> None:
        self._archive.close()
