"""Optical flow from the first frame of some footage to each later one, over motions too large for one search."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from posable.perception.flow import dis_flow, warped

_ROUND_TRIP = 0.02  # of the side: a pixel is matched if the flows there and back cancel to within this
_MOST_UNMATCHED = 0.4  # between neighbours; a video's frames reach 0.2, and views 45 degrees apart begin at 0.55


class Match(NamedTuple):
    """A flow [h, w, 2] in normalised coordinates, and the fraction of the subject that it fails to match."""

    flow: np.ndarray
    unmatched: float


class FlowChain:
    """Adds up the flows between neighbouring frames, and corrects the sum against the first so that it cannot drift."""

    def __init__(self, first: Image.Image, window: np.ndarray) -> None:
        """`window` [h, w] weighs the subject's pixels and sums to 1. Every frame has its size."""
        self._first = first
        self._previous = first
        self._window = window.astype(np.float32)
        self._total = np.zeros((*window.shape, 2), np.float32)

    def follow(self, picture: Image.Image) -> np.ndarray | None:
        """Return the flow from the first frame to this one, or None if it is too unlike the frame before."""
        step = self._match(self._previous, picture)
        if step.unmatched > _MOST_UNMATCHED:
            return None
        guess = self._total + _along(step.flow, self._total)
        correction = dis_flow(self._first, _undone(picture, guess))
        self.go_on_from(picture, correction + _along(guess, correction))
        return self._total

    def go_on_from(self, picture: Image.Image, flow: np.ndarray) -> None:
        """Make a frame, with its flow from the first, the one that the next is compared with."""
        self._previous = picture
        self._total = flow

    def corrected(self, picture: Image.Image, guess: np.ndarray) -> Match:
        """Improve a guess at the flow from the first frame to this one."""
        correction, unmatched = self._match(self._first, _undone(picture, guess))
        return Match(correction + _along(guess.astype(np.float32), correction), unmatched)

    def _match(self, before: Image.Image, after: Image.Image) -> Match:
        """Measure a flow, and judge it by forward-backward consistency and by the correlation that it leaves.

        Consistency alone would pass a blank frame, to and from which nothing flows.
        """
        flow = dis_flow(before, after)
        round_trip = np.linalg.norm(flow + _along(dis_flow(after, before), flow), axis=2)
        inconsistent = self._window[round_trip > _ROUND_TRIP].sum()
        ours, theirs = (np.sqrt(self._window) * each for each in (_band_pass(before), _along(_band_pass(after), flow)))
        correlation = np.vdot(ours, theirs) / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1e-3)
        return Match(flow, float(max(inconsistent, 1 - correlation)))


def _band_pass(picture: Image.Image) -> np.ndarray:
    """Return a picture's shapes, without its grain and its lighting."""
    grey = np.asarray(picture.convert("L"), np.float32)
    return cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 8)


def _undone(picture: Image.Image, flow: np.ndarray) -> Image.Image:
    return Image.fromarray(_along(np.asarray(picture), flow))


def _along(values: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Read values [h, w, ...] where a normalised flow of the same size leads."""
    return warped(values, flow * max(flow.shape[:2]))
