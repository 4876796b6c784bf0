"""Masks, which limit a change to part of the picture. Points are normalised by the picture's longer side."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.core.pictures import encoded
from posable.core.sizes import Box
from posable.edit.points import checked_box
from posable.edit.viewport import Viewport
from posable.perception.flow import sample
from posable.subject.fields import Field

FEATHER = 0.04
_RIM_POINTS = 16

Area = Image.Image | np.ndarray | Box


class Mask:
    """A mask on the generator's picture. Its edge is feathered inwards, so nothing changes outside it."""

    def __init__(self, painted: np.ndarray) -> None:
        """`painted` is a Boolean array of the size of the generator's picture."""
        self.painted = painted
        self._side = max(painted.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and np.array_equal(self.painted, other.painted)

    @cached_property
    def weights(self) -> np.ndarray:
        """How strongly a change shows at each pixel, [height, width] from 0 to 1."""
        depth = cv2.distanceTransform(self.painted.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        ramp = np.minimum(depth / min(FEATHER * self._side, max(1, depth.max() / 2)), 1)
        return (ramp * ramp * (3 - 2 * ramp)).astype(np.float32)

    def covers(self, points: np.ndarray) -> np.ndarray:
        return sample(self.weights, points) > 0

    def nearest_inside(self, targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Move targets to the nearest places where a change shows at half strength, or as well as at their starts."""
        least = np.minimum(sample(self.weights, starts), 0.5)
        nearest = targets.copy()
        for index in np.flatnonzero(sample(self.weights, targets) < least):
            inside = (np.argwhere(self.weights >= least[index])[:, ::-1] + 0.5) / self._side
            inside = np.concatenate([starts[index, None], inside])
            nearest[index] = inside[np.square(inside - targets[index]).sum(1).argmin()]
        return nearest

    @cached_property
    def rim(self) -> np.ndarray:
        """Points spread along the mask's edge by farthest-point sampling. The picture's own border is no edge."""
        outline = self.painted & ~cv2.erode(self.painted.astype(np.uint8), np.ones((3, 3))).astype(bool)
        candidates = (np.argwhere(outline)[:, ::-1] + 0.5) / self._side
        chosen: list[np.ndarray] = []
        distances = np.full(len(candidates), np.inf)
        for _ in range(min(_RIM_POINTS, len(candidates))):
            chosen.append(candidates[distances.argmax()])
            distances = np.minimum(distances, np.square(candidates - chosen[-1]).sum(1))
        return np.reshape(chosen, (-1, 2))

    def fraction_under(self, other: "Mask") -> float:
        """Return how much of this mask the other one covers, by their weights."""
        return float(np.minimum(self.weights, other.weights).sum() / self.weights.sum())

    def is_within(self, other: "Mask") -> bool:
        return not (self.painted & ~other.painted).any()

    def overlaps(self, other: "Mask") -> bool:
        """Tell whether two masks share more than their feathered edges."""
        return bool((self.weights * other.weights).max() > 0.5)

    def without(self, other: "Mask") -> "Mask":
        """Return this mask less another one. It keeps the other's feathered edge, so that the two join with no seam."""
        return Mask(self.painted & (other.weights < 1))


@dataclass(frozen=True, eq=False)
class PaintedMask:
    """A mask as the user painted it on the editor's image, with the mask that the generator gets from it."""

    png: bytes  # far smaller than an array of a photo's size
    mask: Mask

    @classmethod
    def of(cls, area: Area, viewport: Viewport) -> "PaintedMask":
        painted = painted_area(area, viewport.size)
        return cls(encoded(Image.fromarray(painted), "PNG", compress_level=1), mask_on(viewport, painted))

    def image(self) -> Image.Image:
        """Return the painted area as white on black."""
        return Image.open(io.BytesIO(self.png)).convert("L")


def mask_on(viewport: Viewport, painted: np.ndarray) -> Mask:
    """Convert a Boolean array on the editor's image to a mask on the generator's picture."""
    if not painted.any():
        raise PosableError("The mask is empty: its white part is what may change. For no mask, give None.")
    if viewport == Viewport.of(None, viewport.picture):
        return Mask(painted)
    # Enlarging a change spreads it by two of the generator's pixels, and past the crop if it touches its edge.
    inside = viewport.crop.cut(painted.astype(np.uint8) * 255, viewport.picture) > 250
    left, top, right, bottom = viewport.crop.frame
    is_upright = not viewport.crop.angle
    inside[:, 0] &= is_upright and left < 0.5
    inside[0] &= is_upright and top < 0.5
    inside[:, -1] &= is_upright and right > viewport.size[0] - 0.5
    inside[-1] &= is_upright and bottom > viewport.size[1] - 0.5
    inside = cv2.erode(inside.astype(np.uint8), np.ones((5, 5))).astype(bool)
    if not inside.any():
        raise PosableError("The mask is too thin for the model to see, or outside the crop. Paint a larger one.")
    return Mask(inside)


def painted_area(area: Any, size: tuple[int, int]) -> np.ndarray:
    """Convert any `Area` on an image of this size to a Boolean array."""
    if isinstance(area, tuple | list) or getattr(area, "shape", None) == (4,):
        left, top, right, bottom = checked_box(area, size).round().astype(int).ravel()
        painted = np.zeros(size[::-1], bool)
        painted[top:bottom, left:right] = True
        return painted
    values = _brightness(area) if isinstance(area, Image.Image) else np.asarray(area)
    if values.shape != size[::-1] or values.dtype.kind not in "buif":
        raise PosableError(f"A mask is a picture or array of {size[0]} by {size[1]} px, or a box, like the editor's.")
    if not np.isfinite(values).all():
        raise PosableError("The mask holds values that are not finite numbers.")
    return values > max(values.max() / 2, 0)


def _brightness(image: Image.Image) -> np.ndarray:
    """Return how strongly each pixel of a mask picture is painted, by its brightness or its opacity."""
    if not image.has_transparency_data:
        return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))
    grey, opacity = np.asarray(image.convert("RGBA").convert("LA"), float).transpose(2, 0, 1)
    ink = grey[opacity >= 128]
    # Strokes on a transparent layer count whatever their colour, unless there is both black and white.
    is_strokes = opacity.min() < 128 and not (ink.size and ink.min() < 64 and ink.max() >= 192)
    return opacity if is_strokes else grey * opacity


def inner_weights(weights: np.ndarray, density: float) -> Field:
    """Return a mask's weights, with 0 wherever interpolating a grid of this density would reach outside the mask."""
    span = 2 * int(np.ceil(max(weights.shape) / density)) + 1
    return Field.around(np.pad(cv2.erode(weights, np.ones((span, span))), 1), (1, 1))
