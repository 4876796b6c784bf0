"""What a drag asks for. Points are [K, 2], x then y, in normalised coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from posable.edit.masks import Mask
from posable.pose.plan import Constraints

_ZOOM_RING = 0.1 * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(6) * np.pi / 3])
_RING_WEIGHT = 0.7
_RIM_WEIGHT = 0.15


@dataclass(frozen=True, eq=False)
class Goal:
    """What the user asked for: points to drag to their targets, pins to hold, and any mask or zoom."""

    points: np.ndarray
    targets: np.ndarray
    pins: np.ndarray
    mask: Mask | None = None
    zoom: float = 1.0  # of the dragged points' surroundings

    @cached_property
    def moves(self) -> np.ndarray:
        """How far each point should go. Nothing shows outside a mask, so none goes further than its edge."""
        ends = self.targets if self.mask is None else self.mask.nearest_inside(self.targets, self.points)
        return ends - self.points

    @property
    def held(self) -> np.ndarray:
        """The dragged points and then the pins."""
        return np.concatenate([self.points, self.pins])

    @property
    def is_idle(self) -> bool:
        return self.zoom == 1 and not self.moves.any()

    @cached_property
    def constraints(self) -> Constraints:
        groups = [(self.points, self.moves, 1.0), (self.pins, np.zeros_like(self.pins), 1.0)]
        if self.zoom != 1:
            ring = self.points.mean(0) + _ZOOM_RING
            groups.append((ring, self.moves.mean(0) + (self.zoom - 1) * _ZOOM_RING, _RING_WEIGHT))
        if self.mask is not None:
            # The two pictures should agree where one fades into the other.
            rim = self.mask.rim
            groups.append((rim, np.zeros_like(rim), _RIM_WEIGHT))
        points, moves, weights = zip(*groups, strict=True)
        parts = np.concatenate(points), np.concatenate(moves), np.repeat(weights, [*map(len, points)])
        return Constraints(*(torch.tensor(part, dtype=torch.float32) for part in parts))
