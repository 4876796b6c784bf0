"""The tracker of human faces, which reads their angles and expressions from MediaPipe's face mesh."""

import math
from collections.abc import Sequence

import numpy as np

from posable.animate.driving.tracker import Cue, Sighting, moved_crop
from posable.core.generator import Generator
from posable.perception.face_mesh import FaceMesh
from posable.perception.flow import remapped
from posable.pose.controls import controls_of
from posable.pose.space import pose_space
from posable.subject.crop import Crop

# The mesh's landmarks. Pairs begin at the picture's left, or at the top.
_SIDES = [[33, 133, 127, 234], [263, 362, 356, 454]]  # mirror images that no expression moves
_MIDLINE = [10, 2]
_FOREHEAD = [10, 109, 338, 67, 297, 151]
_NOSE = [168, 6, 197, 195, 5, 4, 1, 2, 98, 327]  # from its root
_SKULL = [*_FOREHEAD, *_NOSE, *_SIDES[0], *_SIDES[1]]
_EYES = np.array([[33, 133, 159, 145], [362, 263, 386, 374]])  # each one's corners, and then its lids
_BROWS = [105, 66, 296, 334]
_LIPS = [13, 14]
_MOUTH_CORNERS = [61, 291]


# What an amount of 1 does to each measure. Lengths are fractions of the distance between the eyes' outer corners.
_UNITS = {
    "Mouth open": 0.11,  # the gap between the lips
    "Smile": 0.12,  # the mouth's width
    "Brows": 0.07,  # their height over the nose's root
    "Gaze": 0.12,  # the irises' place, as a fraction of an eye's width
    "Blink": -0.45,  # the gap between the lids, over that at rest; the mesh never quite shuts them
}
_READ_YAW = 0.88  # of a real turn: the mesh reads 39.5 degrees in photos that were taken from 45
_SHUT_LIPS = 0.012  # the gap that the mesh leaves between them


class FaceTracker:
    """Follows one face. At rest it is as in the first frame, but with its lips shut and its eyes open."""

    def __init__(
        self,
        generator: Generator,
        mesh: FaceMesh,
        first: np.ndarray,
        face: np.ndarray,
        crop: Crop,
        later: Sequence[np.ndarray] = (),
    ) -> None:
        """`face` and `crop` are in the `first` frame. A few `later` frames tell whether that one caught a blink."""
        self._mesh = mesh
        self._face = face
        self._crop = crop
        self._controls = [control.name for control in controls_of(generator)]
        self._motions = np.zeros(len(pose_space(generator).flows))
        self._first = face
        self._first_eyes = _eye_line(face)
        self._rest = _measures(first, face) | {"Mouth open": _SHUT_LIPS}
        others = [(pixels, other) for pixels in later if (other := mesh.follow(pixels, face)) is not None]
        lids = [_measures(*each)["Blink"] for each in [(first, face), *others]]
        self._rest["Blink"] = max(lids[0], float(np.median(lids)))

    def follow(self, pixels: np.ndarray) -> Sighting | None:
        return self._sighting(pixels, self._mesh.follow(pixels, self._face))

    def find(self, pixels: np.ndarray) -> Sighting | None:
        return self._sighting(pixels, self._mesh.find(pixels))

    def _sighting(self, pixels: np.ndarray, face: np.ndarray | None) -> Sighting | None:
        if face is None:
            return None
        self._face = face
        changes = {name: value - self._rest[name] for name, value in _measures(pixels, face).items()}
        changes["Blink"] /= self._rest["Blink"]
        amounts = {name: changes[name] / unit for name, unit in _UNITS.items()}
        amounts["Blink"] *= abs(amounts["Blink"]) ** 0.5  # the mesh reads narrowed eyes as nearly shut
        controls = np.array([amounts.get(name, 0) for name in self._controls], float)
        angles = _turn_between(self._first, face)
        # Pictures of faces are aligned by the eyes, so the crop keeps those in their place.
        (first_middle, first_span), (middle, span) = self._first_eyes, _eye_line(face)
        centre = middle + (complex(*self._crop.frame.centre) - first_middle) * span / first_span
        crop = moved_crop(self._crop, np.array([centre.real, centre.imag]), span / first_span)
        return Sighting(Cue(angles, controls, self._motions), crop)


def _axes(face: np.ndarray) -> np.ndarray:
    """Return the head's own directions [2, 3]: across it and down it."""
    left, right = face[_SIDES].sum(1)
    across = (right - left) / np.linalg.norm(right - left)
    down = np.diff(face[_MIDLINE], axis=0)[0]
    down -= across * (down @ across)
    return np.stack([across, down / np.linalg.norm(down)])


def _turn_between(first: np.ndarray, face: np.ndarray) -> np.ndarray:
    """Return the change of yaw, pitch and roll, by Kabsch's rigid fit to the skull, which speech sways little."""
    before, after = (each[_SKULL] - each[_SKULL].mean(0) for each in (first, face))
    left, _, right = np.linalg.svd(before.T @ after)
    axes = _axes(first)
    across, down = np.stack([axes, axes @ left @ right], axis=2)
    angles = np.degrees([np.arcsin(across[2]), -np.arcsin(down[2]), np.arctan2(-across[1], across[0])])
    yaw, pitch, roll = angles[:, 1] - angles[:, 0]
    return np.array([yaw / _READ_YAW, pitch, math.remainder(roll, 360)])


def _eye_line(face: np.ndarray) -> tuple[complex, complex]:
    """Return the point between the eyes, and the way between their outer corners at the length that it has in depth."""
    span = face[_EYES[1, 1]] - face[_EYES[0, 0]]
    direction = np.exp(1j * np.arctan2(span[1], span[0]))
    return complex(*face[_EYES[:, :2], :2].mean((0, 1))), complex(np.linalg.norm(span) * direction)


def _measures(pixels: np.ndarray, face: np.ndarray) -> dict[str, float]:
    """Measure each gesture in the head's own directions, so that no turn or nod changes it."""
    x, y = _axes(face) @ face.T / abs(_eye_line(face)[1])
    return {
        "Mouth open": np.diff(y[_LIPS]).item(),
        "Smile": np.diff(x[_MOUTH_CORNERS]).item(),
        "Brows": float(y[_NOSE[:2]].mean() - y[_BROWS].mean()),
        "Gaze": float(np.mean([_iris_place(pixels, eye) for eye in face[_EYES, :2]])),
        "Blink": max(float(np.diff(y[_EYES[:, 2:]]).mean()), 1e-3),
    }


def _iris_place(pixels: np.ndarray, eye: np.ndarray) -> float:
    """Return how far from an eye's left corner to its right one it is darkest, midway between the lids."""
    left, right, upper, lower = eye
    along = np.linspace(0.1, 0.9, 24)[:, None]
    arcs = upper + np.linspace(0.3, 0.7, 3)[:, None, None] * (lower - upper) - (left + right) / 2
    places = left + along * (right - left) + 4 * along * (1 - along) * arcs
    red = remapped(pixels, places - 0.5)[..., 0].mean(0)  # in which skin is light and any iris is dark
    return float(np.average(along[:, 0], weights=(red.max() - red) ** 3 + 1e-6))
