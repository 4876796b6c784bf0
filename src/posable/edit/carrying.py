"""Carrying pins and arrows along with the subject that they were put on."""

import numpy as np
from PIL import Image

from posable.core.sizes import Point, Size
from posable.edit.session.marks import Marks
from posable.edit.viewport import Viewport
from posable.perception.flow import dis_flow, sample


def carried(marks: Marks, before: Image.Image, after: Image.Image, viewport: Viewport, held: np.ndarray) -> Marks:
    """Move marks by the flow between two of the editor's images, at any scale. Pins at the `held` pixels stay."""
    frame = viewport.frame
    flow = dis_flow(before.crop(_box(viewport, before.size)), after.crop(_box(viewport, after.size)))

    def moved(point: Point, like: Point) -> Point:
        at = (np.array([like]) - frame.corner) / viewport.side
        is_in_frame = np.allclose(at, at.clip(0, frame.extent / viewport.side))
        x, y = (point + is_in_frame * sample(flow, at)[0] * viewport.side).clip(0, viewport.size).round(2).tolist()
        return x, y

    pins = tuple(pin if np.isclose(held, pin).all(1).any() else moved(pin, pin) for pin in marks.pins)
    return Marks(pins, tuple((moved(tail, tail), moved(head, tail)) for tail, head in marks.arrows))


def _box(viewport: Viewport, size: Size) -> tuple[int, int, int, int]:
    left, top, right, bottom = map(round, viewport.frame.scaled(viewport.size, size))
    return left, top, max(right, left + 1), max(bottom, top + 1)
