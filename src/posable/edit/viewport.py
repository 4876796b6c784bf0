"""Where a user's pixels lie on the generator's picture, whose coordinates are normalised by its longer side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posable.core.errors import PosableError
from posable.core.sizes import Box, Point, Size
from posable.edit.points import MAX_POINTS, checked, checked_box
from posable.photo.inversion import Inversion
from posable.photo.layers import MARGIN
from posable.subject.crop import Crop
from posable.subject.frame import Frame


@dataclass(frozen=True)
class Viewport:
    """Converts between the pixels of the editor's image and normalised coordinates, and checks the user's points."""

    size: Size  # of the editor's image
    crop: Crop  # the part of it that the generator draws: all, unless it is a photo
    picture: Size  # of the generator's

    @classmethod
    def of(cls, inversion: Inversion | None, picture: Size) -> "Viewport":
        """Return the viewport of a photo's crop or, for None, of a generated picture."""
        if inversion is None:
            return cls(picture, Crop(Frame(0, 0, *picture)), picture)
        return cls(inversion.photo.size, inversion.crop, picture)

    @property
    def side(self) -> float:
        """The pixels in one normalised unit."""
        return float(self.crop.frame.extent.max())

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return self.crop.to_pixels(points)

    def normalize(self, points: Sequence[Point], role: str) -> np.ndarray:
        """Return normalised points [K, 2] for points anywhere on the image. `role` names them in messages."""
        return self.crop.normalised(checked(points, role, self.size))

    def corners(self, box: Box) -> np.ndarray:
        """Return the corners [2, 2], in pixels, of the part of a box that is within the crop's bounds."""
        corners = checked_box(box, self.size).clip(*np.reshape(self.crop.bounds(), (2, 2)))
        if (corners[1] - corners[0]).min() * max(self.picture) < self.side:
            raise _outside("box")
        return corners

    def is_in_crop(self, points: np.ndarray) -> np.ndarray:
        """Tell which of some normalised points [K, 2] the model sees."""
        return np.isclose(points, points.clip(0, self._extent)).all(1)

    def pins(self, pins: Sequence[Point]) -> np.ndarray:
        """Return normalised pins. One just outside the crop moves to its edge, and one too far to move is dropped."""
        normalized = self.normalize(pins, "pin")
        nearest = normalized.clip(0, self._extent)
        return nearest[(np.abs(normalized - nearest) < MARGIN * self._extent).all(1)]

    def held(self, points: Sequence[Point], pins: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
        """Return the dragged points and the pins, normalised, after checking that they make a valid drag."""
        dragged = self.normalize(points, "dragged point")
        pinned = self.pins(pins)
        if not len(dragged):
            raise PosableError("A drag needs at least one point to move.")
        if len(dragged) + len(pins) > MAX_POINTS:
            raise PosableError(f"A drag takes at most {MAX_POINTS} points and pins together.")
        pin_pixels = self.to_pixels(pinned)
        # Two dragged points may share a place, as closed lips do.
        for point, (x, y) in zip(dragged, self.to_pixels(dragged), strict=True):
            if not self.is_in_crop(point[None])[0]:
                raise _outside("point" if len(dragged) == 1 else f"point ({x:.0f}, {y:.0f})")
            if (np.linalg.norm(pin_pixels - (x, y), axis=1) < 0.5).any():
                raise PosableError(f"The point ({x:g}, {y:g}) is both dragged and pinned. Leave one of the two out.")
        return dragged, pinned

    @property
    def _extent(self) -> np.ndarray:
        return self.crop.box.extent


def _outside(what: str) -> PosableError:
    return PosableError(f"The {what} is outside the crop, which is all that the model sees. Move the crop.")
