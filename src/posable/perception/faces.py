"""MediaPipe's face mesh and ArcFace, run by OpenCV from files that the user supplies."""

import hashlib
import io
import zipfile
import zlib
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.perception.supplied import read_supplied

MESH_SOURCE = "pip download mediapipe==0.10.21 --no-deps --python-version 3.11"
ARCFACE_SOURCE = "arcfaceresnet100-8.onnx, from github.com/onnx/models under validated/vision/body_analysis/arcface"

_MESH_MEMBER = "mediapipe/modules/face_landmark/face_landmark.tflite"
_MESH_SHA256 = "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814"
_MESH_SIZE = 192
_MESH_MARGIN = 1.5
_EYE_CORNERS = [[33, 133], [263, 362]]
_NOSE_AND_MOUTH = [1, 61, 291]
_SIDES = [[33, 234], [263, 454]]  # an eye's outer corner and a cheek, at the picture's left and at its right

_ARCFACE_SIZE = 112
# Where ArcFace was trained to find the five points.
_ARCFACE_POINTS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


class FaceMesh:
    """Finds the 468 landmarks of a face that fills much of the picture. There is no detector to find a small one."""

    def __init__(self, file: Path) -> None:
        """Load the network from mediapipe's wheel, or from the face_landmark.tflite that is in it."""
        way_out = f"Give the wheel that this fetches: {MESH_SOURCE}"
        contents = read_supplied(file, way_out)
        try:
            with zipfile.ZipFile(io.BytesIO(contents)) as wheel, wheel.open(_MESH_MEMBER) as member:
                contents = member.read(1 << 22)
        except (zipfile.BadZipFile, KeyError, zlib.error):
            pass  # then it may be the network itself
        if hashlib.sha256(contents).hexdigest() != _MESH_SHA256:
            raise PosableError(f"{file} does not hold MediaPipe's face mesh.\n{way_out}")
        self._network = cv2.dnn.readNetFromTFLite(np.frombuffer(contents, np.uint8))

    def __call__(self, image: Image.Image) -> np.ndarray | None:
        """Return the landmarks [468, 3] as x, y and depth in pixels, or None if there is no face.

        As when MediaPipe tracks a video, each pass of the network chooses the crop for the next.
        """
        pixels = np.asarray(image.convert("RGB"))
        centre = complex(*image.size) / 2
        across = complex(max(image.size))
        for _ in range(3):
            # Points are complex numbers, so a similarity is a product and a sum.
            scale = across / _MESH_SIZE
            origin = centre - across * (1 + 1j) / 2
            self._network.setInput(cv2.dnn.blobFromImage(_cut(pixels, scale, origin, _MESH_SIZE), 1 / 255))
            found, presence = self._network.forward(["conv2d_21", "conv2d_31"])
            x, y, depth = found.reshape(-1, 3).T
            points = origin + scale * (x + 1j * y)
            centre, across = _frame(points)
        return np.stack([points.real, points.imag, abs(scale) * depth], axis=1) if presence.item() > 0 else None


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


def _frame(points: np.ndarray) -> tuple[complex, complex]:
    """Return the centre and the top edge of a square around a face, level with its eyes."""
    turn = np.exp(1j * np.angle(points[_EYE_CORNERS[1][0]] - points[_EYE_CORNERS[0][0]]))
    level = points / turn
    low = complex(level.real.min(), level.imag.min())
    high = complex(level.real.max(), level.imag.max())
    return turn * (low + high) / 2, turn * _MESH_MARGIN * max((high - low).real, (high - low).imag)


def _cut(pixels: np.ndarray, scale: complex, origin: complex, size: int) -> np.ndarray:
    """Resample the square whose point p shows the picture's point origin + scale p, in complex numbers."""
    origin += (scale - 1) * (0.5 + 0.5j)  # OpenCV counts from the centre of a pixel
    matrix = np.array([[scale.real, -scale.imag, origin.real], [scale.imag, scale.real, origin.imag]])
    return cv2.warpAffine(
        pixels, matrix, (size, size), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    )
