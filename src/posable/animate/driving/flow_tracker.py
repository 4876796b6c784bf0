"""The tracker of any subject that a model draws, which explains optical flow by the model's own motions.

The flow from the first frame is fitted as a sum of the usual flows of the natural motions and the named controls, and
a similarity, which the crop then takes up. Every frame is matched with the first, so errors do not add up.
"""

import cv2
import numpy as np
import torch
from PIL import Image

from posable.animate.driving.tracker import Cue, Sighting, moved_crop
from posable.core.generator import Generator
from posable.perception.flow import WORKING_SIZE, dis_flow, warped
from posable.photo.finding import find_subjects
from posable.photo.source import Photo
from posable.pose.controls import controls_of
from posable.pose.flows import GRID, places_of, similarity_flow
from posable.pose.motions import followed_flows
from posable.pose.space import pose_space
from posable.subject.crop import Crop

_NOISE = 0.0015  # of the flow, as a fraction of the side
_OUTLIER = 0.01  # a place that is explained this badly has half the weight
_REWEIGHTINGS = 4
_MOST_ROUNDS = 5
_SETTLED = 0.004  # of the side: half a pixel of the view
_LEAST_LIKENESS = 0.65  # a correlation with the first frame; flow can match unrelated pictures up to about 0.55


class FlowTracker:
    """Follows what is in one crop of a first frame."""

    @torch.no_grad()
    def __init__(self, generator: Generator, first: np.ndarray, crop: Crop) -> None:
        self._generator = generator
        space = pose_space(generator)
        self._rotation = space.rotation
        controls = controls_of(generator)
        self._ends = np.reshape([control.ends or (0, 1) for control in controls], (-1, 2)).T
        changes = [control.direction for control in controls]
        drawn = followed_flows(generator, space.mean, torch.stack(changes), steps=2) if controls else ()
        gestures = [flow - control.pose_field for flow, control in zip(drawn, controls, strict=True)]
        self._flows = torch.stack([*space.flows, *gestures]).permute(0, 2, 3, 1).numpy()
        self._middle = places_of(space.subject).mean(0).numpy()
        camera = similarity_flow(torch.eye(4), space.subject).permute(0, 2, 3, 1).numpy()
        self._basis = np.concatenate([self._flows, camera]).reshape(len(self._flows) + 4, -1).astype(float)
        # Weak motions change who the subject is more than they move it, so they are used less.
        deviations = np.concatenate([space.motions.strengths.cpu().numpy(), np.ones(len(controls)), np.full(4, np.inf)])
        self._prior = np.diag((_NOISE / deviations.clip(min=1e-3)) ** 2)
        self._weights = (space.subject / space.subject.sum()).numpy()
        rows, columns = (side * WORKING_SIZE // GRID for side in space.subject.shape)
        self._size = columns, rows
        self._first = crop.cut(first, self._size)
        self._first_crop = self._crop = crop
        self._amounts = np.zeros(len(self._flows))

    def follow(self, pixels: np.ndarray) -> Sighting | None:
        return self._matched(pixels, self._crop, self._amounts)

    def find(self, pixels: np.ndarray) -> Sighting | None:
        for found in find_subjects(self._generator, Photo(pixels)):
            if sighting := self._matched(pixels, found.crop, 0 * self._amounts):
                return sighting
        return None

    def _matched(self, pixels: np.ndarray, crop: Crop, amounts: np.ndarray) -> Sighting | None:
        """Improve a guess at the crop and the amounts, by the flow that is left when those are undone."""
        side = max(self._size)
        for _ in range(_MOST_ROUNDS):
            view = crop.cut(pixels, self._size)
            guess = cv2.resize(np.tensordot(amounts, self._flows, 1), self._size).astype(np.float32)
            rest = dis_flow(Image.fromarray(self._first), Image.fromarray(warped(view, guess * side)))
            flow = rest + warped(guess, rest * side)
            amounts, (x, y, growth, turn) = np.split(self._explained(flow), [-4])
            factor = complex(1 + growth, -turn)
            centre = complex(*self._middle) * factor + complex(x, y)
            crop = moved_crop(crop, crop.to_pixels(np.array([centre.real, centre.imag])), factor)
            if not _is_in_view(crop, pixels):
                return None
            if abs(centre - complex(*self._middle)) + abs(factor - 1) / 2 < _SETTLED:
                break
        if self._likeness(warped(view, flow * side)) < _LEAST_LIKENESS:
            return None
        self._crop, self._amounts = crop, amounts
        return Sighting(self._cue(), crop)

    def _explained(self, flow: np.ndarray) -> np.ndarray:
        """Fit the basis to a flow by iteratively reweighted least squares, under Cauchy's loss."""
        flow = cv2.resize(flow, self._weights.shape[::-1], interpolation=cv2.INTER_AREA)
        weights = self._weights
        for _ in range(_REWEIGHTINGS):
            weighted = self._basis * weights.repeat(2)
            amounts = np.linalg.solve(weighted @ self._basis.T + self._prior, weighted @ flow.ravel())
            errors = np.square(flow - (amounts @ self._basis).reshape(flow.shape)).sum(2)
            weights = self._weights / (1 + errors / _OUTLIER**2)
        return amounts

    def _likeness(self, view: np.ndarray) -> float:
        """Return the correlation between the subject's shapes in the first frame and in a view aligned to it."""
        window = np.sqrt(cv2.resize(self._weights, self._size))
        first, now = (window * _band_pass(each) for each in (self._first, view))
        return float(np.vdot(first, now) / max(np.linalg.norm(first) * np.linalg.norm(now), 1e-3))

    def _cue(self) -> Cue:
        motions, controls = np.split(self._amounts, [len(self._rotation.readout)])
        degrees = motions @ self._rotation.readout.numpy()
        angles = np.array([*degrees, self._crop.angle - self._first_crop.angle])
        return Cue(angles, controls.clip(*self._ends), motions - degrees @ self._rotation.amounts.numpy())


def _is_in_view(crop: Crop, pixels: np.ndarray) -> bool:
    """Return whether a crop's centre is in the frame, and its size is one that a subject can have there."""
    size = np.array(pixels.shape[1::-1])
    is_inside = ((crop.frame.centre > 0) & (crop.frame.centre < size)).all()
    return bool(is_inside and crop.frame.extent.min() > 4 and (crop.frame.extent < 3 * size).any())


def _band_pass(pixels: np.ndarray) -> np.ndarray:
    """Return a picture's shapes, without its grain and its lighting."""
    grey = pixels.mean(2, np.float32)
    return cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 8)
