"""One drag, from taking hold to letting go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from posable.analysis.cost import is_cheap, is_large, motion_size
from posable.analysis.drag_space import drag_space
from posable.core.errors import PosableError
from posable.core.model import Model
from posable.core.pictures import to_images
from posable.core.transformer import Transformer
from posable.edit.drag.constraints import Goal
from posable.edit.drag.linear_solve import Limits
from posable.edit.drag.regions import fit_similarity
from posable.edit.drag.solver import Attempt, DragSolver
from posable.edit.points import Point, checked_zoom
from posable.edit.renderer import Renderer
from posable.edit.state import Edit, Scope
from posable.edit.viewport import Viewport
from posable.perception.flow import PointTracker, sample

Method = Literal["auto", "solver", "transformer"]

# After a product, NumPy's idle threads spin on the cores that torch needs next, which trebles the time to draw.
_POOLS = ThreadpoolController()
_NUMPY_THREADS = _POOLS.select(filepath=[pool["filepath"] for pool in _POOLS.info() if "numpy" in pool["filepath"]])
_NO_FLOW = np.zeros((1, 1, 2), np.float32)
_MOST_ROOM = 20  # the transformer takes no care to stretch little, so it gets the limits of this many points


@dataclass(frozen=True)
class DragResult:
    error: float  # mean pixels between the dragged points and their targets
    points: list[Point]  # where the dragged points are now
    pin_drift: float  # mean pixels that the pins moved
    # How several dragged points grew and turned as a whole; the angle is in degrees, anticlockwise.
    scale: float = 1.0
    angle: float = 0.0


def check_method(method: str, model: Model) -> None:
    if method not in get_args(Method):
        raise PosableError(f"Unknown method {method!r}. Use 'auto', 'solver' or 'transformer'.")
    if method == "transformer" and model.transformer is None:
        raise PosableError("This model has no latent transformer. Use 'auto', or add one: posable train-transformer.")


class Drag:
    """For interactive use: `aim` and `step` while the pointer moves; at last `Editor.commit`.

    On release the drag is solved afresh from where it began, so the way that the pointer took leaves no trace.
    """

    def __init__(
        self, model: Model, renderer: Renderer, scope: Scope, goal: Goal, method: str, show: Callable[[Edit], None]
    ) -> None:
        self._model, self._renderer, self._scope, self._show_edit = model, renderer, scope, show
        self._transformer, self._corrects = None if method == "solver" else model.transformer, method != "transformer"
        self._goal, self._shown_goal = goal, goal if goal.is_idle else None
        space = drag_space(model.generator)
        pulled = np.zeros(space.dimensions) if scope.drag_offset is None else space.offset_of(scope.drag_offset)
        self._start = self._shown = Attempt(scope.latent, pulled, _NO_FLOW)
        self._viewport = Viewport.of(scope.edit.inversion, model.size)
        self._is_large = is_large(model.generator)
        self._following: DragSolver | None = None
        self._landing: Iterator[None] | None = None
        self.ended = False

    def aim(self, targets: Sequence[Point], zoom: float = 1.0) -> None:
        """`zoom` also enlarges the dragged points' surroundings by this factor."""
        if self.released:
            raise PosableError("This drag has been released. Begin another.")
        moved, dragged = self._viewport.normalize(targets, "target"), len(self._goal.points)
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
        if self.released:
            return self.ended
        return self._following.settled if self._following else self._goal is self._shown_goal

    @torch.no_grad()
    def step(self) -> None:
        """Move the editor's picture towards the targets."""
        with _NUMPY_THREADS.limit(limits=1):
            self._step()

    def _step(self) -> None:
        if self._landing is not None:
            next(self._landing, None)
        elif self.settled:
            return
        elif self._transformer and not self._corrects:
            self._show(self._transformed(self._transformer, self._quick_draw()))
        else:
            self._follow()

    @property
    def result(self) -> DragResult:
        goal, side = self._goal, self._viewport.side
        moves, drifts = (sample(self._shown.flow, points) for points in (goal.points, goal.pins))
        if goal.mask is not None:
            drifts = drifts * sample(goal.mask.weights, goal.pins)[:, None]
        _, scale, angle = fit_similarity(goal.points, goal.points + moves)
        return DragResult(
            error=float(np.linalg.norm(goal.targets - goal.points - moves, axis=1).mean() * side),
            points=[(x, y) for x, y in self._viewport.to_pixels(goal.points + moves).tolist()],
            pin_drift=float(np.linalg.norm(drifts, axis=1).mean() * side) if len(drifts) else 0.0,
            scale=scale,
            angle=angle,
        )

    def _follow(self) -> None:
        self._following = self._following or self._solver(hurried=True)
        if self._goal is not self._shown_goal:
            self._show(self._following.follow())
        else:
            self._following.step()
            self._show(self._following.best)

    def _land(self) -> Iterator[None]:
        try:
            yield from self._solve_afresh()
        except GeneratorExit:  # nobody is stepping any more, and the editor may have moved on
            raise
        except BaseException:  # Ctrl-C too
            self._show(self._start)
            raise
        finally:
            self.ended = True

    def _solve_afresh(self) -> Iterator[None]:
        if self._goal.is_idle:
            self._show(self._start)
        elif self._transformer and not self._corrects:
            self._show(self._transformed(self._transformer, self._renderer.picture))
        else:
            first, solver = self._renderer.picture(self._start.latent), self._solver(hurried=False)
            # For a lone point the solver's own first step is the better one, as it stretches less.
            if self._transformer and len(self._goal.points) + len(self._goal.pins) > 1:
                solver.leap(self._proposal(self._transformer))
            while not solver.settled:
                solver.step()
                yield
            if self._is_large:
                solver.polish(first, self._renderer.picture)
                while not solver.settled:
                    self._show(solver.latest)
                    yield
                    solver.step()
            self._show(solver.outcome)

    def _solver(self, *, hurried: bool) -> DragSolver:
        generator = self._model.generator
        size = motion_size(generator)
        if hurried and not is_cheap(generator, size):
            size //= 2  # which halves the time to the first picture
        return DragSolver(generator, self._start, self._goal, self._quick_draw(), size)

    def _quick_draw(self) -> Callable[[Tensor], Tensor]:
        return self._renderer.sketcher(self._start.latent) if self._is_large else self._renderer.picture

    def _proposal(self, transformer: Transformer) -> Tensor:
        """The transformer's change of the latent."""
        generator, latent, goal = self._model.generator, self._start.latent, self._goal
        points, moves = (latent.new_tensor(values) for values in (np.concatenate([goal.points, goal.pins]), goal.moves))
        if self._scope.edit.inversion is None:
            features = self._renderer.features(latent, transformer.feature_size)[0]
        else:  # section 4.5: a photo's latent is unlike any that it was trained on
            latent = generator.mean_latent()
            features = generator.features(latent, transformer.feature_size)[0]
        rows = transformer.propose(generator.geometry_rows(latent)[0], features, points, moves, goal.zoom)
        return generator.geometry_change(rows[None])

    def _transformed(self, transformer: Transformer, draw: Callable[[Tensor], Tensor]) -> Attempt:
        """The transformer's answer. The picture is measured only to say how far off it is."""
        change, pulled = self._proposal(transformer), self._start.pulled
        if transformer.is_calibrated:
            space = drag_space(self._model.generator)
            offset = space.offset_of(change)
            share = Limits(space, np.broadcast_to(pulled, len(offset)), points=_MOST_ROOM).share_allowed(offset)
            change, pulled = share * change, pulled + share * offset
        latent = self._start.latent + change
        tracker = PointTracker(to_images(draw(self._start.latent))[0])
        return Attempt(latent, pulled, tracker.follow(to_images(draw(latent))[0]))

    def _show(self, attempt: Attempt) -> None:
        self._shown, self._shown_goal = attempt, self._goal
        unchanged = attempt is self._start
        self._show_edit(self._scope.edit if unchanged else self._scope.dragged_to(attempt.latent))
