"""Grids of values that lie over part of a photo, such as its subject's mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from posable.core.sizes import Size
from posable.perception.flow import remapped
from posable.subject.frame import Frame


@dataclass(frozen=True, eq=False)
class Field:
    """Values [h, w, ...] that cover a box. The box is normalised: the frame begins at 0, and its longer side is 1."""

    values: np.ndarray
    box: Frame

    @classmethod
    def around(cls, values: np.ndarray, rim: tuple[int, int] = (0, 0)) -> "Field":
        """Return the field of values that cover the frame, and this many columns and rows on each side of it."""
        cells = np.array(values.shape[1::-1]) - 2 * np.array(rim)
        return cls(values, Frame(*(np.array([*np.negative(rim), *(cells + rim)]) / cells.max()).tolist()))

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    @property
    def density(self) -> float:
        """The cells in one normalised unit."""
        return max(self.size) / float(self.box.extent.max())

    @property
    def places(self) -> np.ndarray:
        """The normalised centres [h, w, 2] of the cells."""
        sides = zip(self.box[:2], self.box.extent, self.size, strict=True)
        return np.dstack(
            np.meshgrid(
                *(
                    (start + extent * (np.arange(count) + 0.5) / count).astype(np.float32)
                    for start, extent, count in sides
                )
            )
        )

    def at(self, places: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Return the values at normalised places [h, w, 2]. Beyond the field's edge, the edge is repeated."""
        scale = self.size / self.box.extent
        cells = cv2.transform(places, np.column_stack([np.diag(scale), -self.box.corner * scale - 0.5]))
        return remapped(self.values, cells, interpolation)

    def support(self) -> Frame | None:
        """Return the box that holds all that is not zero in a field of one channel, when it is interpolated."""
        left, top, width, height = cv2.boundingRect((self.values != 0).astype(np.uint8))
        cells = np.array([left - 1, top - 1, left + width + 1, top + height + 1]).reshape(2, 2).clip(0, self.size)
        return Frame(*(self.box.corner + cells * self.box.extent / self.size).ravel().tolist()) if width else None

    def on(self, box: Frame, size: Size) -> np.ndarray:
        """Return the values on another grid. Beyond the field's edge, the edge is repeated."""
        return resampled(self.values, self.box, box, size)


def resampled(
    values: np.ndarray, box: Frame, onto: Frame, size: Size, interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Interpolate values [h, w, ...] that cover `box` on a grid of this size that covers `onto`."""
    cell = box.extent / values.shape[1::-1]
    step = onto.extent / size
    matrix = np.column_stack([np.diag(step / cell), (onto.corner + step / 2 - box.corner) / cell - 0.5])
    flags = interpolation | cv2.WARP_INVERSE_MAP
    result = cv2.warpAffine(values, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return result.reshape(size[::-1] + values.shape[2:])
