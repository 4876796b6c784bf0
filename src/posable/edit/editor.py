"""One picture being posed: drags, regions, masks, sliders and history."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Kind
from posable.core.model import DEFAULT_TRUNCATION, SEED_COUNT, Model, check_seed
from posable.core.pictures import write_png
from posable.edit.canvas import Canvas
from posable.edit.drag import Drag, DragResult, check_method
from posable.edit.effort import is_large
from posable.edit.goal import Goal
from posable.edit.history import History
from posable.edit.masks import Area, Mask
from posable.edit.points import Box, Point, checked, checked_number, checked_zoom, held_points
from posable.edit.regions import Similarity, region_goal
from posable.edit.sliders import Slider, slider_bank
from posable.edit.state import Edit, Scope, Turns

SLIDER_LIMIT = 10.0


class Editor:
    """Points are (x, y) in pixels of `image`, from its top left corner. A call that fails changes nothing."""

    def __init__(
        self, model: Model, seed: int = 0, *, truncation: float = DEFAULT_TRUNCATION, label: int | None = None
    ) -> None:
        """`label` is the class of a conditional model, by default the first."""
        self.model, self._truncation = model, truncation
        self._label = 0 if label is None and model.classes else label
        self._seeds = np.random.default_rng(check_seed(seed))
        latent = self._latent_for(seed)
        self._history = History(Edit(latent, latent))
        self._canvas = Canvas(model.generator)
        self._rendered: tuple[Edit, Image.Image] | None = None
        self._sketched: tuple[Edit, Image.Image] | None = None
        self._mask: Mask | None = None
        self._drag: Drag | None = None
        self._sketched_like: Tensor | None = None  # set while a gesture on a large model changes only geometry

    @property
    def latent(self) -> Tensor:
        return self._history.current.latent.clone()

    @property
    def image(self) -> Image.Image:
        edit = self._history.current
        if self._rendered is None or self._rendered[0] is not edit:
            self._rendered = edit, self._canvas.image(edit)
        return self._rendered[1].copy()

    @property
    def sketch(self) -> Image.Image | None:
        """A small, quick stand-in for `image`, during a gesture on a large model. Otherwise None."""
        edit = self._history.current
        if self._sketched_like is None or edit is self._history.committed or self._canvas.has_drawn(edit):
            return None
        if self._sketched is None or self._sketched[0] is not edit:
            self._sketched = edit, self._canvas.image(edit, self._canvas.sketcher(self._sketched_like))
        return self._sketched[1].copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `image` as a PNG file."""
        if Path(path).suffix.lower() != ".png":
            raise PosableError(f"{path} does not end in .png. For another format, use editor.image.save.")
        write_png(self.image, Path(path).expanduser())

    @property
    def mask(self) -> Image.Image | None:
        """While one is set, every change shows only in its white part. Set a picture, an array, a box or None."""
        return None if self._mask is None else Image.fromarray(self._mask.painted).convert("L")

    @mask.setter
    def mask(self, area: Area | None) -> None:
        mask = None if area is None else Mask(area, self.model.size)
        self.commit()
        self._mask = mask

    def drag(
        self, moves: Sequence[tuple[Point, Point]], pins: Sequence[Point] = (), method: str = "auto", zoom: float = 1.0
    ) -> DragResult:
        """Move each (point, target) of `moves` while the pins stay. It is one step of the history.

        `zoom` also enlarges the points' surroundings by this factor.
        """
        try:
            pairs = [(point, target) for point, target in moves]
        except (TypeError, ValueError) as error:
            raise PosableError("Give the moves as a list of ((x, y), (target x, target y)).") from error
        points, pinned = held_points([point for point, _ in pairs], pins, self.model.size)
        targets = checked([target for _, target in pairs], "target", self.model.size)
        return self._finish(self._begin(Goal(points, targets, pinned, self._mask, checked_zoom(zoom)), method))

    def zoom(self, point: Point, factor: float, pins: Sequence[Point] = (), method: str = "auto") -> DragResult:
        """Bring what is at a point nearer (a factor above 1) or send it away, as the mouse wheel does."""
        return self.drag([(point, point)], pins, method, factor)

    def transform(
        self,
        box: Box,
        *,
        move: Point = (0, 0),
        scale: float = 1.0,
        angle: float = 0.0,
        only: bool = False,
        pins: Sequence[Point] = (),
        method: str = "auto",
    ) -> DragResult:
        """Move, scale and turn (degrees, anticlockwise) what is in a box. With `only`, the rest stays as it is."""
        return self._finish(self.begin_transform(box, Similarity(move, scale, angle), only, pins, method))

    def begin_drag(self, points: Sequence[Point], pins: Sequence[Point] = (), method: str = "auto") -> Drag:
        """Take hold of points whose targets are not known yet."""
        dragged, pinned = held_points(points, pins, self.model.size)
        return self._begin(Goal(dragged, dragged, pinned, self._mask), method)

    def begin_transform(self, box: Box, change: Similarity, only: bool, pins: Sequence[Point], method: str) -> Drag:
        """`transform`, to be taken step by step."""
        return self._begin(region_goal(box, change, pins, self.model.size, self._mask, only=only), method)

    @property
    def sliders(self) -> tuple[Slider, ...]:
        """Geometry first, then appearance, each in order of effect."""
        return slider_bank(self.model.generator).sliders

    @property
    def slider_values(self) -> dict[str, float]:
        """With a mask, those of the masked part."""
        edit = self._history.current
        offsets = {} if self._mask is None else edit.layer_for(self._mask).turned
        return {key[1]: value + offsets.get(key, 0) for key, value in self._values_in(edit).items()}

    def set_slider(self, name: str, value: float, *, commit: bool = True) -> None:
        """With `commit=False` the change joins the next ones in a single step of the history."""
        values = self.slider_values
        if name not in values:
            raise PosableError(f"There is no slider named {name!r}. See editor.sliders.")
        value = checked_number(value, "A slider", -SLIDER_LIMIT, SLIDER_LIMIT)
        if self._drag:
            self.commit()
        bank, index = slider_bank(self.model.generator), list(values).index(name)
        scope, kind = Scope(self._history.current, self._mask), bank.sliders[index].kind
        if kind == "appearance":
            self._sketched_like = None
        elif scope.edit is self._history.committed and is_large(self.model.generator):
            self._sketched_like = scope.latent
        latent = scope.latent + (value - values[name]) * bank.directions[index]
        base = 0 if self._mask is None else self._values_in(scope.edit)[kind, name]
        self._history.current = scope.changed(latent, scope.pulled, {(kind, name): value - base})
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
        if self._drag:
            self._drag.land()
        self._drag = self._sketched_like = None
        self._history.commit()

    @property
    def can_undo(self) -> bool:
        return self._history.can_undo

    @property
    def can_redo(self) -> bool:
        return self._history.can_redo

    def undo(self) -> None:
        """Go back one step, if there is one."""
        self.commit()
        self._history.undo()

    def redo(self) -> None:
        self.commit()
        self._history.redo()

    def _begin(self, goal: Goal, method: str) -> Drag:
        check_method(method, self.model)
        if goal.mask is not None and not (covered := goal.mask.covers(goal.points)).all():
            x, y = goal.points[~covered][0] * self.model.resolution
            raise PosableError(f"The point ({x:.0f}, {y:.0f}) is outside the mask. Paint over it, or clear the mask.")
        self.commit()
        scope = Scope(self._history.current, goal.mask)

        def show(edit: Edit) -> None:
            self._history.current = edit

        self._drag = Drag(self.model, self._canvas, scope, goal, method, show)
        self._sketched_like = scope.latent if is_large(self.model.generator) else None
        return self._drag

    def _finish(self, drag: Drag) -> DragResult:
        drag.land()
        # A drag that had nowhere to go is a step too, so that one undo always undoes one drag.
        self._history.current = replace(self._history.current)
        self.commit()
        return drag.result

    def _redraw(self, kinds: tuple[Kind, ...], seed: int | None) -> None:
        fresh = self._latent_for(int(self._seeds.integers(SEED_COUNT)) if seed is None else seed)
        columns = torch.stack([self.model.generator.columns_of(kind) for kind in kinds]).any(dim=0)
        self.commit()
        edit = self._history.current
        redrawn = edit.redrawn(fresh, kinds, columns)
        if self._mask is not None:
            scope, old, new = Scope(edit, self._mask), self._values_in(edit), self._values_in(redrawn)
            turns = {key: new[key] - old[key] for key in new if key[0] in kinds}
            redrawn = scope.changed(
                fresh.where(columns, scope.latent), 0.0 if "geometry" in kinds else scope.pulled, turns
            )
        self._history.current = redrawn
        self.commit()

    def _values_in(self, edit: Edit) -> Turns:
        seeded = slider_bank(self.model.generator).values_of(edit.seeded)
        return {(s.kind, s.name): value for s, value in zip(self.sliders, seeded, strict=True)} | edit.turned

    def _latent_for(self, seed: int) -> Tensor:
        return self.model.map(self.model.z_for([seed]), self._truncation, self._label)
