"""Grids of values that lie over part of a photo, such as its subject's mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from posable.core.sizes import Size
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

    def box_in(self, frame: Frame) -> Frame:
        """Return the box in the pixels of the photo that has this frame."""
        return Frame(*(np.tile(frame.corner, 2) + np.array(self.box) * frame.extent.max()).tolist())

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
