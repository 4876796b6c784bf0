"""Fitting a rough mask to a picture's edges. Pictures are sRGB arrays [h, w, 3] in 0..255."""

import cv2
import numpy as np
import torch

from posable.perception.colours import lab_of

_LAB_WIDTHS = np.array([12.6, 5.4, 5.4], np.float32)
_ITERATIONS = 4
_SMOOTHNESS = 1.5


def dense_crf(picture: np.ndarray, logits: np.ndarray, reach: float, weight: float) -> np.ndarray:
    """Refine logits [h, w] by mean-field inference in a dense CRF (Krähenbühl and Koltun, 2011).

    Pixels of like colour within about `reach` pixels vote on each other with this weight. The kernel is held as a
    matrix from every fourth pixel, so the picture must be small.
    """
    places = np.indices(logits.shape, np.float32) / np.float32(reach)
    points = torch.from_numpy(np.dstack([lab_of(picture) / _LAB_WIDTHS, *places]))
    kernel = torch.cdist(points.flatten(0, 1), points[::2, ::2].flatten(0, 1)).square_().mul_(-0.5).clamp_(-30).exp_()
    kernel /= kernel.sum(1, keepdim=True) + 0.3
    result = logits
    for _ in range(_ITERATIONS):
        signs = np.tanh(result / 2)
        votes = (kernel @ torch.from_numpy(signs[::2, ::2].flatten())).numpy().reshape(logits.shape)
        result = logits + weight * votes + _SMOOTHNESS * cv2.GaussianBlur(signs, (0, 0), 1.2)
    return result


def colour_logits(picture: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the log ratio of how common each pixel's colour is under two Boolean masks, by kernel densities."""
    points = torch.from_numpy(lab_of(picture) / _LAB_WIDTHS)
    kernel = torch.cdist(points.flatten(0, 1), points[::2, ::2].flatten(0, 1)).square_().mul_(-1).clamp_(-30).exp_()
    sides = torch.from_numpy(np.dstack([inside, outside])[::2, ::2].reshape(-1, 2)).float()
    densities = (kernel @ sides / sides.sum(0).clamp(min=1) + 2e-3).log()
    return (densities[:, 0] - densities[:, 1]).numpy().reshape(inside.shape)


def grown(mask: np.ndarray, side: int) -> np.ndarray:
    """Dilate a Boolean mask by a square of this side."""
    return cv2.dilate(mask.astype(np.uint8), np.ones((side, side), np.uint8)) > 0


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
