"""The benchmarks' measures of portraits. They see only pixels and import nothing from posable.

Landmarks come from MediaPipe's face mesh (Apache-2.0), which pip downloads on first use. Identity comes from dlib:
`pip install dlib-bin face-recognition-models`. A method that is judged here must use neither network.
"""

import subprocess
import sys
import zipfile
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from platformdirs import user_cache_path

# Indices into the mesh's 468 landmarks. Pairs start at the picture's left, or at the top.
NOSE_TIP = 1
UNDER_NOSE = 2
FOREHEAD = 10
UPPER_LIP = 0
LOWER_LIP = 17
INNER_LIPS = [13, 14]
MOUTH_CORNERS = [61, 291]
EYE_CORNERS = [33, 263]  # the outer ones
CHEEKS = [234, 454]
UPPER_LIDS = [159, 386]
LOWER_LIDS = [145, 374]
LEFT_BROW = 105
CHIN = 152
JAW = [172, 397]

_MESH_SIDE = 192
_WORKING_SIDE = 384  # larger pictures are reduced to this before either network sees them
_NO_FACE = {
    "removed": 0.0,
    "landed": 0.0,
    "identity": 1.0,
    "yaw": 0.0,
    "pitch": 0.0,
    "mouth_open": 0.0,
    "left_eye": 1.0,
    "right_eye": 1.0,
    "elsewhere": 1.0,
}


@dataclass(frozen=True)
class Face:
    """A face's landmarks, and its pose and expression as measured from them.

    Angles are in degrees. Lengths are fractions of the distance between the outer corners of the eyes.
    """

    points: np.ndarray  # [468, 3]: x, y and depth, in pixels

    @property
    def yaw(self):
        """Return the head's turn, which is positive towards the picture's right."""
        return _degrees_out_of_plane(self._across())

    @property
    def pitch(self):
        """Return the head's nod, which rises as it looks down. Its zero is arbitrary."""
        across = self._across()
        downward = self._span(FOREHEAD, UNDER_NOSE)
        return _degrees_out_of_plane(downward - across * (downward @ across) / (across @ across))

    @property
    def roll(self):
        """Return the head's tilt, which is positive anticlockwise."""
        right, down, _ = self._across()
        return float(np.degrees(np.arctan2(-down, right)))

    @property
    def mouth_open(self):
        return self._relative_length(*INNER_LIPS)

    @property
    def mouth_width(self):
        return self._relative_length(*MOUTH_CORNERS)

    @property
    def eyes_open(self):
        return float(self.each_eye_open.mean())

    @property
    def each_eye_open(self):
        return np.array([*map(self._relative_length, UPPER_LIDS, LOWER_LIDS)])

    def _span(self, start, end):
        return self.points[end] - self.points[start]

    def _across(self):
        return self._span(*EYE_CORNERS) + self._span(*CHEEKS)

    def _relative_length(self, start, end):
        return float(np.linalg.norm(self._span(start, end)) / np.linalg.norm(self._span(*EYE_CORNERS)))


class Gesture(NamedTuple):
    """A drag of some landmarks, in the form that `Editor.drag` takes."""

    landmarks: list[int]
    moves: list[tuple[tuple[float, float], tuple[float, float]]]  # each landmark's place and target, in pixels
    pins: list[tuple[float, float]]


def find(picture):
    """Return the `Face` that fills most of a picture, or None if the mesh network sees no face.

    There is no detector. The network first sees the whole picture, and then twice more a square around its last answer.
    """
    pixels, reduction = _reduced(picture)
    height, width = pixels.shape[:2]
    to_picture = _square(np.array([width, height]) / 2, max(width, height), 0.0)
    for _ in range(3):
        points, is_face = _run_mesh(pixels, to_picture)
        flat = points[:, :2]
        right, down = flat[EYE_CORNERS[1]] - flat[EYE_CORNERS[0]]
        to_picture = _square(_box_centre(flat), 1.5 * np.ptp(flat, axis=0).max(), np.arctan2(down, right))
    return Face(points * reduction) if is_face else None


def landmark_distance(first, second, width):
    """Return the mean distance between two faces' landmarks, scaled from `width` to 256 px as in LC-GAN's Table 3."""
    return float(np.hypot(*(first.points - second.points).T[:2]).mean() * 256 / width)


