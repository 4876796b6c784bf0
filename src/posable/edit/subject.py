"""Showing and correcting the mask of a photo's subject. It is kept on the untouched photo, but shown as moved."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from posable.core.errors import PosableError
from posable.core.sizes import fitted_size
from posable.edit.state import Edit
from posable.photo.change import Change
from posable.photo.motion import shown_at
from posable.photo.raster import PREVIEW_SIDE
from posable.photo.segmentation import masks_of, segmenter_for
from posable.subject.fields import Field

Correction = Literal["add", "erase", "replace"]

_SOFTNESS = 0.004  # of the crop: the blur of a stroke's edge


def subject_image(edit: Edit, change: Change, *, preview: bool) -> Image.Image:
    """Return the subject in white on black, after the edit's change. Without one, the whole crop stands for it."""
    assert edit.inversion is not None
    photo, crop = edit.inversion.photo, edit.inversion.crop
    size = fitted_size(photo.size, PREVIEW_SIDE) if preview else photo.size
    subject = edit.shown_subject or Field(np.full((1, 1), 255, np.uint8), crop.box)
    moved = change.carried(subject).round().astype(np.uint8) if edit.shown_subject else subject.values
    return Image.fromarray(crop.scaled(photo.size, size).pasted(moved, subject.box, np.zeros(size[::-1], np.uint8)))


def with_found_subject(edit: Edit) -> Edit:
    """Return the edit without corrections to its subject, which is found now if its photo has none yet."""
    inversion = edit.inversion
    assert inversion is not None
    found = None if inversion.subject else masks_of(inversion.untuned, inversion.photo, inversion.crop)[0]
    return replace(edit, subject=found)


def with_correction(edit: Edit, change: Change, painted: np.ndarray, how: Correction) -> Edit:
    """Return the edit with its subject corrected by a Boolean array on its image, which `change` has made."""
    subject = edit.shown_subject or with_found_subject(edit).subject
    assert edit.inversion is not None and subject is not None
    if not painted.any():
        raise PosableError("The area is empty: its white part is what counts.")
    stroke = edit.inversion.crop.cut(painted.astype(np.uint8) * 255, subject.size, subject.box)
    if not stroke.any():
        raise PosableError("That area is too far from the crop for any edit to reach it. Move the crop.")
    if change.flow:
        stroke = Field(stroke, subject.box).at(_moved(change, subject.places))
    return _corrected(edit, subject, cv2.GaussianBlur(stroke, (0, 0), _SOFTNESS * subject.density), how)


def with_part(edit: Edit, change: Change, point: np.ndarray, how: Correction) -> Edit | None:
    """Return the edit with its subject corrected by the whole part at a point of its image, or None without SAM."""
    subject = edit.shown_subject or with_found_subject(edit).subject
    assert edit.inversion is not None and subject is not None
    crop = edit.inversion.crop
    if (segmenter := segmenter_for(edit.inversion.untuned, edit.inversion.photo, crop)) is None:
        return None
    place = crop.normalised(point).astype(np.float32)[None, None]
    if change.flow and (sources := change.sources(place)).moved[0, 0] > 0.5:
        place += sources.moves
    x, y = crop.to_pixels(place[0, 0]).tolist()
    return _corrected(edit, subject, segmenter.part_at((x, y)).on(subject.box, subject.size), how)


def _moved(change: Change, places: np.ndarray) -> np.ndarray:
    """Return where a change has taken places [h, w, 2] of the untouched photo."""
    assert change.flow is not None
    moves = shown_at(change.flow, places) - places
    return places + moves * change.layers.moving.at(places)[..., None]


def _corrected(edit: Edit, subject: Field, stroke: np.ndarray, how: Correction) -> Edit:
    old = subject.values
    values = {"add": np.maximum(old, stroke), "erase": np.minimum(old, 255 - stroke), "replace": stroke}[how]
    if not (values > 127).any():
        raise PosableError("That would leave no subject, and so nothing to edit. Keep a larger part of it.")
    return replace(edit, subject=Field(values, subject.box))
