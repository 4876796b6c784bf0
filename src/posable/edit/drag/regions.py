"""Moving, scaling and turning a box by an exact amount, as a drag of the points inside it."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from posable.core.errors import PosableError
from posable.core.sizes import Box, Point
from posable.edit.drag.goal import Goal
from posable.edit.masks import FEATHER, Mask, mask_on, painted_area
from posable.edit.points import MAX_POINTS, checked_number, checked_zoom
from posable.edit.viewport import Viewport
from posable.pose.flows import fit_similarity

_GRID = np.array([(x, y) for y in np.linspace(0.1, 0.9, 5) for x in np.linspace(0.1, 0.9, 5)])
_SPREAD = _GRID[np.linalg.norm(_GRID - 0.5, axis=1) < 0.5]  # a box's corners often hold something else


class Similarity(NamedTuple):
    move: tuple[float, float]  # of the centre
    scale: float
    angle: float  # degrees, anticlockwise

    def of(self, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Return where points [K, 2] go under this similarity about `centre`."""
        moved = _complex(points - centre) * cmath.rect(self.scale, -math.radians(self.angle))  # y points down
        return centre + self.move + np.stack([moved.real, moved.imag], axis=1)


def similarity_between(before: np.ndarray, after: np.ndarray) -> Similarity:
    """Return the similarity that comes nearest to taking one set of points to another."""
    points, moves = (torch.from_numpy(each).double() for each in (before - before.mean(0), after - before))
    across, down, growth, turn = fit_similarity(points, moves, points.new_ones(len(points))).tolist()
    return Similarity((across, down), math.hypot(1 + growth, turn), math.degrees(math.atan2(turn, 1 + growth)))


def region_goal(
    box: Box, change: Similarity, pins: Sequence[Point], viewport: Viewport, mask: Mask | None, *, only: bool
) -> Goal:
    """Return the goal that transforms a box. Inputs are in pixels. With `only`, the box brings a mask of its own."""
    corners = viewport.corners(box)
    centre = corners.mean(0)
    pinned = viewport.pins(pins)
    change = _checked(change, viewport)
    viewport.normalize([tuple(centre + change.move)], "box's new centre")
    if len(pinned) > MAX_POINTS:
        raise PosableError(f"A drag takes at most {MAX_POINTS} pins.")
    if ((viewport.to_pixels(pinned) > corners[0]) & (viewport.to_pixels(pinned) < corners[1])).all(1).any():
        raise PosableError("A pin lies inside the box, so it would be both dragged and pinned. Leave that pin out.")
    if only:
        wider = _surroundings(corners, change, FEATHER * viewport.side).clip(0, viewport.size)
        around = mask_on(viewport, painted_area(wider.ravel().tolist(), viewport.size))
        if mask is None or (around.painted & mask.painted).any():
            mask = around if mask is None else Mask(around.painted & mask.painted)
    pixels = corners[0] + _SPREAD * (corners[1] - corners[0])
    if not len(pixels := pixels[viewport.is_in_crop(viewport.crop.normalised(pixels))]):
        raise PosableError("The box is outside the crop, which is all that the model sees. Move the crop.")
    if mask is not None and not len(pixels := pixels[mask.covers(viewport.crop.normalised(pixels))]):
        raise PosableError("The box lies outside the mask, where nothing may change. Clear the mask.")
    return Goal(viewport.crop.normalised(pixels), viewport.crop.normalised(change.of(pixels, centre)), pinned, mask)


def _checked(change: Similarity, viewport: Viewport) -> Similarity:
    most = max(viewport.size)
    try:
        across, down = (checked_number(part, "A move", -most, most) for part in change.move)
    except (TypeError, ValueError) as error:
        raise PosableError("Give the move as a pair of numbers, (x, y).") from error
    angle = checked_number(change.angle, "An angle", -180, 180)
    return Similarity((across, down), checked_zoom(change.scale, "A scale"), angle)


def _surroundings(corners: np.ndarray, change: Similarity, feather: float) -> np.ndarray:
    """Return the corners of a box that holds this one before and after, with room for a feathered edge."""
    (left, top), (right, bottom) = corners
    outline = np.array([(left, top), (right, top), (left, bottom), (right, bottom)])
    both = np.concatenate([outline, change.of(outline, corners.mean(0))])
    return np.stack([both.min(0) - feather, both.max(0) + feather])


def _complex(points: np.ndarray) -> np.ndarray:
    return points[:, 0] + 1j * points[:, 1]
