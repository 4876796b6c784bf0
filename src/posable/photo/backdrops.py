"""Telling a plain backdrop from the subject by its colours, where features are too coarse, as between fingers."""

from collections.abc import Sequence

import cv2
import numpy as np

from posable.core.sizes import fitted_size, resized
from posable.perception.colours import lab_of
from posable.perception.matting import colour_logits, grown

_SURVEY_SIDE = 64
_KEY_SIDE = 96
_SMOOTH = 7.0  # in Lab units: the most by which a backdrop varies among neighbouring pixels
_LEAST_IN_CORE = 0.2
_LEAST_AREA = 0.15  # of the picture
_TOLERANCE = 0.5  # the log ratio by which a colour must be more usual on one side than on the other
_REACH = 25  # the side of the square within which a missed tip joins the subject
_LEAST_LEFT = 0.2  # of the mask. With less, the backdrop has leaked into the subject.


def has_backdrop(pictures: Sequence[np.ndarray], core: np.ndarray, rim: np.ndarray) -> bool:
    """Tell whether, in most pictures, a plain backdrop runs from the rim well into the core. Both are Boolean masks."""
    size = fitted_size((pictures[0].shape[1], pictures[0].shape[0]), _SURVEY_SIDE)
    core, rim = (cv2.resize(each.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0 for each in (core, rim))
    shares = [_smooth_surroundings(resized(picture, size), rim)[core].mean() for picture in pictures]
    return bool(np.median(shares) > _LEAST_IN_CORE)


def without_backdrop(picture: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return small logits of a picture's subject, corrected by colour if a plain backdrop surrounds it."""
    size = fitted_size((picture.shape[1], picture.shape[0]), _KEY_SIDE)
    picture = resized(picture, size)
    logits = cv2.resize(logits, size)
    mask = logits > 0
    backdrop = _smooth_surroundings(picture, ~grown(mask, 3))
    if backdrop.mean() < _LEAST_AREA:
        return logits
    colours = colour_logits(picture, mask & ~grown(backdrop, 3), backdrop & grown(mask, 7))
    missed = _touching((colours > _TOLERANCE) & ~backdrop & grown(mask, _REACH), mask)
    keyed = np.minimum(np.where(missed, np.maximum(logits, 3), logits), 4 * (colours + _TOLERANCE))
    return keyed if (keyed > 0).sum() > _LEAST_LEFT * mask.sum() else logits


def _smooth_surroundings(picture: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the pixels that can be reached from a Boolean mask without crossing an edge of the picture."""
    steps = cv2.morphologyEx(lab_of(picture), cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    return _touching(np.linalg.norm(steps, axis=2) < _SMOOTH, outside)


def _touching(mask: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the connected parts of a Boolean mask that overlap another."""
    parts = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)[1]
    return mask & np.isin(parts, parts[other])
