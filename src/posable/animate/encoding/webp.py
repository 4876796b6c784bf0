"""Writing an animated WebP frame by frame. Pillow encodes each one, but would hold them all to join them.

The container is described at https://developers.google.com/speed/webp/docs/riff_container.
"""

from typing import BinaryIO

from PIL import Image, ImageChops

from posable.core.pictures import encoded

_ANIMATED, _HAS_ALPHA = 0x02, 0x10
_BLEND, _REPLACE = 0x00, 0x02
_SIMPLE_HEADER, _EXTENDED_HEADER = 12, 30  # the bytes of a still file before its picture's chunks


class WebpWriter:
    """Writes a looping WebP, in which each frame holds only the box that has changed."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._last: Image.Image | None = None

    def write(self, frame: Image.Image, start: float, end: float) -> None:
        box: tuple[int, int, int, int] | None = 0, 0, *frame.size
        if self._last is None:
            flags = _ANIMATED | (_HAS_ALPHA if frame.has_transparency_data else 0)
            canvas = bytes([flags, 0, 0, 0]) + _numbers(frame.width - 1, frame.height - 1)
            self._file.write(_chunk(b"RIFF", b"WEBP") + _chunk(b"VP8X", canvas) + _chunk(b"ANIM", bytes(6)))
        else:
            box = ImageChops.difference(frame, self._last).getbbox(alpha_only=False)
        self._last = frame
        left, top = (box[0] // 2, box[1] // 2) if box else (0, 0)  # which the format counts in pairs of pixels
        part = frame.crop((2 * left, 2 * top, *box[2:])) if box else Image.new("RGBA", (1, 1))
        still = encoded(part, "WEBP", quality=90, method=0)
        picture = still[_EXTENDED_HEADER if still.startswith(b"VP8X", _SIMPLE_HEADER) else _SIMPLE_HEADER :]
        place = _numbers(left, top, part.width - 1, part.height - 1, round(1000 * end) - round(1000 * start))
        self._file.write(_chunk(b"ANMF", place + bytes([_REPLACE if box else _BLEND]) + picture))

    def close(self) -> None:
        size = self._file.tell() - 8
        self._file.seek(4)
        self._file.write(size.to_bytes(4, "little"))


def _chunk(name: bytes, content: bytes) -> bytes:
    return name + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)


def _numbers(*values: int) -> bytes:
    return b"".join(value.to_bytes(3, "little") for value in values)
