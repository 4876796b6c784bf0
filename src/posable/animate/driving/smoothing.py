"""Resampling and smoothing values that arrive one frame at a time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np


def resampled(samples: Iterable[tuple[float, np.ndarray]], rate: float) -> Iterator[np.ndarray]:
    """Yield values at even steps from time 0 until the last sample's, by linear interpolation."""
    step = 0
    before: tuple[float, np.ndarray] | None = None
    for time, values in samples:
        start, earlier = before or (-math.inf, values)
        while step / rate <= time + 1e-6:
            yield values + (earlier - values) * (time - step / rate) / (time - start)
            step += 1
        before = time, values


def smoothed(rows: Iterable[np.ndarray], deviations: np.ndarray) -> Iterator[np.ndarray]:
    """Blur each column in time by a Gaussian, whose deviation is in rows.

    It reaches as far ahead as back, so it delays nothing, and leaves the first and the last row as they are.
    """
    reach = math.ceil(2.5 * deviations.max())
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1)[:, None] / deviations) ** 2)
    beyond = [np.full(len(deviations), np.nan)] * reach
    window = deque(beyond, maxlen=len(weights))
    for row in chain(rows, beyond):
        window.append(row)
        if len(window) == len(weights):
            near = np.array(window)
            yield np.average(np.nan_to_num(near), 0, weights * np.isfinite(near + near[::-1]))
