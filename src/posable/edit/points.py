"""Checking what a user points at. Everything here is in pixels of the image that they see."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from posable.core.errors import PosableError
from posable.core.sizes import Box, Point, Size

MAX_POINTS = 128  # dragged and pinned together
MAX_ZOOM = 4.0


def checked(points: Sequence[Point], role: str, size: Size) -> np.ndarray:
    """Return points as an array [K, 2], if each lies on an image of this size. `role` names them in messages."""
    try:
        pixels = np.array(points, dtype=float).reshape(len(points), 2)
    except (TypeError, ValueError) as error:
        raise PosableError(f"Give each {role} as a pair of numbers, (x, y).") from error
    for x, y in pixels:
        if not (0 <= x <= size[0] and 0 <= y <= size[1]):
            raise PosableError(
                f"The {role} ({x:g}, {y:g}) is not on the picture: x runs from 0 to {size[0]}, and y to {size[1]}."
            )
    return pixels


def checked_box(box: Box, size: Size) -> np.ndarray:
    """Return a box's top left and bottom right corners [2, 2], if it lies on an image of this size."""
    try:
        left, top, right, bottom = box
    except (TypeError, ValueError) as error:
        raise PosableError("Give the box as (left, top, right, bottom).") from error
    corners = checked([(left, top), (right, bottom)], "corner", size)
    if (corners[1] - corners[0]).min() < 2:
        raise PosableError("The box is too small. From left to right, and from top to bottom, it needs at least 2 px.")
    return corners


def checked_number(value: object, name: str, least: float, most: float) -> float:
    """Return a value as a float, if it is a number within these bounds."""
    if not isinstance(value, Real) or not least <= float(value) <= most:
        shown = value if isinstance(value, Real) else repr(value)
        raise PosableError(f"{name} runs from {least:g} to {most:g}, so it cannot be {shown}.")
    return float(value)


def checked_zoom(factor: object, name: str = "A zoom") -> float:
    return checked_number(factor, name, 1 / MAX_ZOOM, MAX_ZOOM)
