"""Dense optical flow. A flow is [h, w, 2], and a point is x then y, both in normalised coordinates."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

Estimator = Callable[[Image.Image, Image.Image], np.ndarray]

WORKING_SIZE = 128
_LEAST_SIDE = 32  # DIS needs room for its patches


def dis_flow(before: Image.Image, after: Image.Image, size: int = WORKING_SIZE) -> np.ndarray:
    """Return the flow between two pictures by dense inverse search (DIS), on copies whose longer side is `size`."""
    return _search(_grey(before, size), _grey(after, size)) * _pixel(before, size)


def sample(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Read a field [h, w, ...] at points [K, 2], by bilinear interpolation."""
    height, width = field.shape[:2]
    at = np.clip(points * max(height, width) - 0.5, 0, (width - 1, height - 1))
    left, top = np.floor(at).astype(int).T
    right, bottom = np.ceil(at).astype(int).T
    across, down = (at % 1).T.reshape(2, -1, *[1] * (field.ndim - 2))
    upper, lower = (field[row, left] * (1 - across) + field[row, right] * across for row in (top, bottom))
    return upper * (1 - down) + lower * down


def remapped(values: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Read values [h, w, ...] at places [H, W, 2], in pixels. Beyond the edge, the edge is repeated."""
    # The second map must be None: OpenCV 5 reads an empty array as if it held data.
    result = cv2.remap(values, np.asarray(places, np.float32), None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    return result.reshape(places.shape[:2] + values.shape[2:])


def warped(values: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Read values [h, w, ...] where a flow of the same size leads. This flow is in pixels."""
    places = flow.astype(np.float32)
    places[..., 0] += np.arange(flow.shape[1], dtype=np.float32)
    places[..., 1] += np.arange(flow.shape[0], dtype=np.float32)[:, None]
    return remapped(values, places, interpolation)


def log_expansion(flow: np.ndarray) -> np.ndarray:
    """Return the logarithm [h, w] of the local change of scale, which is the square root of det(I + grad flow)."""
    side = max(flow.shape[:2])
    smooth = cv2.GaussianBlur(flow, (0, 0), side / 24)  # differences of a raw flow are mostly noise
    down, across = np.gradient(smooth, 1 / side, axis=(0, 1))
    area = (1 + across[..., 0]) * (1 + down[..., 1]) - down[..., 0] * across[..., 1]
    return np.log(area.clip(0.05, 20)) / 2


class PointTracker:
    """Follows a series of pictures by optical flow. Each is matched against the first, so errors do not add up.

    Patches match only under small shifts, and not when turned or scaled. So the bulk of the last motion is undone
    first, and points may travel far as long as each step is small.
    """

    def __init__(self, first: Image.Image, guess: np.ndarray | None = None, size: int = WORKING_SIZE) -> None:
        self._first = _grey(first, size)
        self._size = size
        self._pixel = _pixel(first, size)
        height, width = self._first.shape
        self._places = np.dstack([*np.meshgrid(np.arange(width), np.arange(height)), np.ones_like(self._first)])
        self._places = self._places.astype(np.float32)
        self._bulk = np.eye(2, 3, dtype=np.float32)  # an affine map of pixels
        if guess is not None:
            self._fit_bulk(cv2.resize(guess, (width, height)) / self._pixel)

    def follow(self, picture: Image.Image) -> np.ndarray:
        """Return the flow from the first picture to this one."""
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        size = self._first.shape[::-1]
        undone = cv2.warpAffine(_grey(picture, self._size), self._bulk, size, None, flags, cv2.BORDER_REPLICATE)
        found = self._places[..., :2] + _search(self._first, undone)
        flow = cv2.transform(found, self._bulk) - self._places[..., :2]
        self._fit_bulk(flow)
        return flow * self._pixel

    def _fit_bulk(self, flow: np.ndarray) -> None:
        """Fit an affine map to the middle of a flow. The rim may have left the picture."""
        middle = tuple(slice(side // 5, -side // 5, 4) for side in flow.shape[:2])
        places = self._places[middle].reshape(-1, 3)
        moves = flow[middle].reshape(-1, 2)
        self._bulk = np.eye(2, 3, dtype=np.float32) + np.linalg.lstsq(places, moves)[0].T


def _search(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    # Fewer rounds than the preset's are as accurate here.
    estimator.setGradientDescentIterations(16)
    estimator.setVariationalRefinementIterations(2)
    return estimator.calc(first, second, np.empty(0, np.float32))


def _working_size(picture: Image.Image, size: int) -> tuple[int, int]:
    width, height = (max(round(side * size / max(picture.size)), _LEAST_SIDE) for side in picture.size)
    return width, height


def _grey(picture: Image.Image, size: int) -> np.ndarray:
    return np.asarray(picture.convert("L").resize(_working_size(picture, size)))


def _pixel(picture: Image.Image, size: int) -> np.ndarray:
    """Return the width and height of a working pixel, as fractions of the longer side."""
    return (np.divide(picture.size, _working_size(picture, size)) / max(picture.size)).astype(np.float32)
