"""MediaPipe's face detector (BlazeFace) and face mesh, run by OpenCV.

They read users' footage, and judge pictures in `posable eval`. As the mesh is a judge, no method of posing may look at
what it draws with it.
"""

from importlib.resources import files
from itertools import product

import cv2
import numpy as np

from posable.core.sizes import Box, resized

_DETECTOR_SIDE = 128
_ANCHORS = ((16, 2), (8, 6))  # the side of each of the detector's grids, and its anchors in a cell
_SURE_DETECTION = 1.0  # a logit
_WINDOW_SCALES = (1, 2, 4)  # the detector sees a face that fills a fifth of its window or more
_MESH_SIDE = 192
_MESH_ROOM = 1.5  # the side of the square that the mesh was trained on, over the face's
_EYE_CORNERS = [33, 263]
_SETTLED = 0.03  # of the square's side: if the face is further than this from where it was sought, look again
_MOST_LOOKS = 3


class FaceMesh:
    """Finds faces in 8-bit RGB pixels. A face is 468 landmarks [468, 3]: x, y and depth, in pixels."""

    def __init__(self) -> None:
        self._detector = _network("face_detection_short_range")
        self._mesh = _network("face_landmark")

    def find(self, pixels: np.ndarray) -> np.ndarray | None:
        """Return the largest face, or None if there is none."""
        for scale in _WINDOW_SCALES:
            squares = [square for window in _windows(pixels, scale) for square in self._detected(pixels, window)]
            for square in sorted(squares, key=lambda each: -abs(each[1])):
                if (face := self._settled(pixels, square)) is not None:
                    return face
        return None

    def within(self, pixels: np.ndarray, box: Box, angle: float) -> np.ndarray | None:
        """Return the face that fills a box, which is turned anticlockwise by some degrees, or None if none does."""
        left, top, right, bottom = box
        across = (right - left) * np.exp(-1j * np.radians(angle))
        centre = complex(left + right, top + bottom) / 2
        squares = self._detected(pixels, np.array([centre, across]))
        central = [square for square in squares if abs(square[0] - centre) < abs(across) / 4]
        return self._settled(pixels, max(central, key=lambda each: abs(each[1]))) if central else None

    def follow(self, pixels: np.ndarray, earlier: np.ndarray) -> np.ndarray | None:
        """Return the face that is near an earlier frame's, or None if it is gone."""
        return self._settled(pixels, _square_around(earlier))

    def _detected(self, pixels: np.ndarray, window: np.ndarray) -> list[np.ndarray]:
        self._detector.setInput(_view(pixels, window, _DETECTOR_SIDE) * 2 - 1)
        boxes, logits = self._detector.forward(["regressors", "classificators"])
        anchors = np.concatenate([_cell_centres(side).repeat(count) for side, count in _ANCHORS])
        squares = []
        for index in np.flatnonzero(logits > _SURE_DETECTION):
            middle, extent, left_eye, right_eye = boxes[0, index, :8].reshape(4, 2) @ (1, 1j) / _DETECTOR_SIDE
            across = _MESH_ROOM * extent.real * np.exp(1j * np.angle(right_eye - left_eye))
            squares.append(np.array([window[0] + (anchors[index] + middle) * window[1], across * window[1]]))
        return squares

    def _settled(self, pixels: np.ndarray, square: np.ndarray) -> np.ndarray | None:
        """Run the mesh on a square, and again around its answer until that stays in place."""
        for _ in range(_MOST_LOOKS):
            self._mesh.setInput(_view(pixels, square, _MESH_SIDE))
            landmarks, logit = self._mesh.forward(["conv2d_21", "conv2d_31"])
            x, y, depth = landmarks.reshape(-1, 3).T / _MESH_SIDE
            places = square[0] + (x - 0.5 + 1j * (y - 0.5)) * square[1]
            face = np.column_stack([places.real, places.imag, depth * abs(square[1])])
            sought, square = square, _square_around(face)
            if abs(square - sought).max() < _SETTLED * abs(square[1]):
                break
        return face if logit.item() > 0 else None


# A square is two complex numbers, in pixels: its centre, and the way along its top side.


def _windows(pixels: np.ndarray, scale: int) -> list[np.ndarray]:
    """Return squares of this fraction of the longer side, which overlap by half or more and cover the picture."""
    height, width = pixels.shape[:2]
    side = max(height, width) / scale
    spare = np.maximum([width - side, height - side], 0)
    across, down = (np.linspace(-each / 2, each / 2, int(np.ceil(2 * each / side)) + 1) for each in spare)
    return [np.array([complex(width / 2 + x, height / 2 + y), side]) for x, y in product(across, down)]


def _square_around(face: np.ndarray) -> np.ndarray:
    least, greatest = face[:, :2].min(0), face[:, :2].max(0)
    tilt = np.angle(np.diff(face[_EYE_CORNERS, :2] @ (1, 1j))[0])
    return np.array([(least + greatest) @ (0.5, 0.5j), _MESH_ROOM * (greatest - least).max() * np.exp(1j * tilt)])


def _cell_centres(side: int) -> np.ndarray:
    line = (np.arange(side) + 0.5) / side - 0.5
    return (line + 1j * line[:, None]).ravel()


def _view(pixels: np.ndarray, square: np.ndarray, side: int) -> np.ndarray:
    """Return a square's pixels as a network's input [1, 3, side, side], in 0..1."""
    centre, across = square
    fine = side * int(np.clip(np.ceil(abs(across) / side), 1, 4))  # warping does not filter, so it is averaged after
    step = across / fine
    corner = centre - (1 + 1j) * ((fine - 1) / 2 * step + 0.5)
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    view = cv2.warpAffine(pixels, matrix, (fine, fine), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.dnn.blobFromImage(resized(view, (side, side)), 1 / 255)


def _network(name: str) -> cv2.dnn.Net:
    content = (files("posable") / "bundled" / f"{name}.tflite").read_bytes()
    return cv2.dnn.readNetFromTFLite(np.frombuffer(content, np.uint8))
