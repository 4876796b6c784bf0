"""The closed-loop drag: predict a step from the features, take it, and measure on the picture where it led.

Only the geometry slots of the latent change. Points are [K, 2], x then y, as shares of the picture's longer side.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from posable.analysis.drag_space import drag_space
from posable.analysis.motion import motion_jacobian
from posable.core.generator import Generator
from posable.core.pictures import to_images
from posable.edit.drag.constraints import Goal
from posable.edit.drag.linear_solve import LONGEST_STEP, Limits, bounded_step
from posable.perception.flow import WORKING_SIZE, PointTracker, sample

_LINEAR_REACH = 4.0  # in units of the drag space: how far a Jacobian holds
# A motion per unit of offset below which a direction counts as useless. It rises after a step that did not help.
_DAMPING = 0.004
_HOMING = 0.3  # the share of any needless offset that a step gives back when the target has moved
_CLOSE_ENOUGH = 0.0015
_LEAST_GAIN = 0.03  # of the distance, for a step to count as helping
_WORTH_A_JACOBIAN = 0.35  # of the distance, left when the usual motion stops helping
_LEAST_MOVE, _LEAST_SHARE = 0.01, 0.15  # of the picture and of the distance: a drag must gain one or the other
_PATIENCE = 3
_MOST_STEPS = 20
_MOST_POLISHING_STEPS = 3


class Attempt(NamedTuple):
    latent: Tensor
    pulled: np.ndarray  # the offsets of every drag on this pose, added up
    flow: np.ndarray  # from the picture that the drag began on


class DragSolver:
    """`draw` gives the picture of a latent. Its own Jacobians are taken at the features of `feature_size`."""

    def __init__(
        self,
        generator: Generator,
        start: Attempt,
        goal: Goal,
        draw: Callable[[Tensor], Tensor],
        feature_size: int,
    ) -> None:
        self._generator, self._space, self._feature_size = generator, drag_space(generator), feature_size
        self._start = self.latest = start
        self._trusts_usual_motion = self._space.usual_motion is not None
        self._linearised: tuple[np.ndarray, np.ndarray] | None = None  # an offset, and the Jacobian there
        self._draw, self._tracker = draw, PointTracker(to_images(draw(start.latent))[0])
        self.aim(goal)

    def aim(self, goal: Goal) -> None:
        """Set a new goal; the search goes on from where it is."""
        self._goal, self.best = goal, self.latest
        self._steps_left, self._steps_without_gain = _MOST_STEPS, 0
        self._damping = _DAMPING

    @property
    def settled(self) -> bool:
        """Whether `best` has landed, or is as near as it will get."""
        landed = np.linalg.norm(self._errors(self.best), axis=1).max() < _CLOSE_ENOUGH
        return bool(landed) or self._steps_without_gain >= _PATIENCE or self._steps_left <= 0

    @property
    def outcome(self) -> Attempt:
        """`best`, unless it is hardly nearer. A model that cannot move a point only repaints the subject in trying."""
        before = self._distance(self._start)
        return (
            self.best if before - self._distance(self.best) > min(_LEAST_MOVE, _LEAST_SHARE * before) else self._start
        )

    def follow(self) -> Attempt:
        """A step after a pointer that has just moved. It is kept whatever it measures, as the next aim is near."""
        self._try(self._next_pull(_HOMING)[0])
        return self.latest

    def _next_pull(self, homing: float) -> tuple[np.ndarray, bool]:
        """Where the next step leads, and whether the limits held it back."""
        given_back = homing * self._offset
        limits = self._limits()
        change, is_at_limit = bounded_step(
            self._jacobian(), self._errors(self.latest), self._damping, given_back, limits
        )
        return limits.pulled + change / 2**self._steps_without_gain, is_at_limit

    def step(self) -> None:
        pulled, is_at_limit = self._next_pull(homing=0.0)
        if self._try(pulled):
            self._steps_without_gain, self._damping = 0, max(self._damping / 2, _DAMPING)
            return
        # Go back, and take a shorter and more careful step, so the search cannot swing around its target.
        self.latest, self._damping = self.best, 3 * self._damping
        self._steps_without_gain += 1
        is_far = self._distance(self.best) > max(_WORTH_A_JACOBIAN * self._distance(self._start), 3 * _CLOSE_ENOUGH)
        if self._trusts_usual_motion and is_far and not is_at_limit:  # this picture moves unlike the average one
            self._trusts_usual_motion, self._steps_without_gain = False, 0

    def leap(self, change: Tensor) -> None:
        """As the first step, try a change [1, latent_dim] that something else proposed."""
        limits, offset = self._limits(), self._space.offset_of(change)
        offset *= LONGEST_STEP / max(float(np.linalg.norm(offset)), LONGEST_STEP)
        self._try(limits.pulled + limits.share_allowed(offset) * offset)
        self.latest = self.best

    def polish(self, first: Tensor, draw: Callable[[Tensor], Tensor]) -> None:
        """Go on from the best so far, for a few steps, on truer and dearer pictures. `first` is that of the start."""
        best, size = self.best, min(max(first.shape[2:]), 2 * WORKING_SIZE)
        self._draw, self._tracker = draw, PointTracker(to_images(first)[0], best.flow, max(size, WORKING_SIZE))
        self.best, self._steps_left = self._start, _MOST_POLISHING_STEPS
        self._try(best.pulled + np.zeros(self._space.dimensions))
        self._steps_without_gain = 0

    def _try(self, pulled: np.ndarray) -> bool:
        """Draw and measure. Returns whether that helped."""
        latent = self._start.latent + self._space.change((pulled - self._start.pulled)[None])
        self.latest = Attempt(latent, pulled, self._tracker.follow(to_images(self._draw(latent))[0]))
        before, now = self._distance(self.best), self._distance(self.latest)
        if now < before:
            self.best = self.latest
        self._steps_left -= 1
        return before - now > max(_CLOSE_ENOUGH / 8, _LEAST_GAIN * min(before, 0.05))

    def _limits(self) -> Limits:
        pulled = np.broadcast_to(self.latest.pulled, self._space.dimensions)
        return Limits(self._space, pulled, float(np.square(self._goal.constraints.weights).sum()))

    @property
    def _offset(self) -> np.ndarray:
        """What this drag has added so far."""
        return np.broadcast_to(self.latest.pulled - self._start.pulled, self._space.dimensions)

    def _jacobian(self) -> np.ndarray:
        """[2K, dimensions]: the weighted motion of the points per unit of offset."""
        points, _, weights = self._goal.constraints
        places = points + sample(self.latest.flow, points)
        if self._trusts_usual_motion and self._space.usual_motion is not None:
            jacobian = sample(self._space.usual_motion, places).reshape(2 * len(points), -1)
        else:
            jacobian = self._own_jacobian(places)
        return jacobian * weights.repeat(2)[:, None]

    def _own_jacobian(self, places: np.ndarray) -> np.ndarray:
        """It is the dearest part of a step, so it is kept while near."""
        kept = self._linearised
        if kept is None or len(kept[1]) != places.size or np.linalg.norm(self._offset - kept[0]) > _LINEAR_REACH:
            latent = self.latest.latent
            slopes = motion_jacobian(self._generator, latent, latent.new_tensor(places), self._feature_size)
            kept = self._linearised = self._offset, self._space.per_unit(slopes)
        return kept[1]

    def _errors(self, attempt: Attempt) -> np.ndarray:
        points, moves, weights = self._goal.constraints
        return (moves - sample(attempt.flow, points)) * weights[:, None]

    def _distance(self, attempt: Attempt) -> float:
        """Between the mean error, which users see, and the root mean square, which gives no point up."""
        errors, weights = np.linalg.norm(self._errors(attempt), axis=1), self._goal.constraints.weights
        return float((errors.sum() / weights.sum() + np.linalg.norm(errors) / np.linalg.norm(weights)) / 2)
