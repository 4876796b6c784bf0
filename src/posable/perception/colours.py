"""Measures of colour. Pictures are sRGB arrays [h, w, 3] in 0..255."""

import cv2
import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
LAB_WEIGHTS = np.array([1, 1.6, 1.6], np.float32)  # for distances in which shading counts less than hue


def lab_of(picture: np.ndarray) -> np.ndarray:
    """Convert a picture to CIELAB, with lightness from 0 to 100."""
    return cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def hue_bins(lab: np.ndarray, count: int) -> np.ndarray:
    """Return in which of `count` equal sectors each colour's hue lies."""
    return ((np.arctan2(lab[..., 2], lab[..., 1]) / (2 * np.pi) + 1) * count).astype(int) % count
