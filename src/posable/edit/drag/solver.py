"""The closed-loop drag of a generator that has its own geometry code: predict a step, take it, and measure the result.

Only the geometry slots of the latent change. Points are [K, 2], x and then y, in normalised coordinates.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from posable.analysis.cost import is_cheap, is_large, motion_size
from posable.analysis.drag_space import drag_space
from posable.analysis.motion import motion_jacobian
from posable.core.generator import Generator
from posable.core.pictures import to_images, without_alpha
from posable.edit.drag.constraints import Goal
from posable.edit.drag.linear_solve import LONGEST_STEP, Limits, bounded_step
from posable.edit.renderer import Renderer
from posable.edit.state import Scope
from posable.perception.flow import WORKING_SIZE, PointTracker, sample

_LINEAR_REACH = 4.0  # in units of the drag space: how far a Jacobian holds
# A motion per unit of offset below which a direction counts as useless. It rises after a step that did not help.
_DAMPING = 0.004
_HOMING = 0.3  # the fraction of any needless offset that a step gives back when the target has moved
_LONGEST_NATURAL_STEP = 0.7  # standard deviations: the tracker loses a head that turns further at once
_CLOSE_ENOUGH = 0.0015
_LEAST_GAIN = 0.03  # of the distance, for a step to count as helping
_WORTH_A_JACOBIAN = 0.35  # of the distance, left when the usual motion stops helping
_WORTH_ONE_WITH_GATES = 0.1  # a turned subject moves much less like the average one
_LEAST_MOVE = 0.01  # of the picture: a drag must gain this much,
_LEAST_FRACTION = 0.15  # or this much of its distance
_PATIENCE = 3
_MOST_STEPS = 20
_MOST_POLISHING_STEPS = 3


class Attempt(NamedTuple):
    latent: Tensor
    drag_offset: np.ndarray  # the offsets of every drag on this pose, added up
    flow: np.ndarray  # from the picture that the drag began on


class DragSolver:
    """Takes damped least-norm steps in the drag space, and tracks the points on the picture by optical flow."""

    def __init__(
        self,
        generator: Generator,
        renderer: Renderer,
        scope: Scope,
        goal: Goal,
        first_step: Tensor | None = None,
        *,
        is_following: bool,
    ) -> None:
        """`first_step` is a change [1, latent_dim] that landing tries first."""
        self._generator = generator
        self._renderer = renderer
        self._first_step = first_step
        self._space = drag_space(generator)
        self._feature_size = motion_size(generator)
        if is_following and not is_cheap(generator, self._feature_size):
            self._feature_size //= 2  # which halves the time to the first picture
        no_flow = np.zeros((1, 1, 2), np.float32)
        self._start = Attempt(scope.latent, self._space.offset_of(scope.drag_offset), no_flow)
        self._room = self._space.room(scope.latent)
        self._latest = self._shown = self._start
        self._trusts_usual_motion = self._space.usual_motion is not None
        self._linearised: tuple[np.ndarray, np.ndarray] | None = None  # an offset, and the Jacobian there
        self._draw: Callable[[Tensor], Tensor] = (
            renderer.sketcher(scope.latent) if is_large(generator) else renderer.picture
        )
        self._tracker = PointTracker(self._image(scope.latent))
        self.aim(goal)

    @property
    def latent(self) -> Tensor:
        return self._shown.latent

    @property
    def moves(self) -> np.ndarray:
        return sample(self._shown.flow, self._goal.held)

    @property
    def settled(self) -> bool:
        """Whether the best attempt has landed, or is as near as it will get."""
        landed = np.linalg.norm(self._errors(self._best), axis=1).max() < _CLOSE_ENOUGH
        return bool(landed) or self._steps_without_gain >= _PATIENCE or self._steps_left <= 0

    def aim(self, goal: Goal) -> None:
        """Set a new goal. The search goes on from where it is."""
        self._goal = goal
        self._best = self._latest
        self._steps_left = _MOST_STEPS
        self._steps_without_gain = 0
        self._damping = _DAMPING

    def follow(self) -> None:
        """Take one step. The first after a new aim is kept whatever it measures, as the next aim is near."""
        if self._steps_left == _MOST_STEPS:
            self._try(self._next_offset(_HOMING)[0])
            self._shown = self._latest
        else:
            self.step()
            self._shown = self._best

    def land(self) -> Iterator[None]:
        """Solve the drag, and yield after each step. A large model takes its last few steps on full pictures."""
        if self._first_step is not None:
            self._leap(self._first_step)
        yield from self._settle()
        if is_large(self._generator):
            self._switch_to_full_pictures()
            yield from self._settle()
        # A model that cannot move a point only repaints the subject in trying.
        before = self._distance(self._start)
        has_gained = before - self._distance(self._best) > min(_LEAST_MOVE, _LEAST_FRACTION * before)
        self._shown = self._best if has_gained else self._start

    def step(self) -> None:
        """Take one step. If it does not help, go back and be more careful, so the search cannot swing."""
        drag_offset, is_at_limit = self._next_offset(homing=0.0)
        if self._try(drag_offset):
            self._steps_without_gain = 0
            self._damping = max(self._damping / 2, _DAMPING)
            return
        self._latest = self._best
        self._damping *= 3
        self._steps_without_gain += 1
        worth = _WORTH_ONE_WITH_GATES if self._generator.has_gates else _WORTH_A_JACOBIAN
        is_far = self._distance(self._best) > max(worth * self._distance(self._start), 3 * _CLOSE_ENOUGH)
        if self._trusts_usual_motion and is_far and not is_at_limit:  # this picture moves unlike the average one
            self._trusts_usual_motion = False
            self._steps_without_gain = 0

    def _settle(self) -> Iterator[None]:
        while not self.settled:
            self.step()
            yield

    def _next_offset(self, homing: float) -> tuple[np.ndarray, bool]:
        """Return where the next step leads, and whether the limits held it back."""
        given_back = homing * self._offset
        limits = self._limits()
        jacobian = self._jacobian()
        errors = self._errors(self._latest)
        change, is_at_limit = bounded_step(jacobian, errors, self._goal.asked, self._damping, given_back, limits)
        allowed = self._within_room(change)
        if (is_spent := allowed != change).any():  # a natural motion has reached its end, so the others do the rest
            spent = allowed * is_spent
            errors = errors - (jacobian @ spent).reshape(-1, 2)
            change, is_at_limit = bounded_step(
                jacobian * ~is_spent, errors, self._goal.asked, self._damping, given_back * ~is_spent, limits
            )
            change = self._within_room(change + spent)
        change *= _LONGEST_NATURAL_STEP / max(self._space.longest_natural(change), _LONGEST_NATURAL_STEP)
        return limits.drag_offset + change / 2**self._steps_without_gain, is_at_limit

    def _within_room(self, change: np.ndarray) -> np.ndarray:
        least, greatest = self._room
        return change.clip(least - self._offset, greatest - self._offset)

    def _leap(self, change: Tensor) -> None:
        limits = self._limits()
        offset = self._within_room(self._space.offset_of(change))
        offset *= LONGEST_STEP / max(float(np.linalg.norm(offset)), LONGEST_STEP)
        self._try(limits.drag_offset + limits.fraction_allowed(offset) * offset)
        self._latest = self._best

    def _switch_to_full_pictures(self) -> None:
        best = self._best
        size = max(min(self._generator.resolution, 2 * WORKING_SIZE), WORKING_SIZE)
        self._draw = self._renderer.picture
        self._tracker = PointTracker(self._image(self._start.latent), best.flow, size)
        self._best = self._start
        self._steps_left = _MOST_POLISHING_STEPS
        self._try(best.drag_offset)
        self._steps_without_gain = 0

    def _try(self, drag_offset: np.ndarray) -> bool:
        """Draw and measure an offset, and return whether it helped."""
        latent = self._start.latent + self._space.change((drag_offset - self._start.drag_offset)[None])
        self._latest = Attempt(latent, drag_offset, self._tracker.follow(self._image(latent)))
        before = self._distance(self._best)
        now = self._distance(self._latest)
        if now < before:
            self._best = self._latest
        self._steps_left -= 1
        return before - now > max(_CLOSE_ENOUGH / 8, _LEAST_GAIN * min(before, 0.05))

    def _image(self, latent: Tensor) -> Image.Image:
        return to_images(without_alpha(self._draw(latent)))[0]

    def _limits(self) -> Limits:
        points = float(np.square(self._goal.constraints.weights).sum())
        return Limits(self._space, self._latest.latent, self._latest.drag_offset, points)

    @property
    def _offset(self) -> np.ndarray:
        """What this drag has added so far."""
        return self._latest.drag_offset - self._start.drag_offset

    def _jacobian(self) -> np.ndarray:
        """Return the weighted motion [2K, dimensions] of the points per unit of offset."""
        points, _, weights = self._goal.constraints
        places = points + sample(self._latest.flow, points)
        if self._trusts_usual_motion and self._space.usual_motion is not None:
            jacobian = sample(self._space.usual_motion, places).reshape(2 * len(points), -1)
        else:
            jacobian = self._own_jacobian(places)
        return jacobian * weights.repeat(2)[:, None]

    def _own_jacobian(self, places: np.ndarray) -> np.ndarray:
        """Return this picture's own Jacobian. It is the dearest part of a step, so it is reused while near."""
        kept = self._linearised
        if kept is None or len(kept[1]) != places.size or np.linalg.norm(self._offset - kept[0]) > _LINEAR_REACH:
            latent = self._latest.latent
            slopes = motion_jacobian(self._generator, latent, latent.new_tensor(places), self._feature_size)
            kept = self._linearised = self._offset, self._space.per_unit(slopes)
        return kept[1]

    def _errors(self, attempt: Attempt) -> np.ndarray:
        points, moves, weights = self._goal.constraints
        return (moves - sample(attempt.flow, points)) * weights[:, None]

    def _distance(self, attempt: Attempt) -> float:
        """Average the mean error, which users see, with the root mean square, which gives no point up.

        A mask's rim counts only in the latter: its points are so many that in a mean they would outvote the drag.
        """
        errors = np.linalg.norm(self._errors(attempt), axis=1)
        weights = self._goal.constraints.weights
        asked = slice(self._goal.asked)
        return float(
            (errors[asked].sum() / weights[asked].sum() + np.linalg.norm(errors) / np.linalg.norm(weights)) / 2
        )