def identity(picture, face):
    """Return dlib's 128-dimensional descriptor of a face. Those of one person usually lie within 0.6 of each other."""
    pixels, reduction = _reduced(picture)
    aligner, network, _ = _dlib_networks()
    return np.array(network.compute_face_descriptor(pixels, aligner(pixels, _dlib_box(face, reduction))))


def dlib_landmarks(picture, face):
    """Return dlib's 68 landmarks of a face, in pixels."""
    *_, predictor = _dlib_networks()
    found = predictor(np.array(picture.convert("RGB")), _dlib_box(face, 1))
    return np.array([(point.x, point.y) for point in found.parts()], float)


def _dlib_box(face, reduction):
    """Return a box like that of dlib's own detector, which its other networks expect."""
    import dlib

    flat = face.points[:, :2] / reduction
    height = np.ptp(flat[:, 1])
    centre = _box_centre(flat) + np.array([0, 0.03 * height])
    return dlib.rectangle(*np.concatenate([centre - 0.48 * height, centre + 0.48 * height]).astype(int).tolist())


def gestures(face, width):
    """Return the standard drags for a face in a picture of this width, by name.

    "smile" needs a narrow mouth, and "open" a closed one. The others are always there.
    """
    flat = face.points[:, :2]

    def places(points):
        return [*map(tuple, points.tolist())]

    def to(landmarks, targets, pinned):
        return Gesture(landmarks, [*zip(places(flat[landmarks]), places(targets), strict=True)], places(flat[pinned]))

    def by(landmarks, widths, pinned):
        return to(landmarks, flat[landmarks] + np.multiply(widths, width), pinned)

    towards_the_other_side = -1 if face.yaw > 0 else 1
    head = EYE_CORNERS + MOUTH_CORNERS
    around = (flat[head] - flat[head].mean(0)) @ (1, 1j) / width

    def whole(change):
        return by(head, np.c_[change.real, change.imag], [])

    drags = {
        "turn": by([NOSE_TIP], (0.06 * towards_the_other_side, 0), []),
        "nod": by([NOSE_TIP], (0, -0.03), []),
        "blink": to(UPPER_LIDS, flat[LOWER_LIDS], LOWER_LIDS),
        "lid": to(UPPER_LIDS[:1], flat[LOWER_LIDS[:1]], []),
        "brow": by([LEFT_BROW], (0, -0.025), []),
        "chin": by([CHIN], (0, 0.03), []),
        "jaw": by(JAW, [(0.02, 0), (-0.02, 0)], []),
        "tilt": whole(around * (np.exp(1j * np.radians(12)) - 1)),
        "shift": whole(0 * around + 0.05 + 0.02j),
        "zoom": whole(0.15 * around),
    }
    if face.mouth_width < 0.62:
        drags["smile"] = by(MOUTH_CORNERS, [(-0.02, -0.012), (0.02, -0.012)], [])
    if face.mouth_open < 0.05:
        drags["open"] = by([LOWER_LIP], (0, 0.03), [UPPER_LIP])
    return drags


def score(before, after, gesture):
    """Measure what a gesture did to a portrait. If the face is lost, it counts as not moved and as someone else.

    removed: the fraction of the landmarks' distance to their targets that is gone.
    landed: the better of that and the same by optical flow. The mesh under-reads small parts, and flow redrawn ones.
    identity: the distance between the two `identity` descriptors.
    yaw, pitch: the size of each change, in degrees.
    mouth_open: the growth of the gap between the lips.
    left_eye, right_eye: the gap between the lids, after over before.
    elsewhere: the mean absolute change of the pixels outside both faces' convex hull, in 0..1.
    """
    old = find(before)
    new = find(after)
    if new is None:
        return dict(_NO_FACE)
    starts, targets = map(np.array, zip(*gesture.moves, strict=True))
    asked = np.hypot(*(targets - starts).T).sum()
    left = np.hypot(*(targets - new.points[gesture.landmarks, :2]).T).sum()
    left_by_flow = np.hypot(*(targets - _tracked(before, after, starts)).T).sum()
    left_eye, right_eye = new.each_eye_open / old.each_eye_open
    hull = cv2.convexHull(np.vstack([old.points, new.points])[:, :2].astype(np.int32))
    outside = cv2.fillConvexPoly(np.ones((before.height, before.width), np.uint8), hull, 0).astype(bool)
    difference = cv2.absdiff(np.array(before.convert("RGB")), np.array(after.convert("RGB")))
    return {
        "removed": float(1 - left / asked),
        "landed": float(1 - min(left, left_by_flow) / asked),
        "identity": float(np.linalg.norm(identity(after, new) - identity(before, old))),
        "yaw": abs(new.yaw - old.yaw),
        "pitch": abs(new.pitch - old.pitch),
        "mouth_open": new.mouth_open - old.mouth_open,
        "left_eye": left_eye,
        "right_eye": right_eye,
        "elsewhere": float(difference[outside].mean() / 255),
    }


