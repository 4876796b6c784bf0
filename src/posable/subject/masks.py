"""The cells on which a subject's mask lies, and the oval that stands for a subject when nothing better is known."""

import numpy as np

from posable.core.sizes import Size
from posable.subject.crop import Crop
from posable.subject.fields import Field
from posable.subject.frame import Frame

_REACH = 12  # the most that a mask covers, in the crop's sides. A standing person is six high.
_DENSITY = (96, 352)  # the least and the most cells along the crop's longer side
_MOST_CELLS = 1280  # along a mask's longer side
_OVAL = Frame(0.08, 0.04, 0.92, 1)  # in fractions of the crop's sides
_OVAL_SOFTNESS = 0.12  # of its radius
_OVAL_DENSITY = 96


def reach_of(photo: Size, crop: Crop) -> Frame:
    """Return the part of a photo that the subject in a crop may extend to, in whole pixels."""
    reach = Frame.around(crop.frame.centre, np.full(2, _REACH * crop.frame.extent.max()))
    return Frame(*np.round(reach).clip(0, photo * 2).tolist())


def covering_box(photo: Size, crop: Crop) -> Frame:
    """Return the normalised box that holds the crop and all that its subject may extend to."""
    left, top, right, bottom = reach_of(photo, crop)
    corners = crop.normalised(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
    return Frame(*np.minimum(corners.min(0), 0).tolist(), *np.maximum(corners.max(0), crop.box.extent).tolist())


def blank_mask(crop: Crop, box: Frame, most_density: float = _DENSITY[1]) -> Field:
    """Return zeros over a normalised box, on cells that are about the photo's pixels, or as fine as is affordable."""
    density = min(max(crop.frame.extent.max(), _DENSITY[0]), most_density, _MOST_CELLS / box.extent.max())
    width, height = (box.extent * density).round().clip(min=2).astype(int).tolist()
    return Field(np.zeros((height, width), np.uint8), box)


def oval_radius(crop: Crop, places: np.ndarray) -> np.ndarray:
    """Return how far normalised places [h, w, 2] are from the middle of the crop's oval, whose outline is at 1."""
    return np.linalg.norm((places / crop.box.extent - _OVAL.centre) / (_OVAL.extent / 2), axis=2)


def oval_mask(photo: Size, crop: Crop) -> Field:
    """Return the crop's oval, on cells that leave room to paint the rest of the subject."""
    blank = blank_mask(crop, covering_box(photo, crop), _OVAL_DENSITY)
    weights = (0.5 + (1 - oval_radius(crop, blank.places)) / _OVAL_SOFTNESS).clip(0, 1)
    return Field((255 * weights).round().astype(np.uint8), blank.box)
