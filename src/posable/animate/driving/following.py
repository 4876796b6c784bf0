"""Choosing the tracker for some footage, and keeping it on its subject."""

from contextlib import closing
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from posable.animate.driving.face_tracker import FaceTracker
from posable.animate.driving.flow_tracker import FlowTracker
from posable.animate.driving.tracker import Sighting, Tracker
from posable.animate.footage import Footage
from posable.core.generator import Generator
from posable.perception.face_mesh import FaceMesh
from posable.photo.finding import find_subjects
from posable.photo.source import Photo
from posable.pose.controls import controls_of
from posable.pose.space import pose_space
from posable.subject.crop import Crop
from posable.subject.frame import Frame

_GLANCE_SECONDS = 0.25  # between the frames that tell how a face is at rest; a blink is shorter
_GLANCES = 5
_PATIENCE = 4  # searches of a whole frame in a row; after them, a lost subject is sought only once in a while
_WHILE = 10  # frames


class Start(NamedTuple):
    """A tracker, at the first frame in which it sees its subject."""

    tracker: Tracker
    time: float
    is_recognised: bool = True


def first_subject(generator: Generator, footage: Footage) -> Start:
    """Begin to follow the largest face, or else the largest subject like the model's own.

    Ever later frames are tried, as a clip may fade in. If none shows either, the best guess in the first is followed.
    """
    mesh = FaceMesh()
    with closing(footage.shots()) as shots:
        for number, shot in enumerate(shots):
            if number & (number - 1):  # only frames 0, 1, 2, 4, 8 and so on
                continue
            pixels = shot.pixels()
            if _acts_like_a_head(generator) and (face := mesh.find(pixels)) is not None:
                crop = Crop(Frame(*face[:, :2].min(0), *face[:, :2].max(0)))
                later = _glances(footage, shot.time)
                return Start(FaceTracker(generator, mesh, pixels, face, crop, later), shot.time)
            if found := find_subjects(generator, Photo(pixels)):
                return Start(FlowTracker(generator, pixels, found[0].crop), shot.time)
    with closing(footage.shots()) as shots:
        pixels = next(shots).pixels()
    crop = find_subjects(generator, Photo(pixels), guess=True)[0].crop
    return Start(FlowTracker(generator, pixels, crop), 0, is_recognised=False)


def tracker_of(generator: Generator, pixels: np.ndarray, crop: Crop) -> Tracker:
    """Begin to follow the subject in one crop of a frame."""
    mesh = FaceMesh()
    if _acts_like_a_head(generator) and (face := mesh.within(pixels, crop.frame, crop.angle)) is not None:
        return FaceTracker(generator, mesh, pixels, face, crop)
    return FlowTracker(generator, pixels, crop)


class Follower:
    """Follows a subject from frame to frame, and searches for it when it is lost."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._lost_for = 0

    def __call__(self, pixels: np.ndarray) -> Sighting | None:
        sighting = self._tracker.follow(pixels)
        if sighting is None and (self._lost_for < _PATIENCE or self._lost_for % _WHILE == 0):
            sighting = self._tracker.find(pixels)
        self._lost_for = 0 if sighting else self._lost_for + 1
        return sighting


def _acts_like_a_head(generator: Generator) -> bool:
    """Return whether a model can do anything with a face's cues but tilt."""
    return bool(pose_space(generator).rotation.amounts.any() or controls_of(generator))


def _glances(footage: Footage, start: float) -> list[np.ndarray]:
    """Return a few frames from the second after a time."""
    glances: list[np.ndarray] = []
    with closing(footage.shots()) as shots:
        for shot in takewhile(lambda each: each.time < start + _GLANCES * _GLANCE_SECONDS, shots):
            if shot.time >= start + (len(glances) + 1) * _GLANCE_SECONDS:
                glances.append(shot.pixels())
    return glances
