"""Where a user's pixels lie on the generator's picture, whose points are shares of its longer side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posable.core.errors import PosableError
from posable.edit.photo.compositing import MARGIN
from posable.edit.photo.source import Frame
from posable.edit.points import MAX_POINTS, Box, Point, Size, checked, checked_box


@dataclass(frozen=True)
class Viewport:
    size: Size  # of the editor's image
    frame: Frame  # the part of it that the generator draws: all, unless it is a photo
    picture: Size  # of the generator's

    @classmethod
    def whole(cls, size: Size) -> "Viewport":
        return cls(size, Frame(0, 0, *size), size)

    @property
    def side(self) -> float:
        """Pixels to a share."""
        return float(self.frame.extent.max())

    def to_pixels(self, shares: np.ndarray) -> np.ndarray:
        return self.frame.corner + shares * self.side

    def normalize(self, points: Sequence[Point], role: str) -> np.ndarray:
        """[K, 2], for points anywhere on the image."""
        return self._from(checked(points, role, self.size))

    def corners(self, box: Box) -> np.ndarray:
        """[2, 2], of the part of a box that is in the frame."""
        corners = self._from(checked_box(box, self.size)).clip(0, self._extent)
        if (corners[1] - corners[0]).min() * max(self.picture) < 1:
            raise self._outside("box")
        return corners

    def pins(self, pins: Sequence[Point]) -> np.ndarray:
        """Around the frame, a photo moves as the frame's edge does, and further out not at all."""
        shares = self.normalize(pins, "pin")
        nearest = shares.clip(0, self._extent)
        return nearest[(np.abs(shares - nearest) < MARGIN * self._extent).all(1)]

    def held(self, points: Sequence[Point], pins: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
        """The dragged points, and the pins."""
        dragged, pinned = self.normalize(points, "dragged point"), self.pins(pins)
        if not len(dragged):
            raise PosableError("A drag needs at least one point to move.")
        if len(dragged) + len(pins) > MAX_POINTS:
            raise PosableError(f"A drag takes at most {MAX_POINTS} points and pins together.")
        held = self.to_pixels(np.concatenate([dragged, pinned]))
        for index, (x, y) in enumerate(held[: len(dragged)]):
            if not np.allclose(dragged[index], dragged[index].clip(0, self._extent)):
                raise self._outside(f"point ({x:g}, {y:g})")
            others = np.flatnonzero(np.linalg.norm(held[index + 1 :] - (x, y), axis=1) < 0.5) + index + 1
            if len(others):
                clash = "dragged twice" if others[0] < len(dragged) else "both dragged and pinned"
                raise PosableError(f"The point ({x:g}, {y:g}) is {clash}. Leave one of the two out.")
        return dragged, pinned

    @property
    def _extent(self) -> np.ndarray:
        return self.frame.extent / self.side

    def _from(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.frame.corner) / self.side

    def _outside(self, what: str) -> PosableError:
        box = ", ".join(f"{edge:.0f}" for edge in self.frame)
        return PosableError(
            f"The {what} is outside the crop, ({box}), which is all that the model sees. Move the crop."
        )
