"""Checking the points of a drag. They arrive in pixels, and leave as shares of the width."""

from collections.abc import Sequence

import numpy as np

from posable.core.errors import PosableError

Point = tuple[float, float]

MAX_POINTS = 128  # dragged and pinned together


def checked(points: Sequence[Point], role: str, size: int) -> np.ndarray:
    """[K, 2], every point on the picture."""
    try:
        pixels = np.array(points, dtype=float).reshape(len(points), 2)
    except (TypeError, ValueError) as error:
        raise PosableError(f"Give each {role} as a pair of numbers, (x, y).") from error
    for x, y in pixels:
        if not (0 <= x <= size and 0 <= y <= size):
            raise PosableError(f"The {role} ({x:g}, {y:g}) is not on the picture: x and y run from 0 to {size}.")
    return pixels / size


def held_points(points: Sequence[Point], pins: Sequence[Point], size: int) -> np.ndarray:
    """The dragged points, then the pins."""
    dragged, pinned = checked(points, "dragged point", size), checked(pins, "pin", size)
    if not len(dragged):
        raise PosableError("A drag needs at least one point to move.")
    if len(dragged) + len(pinned) > MAX_POINTS:
        raise PosableError(f"A drag takes at most {MAX_POINTS} points and pins together.")
    held = np.concatenate([dragged, pinned])
    for index, (x, y) in enumerate(dragged * size):
        others = np.flatnonzero(np.linalg.norm(held[index + 1 :] * size - (x, y), axis=1) < 0.5) + index + 1
        if len(others):
            clash = "dragged twice" if others[0] < len(dragged) else "both dragged and pinned"
            raise PosableError(f"The point ({x:g}, {y:g}) is {clash}. Leave one of the two out.")
    return held
