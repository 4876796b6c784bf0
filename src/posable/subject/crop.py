"""A crop: a frame that is turned about its centre, so that the subject in it stands upright."""

import math
from numbers import Real
from typing import NamedTuple

import cv2
import numpy as np

from posable.core.errors import PosableError
from posable.core.sizes import Box, Size
from posable.subject.frame import Frame, checked_frame, cut


class Crop(NamedTuple):
    """The part of a picture that shows one subject.

    Normalised coordinates turn with it: they begin at its top left corner, and its longer side is 1.
    """

    frame: Frame  # in the picture's pixels, before it is turned
    angle: float = 0.0  # in degrees, anticlockwise

    @property
    def box(self) -> Frame:
        """The crop itself, in normalised coordinates."""
        return Frame(0, 0, *(self.frame.extent / self.frame.extent.max()).tolist())

    @property
    def matrix(self) -> np.ndarray:
        """The affine map [2, 3] from normalised coordinates to the picture's pixels."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        turn = np.array([[cos, sin], [-sin, cos]])
        return np.column_stack([turn * self.frame.extent.max(), self.frame.centre - turn @ self.frame.extent / 2])

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Convert normalised points [..., 2] to the picture's pixels."""
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def normalised(self, pixels: np.ndarray) -> np.ndarray:
        """Convert the picture's pixels [..., 2] to normalised points."""
        return (pixels - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T

    def bounds(self, box: Frame | None = None) -> Frame:
        """Return the upright box in the picture that holds a normalised box, which by default is the crop."""
        left, top, right, bottom = box or self.box
        corners = self.to_pixels(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
        return Frame(*corners.min(0).tolist(), *corners.max(0).tolist())

    def scaled(self, old: Size, new: Size) -> "Crop":
        """Return the same crop in a copy of the picture that was resized from `old` to `new`."""
        return Crop(self.frame.scaled(old, new), self.angle)

    def cut(self, pixels: np.ndarray, size: Size, box: Frame | None = None) -> np.ndarray:
        """Return the 8-bit pixels of the crop, or of a normalised box, upright and at this size.

        Where it overhangs, the picture's edge is repeated.
        """
        box = box or self.box
        if not self.angle:
            return cut(pixels, self.bounds(box), size)
        # Turning does not filter, so the pixels are first brought to the scale of the result.
        around = Frame(*np.round(self.bounds(box)).tolist())
        step = box.extent / size
        width, height = np.ceil(around.extent / (step.min() * self.frame.extent.max())).astype(int).tolist()
        zoom = np.array([width, height]) / around.extent
        first = self.to_pixels(box.corner + step / 2)
        matrix = np.column_stack([zoom[:, None] * self.matrix[:, :2] * step, zoom * (first - around.corner) - 0.5])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(cut(pixels, around, (width, height)), matrix, size, None, flags, cv2.BORDER_REPLICATE)

    def pasted(self, values: np.ndarray, box: Frame, pixels: np.ndarray) -> np.ndarray:
        """Return a copy of the picture's pixels with values [h, w, ...] laid over a normalised box."""
        step = box.extent / values.shape[1::-1]
        matrix = np.column_stack([self.matrix[:, :2] * step, self.to_pixels(box.corner + step / 2) - 0.5])
        size = pixels.shape[1], pixels.shape[0]
        laid = cv2.warpAffine(values, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        is_inside = cv2.warpAffine(np.ones(values.shape[:2], np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
        return cv2.copyTo(laid, is_inside, pixels.copy())


def checked_crop(box: Box, angle: float, photo: Size, picture: Size) -> Crop:
    """Turn a user's box and angle into a crop of the shape of the model's `picture`."""
    if not isinstance(angle, Real) or not -180 <= float(angle) <= 180:
        raise PosableError(f"A crop's angle runs from -180 to 180 degrees, so it cannot be {angle}.")
    return Crop(checked_frame(box, photo, picture), float(angle))
