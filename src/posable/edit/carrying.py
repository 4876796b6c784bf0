"""Carrying pins and arrows along with the subject that they were put on."""

import numpy as np
from PIL import Image

from posable.core.sizes import Point, fitted_size
from posable.edit.session.marks import Marks
from posable.edit.viewport import Viewport
from posable.perception.flow import WORKING_SIZE, dis_flow, sample


def carried(marks: Marks, before: Image.Image, after: Image.Image, viewport: Viewport, held: np.ndarray) -> Marks:
    """Move marks by the flow between two of the editor's images, at any scale. Pins at the `held` pixels stay."""
    crop = viewport.crop
    size = fitted_size(viewport.picture, 2 * WORKING_SIZE)
    first, second = (crop.scaled(viewport.size, each.size).cut(np.asarray(each), size) for each in (before, after))
    flow = dis_flow(Image.fromarray(first), Image.fromarray(second))

    def moved(point: Point, like: Point) -> Point:
        at = crop.normalised(np.array([like]))
        move = viewport.is_in_crop(at)[0] * crop.matrix[:, :2] @ sample(flow, at)[0]
        x, y = (point + move).clip(0, viewport.size).round(2).tolist()
        return x, y

    pins = tuple(pin if np.isclose(held, pin).all(1).any() else moved(pin, pin) for pin in marks.pins)
    return Marks(pins, tuple((moved(tail, tail), moved(head, tail)) for tail, head in marks.arrows))
