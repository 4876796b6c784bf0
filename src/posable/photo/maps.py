"""Smoothing and measuring maps [h, w, ...] of floats. Lengths are in their cells."""

from collections.abc import Sequence

import cv2
import numpy as np


def smoothstep(x: np.ndarray) -> np.ndarray:
    """Rise smoothly from 0 to 1 as x does."""
    x = x.clip(0, 1)
    return (x * x * (3 - 2 * x)).astype(np.float32)


def ramp(size: Sequence[int], fraction: float) -> np.ndarray:
    """Return weights [h, w] that are 0 at the edge, and 1 from this fraction of a side inwards."""
    across, down = (smoothstep((0.5 - np.abs((np.arange(side) + 0.5) / side - 0.5)) / fraction) for side in size)
    return np.outer(down, across)


def smoothed(values: np.ndarray, deviation: float) -> np.ndarray:
    """Blur with a Gaussian. A wide one is applied to a reduced copy, which is many times quicker."""
    reduction = min(int(deviation / 2), min(values.shape[:2]) // 8)
    if reduction < 2:
        return cv2.GaussianBlur(values, (0, 0), deviation, borderType=cv2.BORDER_REPLICATE).reshape(values.shape)
    size = values.shape[1] // reduction, values.shape[0] // reduction
    small = smoothed(cv2.resize(values, size, interpolation=cv2.INTER_AREA), deviation / reduction)
    return cv2.resize(small, values.shape[1::-1]).reshape(values.shape)


def spread(values: np.ndarray, weights: np.ndarray, deviation: float) -> np.ndarray:
    """Return the weighted mean of the values [h, w, n] around each cell, from further away where little is near."""
    known = np.dstack([values * weights[..., None], weights]).astype(np.float32)
    sums = smoothed(known, deviation) + 0.02 * smoothed(known, 3 * deviation) + 1e-4 * known.mean((0, 1))
    return sums[..., :-1] / (sums[..., -1:] + 1e-20)


def distances_from(area: np.ndarray) -> np.ndarray:
    """Return how far each cell is from a Boolean area. If that is empty, they are all very far."""
    distances = cv2.distanceTransform((~area).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return distances.clip(max=4 * max(area.shape))


def nearest(values: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Give each cell the value at the nearest cell of a Boolean area, which is not empty."""
    outside = (~area).astype(np.uint8)
    _, labels = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    return values[area][labels - 1]


def grown(values: np.ndarray, cells: float) -> np.ndarray:
    """Return the greatest value within a distance of each cell."""
    if cells > 8:  # a round kernel is slow, and an octagon is as good
        return cv2.dilate(grown(values, 8), np.ones((2 * round(cells) - 15,) * 2))
    side = 2 * round(cells) + 1
    return cv2.dilate(values, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))


def closed(values: np.ndarray, cells: float) -> np.ndarray:
    """Fill the hollows whose radius is no more than this."""
    return -grown(-grown(values, cells), cells)


def quantile(values: np.ndarray, weights: np.ndarray, fraction: float) -> float:
    """Return the value that has this fraction of the weight below it. With no weight at all, every cell counts."""
    return float(np.quantile(values, fraction, weights=weights + 1e-9, method="inverted_cdf"))


def deviation(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted standard deviation, which is never quite 0."""
    total = weights.sum() + 1e-9
    return float(np.sqrt((weights * np.square(values - (weights * values).sum() / total)).sum() / total + 1e-9))
