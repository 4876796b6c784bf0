"""What evaluation reads from a face's mesh: its yaw, and its identity by an ArcFace that the user supplies."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.perception.supplied import read_supplied

ARCFACE_SOURCE = "arcfaceresnet100-8.onnx, from github.com/onnx/models under validated/vision/body_analysis/arcface"

_EYE_CORNERS = [[33, 133], [263, 362]]
_NOSE_AND_MOUTH = [1, 61, 291]
_SIDES = [[33, 234], [263, 454]]  # an eye's outer corner and a cheek, at the picture's left and at its right

_ARCFACE_SIZE = 112
# Where ArcFace was trained to find the five points.
_ARCFACE_POINTS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


class ArcFace:
    """Embeds a face's identity with an ArcFace network (Deng et al., 2019) in an ONNX file."""

    def __init__(self, file: Path) -> None:
        way_out = f"Give {ARCFACE_SOURCE}."
        contents = read_supplied(file, way_out)
        # Files that came from MXNet take 0..255, and subtract before their first convolution. The rest take -1..1.
        self._takes_bytes = b'"\x03Sub' in contents[: contents.find(b'"\x04Conv')]
        try:
            self._network = cv2.dnn.readNetFromONNX(np.frombuffer(contents, np.uint8))
            self._embed(np.zeros((_ARCFACE_SIZE, _ARCFACE_SIZE, 3), np.uint8))
        except cv2.error as error:
            raise PosableError(f"{file} is not an ONNX network for faces of 112 px.\n{way_out}") from error

    def __call__(self, image: Image.Image, mesh: np.ndarray) -> np.ndarray:
        """Return the face's embedding as a unit vector. Those of one person lie within about 1 of each other."""
        return self._embed(aligned_face(image, mesh))

    def _embed(self, face: np.ndarray) -> np.ndarray:
        values = face.transpose(2, 0, 1)[None].astype(np.float32, order="C")
        self._network.setInput(values if self._takes_bytes else values / 127.5 - 1)
        vector = self._network.forward().ravel()
        return vector / max(float(np.linalg.norm(vector)), 1e-12)


def five_points(mesh: np.ndarray) -> np.ndarray:
    """Return the eyes, the tip of the nose and the corners of the mouth, each pair from the picture's left."""
    return np.concatenate([mesh[_EYE_CORNERS].mean(1), mesh[_NOSE_AND_MOUTH]])[:, :2]


def yaw_of(mesh: np.ndarray) -> float:
    """Return how far a head is turned, in degrees, which is positive towards the picture's right."""
    across = mesh[_SIDES[1]].sum(0) - mesh[_SIDES[0]].sum(0)
    return float(np.degrees(np.arcsin(across[2] / np.linalg.norm(across))))


def aligned_face(image: Image.Image, mesh: np.ndarray) -> np.ndarray:
    """Crop a face to uint8 [112, 112, 3], rotated and scaled so that its five points lie where ArcFace expects them."""
    found, wanted = (points @ np.array([1, 1j]) for points in (five_points(mesh), _ARCFACE_POINTS + 0.5))
    scale, origin = np.polyfit(found, wanted, 1)
    return _cut(np.asarray(image.convert("RGB")), 1 / scale, -origin / scale, _ARCFACE_SIZE)


def _cut(pixels: np.ndarray, scale: complex, origin: complex, size: int) -> np.ndarray:
    """Resample the square whose point p shows the picture's point origin + scale p, in complex numbers."""
    origin += (scale - 1) * (0.5 + 0.5j)  # OpenCV counts from the centre of a pixel
    matrix = np.array([[scale.real, -scale.imag, origin.real], [scale.imag, scale.real, origin.imag]])
    return cv2.warpAffine(
        pixels, matrix, (size, size), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    )
