"""One drag, from taking hold to letting go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, get_args

import numpy as np
import torch

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.sizes import Point
from posable.edit.drag.goal import Goal
from posable.edit.drag.regions import similarity_between
from posable.edit.drag.transformer_drag import demo_solution, transformer_step
from posable.edit.points import checked_zoom
from posable.edit.renderer import Renderer
from posable.edit.state import Edit, Scope
from posable.edit.viewport import Viewport
from posable.perception.flow import sample
from posable.pose.solver import Solution, Solver
from posable.pose.space import pose_space

Method = Literal["auto", "solver", "transformer"]

_PROBE = 0.02  # of the picture: about as far as a pointer goes before the next picture arrives


@dataclass(frozen=True)
class DragResult:
    """Where a drag has left its points, as the tracker measures it."""

    error: float  # mean pixels between the dragged points and their targets
    points: list[Point]  # where the dragged points are now
    pin_drift: float  # mean pixels that the pins moved
    # How several dragged points grew and turned as a whole; the angle is in degrees, anticlockwise.
    scale: float = 1.0
    angle: float = 0.0
    worst_error: float = 0.0  # of any one point
    worst_pin_drift: float = 0.0


def check_method(method: str, model: Model) -> None:
    """Raise PosableError unless this model can be dragged by this method."""
    if method not in get_args(Method):
        raise PosableError(f"Unknown method {method!r}. Use 'auto', 'solver' or 'transformer'.")
    if method == "transformer" and model.transformer is None:
        raise PosableError("This model has no latent transformer. Use 'auto', or add one: posable train-transformer.")


class Drag:
    """Runs a drag: call `aim` and `step` while the pointer moves, and at last `Editor.commit`.

    Each step solves the whole drag from where it began. So the picture that is held is the one that lands, and the way
    that the pointer took leaves no trace.
    """

    def __init__(
        self, model: Model, renderer: Renderer, scope: Scope, goal: Goal, method: str, show: Callable[[Edit], None]
    ) -> None:
        self._model = model
        self._renderer = renderer
        self._scope = scope
        self._goal = goal
        self._method = method
        self._show_edit = show
        self._viewport = Viewport.of(scope.edit.inversion, model.size)
        self._moves = np.zeros_like(goal.held)
        self._solved: Goal | None = None  # the goal whose solution is shown; None for the picture that it began on
        self.released = False
        self.ended = False

    def aim(self, targets: Sequence[Point], zoom: float = 1.0) -> None:
        """Give each dragged point a new target. `zoom` also enlarges the points' surroundings by this factor."""
        if self.released:
            raise PosableError("This drag has been released. Begin another.")
        moved = self._viewport.normalize(targets, "target")
        dragged = len(self._goal.points)
        if len(moved) != dragged:
            raise PosableError(f"Give one target for each of the {dragged} dragged points, not {len(moved)}.")
        self._goal = replace(self._goal, targets=moved, zoom=checked_zoom(zoom))

    def release(self) -> None:
        """Let go. The next step lands the drag."""
        self.released = True

    def land(self) -> None:
        """Let go, and land the drag now."""
        self.release()
        self.step()

    def abandon(self) -> None:
        """End the drag where it is, without landing it."""
        self.released = self.ended = True

    @property
    def settled(self) -> bool:
        """Whether `step` has nothing to do until the next `aim` or `release`."""
        return self.ended if self.released else self._is_solved

    def step(self) -> None:
        """Show the picture in which the points are at their targets."""
        if self.ended:
            return
        try:
            if not self._is_solved:
                self._show(None if self._goal.is_idle else self._solution())
            if self.released and self._solved is None:
                self._show_edit(self._scope.unchanged())  # a step too, so that one undo always undoes one drag
        except BaseException:  # Ctrl-C too
            self._show(None)
            raise
        finally:
            self.ended = self.released

    def predicted_motion(self) -> np.ndarray:
        """Return how the picture is expected to move as all targets go on, for a program to show until the next step.

        It is [2, h, w, 2]: for a move along x and along y, the move (x, y) of each cell of a grid over the model's
        picture, as a multiple of it. The cells are those of the picture that the drag began on.
        """
        goal = self._goal
        now = self._solver.predicted_flow(goal.constraints)
        further = (replace(goal, targets=goal.targets + _PROBE * axis).constraints for axis in np.eye(2))
        flows = torch.stack([self._solver.predicted_flow(constraints) - now for constraints in further]) / _PROBE
        return flows.permute(0, 2, 3, 1).numpy()

    @property
    def has_moved(self) -> bool:
        return bool(self._moves.any())

    @property
    def result(self) -> DragResult:
        goal = self._goal
        side = self._viewport.side
        moves, drifts = np.split(self._moves, [len(goal.points)])
        if goal.mask is not None:
            drifts = drifts * sample(goal.mask.weights, goal.pins)[:, None]
        _, scale, angle = similarity_between(goal.points, goal.points + moves)
        errors = np.linalg.norm(goal.targets - goal.points - moves, axis=1) * side
        return DragResult(
            error=float(errors.mean()),
            points=[(x, y) for x, y in self._viewport.to_pixels(goal.points + moves).tolist()],
            pin_drift=float(np.linalg.norm(drifts, axis=1).mean() * side) if len(drifts) else 0.0,
            scale=scale,
            angle=angle,
            worst_error=float(errors.max()),
            worst_pin_drift=float(np.linalg.norm(drifts, axis=1).max(initial=0) * side),
        )

    @property
    def _is_solved(self) -> bool:
        goal, solved = self._goal, self._solved
        if solved is None:
            return goal.is_idle
        return solved.zoom == goal.zoom and np.array_equal(solved.targets, goal.targets)

    @cached_property
    def _solver(self) -> Solver:
        allows = self._renderer.limit_for(self._scope.edit)
        return Solver(pose_space(self._model.generator), self._renderer, self._scope.pose, allows=allows)

    def _solution(self) -> Solution:
        transformer = self._model.transformer
        witness = self._renderer.witness_for(self._scope, self._goal.constraints.points)
        if transformer is None or self._method != "transformer":
            return self._solver.solve(self._goal.constraints, None, witness)
        given = self._model, self._renderer, self._scope, self._goal
        if not transformer.is_calibrated:
            return demo_solution(*given)
        return self._solver.solve(self._goal.constraints, partial(transformer_step, *given), witness)

    def _show(self, solution: Solution | None) -> None:
        """Show a solution of the present goal, or with None the picture that the drag began on."""
        held = self._goal.held
        self._solved = solution and self._goal
        self._moves = solution.places[: len(held)].double().numpy() - held if solution else np.zeros_like(held)
        self._show_edit(self._scope.posed(solution.pose) if solution else self._scope.edit)
