"""Following points through a series of pictures by dense optical flow (DIS, which needs no weights)."""

import cv2
import numpy as np
from PIL import Image

_WORKING_SIZE = 128


class PointTracker:
    """Points are [K, 2], x then y, as shares of the picture's width.

    Every picture is matched against the first, so errors do not add up. The search starts from the last
    flow, so the points may travel far as long as each step is small.
    """

    def __init__(self, first: Image.Image, points: np.ndarray) -> None:
        self._first, self._points = _grey(first), points
        self._flow = np.zeros((_WORKING_SIZE, _WORKING_SIZE, 2), np.float32)
        self._estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._estimator.setFinestScale(0)

    def find(self, picture: Image.Image) -> np.ndarray:
        """Where the points of the first picture lie in this one."""
        self._flow = self._estimator.calc(self._first, _grey(picture), self._flow).astype(np.float32)
        at = (self._points[None] * _WORKING_SIZE - 0.5).astype(np.float32)
        motion = cv2.remap(self._flow, at[..., 0], at[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return self._points + motion[0] / _WORKING_SIZE


def _grey(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("L").resize((_WORKING_SIZE, _WORKING_SIZE), Image.Resampling.BICUBIC))
