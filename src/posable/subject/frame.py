"""The frame: the part of a photo that the generator redraws. Everything here is in the photo's pixels."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from posable.core.errors import PosableError
from posable.core.sizes import Box, Size, resized

MIN_SIDE = 16  # of a frame, and so of a photo
_MAX_OVERHANG = 0.5  # of a frame's side


class Frame(NamedTuple):
    """A box that has the shape of the model's pictures. It may hang over the photo's edge."""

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
        """Return the same frame in a copy of the photo that was resized from `old` to `new`."""
        return Frame(*(np.array(self) * np.tile(np.divide(new, old), 2)).tolist())

    def overlap(self, other: "Frame") -> float:
        """Return the intersection over union of the two frames."""
        shared = (np.minimum(self[2:], other[2:]) - np.maximum(self[:2], other[:2])).clip(min=0).prod()
        return float(shared / (self.extent.prod() + other.extent.prod() - shared))


def checked_frame(box: Box, photo: Size, picture: Size) -> Frame:
    """Turn a user's box into a frame of the shape of the model's `picture`, with the same centre and area."""
    try:
        given = Frame(*map(float, box))
    except (TypeError, ValueError) as error:
        raise PosableError("Give the crop as (left, top, right, bottom).") from error
    if not np.isfinite(given).all() or given.extent.min() < 1 or given.extent.max() < MIN_SIDE - 0.01:
        raise PosableError(f"The crop is too small. From left to right, it needs at least {MIN_SIDE} px.")
    frame = Frame.around(given.centre, np.multiply(picture, math.sqrt(given.extent.prod() / math.prod(picture))))
    inside = np.minimum(frame[2:], photo) - np.maximum(frame[:2], 0)
    if (inside < (1 - _MAX_OVERHANG) * frame.extent - 0.01).any():
        raise PosableError(f"Half of the crop's width and height must lie on the photo, {photo[0]} by {photo[1]} px.")
    return frame


def cut(pixels: np.ndarray, frame: Frame, size: Size) -> np.ndarray:
    """Cut a frame out of the pixels and resize it. Where it overhangs, the photo's edge is repeated."""
    height, width = pixels.shape[:2]
    left, top, right, bottom = np.round(frame).astype(int).tolist()
    right = max(right, left + 1)
    bottom = max(bottom, top + 1)
    inner = Frame(max(left, 0), max(top, 0), min(right, width), min(bottom, height))
    placed = np.subtract(inner, (left, top) * 2) * np.tile(np.divide(size, (right - left, bottom - top)), 2)
    x0, y0, x1, y1 = placed.round().astype(int).tolist()
    part = pixels[int(inner.top) : int(inner.bottom), int(inner.left) : int(inner.right)]
    part = resized(part, (x1 - x0, y1 - y0))
    return cv2.copyMakeBorder(part, y0, size[1] - y1, x0, size[0] - x1, cv2.BORDER_REPLICATE)


def mostly_inside(frame: Frame, size: np.ndarray, overhang: float = 0.1) -> Frame:
    """Move a frame so that at most this share of it overhangs a photo of this size, and enlarge it if it is tiny."""
    extent = frame.extent * max(1, MIN_SIDE / frame.extent.max())
    reach = np.minimum((0.5 - overhang) * extent, size / 2)
    return Frame.around(frame.centre.clip(reach, size - reach), extent)
