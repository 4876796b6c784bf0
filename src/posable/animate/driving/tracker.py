"""What every tracker gives, whatever kind of subject it follows."""

from typing import NamedTuple, Protocol

import numpy as np

from posable.subject.crop import Crop
from posable.subject.frame import Frame


class Cue(NamedTuple):
    """What a subject does in one frame, beyond what it does at rest."""

    angles: np.ndarray  # yaw, pitch and roll, in degrees
    controls: np.ndarray  # the amount of each of the model's named controls
    motions: np.ndarray  # the amounts of the model's natural motions, without their turn and nod


class Sighting(NamedTuple):
    """A subject in one frame."""

    cue: Cue
    crop: Crop  # in which it is framed as it was at rest


class Tracker(Protocol):
    """Follows the subject of the frame that it began on. Frames are 8-bit RGB pixels."""

    def follow(self, pixels: np.ndarray) -> Sighting | None:
        """Return the subject if it is near where it was last seen."""

    def find(self, pixels: np.ndarray) -> Sighting | None:
        """Return the subject if it is anywhere in the frame. This takes longer."""


def moved_crop(crop: Crop, centre: np.ndarray, growth: complex) -> Crop:
    """Return a crop at another centre, whose sides, as complex numbers x + iy, are multiplied by `growth`."""
    angle = crop.angle - float(np.angle(growth, deg=True))
    return Crop(Frame.around(centre, abs(growth) * crop.frame.extent), angle)
