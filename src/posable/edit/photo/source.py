"""A user's photo, and the frame within it that the generator redraws. Everything here is in the photo's pixels."""

import hashlib
import io
import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.core.files import digest_of
from posable.data.reading import UnreadablePictureError, decode, read_image, to_srgb
from posable.edit.points import Box, Size

MAX_MEGAPIXELS = 64
MAX_SIDE = 30_000  # OpenCV's warps count in 16 bits
LEAST_SIDE = 16
PREVIEW_SIDE = 1024
MOST_OVERHANG = 0.5  # of a frame's side

PhotoSource = str | os.PathLike[str] | Image.Image


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: np.ndarray  # uint8 [height, width, 3]
    digest: str | None = None  # of the original file, which is not to be overwritten

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[0]

    @cached_property
    def preview(self) -> np.ndarray:
        """Small enough to follow a pointer."""
        return shrunk(self.pixels, fitted_size(self.size, PREVIEW_SIDE))


def open_photo(source: PhotoSource) -> Photo:
    if isinstance(source, Image.Image):
        original = digest_of(Path(os.fsdecode(getattr(source, "filename", ""))))
        return _checked(to_srgb(source, "The photo", MAX_MEGAPIXELS), "The photo", original)
    if not isinstance(source, str | os.PathLike):
        raise PosableError(f"A photo is a file's path or a PIL image, not a {type(source).__name__}.")
    image = read_image(source, max_megapixels=MAX_MEGAPIXELS)
    return _checked(image, str(source), digest_of(Path(source).expanduser()))


def decode_photo(data: bytes, name: str) -> Photo:
    return _checked(
        decode(io.BytesIO(data), name, max_megapixels=MAX_MEGAPIXELS), name, hashlib.sha256(data).hexdigest()
    )


def _checked(image: Image.Image, name: str, digest: str) -> Photo:
    if min(image.size) < LEAST_SIDE or max(image.size) > MAX_SIDE:
        sides = f"{image.width} by {image.height} px"
        raise UnreadablePictureError(name, f"it is {sides}, and a photo's sides run from {LEAST_SIDE} to {MAX_SIDE:,}")
    return Photo(np.asarray(image), digest or None)


class Frame(NamedTuple):
    """It has the shape of the model's pictures, and may hang over the photo's edge."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, centre: np.ndarray, extent: np.ndarray) -> "Frame":
        return cls(*(centre - extent / 2).tolist(), *(centre + extent / 2).tolist())

    @property
    def corner(self) -> np.ndarray:
        return np.array(self[:2])

    @property
    def extent(self) -> np.ndarray:
        return np.subtract(self[2:], self[:2])

    @property
    def centre(self) -> np.ndarray:
        return self.corner + self.extent / 2

    def scaled(self, old: Size, new: Size) -> "Frame":
        """In a resized copy of the photo."""
        return Frame(*(np.array(self) * np.tile(np.divide(new, old), 2)).tolist())

    def overlap(self, other: "Frame") -> float:
        """Intersection over union."""
        shared = (np.minimum(self[2:], other[2:]) - np.maximum(self[:2], other[:2])).clip(min=0).prod()
        return float(shared / (self.extent.prod() + other.extent.prod() - shared))


def checked_frame(box: Box, photo: Size, picture: Size) -> Frame:
    """A box of another shape than the model's pictures keeps its centre and its area."""
    try:
        given = Frame(*map(float, box))
    except (TypeError, ValueError) as error:
        raise PosableError("Give the crop as (left, top, right, bottom).") from error
    if not np.isfinite(given).all() or given.extent.min() < 1 or given.extent.max() < LEAST_SIDE - 0.01:
        raise PosableError(f"A crop is (left, top, right, bottom), and at least {LEAST_SIDE} px across.")
    frame = Frame.around(given.centre, np.multiply(picture, math.sqrt(given.extent.prod() / math.prod(picture))))
    inside = np.minimum(frame[2:], photo) - np.maximum(frame[:2], 0)
    if (inside < (1 - MOST_OVERHANG) * frame.extent - 0.01).any():
        raise PosableError(f"Half of the crop's width and height must lie on the photo, {photo[0]} by {photo[1]} px.")
    return frame


def cut(pixels: np.ndarray, frame: Frame, size: Size) -> np.ndarray:
    """What a frame holds, at this size. Beyond the photo's edge, that edge goes on."""
    height, width = pixels.shape[:2]
    left, top, right, bottom = np.round(frame).astype(int).tolist()
    right, bottom = max(right, left + 1), max(bottom, top + 1)
    inner = Frame(max(left, 0), max(top, 0), min(right, width), min(bottom, height))
    placed = np.subtract(inner, (left, top) * 2) * np.tile(np.divide(size, (right - left, bottom - top)), 2)
    x0, y0, x1, y1 = placed.round().astype(int).tolist()
    part = pixels[int(inner.top) : int(inner.bottom), int(inner.left) : int(inner.right)]
    part = shrunk(part, (x1 - x0, y1 - y0))
    return cv2.copyMakeBorder(part, y0, size[1] - y1, x0, size[0] - x1, cv2.BORDER_REPLICATE)


def shrunk(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Filtered as training pictures are."""
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS, reducing_gap=3))


def fitted_size(size: Size, longest: int) -> Size:
    width, height = (max(1, round(side * min(1, longest / max(size)))) for side in size)
    return width, height
