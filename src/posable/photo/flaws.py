"""Noticing what a retoucher would reject in an edited photo. Each measure is 1 where its flaw begins to show."""

import cv2
import numpy as np

from posable.perception.colours import lab_of
from posable.perception.flow import warped
from posable.photo.change import Change
from posable.photo.layers import DENSITY, SEAM_BLUR
from posable.photo.maps import grown, smoothed, smoothstep
from posable.photo.worn import REACH
from posable.subject.fields import Field

_BUSY = 8.0  # the deviation of Lab, within a seam's blur, at which that blur shows
_MOST_SMEARED = 0.003  # of the crop's square
_SHEAR = 0.375  # at which a body looks bent
_MOST_BENT = 0.03  # of the crop's square
_MOST_COVERED = 0.2  # of an expression's motion
_LEAST_MOVE = 0.01  # of the crop


def smearing(change: Change) -> float:
    """Measure how much of the uncovered background has lines that do not meet."""
    if change.flow is None:
        return 0
    layers = change.layers
    filled = change.sources(layers.moving.places).filled * layers.on_photo
    if not filled.any():
        return 0
    fill = lab_of(warped(layers.pixels, layers.behind_head.values * DENSITY, cv2.INTER_NEAREST))
    deviations = np.sqrt(smoothed(np.square(fill - smoothed(fill, SEAM_BLUR)).sum(2), SEAM_BLUR))
    smeared = filled * layers.seams.values * smoothstep(deviations / _BUSY - 0.5)
    return float(smeared.sum()) / DENSITY**2 / _MOST_SMEARED


def bending(change: Change) -> float:
    """Measure how much of the body is sheared to take up the head's motion."""
    if change.flow is None:
        return 0
    layers = change.layers
    down, across = np.gradient(change.flow.values, 1 / DENSITY, axis=(0, 1))
    shear = np.hypot(across[..., 0] - down[..., 1], across[..., 1] + down[..., 0]) / 2
    bent = smoothstep(1.5 * shear / _SHEAR - 1)[layers.body & ~layers.solid & layers.on_photo]
    return float(bent.sum()) / DENSITY**2 / _MOST_BENT


def covering(flow: Field, cover: np.ndarray) -> float:
    """Measure how much of an expression's flow lies under something that stays, given as weights on its grid."""
    energy = (np.square(flow.values).sum(2) - _LEAST_MOVE**2).clip(min=0)
    if not energy.any():
        return 0
    return float(np.average(grown(cover, REACH * flow.density), weights=energy)) / _MOST_COVERED
