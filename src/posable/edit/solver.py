"""The closed-loop drag: predict a step from the features, take it, and measure on the picture where it led.

Only the geometry slots of the latent change. Points are [K, 2], x then y, as shares of the width.
"""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.generator import Generator
from posable.core.pictures import to_images
from posable.edit.motion import drag_basis, motion_jacobian
from posable.perception.flow import PointTracker

_LONGEST_MOVE = 0.04  # of the width, in one step: about as far as the linear prediction holds
# In units of `drag_basis`, which are standard deviations for a change that stretches nothing.
_LONGEST_STEP = 3.0
_LONGEST_OFFSET = 8.0  # of all drags together; further out, pictures melt
_LINEAR_REACH = 4.0
_DAMPING = 0.004**2
_HOMING = 0.3  # the share of any needless offset that a step gives back
_CLOSE_ENOUGH = 0.002
_PATIENCE = 3
_MOST_STEPS = 30


class Attempt(NamedTuple):
    latent: Tensor
    image: Image.Image
    points: np.ndarray
    pulled: np.ndarray | float  # the offsets of every drag on this pose, added up


class DragSolver:
    """A pin is a point whose target is where it began."""

    def __init__(self, generator: Generator, start: Attempt) -> None:
        self._generator, self._origin, self._pulled = generator, start.latent, start.pulled
        self._basis = drag_basis(generator)
        self._linearised: tuple[np.ndarray, np.ndarray] | None = None  # an offset, and the Jacobian there
        self._tracker = PointTracker(start.image, start.points)
        self.latest = start
        self.aim(start.points)

    def aim(self, targets: np.ndarray) -> None:
        """Set new targets; the search goes on from where it is."""
        self._targets, self.best = targets, self.latest
        self._steps = self._steps_without_gain = 0

    @property
    def settled(self) -> bool:
        """Whether `best` has landed, or is as near as it will get."""
        landed = np.linalg.norm(self._targets - self.best.points, axis=1).max() < _CLOSE_ENOUGH
        return bool(landed) or self._steps_without_gain >= _PATIENCE or self._steps >= _MOST_STEPS

    @torch.no_grad()
    def step(self) -> None:
        change = _least_change(self._jacobian(), self._targets - self.latest.points, self._offset)
        # Each step that did not help halves the next, so the search cannot swing around a target out of reach.
        pulled = _capped(self.latest.pulled + change / 2**self._steps_without_gain, _LONGEST_OFFSET)
        latent = self._origin + self._origin.new_tensor(pulled - self._pulled) @ self._basis
        (image,) = to_images(self._generator.synthesize(latent))
        self.latest = Attempt(latent, image, self._tracker.find(image), pulled)
        self._steps += 1
        gain = self._distance(self.best) - self._distance(self.latest)
        self._steps_without_gain = 0 if gain > _CLOSE_ENOUGH / 4 else self._steps_without_gain + 1
        if gain > 0:
            self.best = self.latest

    @property
    def _offset(self) -> np.ndarray:
        """What this drag has added so far."""
        return np.broadcast_to(self.latest.pulled - self._pulled, len(self._basis))

    def _jacobian(self) -> np.ndarray:
        """The motion of the points per unit of offset. It is the dearest part of a step, so it is kept while near."""
        if self._linearised is None or np.linalg.norm(self._offset - self._linearised[0]) > _LINEAR_REACH:
            points = self._origin.new_tensor(self.latest.points)
            jacobian = motion_jacobian(self._generator, self.latest.latent, points) @ self._basis.T
            self._linearised = self._offset, jacobian.cpu().numpy().astype(float)
        return self._linearised[1]

    def _distance(self, attempt: Attempt) -> float:
        return float(np.linalg.norm(self._targets - attempt.points))


def _least_change(jacobian: np.ndarray, errors: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The damped least-norm step, J^T (J J^T + damping)^-1 e, taken after drawing the offset towards zero."""
    longest = np.linalg.norm(errors, axis=1).max()
    wanted = errors.ravel() * _LONGEST_MOVE / max(longest, _LONGEST_MOVE)
    homeward = -_HOMING * offset
    weights = np.linalg.solve(jacobian @ jacobian.T + _DAMPING * np.eye(len(wanted)), wanted - jacobian @ homeward)
    return _capped(homeward + jacobian.T @ weights, _LONGEST_STEP)


def _capped(vector: np.ndarray, length: float) -> np.ndarray:
    return vector * length / max(float(np.linalg.norm(vector)), length)
