"""Finding the whiskers, stray hairs and tips that stick out of a subject's mask, and must move with it.

A strand is what a pixel has over a plain background. Before a busy one it can neither be told apart, nor is it missed.
Lengths are fractions of the crop.
"""

import cv2
import numpy as np

from posable.perception.colours import lab_of
from posable.photo.maps import distances_from, grown, smoothed, smoothstep

# The greatest width and length of a hair, and of a tip. What is wider or goes on further belongs to the background.
_SHAPES = ((0.009, 0.4), (0.035, 0.08))
_RIM = 0.02  # so near the mask, all that stands out is its soft outline
_FUR = 0.05  # so near the body, its own fur would join a whisker to something far away
_TEXTURE = 0.075  # the radius in which the background's own contrast is measured
_STANDS_OUT = 4.0  # times that
_FAINTEST = 3.0  # of Lab
_EDGE = 16.0  # of Lab: a background that changes by more within twice the rim is not plain
_GAP = 0.006  # a strand is followed where it fades for twice this


def strands_of(
    pixels: np.ndarray, backdrop: np.ndarray, subject: np.ndarray, head: np.ndarray, density: float
) -> np.ndarray:
    """Return weights for what stands out from a plain background, touches a subject, and ends near its head.

    `backdrop` is the 8-bit `pixels` with the subject and its outline filled in. A crop's side has `density` of them.
    """

    def median(values: np.ndarray, radius: float) -> np.ndarray:
        return cv2.medianBlur(values, 2 * max(1, round(radius * density)) + 1)

    distances = distances_from(head) / density
    is_rim = distances_from(subject) <= _RIM * density
    is_free = ~is_rim & (distances_from(subject & (distances > _RIM)) > _FUR * density)
    square = np.ones((2 * round(_RIM * density) + 1,) * 2, np.uint8)
    gap = _GAP * density
    seen, behind = lab_of(pixels), lab_of(backdrop)
    found = np.zeros_like(subject)
    for width, length in _SHAPES:
        background = lab_of(median(backdrop, width))
        texture = median(cv2.convertScaleAbs(_lengths(behind - background), alpha=8), _TEXTURE) / 8
        stands_out = (_lengths(seen - background) > np.maximum(_FAINTEST, _STANDS_OUT * texture)) & ~subject
        lines = stands_out & _leading_to(distances > length, stands_out & is_free, gap)
        is_edge = _lengths(cv2.morphologyEx(background, cv2.MORPH_GRADIENT, square)) > _EDGE
        is_busy = is_edge | (smoothed(is_edge.astype(np.float32), _TEXTURE * density) > 0.5)
        kept = stands_out & ~is_busy & (cv2.dilate(lines.view(np.uint8), square) == 0)
        found |= kept & _leading_to(is_rim, kept, gap)
    return smoothstep(2 * smoothed(grown(found.astype(np.float32), gap), gap / 2))


def _leading_to(area: np.ndarray, marks: np.ndarray, gap: float) -> np.ndarray:
    """Return the cells from which marks lead into an area, across gaps of twice so many cells."""
    count, labels = cv2.connectedComponents(grown(marks.view(np.uint8), gap))
    return (np.bincount(labels[area & marks], minlength=count) > 0)[np.asarray(labels, int)]


def _lengths(colours: np.ndarray) -> np.ndarray:
    return np.sqrt(cv2.transform(np.square(colours), np.ones((1, 3))))  # ten times as quick as np.linalg.norm
