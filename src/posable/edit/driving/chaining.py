"""Optical flow from the first frame of some footage to each later one, over motions too large for one search."""

import cv2
import numpy as np
from PIL import Image

from posable.perception.flow import dis_flow


class FlowChain:
    """Adds up the flows between neighbouring frames, and corrects the sum against the first so that it cannot drift."""

    def __init__(self, first: Image.Image, shape: tuple[int, int]) -> None:
        """`shape` is the height and width of the flows that `dis_flow` gives for these frames."""
        self._first = first
        self._previous = first
        self._total = np.zeros((*shape, 2), np.float32)

    def follow(self, picture: Image.Image) -> np.ndarray:
        """Return the flow [h, w, 2] from the first frame to this one, in normalised coordinates."""
        guess = self._total + _warped(dis_flow(self._previous, picture), self._total)
        undone = _warped(np.asarray(picture.resize(guess.shape[1::-1])), guess)
        correction = dis_flow(self._first, Image.fromarray(undone))
        self._total = correction + _warped(guess, correction)
        self._previous = picture
        return self._total


def _warped(values: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Read values [h, w, ...] where a flow of the same size leads."""
    height, width = flow.shape[:2]
    places = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + flow * max(height, width)
    across, down = places.astype(np.float32).transpose(2, 0, 1)
    return cv2.remap(values, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
