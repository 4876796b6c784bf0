"""Fitting a rough mask to a picture's edges. Pictures are sRGB arrays [h, w, 3] in 0..255."""

import cv2
import numpy as np


def guided_filter(picture: np.ndarray, values: np.ndarray, window: int, ridge: float) -> np.ndarray:
    """Make values [h, w] a linear function of the picture's colours in each window (He, Sun and Tang, 2010).

    The functions are fitted at half size, as in the fast guided filter.
    """
    size = values.shape[::-1]
    half = (size[0] + 1) // 2, (size[1] + 1) // 2

    def mean(maps: np.ndarray) -> np.ndarray:
        return cv2.blur(maps.reshape(*maps.shape[:2], -1), (window // 2 | 1,) * 2).reshape(maps.shape)

    guide = cv2.resize(picture.astype(np.float32), half, interpolation=cv2.INTER_AREA)
    small = cv2.resize(values, half, interpolation=cv2.INTER_AREA).reshape(*half[::-1], 1)
    centre = mean(guide)
    variance = mean(guide[..., None] * guide[..., None, :]) - centre[..., None] * centre[..., None, :]
    covariance = mean(guide * small) - centre * mean(small)
    slopes = np.linalg.solve(variance + ridge * np.eye(3, dtype=np.float32), covariance[..., None])[..., 0]
    offsets = mean(small) - (slopes * centre).sum(2, keepdims=True)
    return (cv2.resize(mean(slopes), size) * picture).sum(2) + cv2.resize(mean(offsets), size)