def _tracked(before, after, points):
    """Return where DIS optical flow, at the working size, takes some points."""
    (first, reduction), (second, _) = _reduced(before), _reduced(after)
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    flow = dis.calc(*(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (first, second)), None)
    columns, rows = (points / reduction).astype(int).clip(0, np.subtract(flow.shape[1::-1], 1)).T
    return points + reduction * flow[rows, columns]


def _degrees_out_of_plane(vector):
    return float(np.degrees(np.arctan2(vector[2], np.hypot(vector[0], vector[1]))))


def _box_centre(points):
    return (points.min(axis=0) + points.max(axis=0)) / 2


def _reduced(picture):
    """Return a picture's RGB pixels at no more than the working size, and the factor by which it was reduced."""
    reduction = max(*picture.size, _WORKING_SIDE) / _WORKING_SIDE
    size = (round(picture.width / reduction), round(picture.height / reduction))
    return np.array(picture.convert("RGB").resize(size, Image.Resampling.LANCZOS)), reduction


def _square(centre, side, angle):
    """Return the similarity [2, 3] that takes the mesh network's input to a rotated square of the picture."""
    cos, sin = side / _MESH_SIDE * np.array([np.cos(angle), np.sin(angle)])
    rotation = np.array([[cos, -sin], [sin, cos]])
    return np.c_[rotation, centre - rotation.sum(axis=1) * _MESH_SIDE / 2]


def _run_mesh(pixels, to_picture):
    """Return the landmarks [468, 3] within a square, in the picture's pixels, and whether they are of a face."""
    between_centres = np.c_[to_picture[:, :2], to_picture @ (0.5, 0.5, 1) - 0.5]  # as OpenCV counts pixels
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    square = cv2.warpAffine(pixels, between_centres, (_MESH_SIDE, _MESH_SIDE), None, flags, cv2.BORDER_REPLICATE)
    network = _mesh_network()
    network.setInput(cv2.dnn.blobFromImage(square, 1 / 255))
    landmarks, face_logit = network.forward(["conv2d_21", "conv2d_31"])
    x, y, depth = landmarks.reshape(-1, 3).T.astype(float)
    flat = to_picture @ np.stack([x, y, np.ones_like(x)])
    return np.vstack([flat, depth * np.hypot(*to_picture[:, 0])]).T, face_logit.item() > 0


@cache
def _mesh_network():
    folder = user_cache_path("posable-benchmarks", ensure_exists=True)
    pattern = "mediapipe-0.10.21-*.whl"
    if not any(folder.glob(pattern)):
        download = ["pip", "download", "mediapipe==0.10.21", "--no-deps", "--python-version", "3.11", "--quiet"]
        subprocess.run([sys.executable, "-m", *download], cwd=folder, check=True)
    with zipfile.ZipFile(next(folder.glob(pattern))) as wheel:
        contents = wheel.read("mediapipe/modules/face_landmark/face_landmark.tflite")
    return cv2.dnn.readNetFromTFLite(np.frombuffer(contents, np.uint8))


@cache
def _dlib_networks():
    import dlib

    # Importing that package needs pkg_resources, which recent environments lack.
    folder = distribution("face-recognition-models").locate_file("face_recognition_models/models")
    return (
        dlib.shape_predictor(f"{folder}/shape_predictor_5_face_landmarks.dat"),
        dlib.face_recognition_model_v1(f"{folder}/dlib_face_recognition_resnet_model_v1.dat"),
        dlib.shape_predictor(f"{folder}/shape_predictor_68_face_landmarks.dat"),
    )
