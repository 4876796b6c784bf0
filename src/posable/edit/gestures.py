"""The gesture controller: the one place that knows which change is in progress, and how it ends."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.generator import Kind
from posable.core.sizes import Box, Point
from posable.edit import seeds
from posable.edit.carrying import carried
from posable.edit.choosing import others_beside, subject_at
from posable.edit.display import Display
from posable.edit.drag.gesture import Drag, check_method
from posable.edit.drag.goal import Goal
from posable.edit.drag.regions import Similarity, region_goal
from posable.edit.layering import drawn_for
from posable.edit.points import checked, checked_number
from posable.edit.session.marks import MarkHistory
from posable.edit.session.session import Session
from posable.edit.sliders import checked_value, find_slider, with_slider_at
from posable.edit.state import Edit, Scope
from posable.edit.subject import Correction, with_part
from posable.photo.finding import find_subject_at
from posable.photo.fitting import POOR_SOURCE, Fitting
from posable.photo.inversion import MAX_SUBJECTS, Inversion, invert
from posable.photo.opening import open_subject
from posable.photo.source import Photo, PhotoSource, open_photo
from posable.photo.tuning import check_tunable
from posable.pose.angles import Angles
from posable.pose.cost import is_large
from posable.pose.main_motions import typical_pose
from posable.pose.space import pose_space
from posable.subject.crop import Crop, checked_crop
from posable.subject.frame import Frame

_ROTATING = "Rotate"
_SCRUBBING = "Timeline"
_MOST_DEGREES = 180
_BORROWED_TILT = 15  # degrees at most: beyond that, it is the body or the camera that leans
_ZOOMED_PART = np.array([[0.1], [0.9]])  # of the picture's sides, or of the mask's
_ZOOMED_CORE = np.array([[0.2], [0.8]])  # without the rim, which scales less, so the factor is met more exactly
_NO_PINS = np.empty((0, 2))


class GestureController:
    """Runs one gesture at a time. A gesture shows drafts until `commit` makes its last one a step of the history.

    Beginning a gesture commits the one before. A call that raises PosableError begins nothing.
    """

    def __init__(self, session: Session, display: Display) -> None:
        self._session = session
        self._display = display
        self.active: Drag | Fitting | None = None  # a gesture that takes steps; a slider's takes none
        self.sketch_latent: Tensor | None = None  # where a pose slider began to move, on a large model
        self._held = _NO_PINS  # those of the active drag, in pixels
        self._unmoved: tuple[Edit, Image.Image] | None = None  # the step that marks are carried from, and its preview

    @property
    def is_busy(self) -> bool:
        """Whether `step` has work to do."""
        return self.active is not None and (self.active.ended or not self.active.settled)

    def step(self) -> None:
        """Do a small piece of the active gesture's work, and commit it once it has ended."""
        if gesture := self.active:
            gesture.step()
            if gesture.ended:
                self.commit()

    def commit(self) -> None:
        """End the gesture in progress as one step of the history. A drag lands, and a fit keeps its last stage."""
        if isinstance(self.active, Drag):
            self.active.land()
            self._carry_marks(self._held)
        elif self.active:
            self.active.stop()
        self.active = None
        self.sketch_latent = None
        self._session.commit()

    def cancel(self) -> None:
        """End the gesture in progress and take back what it changed. Only a photo that is being opened stays open."""
        history = self._session.history
        if isinstance(self.active, Drag):
            self.active.abandon()
        if history.current.inversion is history.committed.inversion:
            history.current = history.committed
        self.commit()

    def begin_drag(
        self, points: Sequence[Point], pins: Sequence[Point] = (), method: str = "auto", action: str = "Drag"
    ) -> Drag:
        """Take hold of points whose targets are not known yet. `action` is what the history will call the step."""
        dragged, pinned = self._session.viewport.held(points, pins)
        return self.begin_goal(Goal(dragged, dragged, pinned, self._session.mask), method, action)

    def begin_transform(self, box: Box, change: Similarity, only: bool, pins: Sequence[Point], method: str) -> Drag:
        """Begin the drag that moves, scales and turns what is in a box."""
        goal = region_goal(box, change, pins, self._session.viewport, self._session.mask, only=only)
        return self.begin_goal(goal, method, "Region")

    def begin_zoom(self, factor: float, pins: Sequence[Point], method: str, about: Point | None = None) -> Drag:
        """Begin the drag that scales the whole subject, or all that is masked, about a point or else its middle."""
        viewport = self._session.viewport
        mask = self._session.mask
        picture = viewport.picture
        places = np.array([(0, 0), picture]) if mask is None else np.argwhere(mask.painted)[:, ::-1]
        part = _ZOOMED_PART if about is None else _ZOOMED_CORE
        corners = (places.min(0) + part * np.ptp(places, axis=0)) / max(picture)
        upright = Frame.around(viewport.to_pixels(corners.mean(0)), np.ptp(corners, axis=0) * viewport.side)
        box = np.reshape(upright, (2, 2)).clip(0, viewport.size).ravel().tolist()
        goal = region_goal(box, Similarity((0, 0), factor, 0), (), viewport, mask, only=False)
        if about is not None:
            still, _ = viewport.held([about], ())
            goal = replace(goal, targets=still + factor * (goal.points - still))
        return self.begin_goal(replace(goal, pins=viewport.pins(pins)), method, "Zoom")

    def begin_goal(self, goal: Goal, method: str, action: str | None = None) -> Drag:
        """Begin a drag towards a goal in normalised coordinates."""
        action = action or ("Drag" if goal.zoom == 1 or goal.moves.any() else "Zoom")
        model = self._session.model
        check_method(method, model)
        if goal.mask is not None and not (covered := goal.mask.covers(goal.points)).all():
            x, y = self._session.viewport.to_pixels(goal.points[~covered][0])
            raise PosableError(f"The point ({x:.0f}, {y:.0f}) is outside the mask. Paint over it, or clear the mask.")
        self.commit()
        scope = Scope(self._session.edit, goal.mask, action)
        self._held = self._session.viewport.to_pixels(goal.pins)
        self.active = Drag(model, self._display.renderer, scope, goal, method, self._show)
        return self.active

    def begin_photo(
        self, photo: PhotoSource | Photo, crop: Box | None = None, angle: float = 0.0, *, tune: bool = False
    ) -> Fitting:
        """Begin to fit the model to a photo, which then becomes the picture."""
        opened = self._open(photo)
        checked = None if crop is None else checked_crop(crop, angle, opened.size, self._session.model.size)
        return self._begin_fit(opened, checked, "Crop" if self._session.edit.photo is opened else "Photo", tune=tune)

    def select(self, point: Point) -> Fitting | None:
        """Select the photo's subject at a point. Return the fit that this begins, if that subject has none yet."""
        session = self._session
        if session.edit.inversion is None:
            raise PosableError("Only a photo has subjects to choose from. Open one first.")
        ((x, y),) = checked([point], "point", session.viewport.size)
        if subject_at(session.edit, point):
            return self.select_for([point])
        inversion = session.edit.inversion
        if (found := find_subject_at(session.model.generator, inversion.photo, (x, y))) is None:
            raise PosableError(f"No subject was found at ({x:g}, {y:g}). To edit one there, put the crop on it.")
        return self._begin_fit(inversion.photo, found.crop, "Select", tune=bool(inversion.tuned), is_found=True)

    def select_for(self, points: Sequence[Point]) -> Fitting | None:
        """Select the subject that a gesture's points are on, as `select` does, unless they are on none."""
        session = self._session
        inversion = session.edit.inversion
        if inversion is None or not len(pixels := checked(points, "dragged point", session.viewport.size)):
            return None
        crop, edit = subject_at(session.edit, pixels.mean(0)) or (inversion.crop, None)
        if crop is inversion.crop:
            return None
        if edit is None:
            return self._begin_fit(inversion.photo, crop, "Select", tune=bool(inversion.tuned), is_found=True)
        self.commit()
        self.apply(session.edit.selecting(edit))
        return None

    def complete_fit(self) -> Fitting | None:
        """Return the fit that a photo with only a first guess still needs. One that was stopped begins again."""
        edit = self._session.edit
        inversion = edit.inversion
        if inversion is None or inversion.stage != "encoder":
            return None
        if isinstance(self.active, Fitting):
            return self.active
        if not edit.is_untouched(self._session.model.generator):  # a new fit would discard its edits
            return None
        return self._begin_fit(
            inversion.photo, inversion.crop, "Fit", tune=False, is_found=inversion.crop in inversion.found
        )

    def _begin_fit(
        self, photo: Photo, crop: Crop | None, action: str, *, tune: bool, is_found: bool = False
    ) -> Fitting:
        session = self._session
        if session.edit.photo is photo and len(session.edit.others) + 1 >= MAX_SUBJECTS:
            raise PosableError(
                f"At most {MAX_SUBJECTS} subjects of one photo can be edited. Save it, and open the result."
            )
        if tune:
            check_tunable(session.model.generator)
        self.commit()
        before = session.edit
        same_photo = before.inversion if before.photo is photo else None
        unseeded = before.seeds._replace(pose=None, look=None)

        def show(inversion: Inversion) -> None:
            others = others_beside(before, inversion.crop) if same_photo else ()
            self._show(
                Edit(inversion.latent, inversion.latent, unseeded, inversion=inversion, action=action, others=others)
            )

        found = same_photo.found if same_photo else ()
        self.active = Fitting(open_subject(session.model, photo, crop, found, is_found=is_found, tune=tune), show)
        return self.active

    def pick_part(self, point: Point, how: Correction) -> bool:
        """Correct the photo's subject by the part at a point, as a step. Without SAM, return False."""
        if self._session.edit.inversion is None:
            raise PosableError("Only a photo has a subject and a background. Open one first.")
        (pixel,) = checked([point], "point", self._session.viewport.size)
        self.commit()
        edit = self._session.edit
        if corrected := with_part(edit, self._display.renderer.change(edit), pixel, how):
            self.apply(replace(corrected, action="Subject"))
        return corrected is not None

    def begin_borrowing(self, kind: Kind, photo: PhotoSource | Photo) -> Fitting:
        """Begin to fit the model to a photo, in order to take only its pose or its look."""
        session = self._session
        opened = self._open(photo)
        self.commit()
        before = Scope(session.edit, session.mask).edit  # which refuses a layer too many now, not half way

        def show(inversion: Inversion) -> None:
            latent = typical_pose(session.model.generator, inversion.latent)
            edit = seeds.redrawn(session.model, session.bank, before, session.mask, (kind,), latent)
            tilt = inversion.crop.angle - (before.inversion.crop.angle if before.inversion else 0)
            if kind == "geometry" and session.mask is None:  # its crop has turned the subject upright
                scope = Scope(edit, None, edit.action)
                by = Angles(0, 0, float(np.clip(math.remainder(tilt, 360), -_BORROWED_TILT, _BORROWED_TILT)))
                renderer = self._display.renderer.for_edit(edit)
                edit = renderer.cleanly_moved(scope.posed(renderer.rotated(edit, scope.pose, by)))
            self._show(edit)

        self.active = Fitting(invert(session.model, opened), show, POOR_SOURCE)
        return self.active

    def slide(self, name: str, value: float) -> None:
        """Move a slider, by its name or its title, as a draft."""
        session = self._session
        slider = find_slider(session.sliders, name)
        value = checked_value(value)
        if self.active:
            self.commit()
        if slider.kind == "appearance":
            self.sketch_latent = None
        elif not session.history.has_draft and is_large(session.model.generator):
            self.sketch_latent = Scope(session.edit, session.mask).latent
        self._show(with_slider_at(session.bank, session.edit, session.mask, slider, value))
        self._carry_marks()

    def rotate(self, by: Angles) -> None:
        """Turn the subject of the last step by some degrees, as a draft. Another call replaces that draft."""
        session = self._session
        for name, degrees in by._asdict().items():
            checked_number(degrees, f"The {name}", -_MOST_DEGREES, _MOST_DEGREES)
        space = pose_space(session.model.generator)
        for name, degrees, is_known in zip(("turn", "nod"), by, space.rotation.amounts.any(1), strict=False):
            if degrees and not is_known:
                raise PosableError(
                    f"This model has not learned to {name} its subject as a solid thing. Use drags or sliders."
                )
        if self.active or session.edit.action != _ROTATING:
            self.commit()
        scope = Scope(session.history.committed, session.mask, _ROTATING)
        if not session.history.has_draft and is_large(session.model.generator):
            self.sketch_latent = scope.latent
        pose = self._display.renderer.rotated(scope.edit, scope.pose, by) if any(by) else None
        self._show(scope.posed(pose) if pose else scope.unchanged())
        self._carry_marks()

    def reseed(self, truncation: float, label: int | None) -> None:
        """Set the truncation and the class, as a draft."""
        session = self._session
        seeds.latent_of(session.model, 0, truncation, label)  # refuses before anything changes
        if session.mask:
            raise PosableError("Variety and class apply to the whole picture. Clear the mask first.")
        if self.active or session.edit.seeds == session.history.committed.seeds:  # the draft is another gesture's
            self.commit()
        self._show(seeds.reseeded(session.model, session.bank, session.edit, truncation, label))
        self._carry_marks()

    def scrub(self, edit: Edit) -> None:
        """Show a moment of an animation, as a draft."""
        session = self._session
        if self.active or session.edit.action != _SCRUBBING:
            self.commit()
        generator, like = session.model.generator, session.history.committed
        has_other_look = any(
            ((latent - like.latent) * generator.columns_of("appearance")).any() for latent, _ in drawn_for(edit)
        )
        self.sketch_latent = like.latent if is_large(generator) and not has_other_look else None
        self._show(replace(edit, action=_SCRUBBING))
        self._carry_marks()

    def apply(self, edit: Edit) -> None:
        """Make an edit a step of the history at once, even if it changes nothing."""
        self._show(replace(edit))
        self._carry_marks()
        self.commit()

    def _show(self, edit: Edit) -> None:
        self._session.history.current = edit

    def _carry_marks(self, held: np.ndarray = _NO_PINS) -> None:
        """Move the draft's pins and arrows as its subject has moved since the last step, except the pins held."""
        history = self._session.history
        step = history.committed
        shown = history.current_marks.shown
        if not history.has_draft or (len(shown.pins) <= len(held) and not shown.arrows):
            return
        marks = history.marks[step].shown._replace(mask=None)
        if step.inversion is history.current.inversion and _has_moved(
            step, history.current, self._session.model.generator.columns_of("geometry")
        ):
            if self._unmoved is None or self._unmoved[0] is not step:
                self._unmoved = step, self._display.renderer.for_edit(step).image(step, preview=True)
            now = self._display.sketch(self.sketch_latent) or self._display.preview()
            marks = carried(marks, self._unmoved[1], now, self._session.viewport, held)
        history.set_marks(MarkHistory((marks,)))

    def _open(self, source: PhotoSource | Photo) -> Photo:
        photo = source if isinstance(source, Photo) else open_photo(source)
        if photo.digest:
            self._session.inputs |= {photo.digest}
        return photo


def _has_moved(before: Edit, after: Edit, geometry: Tensor) -> bool:
    """Tell whether two edits differ in pose anywhere."""
    first, second = (
        {(*latent[0, geometry].tolist(), *field[field != 0].tolist()) for latent, field in drawn_for(edit)}
        for edit in (before, after)
    )
    return first != second
