"""One drag, from taking hold to letting go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, get_args

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from posable.analysis.pose_space import has_pose_space, pose_space
from posable.core.errors import PosableError
from posable.core.model import Model
from posable.edit.drag.constraints import Goal
from posable.edit.drag.pose_solver import PoseSolver
from posable.edit.drag.regions import fit_similarity
from posable.edit.drag.solver import DragSolver
from posable.edit.drag.transformer_drag import TransformerDrag, proposed_change
from posable.edit.points import Point, checked_zoom
from posable.edit.renderer import Renderer
from posable.edit.state import Edit, Scope
from posable.edit.viewport import Viewport
from posable.perception.flow import sample

Method = Literal["auto", "solver", "transformer"]

# After a product, NumPy's idle threads spin on the cores that torch needs next, which trebles the time to draw.
_POOLS = ThreadpoolController()
_NUMPY_THREADS = _POOLS.select(filepath=[pool["filepath"] for pool in _POOLS.info() if "numpy" in pool["filepath"]])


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


class Search(Protocol):
    """A way of finding the latent that meets a goal. One search either follows the pointer or lands, never both."""

    @property
    def latent(self) -> Tensor:
        """The latent to show."""

    @property
    def moves(self) -> np.ndarray:
        """How far the goal's points and then its pins have moved in that latent's picture."""

    @property
    def settled(self) -> bool:
        """Whether following the present goal any further would gain nothing."""

    def aim(self, goal: Goal) -> None:
        """Set a new goal."""

    def follow(self) -> None:
        """Take one quick step towards a goal that may move again."""

    def land(self) -> Iterator[None]:
        """Meet the goal as well as possible, and yield after each small piece of work."""


class Drag:
    """Runs a drag in small steps: call `aim` and `step` while the pointer moves, and at last `Editor.commit`.

    On release the drag is solved afresh from where it began, so the way that the pointer took leaves no trace.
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
        self._following: Search | None = None
        self._landing: Iterator[None] | None = None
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
        if self._following:
            self._following.aim(self._goal)

    def release(self) -> None:
        """Let go. Further steps land the drag, at full size."""
        self._landing = self._landing or self._land()

    def land(self) -> None:
        """Let go, and take every step that is left."""
        self.release()
        while not self.ended:
            self.step()

    def abandon(self) -> None:
        """End the drag where it is, without landing it."""
        self._landing = iter(())
        self.ended = True

    @property
    def released(self) -> bool:
        return self._landing is not None

    @property
    def settled(self) -> bool:
        """Whether `step` has nothing to do until the next `aim` or `release`."""
        if self.released:
            return self.ended
        return self._following.settled if self._following else self._goal.is_idle

    @torch.inference_mode(False)
    @torch.no_grad()
    def step(self) -> None:
        """Move the editor's picture towards the targets."""
        with _NUMPY_THREADS.limit(limits=1):
            if self._landing is not None:
                next(self._landing, None)
            elif not self.settled:
                self._following = self._following or self._search()
                self._following.follow()
                self._show(self._following)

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
        _, scale, angle = fit_similarity(goal.points, goal.points + moves)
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

    def _land(self) -> Iterator[None]:
        try:
            search = None if self._goal.is_idle else self._search()
            if search:
                yield from search.land()
            self._show(search)
            if search is None or torch.equal(search.latent, self._scope.latent):
                self._show_edit(self._scope.unchanged())  # a step too, so that one undo always undoes one drag
        except GeneratorExit:  # nobody is stepping any more, and the editor may have moved on
            raise
        except BaseException:  # Ctrl-C too
            self._show(None)
            raise
        finally:
            self.ended = True

    def _search(self) -> Search:
        generator = self._model.generator
        transformer = None if self._method == "solver" else self._model.transformer
        goal = self._goal
        if transformer and self._method == "transformer":
            return TransformerDrag(generator, transformer, self._renderer, self._scope, goal)
        if has_pose_space(generator):
            return PoseSolver(pose_space(generator), self._renderer, self._scope, goal)
        first_step = None
        # For a lone point the solver's own first step is the better one, as it stretches less.
        if transformer and self.released and len(goal.held) > 1:
            first_step = proposed_change(generator, transformer, self._renderer, self._scope, goal)
        return DragSolver(generator, self._renderer, self._scope, goal, first_step, is_following=not self.released)

    def _show(self, search: Search | None) -> None:
        """Show where a search has got to, or with None the picture that the drag began on."""
        self._moves = search.moves if search else np.zeros_like(self._moves)
        latent = search.latent if search else self._scope.latent
        self._show_edit(self._scope.edit if torch.equal(latent, self._scope.latent) else self._scope.dragged_to(latent))
