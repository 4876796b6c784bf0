"""The subjects of one photo, and which of them a point belongs to."""

from typing import NamedTuple

import numpy as np

from posable.core.sizes import Point
from posable.edit.state import Edit
from posable.subject.crop import Crop
from posable.subject.frame import Frame

_SAME = 0.25  # of the larger crop's side: two whose centres are nearer show one subject


class Subject(NamedTuple):
    """One subject of a photo."""

    crop: Frame  # in the photo's pixels, before it is turned about its centre
    angle: float  # in degrees, anticlockwise
    is_selected: bool


def subjects_of(edit: Edit) -> list[tuple[Crop, Edit | None]]:
    """Return each subject's crop, from the most prominent, and its edit if the model has been fitted to it."""
    if edit.inversion is None:
        return []
    fitted = [(each.inversion.crop, each) for each in edit.parts if each.inversion]
    listed: list[tuple[Crop, Edit | None]] = []
    for crop in edit.inversion.found:
        twin = next((each for each in fitted if is_same_subject(each[0], crop)), None)
        listed += [] if twin in listed else [twin or (crop, None)]
    return listed + [each for each in fitted if each not in listed]


def subject_at(edit: Edit, point: Point | np.ndarray) -> tuple[Crop, Edit | None] | None:
    """Return the subject whose head is at a point, or else the one whose crop holds it nearest to its middle."""

    def offset(subject: tuple[Crop, Edit | None]) -> np.ndarray:
        crop = subject[0]
        return np.abs(crop.normalised(np.array(point)) - crop.box.centre) / crop.box.extent

    def is_on_head(subject: tuple[Crop, Edit | None]) -> bool:
        crop, fitted = subject
        head = fitted.inversion.head if fitted and fitted.inversion else None
        return head is not None and head.at(crop.normalised(np.array([[point]])).astype(np.float32))[0, 0] > 127

    holding = [each for each in subjects_of(edit) if offset(each).max() <= 0.5]
    return min(holding, key=lambda each: (not is_on_head(each), float(np.linalg.norm(offset(each)))), default=None)


def others_beside(edit: Edit, crop: Crop) -> tuple[Edit, ...]:
    """Return the edits of a photo's subjects that a new fit in this crop leaves as they are."""
    return tuple(
        each.alone() for each in edit.parts if each.inversion and not is_same_subject(each.inversion.crop, crop)
    )


def is_same_subject(one: Crop, other: Crop) -> bool:
    side = max(one.frame.extent.max(), other.frame.extent.max())
    return bool(np.linalg.norm(one.frame.centre - other.frame.centre) < _SAME * side)
