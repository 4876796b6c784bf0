"""Encoding a GIF that keeps small coloured parts, and that is small enough to send."""

import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np
from PIL import Image

from posable.core.pictures import encoded, on_white

BYTES_PER_SECOND = 3_000_000  # a larger GIF is scaled down
_TRANSPARENT = 255  # the palette's last entry
_UNNOTICED = 3  # of 255: a pixel is not stored again until it has changed by more


def gif_bytes(frames: Sequence[Image.Image], frame_rate: int) -> bytes:
    """Encode a looping GIF, in which alpha is either on or off."""
    limit = BYTES_PER_SECOND * max(1, len(frames) / frame_rate)
    size = frames[0].size
    while True:
        has_alpha = frames[0].has_transparency_data
        scaled = (frame.resize(size) for frame in frames)
        first, *others = map(_with_binary_alpha, scaled) if has_alpha else _changes(scaled)
        content = encoded(
            first,
            "GIF",
            append_images=others,
            duration=1000 // frame_rate,
            loop=0,
            transparency=_TRANSPARENT,
            disposal=2 if has_alpha else 1,  # clear each frame, or draw the next one over it
            optimize=False,
        )
        if len(content) <= limit:
            return content
        scale = 0.95 * math.sqrt(limit / len(content))
        size = math.ceil(size[0] * scale), math.ceil(size[1] * scale)


def _with_binary_alpha(frame: Image.Image) -> Image.Image:
    return _indexed(np.asarray(on_white(frame).convert("RGB")), np.asarray(frame.getchannel("A")) >= 128)


def _changes(frames: Iterable[Image.Image]) -> Iterator[Image.Image]:
    """Yield each frame with only the pixels that have changed, so that a still background is stored once."""
    stored = None
    for frame in frames:
        pixels = np.array(frame.convert("RGB"))
        if stored is None:
            stored = pixels
            has_changed = np.ones(pixels.shape[:2], bool)
        else:
            red, green, blue = cv2.split(cv2.absdiff(pixels, stored))
            has_changed = np.maximum(np.maximum(red, green), blue) > _UNNOTICED
            np.copyto(stored, pixels, where=has_changed[..., None])
        yield _indexed(pixels, has_changed)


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
    image.info["transparency"] = _TRANSPARENT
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
