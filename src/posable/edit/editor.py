"""One picture being posed: drags, sliders and history."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Kind
from posable.core.model import DEFAULT_TRUNCATION, SEED_COUNT, Model, check_seed
from posable.core.pictures import to_images, write_png
from posable.edit.history import Edit, History
from posable.edit.points import Point, checked, held_points
from posable.edit.sliders import Slider, slider_bank
from posable.edit.solver import Attempt, DragSolver

SLIDER_LIMIT = 10.0


@dataclass(frozen=True)
class DragResult:
    error: float  # mean pixels between the dragged points and their targets
    points: list[Point]  # where the dragged points are now
    pin_drift: float  # mean pixels that the pins moved


class Drag:
    """A drag in progress, for interactive use: `aim`, then `step` until `settled`; at last `Editor.commit`."""

    def __init__(self, solver: DragSolver, dragged: int, show: Callable[[Attempt], None]) -> None:
        self._solver, self._dragged, self._show = solver, dragged, show
        self._shown = solver.latest
        self._targets, self._size = solver.latest.points, solver.latest.image.width

    def aim(self, targets: Sequence[Point]) -> None:
        moved = checked(targets, "target", self._size)
        if len(moved) != self._dragged:
            raise PosableError(f"Give one target for each of the {self._dragged} dragged points, not {len(moved)}.")
        self._targets = np.concatenate([moved, self._targets[self._dragged :]])
        self._solver.aim(self._targets)

    @property
    def settled(self) -> bool:
        return self._solver.settled

    def step(self) -> None:
        """Move the editor's picture towards the targets."""
        if self.settled:
            return
        self._solver.step()
        self._shown = self._solver.best if self.settled else self._solver.latest
        self._show(self._shown)

    @property
    def result(self) -> DragResult:
        distances = np.linalg.norm(self._targets - self._shown.points, axis=1) * self._size
        dragged, pinned = distances[: self._dragged], distances[self._dragged :]
        points = [(x, y) for x, y in (self._shown.points[: self._dragged] * self._size).tolist()]
        return DragResult(float(dragged.mean()), points, float(pinned.mean()) if len(pinned) else 0.0)


class Editor:
    """Points are (x, y) in pixels of `image`, from its top left corner. A call that fails changes nothing."""

    def __init__(self, model: Model, seed: int = 0, *, truncation: float = DEFAULT_TRUNCATION) -> None:
        self.model, self._truncation = model, truncation
        self._seeds = np.random.default_rng(check_seed(seed))
        latent = self._latent_for(seed)
        self._history = History(Edit(latent, latent))
        self._rendered: tuple[Tensor, Image.Image] | None = None

    @property
    def latent(self) -> Tensor:
        return self._history.current.latent.clone()

    @property
    def image(self) -> Image.Image:
        latent = self._history.current.latent
        if self._rendered is None or self._rendered[0] is not latent:
            self._rendered = latent, to_images(self.model.synthesize(latent))[0]
        return self._rendered[1].copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `image` as a PNG file."""
        if Path(path).suffix.lower() != ".png":
            raise PosableError(f"{path} does not end in .png. For another format, use editor.image.save.")
        write_png(self.image, Path(path).expanduser())

    def drag(
        self, moves: Sequence[tuple[Point, Point]], pins: Sequence[Point] = (), method: str = "auto"
    ) -> DragResult:
        """Move each (point, target) of `moves` while the pins stay. It is one step of the history."""
        if method == "transformer":
            raise PosableError("This model has no latent transformer. Use method='auto' or 'solver'.")
        if method not in ("auto", "solver"):
            raise PosableError(f"Unknown method {method!r}. Use 'auto' or 'solver'.")
        try:
            pairs = [(point, target) for point, target in moves]
        except (TypeError, ValueError) as error:
            raise PosableError("Give the moves as a list of ((x, y), (target x, target y)).") from error
        drag = self.begin_drag([point for point, _ in pairs], pins)
        drag.aim([target for _, target in pairs])
        # A drag that had nowhere to go is a step too, so that one undo always undoes one drag.
        self._history.current = replace(self._history.current)
        while not drag.settled:
            drag.step()
        self.commit()
        return drag.result

    def begin_drag(self, points: Sequence[Point], pins: Sequence[Point] = ()) -> Drag:
        """Take hold of points whose targets are not known yet."""
        held = held_points(points, pins, self.model.resolution)
        self.commit()
        before = self._history.current

        def show(attempt: Attempt) -> None:
            self._history.current = replace(before, latent=attempt.latent, pulled=attempt.pulled)
            self._rendered = attempt.latent, attempt.image

        start = Attempt(before.latent, self.image, held, before.pulled)
        return Drag(DragSolver(self.model.generator, start), len(points), show)

    @property
    def sliders(self) -> tuple[Slider, ...]:
        """Geometry first, then appearance, each in order of measured effect."""
        return slider_bank(self.model.generator).sliders

    @property
    def slider_values(self) -> dict[str, float]:
        edit = self._history.current
        seeded = slider_bank(self.model.generator).values_of(edit.seeded)
        return {s.name: edit.turned.get((s.kind, s.name), value) for s, value in zip(self.sliders, seeded, strict=True)}

    def set_slider(self, name: str, value: float, *, commit: bool = True) -> None:
        """With `commit=False` the change joins the next ones in a single step of the history."""
        values = self.slider_values
        if name not in values:
            raise PosableError(f"There is no slider named {name!r}. See editor.sliders.")
        if not math.isfinite(value) or abs(value) > SLIDER_LIMIT:
            raise PosableError(f"A slider runs from {-SLIDER_LIMIT:g} to {SLIDER_LIMIT:g}, so it cannot be {value}.")
        bank, edit, index = slider_bank(self.model.generator), self._history.current, list(values).index(name)
        latent = edit.latent + (value - values[name]) * bank.directions[index]
        self._history.current = replace(
            edit, latent=latent, turned={**edit.turned, (bank.sliders[index].kind, name): value}
        )
        if commit:
            self.commit()

    def new_pose(self, seed: int | None = None) -> None:
        """Same look; the pose of this seed, or of a fresh one."""
        self._redraw(("geometry",), seed)

    def new_look(self, seed: int | None = None) -> None:
        """Same pose, drags included; the look of this seed, or of a fresh one."""
        self._redraw(("appearance",), seed)

    def new_picture(self, seed: int | None = None) -> None:
        """A new pose and a new look."""
        self._redraw(("geometry", "appearance"), seed)

    def commit(self) -> None:
        """End the gesture in progress, if any, as one step of the history."""
        self._history.commit()

    @property
    def can_undo(self) -> bool:
        return self._history.can_undo

    @property
    def can_redo(self) -> bool:
        return self._history.can_redo

    def undo(self) -> None:
        """Go back one step, if there is one."""
        self._history.undo()

    def redo(self) -> None:
        self._history.redo()

    def _redraw(self, kinds: tuple[Kind, ...], seed: int | None) -> None:
        fresh = self._latent_for(int(self._seeds.integers(SEED_COUNT)) if seed is None else seed)
        columns = torch.stack([self.model.generator.columns_of(kind) for kind in kinds]).any(dim=0)
        self.commit()
        edit = self._history.current
        turned = {key: value for key, value in edit.turned.items() if key[0] not in kinds}
        latent, seeded = fresh.where(columns, edit.latent), fresh.where(columns, edit.seeded)
        self._history.current = Edit(latent, seeded, turned, 0.0 if "geometry" in kinds else edit.pulled)
        self.commit()

    def _latent_for(self, seed: int) -> Tensor:
        return self.model.map(self.model.z_for([seed]), self._truncation)
