"""Filling in a hidden area with the pixels around it, mirrored along the lines that run into it."""

import cv2
import numpy as np

from posable.perception.colours import lab_of
from posable.photo.maps import distances_from, smoothed

_DIRECTIONS = 24
_STEPS = 24  # of the search along each, which reaches twice as far as the area is deep
_PLAIN = 1.0  # a squared slope of Lab for each cell: where there is no more than that, the shortest way out is taken
_WINDOW = 2.5  # cells


def fill_sources(pixels: np.ndarray, hidden: np.ndarray, usable: np.ndarray, depth: float) -> np.ndarray:
    """Return the way [h, w, 2], in cells, from each hidden cell to a usable one that stands in for it.

    Each takes the way out along which the picture changes least, and goes as far again. A mirror image keeps the
    photo's own grain, and in that direction it keeps straight lines straight. Cells deeper than `depth` matter little.
    """
    ways = np.zeros((*hidden.shape, 2), np.float32)
    if not (hidden.any() and usable.any()):
        return ways
    usable = usable & ~hidden
    slopes = _structure(pixels, usable)
    cells = np.argwhere(hidden)[:, ::-1].astype(np.float32)
    nearest = distances_from(usable)[hidden][:, None]
    lengths = nearest + np.linspace(0, 1, _STEPS, dtype=np.float32) ** 2 * (2 * np.minimum(nearest, depth) + _WINDOW)
    best = np.full(len(cells), np.inf, np.float32)
    found = np.zeros_like(cells)
    for angle in np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False):
        x, y = direction = np.array([np.cos(angle), np.sin(angle)], np.float32)
        is_out = _read(usable, cells[:, None] + lengths[..., None] * direction)
        out = lengths[np.arange(len(cells)), is_out.argmax(1)]
        can_mirror = _read(usable, cells + 2 * out[:, None] * direction)
        change = _read(slopes, cells + (out[:, None] + _WINDOW) * direction) @ (x * x, 2 * x * y, y * y)
        costs = np.where(is_out.any(1), (out + 1) * (np.sqrt(change + _PLAIN) + 10 * ~can_mirror), np.inf)
        is_better = costs < best
        best[is_better] = costs[is_better]
        found[is_better] = (np.where(can_mirror, 2 * out, out + 1)[:, None] * direction)[is_better]
    ways[hidden] = found
    evened = cv2.medianBlur(np.dstack([ways, ways[..., 0]]), 3)[..., :2][hidden]
    ways[hidden] = np.where(_read(usable, cells + evened)[:, None], evened, found)
    return ways


def _structure(pixels: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return the structure tensor's xx, xy and yy, from the usable cells alone."""
    down, across = np.gradient(lab_of(pixels), axis=(0, 1))
    inner = cv2.erode(usable.astype(np.float32), np.ones((3, 3)))[..., None]
    products = np.dstack([(across * across).sum(2), (across * down).sum(2), (down * down).sum(2)])
    return smoothed(products * inner, _WINDOW) / (smoothed(inner, _WINDOW) + 1e-3)


def _read(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    columns, rows = (np.rint(cells[..., axis]).astype(np.int32).clip(0, values.shape[1 - axis] - 1) for axis in (0, 1))
    return values[rows, columns]
