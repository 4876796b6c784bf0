"""Carrying what was worked out on one frame over to another, by the optical flow between their crops."""

import cv2
import numpy as np
from PIL import Image

from posable.core.sizes import fitted_size
from posable.perception.flow import dis_flow, warped
from posable.photo.change import Change
from posable.photo.maps import ramp, smoothed, smoothstep
from posable.subject.crop import Crop
from posable.subject.fields import Field

_VIEW_SIDE = 160
_MASK_SIDE = 256
_STIFFNESS = 0.015  # of the crop: a change follows no finer flow than this, as it would ripple with the flow's noise
_PART = 0.04  # of the crop: the radius over which a part is compared with its first look
_ALIKE = 0.8, 0.95  # correlations: between these, paint that was made for a part fades from it
_GRAIN = 2.0  # of 255: fainter shapes are not worth comparing
_MEMORY = 0.6  # the weight of earlier frames in the paint's opacity


class CarriedChange:
    """Lays a change on later frames of its subject, wherever each part has gone.

    Paint stands in for what one frame lacked, such as the teeth behind shut lips. It fades where a part no longer looks
    as it did there, and the part is then only moved.
    """

    def __init__(self, change: Change, pixels: np.ndarray, crop: Crop) -> None:
        self._change = change
        width, height = (crop.box.extent * _VIEW_SIDE).round().astype(int).tolist()
        self._size = width, height
        self._first = crop.cut(pixels, self._size)
        self._opacity: np.ndarray | float = 1.0

    def on(self, pixels: np.ndarray, crop: Crop) -> Change:
        """Return the change for the next frame."""
        view = crop.cut(pixels, self._size)
        flow = dis_flow(Image.fromarray(view), Image.fromarray(self._first), _VIEW_SIDE)
        flow = smoothed(flow, _STIFFNESS * _VIEW_SIDE) * ramp(self._size, 0.05)[..., None]
        back = Field(flow, crop.box)

        def carried(field: Field) -> Field:
            return Field(warped(field.values, back.on(field.box, field.size) * field.density), field.box)

        layers, moves, paint, recolouring = self._change
        if paint:
            paint = self._matched(carried(paint), warped(self._first, flow * _VIEW_SIDE), view)
        return Change(layers, moves and carried(moves), paint, recolouring and carried(recolouring))

    def _matched(self, paint: Field, first: np.ndarray, now: np.ndarray) -> Field:
        """Give paint the light of a frame's view, and fade it where that is unlike the first one, which is aligned."""
        radius = _PART * _VIEW_SIDE
        views = [each.astype(np.float32) for each in (first, now)]
        old_light, light = (smoothed(each, 2 * radius) + 1 for each in views)
        old, new = (smoothed(each.mean(2), 0.7) - smoothed(each.mean(2), radius / 2) for each in views)
        shared, whole = (smoothed(each, radius) + _GRAIN**2 for each in (old * new, (old * old + new * new) / 2))
        opacity = smoothstep((shared / whole - _ALIKE[0]) / (_ALIKE[1] - _ALIKE[0]))
        self._opacity = _MEMORY * self._opacity + (1 - _MEMORY) * opacity
        factors = np.dstack([light / old_light, np.ones_like(opacity)]) * np.atleast_3d(self._opacity)
        return Field(paint.values * cv2.resize(factors, paint.size), paint.box)


def carried_mask(mask: Field, old: np.ndarray, old_crop: Crop, new: np.ndarray, new_crop: Crop) -> Field:
    """Move a mask from a crop of one frame's pixels to a crop of another's."""
    size = fitted_size(mask.size, _MASK_SIDE)
    now, before = (Image.fromarray(crop.cut(each, size, mask.box)) for each, crop in ((new, new_crop), (old, old_crop)))
    flow = cv2.resize(dis_flow(now, before, max(size)), mask.size) * max(mask.size)
    return Field(warped(mask.values, flow), mask.box)
