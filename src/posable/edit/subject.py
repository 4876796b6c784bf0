"""Showing and correcting the mask of a photo's subject. It is kept on the untouched photo, but shown as moved."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.core.sizes import fitted_size
from posable.edit.state import Edit
from posable.perception.flow import warped
from posable.photo.change import Change
from posable.photo.raster import PREVIEW_SIDE
from posable.photo.segmentation import find_subject
from posable.subject.fields import Field, resampled
from posable.subject.frame import Frame, cut

Correction = Literal["add", "erase", "replace"]

_SOFTNESS = 0.004  # of the frame: the blur of a stroke's edge
_INVERSION_STEPS = 12


def subject_image(edit: Edit, change: Change, *, preview: bool) -> Image.Image:
    """Return the subject in white on black, after the edit's change. Without one, the whole frame stands for it."""
    assert edit.inversion is not None
    photo = edit.inversion.photo
    size = fitted_size(photo.size, PREVIEW_SIDE) if preview else photo.size
    frame = edit.inversion.frame.scaled(photo.size, size)
    image = Image.new("L", size)
    if (subject := edit.shown_subject) is None:
        image.paste(255, _rounded(frame))
        return image
    moved = warped(subject.values, change.motion_at(subject))
    left, top, right, bottom = _rounded(box := subject.box_in(frame))
    part = resampled(moved, box, Frame(left, top, right, bottom), (right - left, bottom - top))
    image.paste(Image.fromarray(part), (left, top))
    return image


def with_found_subject(edit: Edit) -> Edit:
    """Return the edit without corrections to its subject, which is found now if its photo has none yet."""
    inversion = edit.inversion
    assert inversion is not None
    found = None if inversion.subject else find_subject(inversion.untuned, inversion.photo, inversion.frame)
    return replace(edit, subject=found)


def with_correction(edit: Edit, change: Change, painted: np.ndarray, how: Correction) -> Edit:
    """Return the edit with its subject corrected by a Boolean array on its image, which `change` has made."""
    subject = edit.shown_subject or with_found_subject(edit).subject
    assert edit.inversion is not None and subject is not None
    if not painted.any():
        raise PosableError("The area is empty: its white part is what counts.")
    stroke = cut(painted.astype(np.uint8) * 255, subject.box_in(edit.inversion.frame), subject.size)
    if not stroke.any():
        raise PosableError("That area is too far from the crop for any edit to reach it. Move the crop.")
    stroke = warped(stroke, _inverse(change.motion_at(subject)))
    stroke = cv2.GaussianBlur(stroke, (0, 0), _SOFTNESS * subject.density)
    old = subject.values
    values = {"add": np.maximum(old, stroke), "erase": np.minimum(old, 255 - stroke), "replace": stroke}[how]
    if not (values > 127).any():
        raise PosableError("That would leave no subject, and so nothing to edit. Keep a larger part of it.")
    return replace(edit, subject=Field(values, subject.box))


def _inverse(flow: np.ndarray) -> np.ndarray:
    """Invert a flow by damped fixed-point iteration."""
    inverse = -flow
    for _ in range(_INVERSION_STEPS):
        inverse = (inverse - warped(flow, inverse)) / 2
    return inverse


def _rounded(box: Frame) -> tuple[int, int, int, int]:
    left, top, right, bottom = map(round, box)
    return left, top, max(right, left + 1), max(bottom, top + 1)
