"""Encoding a GIF that keeps small coloured parts, and that is small enough to send."""

import math
import shutil
import tempfile
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageSequence
from PIL.GifImagePlugin import getdata, getheader

from posable.core.pictures import on_white

BYTES_PER_SECOND = 3_000_000  # a larger GIF is scaled down
_TRANSPARENT = 255  # the palette's last entry
_UNNOTICED = 3  # of 255: a pixel is not stored again until it has changed by more
_LEAST_DELAY = 2  # hundredths of a second: browsers slow a shorter frame down


class GifWriter:
    """Writes a looping GIF, in which alpha is either on or off."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._stored: np.ndarray | None = None  # the picture so far, before its colours were reduced
        self._hundredths = 0  # of a second, so far
        self._has_alpha = False

    def write(self, frame: Image.Image, start: float, end: float) -> None:
        delay = round(100 * end) - self._hundredths
        if not self._hundredths:
            self._has_alpha = "A" in frame.mode
            self._file.write(b"".join(getheader(Image.new("P", frame.size), info={"loop": 0})[0]))
            delay = max(delay, _LEAST_DELAY)
        elif delay < _LEAST_DELAY:
            return
        self._hundredths += delay
        image = _with_binary_alpha(frame) if self._has_alpha else self._changes(frame)
        disposal = 2 if self._has_alpha else 1  # clear each frame, or draw the next one over it
        options = {"duration": 10 * delay, "transparency": _TRANSPARENT, "disposal": disposal}
        box = Image.fromarray(np.asarray(image) != _TRANSPARENT).getbbox() or (0, 0, 1, 1)
        box = (0, 0, *image.size) if self._has_alpha else box
        parts = getdata(image.crop(box), box[:2], include_color_table=True, **options)
        self._file.writelines(parts)
        parts.clear()  # it belongs to a class, which only the garbage collector frees

    def close(self) -> None:
        self._file.write(b";")
        limit = BYTES_PER_SECOND * max(1, self._hundredths / 100)
        if self._file.tell() <= limit:
            return
        with tempfile.TemporaryFile() as large:
            self._file.seek(0)
            shutil.copyfileobj(self._file, large)
            scale = 1.0
            while self._file.tell() > limit:
                scale *= 0.95 * math.sqrt(limit / self._file.tell())
                self._rewrite(Image.open(large), scale)

    def _rewrite(self, gif: Image.Image, scale: float) -> None:
        """Replace the file by a smaller copy of a GIF."""
        self._file.seek(0)
        self._file.truncate()
        writer = GifWriter(self._file)
        size = math.ceil(gif.width * scale), math.ceil(gif.height * scale)
        time = 0.0
        for frame in ImageSequence.Iterator(gif):
            start, time = time, time + frame.info["duration"] / 1000
            writer.write(frame.convert("RGBA" if self._has_alpha else "RGB").resize(size), start, time)
        self._file.write(b";")

    def _changes(self, frame: Image.Image) -> Image.Image:
        """Return only the pixels that have changed, so that a still background is stored once."""
        pixels = np.array(frame.convert("RGB"))
        if self._stored is None:
            self._stored = pixels
            return _indexed(pixels, np.ones(pixels.shape[:2], bool))
        red, green, blue = cv2.split(cv2.absdiff(pixels, self._stored))
        has_changed = np.maximum(np.maximum(red, green), blue) > _UNNOTICED
        np.copyto(self._stored, pixels, where=has_changed[..., None])
        return _indexed(pixels, has_changed)


def _with_binary_alpha(frame: Image.Image) -> Image.Image:
    return _indexed(np.asarray(on_white(frame).convert("RGB")), np.asarray(frame.getchannel("A")) >= 128)


def _indexed(pixels: np.ndarray, is_drawn: np.ndarray) -> Image.Image:
    """Give the pixels that are drawn a palette of their own, and make the others transparent."""
    indices = np.full(is_drawn.shape, _TRANSPARENT, np.uint8)
    palette = b""
    if is_drawn.any():
        colours = pixels[is_drawn]
        quantized = Image.fromarray(colours[None]).quantize(palette=_palette_for(colours), dither=Image.Dither.NONE)
        indices[is_drawn] = np.asarray(quantized)[0]
        palette = bytes(quantized.getpalette() or ())
    image = Image.fromarray(indices)
    image.putpalette(palette[: 3 * _TRANSPARENT].ljust(3 * 256, b"\xff"))
    return image


def _palette_for(colours: np.ndarray) -> Image.Image:
    """Choose a palette for colours [N, 3] by farthest-point sampling and k-means.

    Median cut alone would spend it by area, and leave no entry for an eye.
    """
    cells = (colours >> 3).astype(np.int32) @ np.array([1 << 10, 1 << 5, 1], np.int32)
    counts = np.bincount(cells)
    used = np.flatnonzero(counts)
    means = np.stack([np.bincount(cells, channel)[used] for channel in colours.T], axis=1) / counts[used, None]
    sample = np.repeat(means.round().astype(np.uint8), np.sqrt(counts[used]).astype(int), axis=0)
    return Image.fromarray(sample[None]).quantize(_TRANSPARENT, Image.Quantize.MAXCOVERAGE, kmeans=3)
