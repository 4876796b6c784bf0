"""One picture or photo being posed. This is the public face of the modules beside it."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image
from torch import Tensor

from posable.analysis.cost import is_large
from posable.analysis.sliders import Slider, SliderBank, check_source, slider_bank
from posable.core.errors import PoorFitWarning, PosableError
from posable.core.generator import KINDS, Kind
from posable.core.model import DEFAULT_TRUNCATION, Model, check_seed
from posable.core.pictures import encoded, to_images
from posable.edit import seeds
from posable.edit import sliders as slider_edits
from posable.edit.animation import DEFAULT_SECONDS, Animation, animation_of
from posable.edit.drag.constraints import Goal
from posable.edit.drag.gesture import Drag, DragResult, check_method
from posable.edit.drag.regions import Similarity, region_goal
from posable.edit.export import ANIMATIONS, PICTURES, animation_bytes, format_of, picture_bytes, write_export
from posable.edit.masks import Area, Mask, mask_on, painted_area
from posable.edit.photo.fitting import POOR_FIT, Fitting
from posable.edit.photo.inversion import Inversion, invert
from posable.edit.photo.source import PREVIEW_SIDE, Frame, Photo, PhotoSource, checked_frame, open_photo
from posable.edit.points import Box, Point, Size, checked_zoom
from posable.edit.renderer import Renderer
from posable.edit.session.files import read_session, write_session
from posable.edit.session.session import Painted, Session
from posable.edit.state import Edit, Scope, Seeds
from posable.edit.viewport import Viewport

FilePath = str | os.PathLike[str]


class Editor:
    """Points are (x, y) in pixels of `image`, from its top left corner. A call that fails changes nothing."""

    def __init__(
        self,
        model: Model,
        seed: int = 0,
        *,
        photo: PhotoSource | None = None,
        crop: Box | None = None,
        tune: bool = False,
        truncation: float = DEFAULT_TRUNCATION,
        label: int | None = None,
        sliders: str = "own",
    ) -> None:
        """`label` is the class of a conditional model, by default the first. See `open_photo` for `crop` and `tune`."""
        if photo is None and (crop is not None or tune):
            raise PosableError("crop and tune belong to a photo. Give photo= too.")
        label = 0 if label is None and model.classes else label
        first = seeds.first_edit(model, Seeds(check_seed(seed), int(seed), truncation, label))
        self.model, self.session = model, Session.of(first, int(seed), check_source(sliders))
        self._renderer = Renderer(model.generator)
        self._shown: dict[str, tuple[Edit, Image.Image]] = {}
        self._gesture: Drag | Fitting | None = None
        self._sketched_like: Tensor | None = None  # set while a gesture on a large model changes only geometry
        if photo is not None:
            self._fit_now(self.begin_photo(photo, crop, tune=tune))
            self.session = Session.of(self._edit, int(seed), self.session.sliders)

    @classmethod
    def resume(cls, model: Model, session: "FilePath | Session") -> "Editor":
        """From a file that `save_session` wrote with this model."""
        editor = cls(model)
        editor.session = session if isinstance(session, Session) else read_session(Path(session).expanduser(), model)
        return editor

    # What it shows

    @property
    def latent(self) -> Tensor:
        return self._edit.latent.clone()

    @property
    def size(self) -> Size:
        """Of `image`."""
        return self._viewport.size

    @property
    def image(self) -> Image.Image:
        """For a photo, the whole photo at its own size."""
        return self._drawn("image").copy()

    @property
    def preview(self) -> Image.Image:
        """`image`, but a large photo comes at 1024 px, which is much quicker."""
        return self._drawn("preview" if self._edit.fit and max(self.size) > PREVIEW_SIDE else "image").copy()

    @property
    def sketch(self) -> Image.Image | None:
        """A small, quick stand-in for `image`, during a gesture on a large model. Otherwise None."""
        edit = self._edit
        is_at_hand = edit is self.session.history.committed or self._renderer_of(edit).has_drawn(edit)
        return None if self._sketched_like is None or is_at_hand else self._drawn("sketch").copy()

    def _repr_png_(self) -> bytes:
        """For Jupyter."""
        return encoded(self.preview, "PNG")

    # Photos

    def open_photo(self, photo: PhotoSource | Photo, crop: Box | None = None, *, tune: bool = False) -> None:
        """Fit the model to a photo, within `crop` or else where it finds its subject.

        With `tune`, a private copy of the model then learns the photo.
        """
        self._fit_now(self.begin_photo(photo, crop, tune=tune))

    def begin_photo(self, photo: PhotoSource | Photo, crop: Box | None = None, *, tune: bool = False) -> Fitting:
        """`open_photo`, to be taken step by step."""
        opened = self._opened(photo)
        frame = None if crop is None else checked_frame(crop, opened.size, self.model.size)
        self.commit()
        unseeded = self._edit.seeds._replace(pose=None, look=None)
        action = "Crop" if self._edit.fit and self._edit.fit.photo is opened else "Photo"

        def show(fit: Inversion) -> None:
            self._edit = Edit(fit.latent, fit.latent, unseeded, fit=fit, action=action)

        self._gesture = fitting = Fitting(invert(self.model, opened, frame, tune=tune), show)
        return fitting

    @property
    def crop(self) -> Frame | None:
        """The part of the photo that the model sees. Setting it fits the untouched photo again."""
        return self._edit.fit.frame if self._edit.fit else None

    @crop.setter
    def crop(self, box: Box | None) -> None:
        if self._edit.fit is None:
            raise PosableError("Only a photo has a crop. Open one first.")
        self.open_photo(self._edit.fit.photo, box, tune=self._edit.fit.stage == "tuning")

    @property
    def reconstruction(self) -> Image.Image | None:
        """The model's own picture of the crop, before any edit."""
        fit = self._edit.fit
        return to_images(self._renderer_of(self._edit).picture(fit.latent))[0] if fit else None

    # Drags and masks

    @property
    def mask(self) -> Image.Image | None:
        """While one is set, every change shows only in its white part. Set a picture, an array, a box or None."""
        painted = self.session.painted_now(self.model.size)
        return painted and Image.fromarray(painted.area).convert("L")

    @mask.setter
    def mask(self, area: Area | None) -> None:
        viewport, painted = self._viewport, None
        if area is not None:
            pixels = painted_area(area, viewport.size)
            painted = Painted(pixels, viewport, mask_on(viewport, pixels))
        self.commit()
        self.session.painted = painted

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
        points, pinned = self._viewport.held([point for point, _ in pairs], pins)
        targets = self._viewport.normalize([target for _, target in pairs], "target")
        return self._land(self._begin(Goal(points, targets, pinned, self._mask, checked_zoom(zoom)), method))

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
        return self._land(self.begin_transform(box, Similarity(move, scale, angle), only, pins, method))

    def begin_drag(self, points: Sequence[Point], pins: Sequence[Point] = (), method: str = "auto") -> Drag:
        """Take hold of points whose targets are not known yet."""
        dragged, pinned = self._viewport.held(points, pins)
        return self._begin(Goal(dragged, dragged, pinned, self._mask), method)

    def begin_transform(self, box: Box, change: Similarity, only: bool, pins: Sequence[Point], method: str) -> Drag:
        """`transform`, to be taken step by step."""
        return self._begin(region_goal(box, change, pins, self._viewport, self._mask, only=only), method, "Region")

    # Sliders

    @property
    def sliders(self) -> tuple[Slider, ...]:
        """Geometry first, then appearance, each in order of effect."""
        titles = self.model.card.slider_titles | self.session.titles
        return tuple(replace(each, title=titles.get(each.name, each.title)) for each in self.bank.sliders)

    @property
    def bank(self) -> SliderBank:
        return slider_bank(self.model.generator, self.session.sliders)

    @property
    def slider_values(self) -> dict[str, float]:
        """With a mask, those of the masked part."""
        return slider_edits.shown_values(self.bank, self._edit, self._mask)

    def set_slider(self, name: str, value: float, *, commit: bool = True) -> None:
        """By its name or its title. With `commit=False` the change joins the next ones in one step of the history."""
        slider, value = slider_edits.find(self.sliders, name), slider_edits.checked_value(value)
        if self._gesture:
            self.commit()
        if slider.kind == "appearance":
            self._sketched_like = None
        elif self._edit is self.session.history.committed and is_large(self.model.generator):
            self._sketched_like = Scope(self._edit, self._mask).latent
        self._edit = slider_edits.turned(self.bank, self._edit, self._mask, slider, value)
        if commit:
            self.commit()

    def sweep(self, name: str) -> list[Edit]:
        """This picture at the two ends of a slider."""
        return slider_edits.sweep(self.bank, self._edit, self._mask, slider_edits.find(self.sliders, name))

    def name_slider(self, name: str, title: str) -> None:
        """An empty title gives the slider its first one back."""
        self.session.entitle(slider_edits.find(self.sliders, name).name, title)

    # Seeds

    def new_pose(self, seed: int | None = None, *, photo: PhotoSource | None = None) -> None:
        """Same look; the pose of this seed or photo, or of a fresh seed."""
        self._redraw(("geometry",), seed, photo)

    def new_look(self, seed: int | None = None, *, photo: PhotoSource | None = None) -> None:
        """Same pose, drags included; the look of this seed or photo, or of a fresh seed."""
        self._redraw(("appearance",), seed, photo)

    def new_picture(self, seed: int | None = None) -> None:
        """A new pose and a new look. Without a mask, it leaves the photo."""
        self._redraw(KINDS, seed, None)

    def begin_borrowing(self, kind: Kind, photo: PhotoSource | Photo) -> Fitting:
        """`new_pose` or `new_look` from a photo, to be taken step by step."""
        opened = self._opened(photo)
        self.commit()
        before = Scope(self._edit, self._mask).edit  # which refuses a layer too many now, not half way

        def show(fit: Inversion) -> None:
            self._edit = seeds.redrawn(self.model, self.bank, before, self._mask, (kind,), fit.latent)

        self._gesture = fitting = Fitting(invert(self.model, opened), show)
        return fitting

    @property
    def truncation(self) -> float:
        """1 gives seeds their full variety, and 0 the average picture. Setting it keeps drags and sliders."""
        return self._edit.seeds.truncation

    @truncation.setter
    def truncation(self, value: float) -> None:
        self.reseed(truncation=value, label=self.label)

    @property
    def label(self) -> int | None:
        """The class of a conditional model."""
        return self._edit.seeds.label

    @label.setter
    def label(self, value: int | None) -> None:
        self.reseed(truncation=self.truncation, label=value)

    def reseed(self, *, truncation: float, label: int | None, commit: bool = True) -> None:
        """Set both. `commit` is as for `set_slider`."""
        seeds.latent_of(self.model, 0, truncation, label)  # refuses before anything changes
        if self._mask:
            raise PosableError("Variety and class apply to the whole picture. Clear the mask first.")
        if self._gesture or self._sketched_like is not None:
            self.commit()
        self._edit = seeds.reseeded(self.model, self.bank, self._edit, truncation, label)
        if commit:
            self.commit()

    # History and keyframes

    def commit(self) -> None:
        """End the gesture in progress, if any, as one step of the history."""
        if isinstance(self._gesture, Drag):
            self._gesture.land()
        elif self._gesture:
            self._gesture.stop()
        self._gesture = self._sketched_like = None
        self.session.history.commit()

    @property
    def can_undo(self) -> bool:
        return self.session.history.can_undo

    @property
    def can_redo(self) -> bool:
        return self.session.history.can_redo

    @property
    def history(self) -> list[str]:
        """What each step did, from the oldest. Those that were undone are among them."""
        return [edit.action for edit in self.session.history.steps]

    def undo(self) -> None:
        """Go back one step, if there is one."""
        self.commit()
        self.go_to(max(self.session.history.position - 1, 0))

    def redo(self) -> None:
        self.commit()
        self.go_to(self.session.history.position + self.can_redo)

    def go_to(self, step: int) -> None:
        """To a step of `history`, by its index."""
        self.commit()
        self.session.history.go_to(step)

    def add_keyframe(self) -> None:
        self.commit()
        self.session.add_keyframe()

    def remove_keyframe(self, index: int) -> None:
        self.session.remove_keyframe(index)

    def go_to_keyframe(self, index: int) -> None:
        """It is a step of the history."""
        keyframe = self.session.keyframe(index)
        self.commit()
        self._edit = replace(keyframe, action="Keyframe")
        self.commit()

    # Files

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write `image` as PNG or JPEG, with no metadata. A photo's own file is replaced only with `overwrite`."""
        kind = format_of(path, PICTURES)
        write_export(path, lambda: picture_bytes(self._drawn("image"), kind), self.session, overwrite=overwrite)

    def save_animation(
        self,
        path: FilePath,
        of: str | None = None,
        *,
        seconds: float = DEFAULT_SECONDS,
        overwrite: bool = False,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        """Write a GIF, WebP or MP4 of "keyframes", of the last "step", such as a drag, or of a slider's sweep.

        By default it is of the keyframes, if there are two or more. `on_progress` gets each frame's share of the work.
        """
        kind, animation = format_of(path, ANIMATIONS), self.animation(of, seconds)

        def content() -> bytes:
            frames = []
            for frame in animation.frames():
                frames.append(frame)
                on_progress(1 / animation.count)
            return animation_bytes(frames, kind)

        write_export(path, content, self.session, overwrite=overwrite)

    def animation(self, of: str | None = None, seconds: float = DEFAULT_SECONDS) -> Animation:
        self.commit()
        return animation_of(self.model, self.session, of, seconds, self.sweep)

    def save_session(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write everything that `resume` and `posable render` need, but the model."""
        self.commit()
        write_export(path, lambda: write_session(self.session, self.model), self.session, overwrite=overwrite)

    @property
    def _edit(self) -> Edit:
        return self.session.history.current

    @_edit.setter
    def _edit(self, edit: Edit) -> None:
        self.session.history.current = edit

    @property
    def _viewport(self) -> Viewport:
        return self._edit.viewport(self.model.size)

    @property
    def _mask(self) -> Mask | None:
        painted = self.session.painted_now(self.model.size)
        return painted and painted.mask

    def _opened(self, source: PhotoSource | Photo) -> Photo:
        photo = source if isinstance(source, Photo) else open_photo(source)
        self.session.opened |= {photo.digest}
        return photo

    def _renderer_of(self, edit: Edit) -> Renderer:
        self._renderer = self._renderer.suiting(edit)
        return self._renderer

    def _drawn(self, form: str) -> Image.Image:
        edit, renderer = self._edit, self._renderer_of(self._edit)
        self._shown = {name: shown for name, shown in self._shown.items() if shown[0] is edit}
        if form not in self._shown:
            like = self._sketched_like if form == "sketch" else None
            sketch = None if like is None else renderer.sketcher(like)
            self._shown[form] = edit, renderer.image(edit, sketch, preview=form != "image")
        return self._shown[form][1]

    def _begin(self, goal: Goal, method: str, action: str = "Drag") -> Drag:
        check_method(method, self.model)
        if goal.mask is not None and not (covered := goal.mask.covers(goal.points)).all():
            x, y = self._viewport.to_pixels(goal.points[~covered][0])
            raise PosableError(f"The point ({x:.0f}, {y:.0f}) is outside the mask. Paint over it, or clear the mask.")
        self.commit()
        scope = Scope(self._edit, goal.mask, action)

        def show(edit: Edit) -> None:
            self._edit = edit

        self._gesture = drag = Drag(self.model, self._renderer_of(self._edit), scope, goal, method, show)
        self._sketched_like = scope.latent if is_large(self.model.generator) else None
        return drag

    def _land(self, drag: Drag) -> DragResult:
        drag.land()
        # A drag that had nowhere to go is a step too, so that one undo always undoes one drag.
        if self._edit is self.session.history.committed:
            self._edit = replace(self._edit, action="Drag")
        self.commit()
        return drag.result

    def _fit_now(self, fitting: Fitting) -> None:
        try:
            while not fitting.ended:
                fitting.step()
        finally:  # Ctrl-C keeps the last stage that was finished
            self.commit()
        if fitting.is_poor:
            warnings.warn(POOR_FIT, PoorFitWarning, stacklevel=3)

    def _redraw(self, kinds: tuple[Kind, ...], seed: int | None, photo: PhotoSource | None) -> None:
        if photo is not None:
            if seed is not None:
                raise PosableError("Give a seed or a photo, not both.")
            self._fit_now(self.begin_borrowing(kinds[0], photo))
            return
        seed = self.session.fresh_seed() if seed is None else check_seed(seed)
        self.commit()
        self._edit = seeds.redrawn(self.model, self.bank, self._edit, self._mask, kinds, seed)
        self.commit()
