"""The Python interface to posing. It checks what users give, and leaves the work to the modules beside it."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image
from torch import Tensor, nn

from posable.animate.copying import copy_motion, read_motion
from posable.animate.driving.animation import DrivenAnimation
from posable.animate.footage import open_footage
from posable.animate.saving import check_target, save_frames
from posable.animate.timeline import Animation, Timeline, animation_of, timeline_of
from posable.core.errors import OmissionWarning, PoorFitWarning, PosableError
from posable.core.files import digest_of, work_folder
from posable.core.generator import KINDS, Kind
from posable.core.model import DEFAULT_TRUNCATION, Model, check_seed
from posable.core.outputs import write_output
from posable.core.pictures import encoded
from posable.core.sizes import Box, Point, Size
from posable.core.terminal import progress_bar
from posable.edit import seeds
from posable.edit.choosing import Subject, subjects_of
from posable.edit.display import Display
from posable.edit.drag.gesture import Drag, DragResult
from posable.edit.drag.goal import Goal
from posable.edit.drag.regions import Similarity
from posable.edit.examples import SliderProgress, fit_slider
from posable.edit.export import PICTURES, format_of, picture_encoder
from posable.edit.gestures import GestureController
from posable.edit.keyframes import MAX_SECONDS, Easing, Keyframe
from posable.edit.latents import LATENTS, edit_of, latent_bytes, left_out_of_latent
from posable.edit.masks import Area, painted_area
from posable.edit.new_sliders import add_made_slider, direction_slider, rig_sliders, step_slider
from posable.edit.picture_sets import Pictures
from posable.edit.points import checked_box, checked_number, checked_zoom
from posable.edit.session.files import load_session, save_session
from posable.edit.session.history import History
from posable.edit.session.kept_sliders import KeptSliders
from posable.edit.session.session import Session
from posable.edit.sliders import find_slider, shown_values
from posable.edit.state import Seeds
from posable.edit.subject import Correction, with_correction, with_found_subject
from posable.importers.latents import LatentSource, read_one_latent
from posable.photo.fitting import Fitting
from posable.photo.source import Photo, PhotoSource, file_digest
from posable.pose.angles import Angles, shortfall_of
from posable.pose.rigs import read_rig
from posable.pose.sliders import Slider, check_source
from posable.subject.frame import Frame

FilePath = str | os.PathLike[str]


class Editor:
    """Poses one generated picture or photo. A call that fails changes nothing.

    Points are (x, y) in pixels of `image`, from its top left corner. `session` holds the work, `gestures` the change
    in progress, and `display` draws it; an interactive program may use those directly.
    """

    def __init__(
        self,
        model: Model,
        seed: int = 0,
        *,
        latent: LatentSource | None = None,
        photo: PhotoSource | None = None,
        crop: Box | None = None,
        angle: float = 0.0,
        tune: bool = False,
        truncation: float = DEFAULT_TRUNCATION,
        label: int | None = None,
        sliders: str | None = None,
    ) -> None:
        """Begin with a seed, a latent (see `open_latent`) or a photo (see `open_photo` for `crop`, `angle` and `tune`).

        `label` is the class of a conditional model, by default the first.
        """
        _check_model(model)
        if latent is not None and photo is not None:
            raise PosableError("Give a latent or a photo, not both.")
        if photo is None and (crop is not None or angle or tune):
            raise PosableError("crop, angle and tune belong to a photo. Give photo= too.")
        seed = check_seed(seed)
        label = 0 if label is None and model.classes else label
        first = seeds.first_edit(model, Seeds(seed, seed, truncation, label))
        self._attach(Session(model, History([first]), check_source(sliders, model.generator), seed))
        if photo is not None:
            self._fit(self.begin_photo(photo, crop, angle=angle, tune=tune))
        elif latent is not None:
            self.open_latent(latent)
        if photo is not None or latent is not None:
            self.session.history = History([self.session.edit])

    @classmethod
    def resume(cls, model: Model | None, session: FilePath | Session) -> "Editor":
        """Reopen a file that `save_session` wrote.

        If `model` is None or not the session's, the right one is looked for in its run, the Library and the package.
        """
        editor = cls.__new__(cls)
        editor._attach(session if isinstance(session, Session) else load_session(Path(session).expanduser(), model))
        return editor

    def _attach(self, session: Session) -> None:
        self.model = session.model
        self.session = session
        self.display = Display(session)
        self.gestures = GestureController(session, self.display)

    # What it shows

    @property
    def latent(self) -> Tensor:
        """The current latent [1, latent_dim], without masked changes."""
        return self.session.edit.latent.clone()

    @property
    def size(self) -> Size:
        """The width and height of `image`."""
        return self.session.viewport.size

    @property
    def image(self) -> Image.Image:
        """The current picture in 8-bit sRGB. For a photo, it is the whole photo at its own size."""
        return self.display.image().copy()

    @property
    def preview(self) -> Image.Image:
        """The same as `image`, but a large photo is scaled to 1024 px, which is much quicker."""
        return self.display.preview().copy()

    @property
    def sketch(self) -> Image.Image | None:
        """A small, quick stand-in for `image` during a gesture on a large model, and otherwise None."""
        sketch = self.display.sketch(self.gestures.sketch_latent)
        return sketch and sketch.copy()

    def _repr_png_(self) -> bytes:
        """Give Jupyter the picture to show."""
        return encoded(self.preview, "PNG")

    def open_latent(self, latent: LatentSource) -> None:
        """Show a latent, as a step of the history. It is a tensor, an array, or an .npz, .npy or .pt file."""
        values = read_one_latent(latent, self.model)
        self.commit()
        if isinstance(latent, str | os.PathLike):
            self.session.inputs |= {digest_of(Path(latent).expanduser())}
        self.gestures.apply(edit_of(values, self.session.edit))

    # Photos

    def open_photo(
        self, photo: PhotoSource | Photo, crop: Box | None = None, *, angle: float = 0.0, tune: bool = False
    ) -> None:
        """Fit the model to a photo, within `crop` or else where it finds its subject.

        `angle` turns that crop about its centre, in degrees anticlockwise.
        With `tune`, a private copy of the model then learns the photo.
        """
        self._fit(self.begin_photo(photo, crop, angle=angle, tune=tune))

    def begin_photo(
        self, photo: PhotoSource | Photo, crop: Box | None = None, *, angle: float = 0.0, tune: bool = False
    ) -> Fitting:
        """Begin what `open_photo` does, and return the fit for the caller to take step by step."""
        return self.gestures.begin_photo(photo, crop, angle, tune=tune)

    @property
    def crop(self) -> Frame | None:
        """The part of the photo that the model sees, before it is turned. Setting it fits the untouched photo again."""
        inversion = self.session.edit.inversion
        return inversion.crop.frame if inversion else None

    @crop.setter
    def crop(self, box: Box | None) -> None:
        if (inversion := self.session.edit.inversion) is None:
            raise PosableError("Only a photo has a crop. Open one first.")
        self.open_photo(inversion.photo, box, angle=inversion.crop.angle, tune=inversion.stage == "tuning")

    @property
    def subjects(self) -> list[Subject]:
        """Each subject that was found in the photo, from the most prominent."""
        edit = self.session.edit
        return [Subject(*crop, is_selected=each is edit) for crop, each in subjects_of(edit)]

    def select(self, point: Point) -> None:
        """Go on with the photo's subject at this point, as a step of the history. The others keep their edits."""
        self._fit(self.gestures.select(point))

    @property
    def reconstruction(self) -> Image.Image | None:
        """The model's own picture of the crop, upright and before any edit."""
        return self.display.reconstruction()

    @property
    def subject(self) -> Image.Image | None:
        """The photo's subject, in white: what takes a new look and follows a drag. The rest is background.

        Set it to a picture, an array or a box, or to None for the one that was found. Each is a step of the history.
        """
        subject = self.display.subject()
        return subject and subject.copy()

    @subject.setter
    def subject(self, area: Area | None) -> None:
        self._correct_subject(area, "replace")

    def paint_subject(self, area: Area, *, erase: bool = False) -> None:
        """Add an area of `image` to the photo's subject, or take it away, as one step of the history."""
        self._correct_subject(area, "erase" if erase else "add")

    def pick_subject(self, point: Point, *, erase: bool = False) -> None:
        """Add the whole part at a point, such as a paw or a hat, to the photo's subject, or take it away."""
        if not self.gestures.pick_part(point, "erase" if erase else "add"):
            raise PosableError("Without SAM 2, parts cannot be told apart. Use paint_subject.")

    # Drags and masks

    @property
    def mask(self) -> Image.Image | None:
        """The area in which changes show, in white. Set it to a picture, an array, a box or None."""
        painted = self.session.painted
        return painted.image() if painted else None

    @mask.setter
    def mask(self, area: Area | None) -> None:
        self.session.paint(area)
        self.commit()

    def drag(
        self, moves: Sequence[tuple[Point, Point]], pins: Sequence[Point] = (), method: str = "auto", zoom: float = 1.0
    ) -> DragResult:
        """Move each (point, target) of `moves` while the pins stay, as one step of the history.

        `zoom` also enlarges the points' surroundings by this factor.
        """
        try:
            pairs = [(point, target) for point, target in moves]
        except (TypeError, ValueError) as error:
            raise PosableError("Give the moves as a list of ((x, y), (target x, target y)).") from error
        self._fit(self.gestures.select_for([point for point, _ in pairs]))
        points, pinned = self.session.viewport.held([point for point, _ in pairs], pins)
        targets = self.session.viewport.normalize([target for _, target in pairs], "target")
        goal = Goal(points, targets, pinned, self.session.mask, checked_zoom(zoom))
        return self._land(self.gestures.begin_goal(goal, method))

    def zoom(self, point: Point, factor: float, pins: Sequence[Point] = (), method: str = "auto") -> DragResult:
        """Bring the subject nearer (a factor above 1) or send it away, while a point stays in its place.

        To enlarge only the point's surroundings, give `drag` a `zoom`.
        """
        self._fit(self.gestures.select_for([point]))
        return self._land(self.gestures.begin_zoom(checked_zoom(factor), pins, method, point))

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
        self._fit(self.gestures.select_for(checked_box(box, self.size).tolist()))
        return self._land(self.gestures.begin_transform(box, Similarity(move, scale, angle), only, pins, method))

    def begin_drag(self, points: Sequence[Point], pins: Sequence[Point] = (), method: str = "auto") -> Drag:
        """Take hold of points whose targets are not known yet."""
        self._fit(self.gestures.select_for(points))
        return self.gestures.begin_drag(points, pins, method)

    @property
    def angles(self) -> Angles:
        """The subject's yaw, pitch and roll in degrees. While there is a mask, these are the masked part's."""
        return self.session.angles

    def rotate(self, yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> Angles:
        """Turn the subject about its own middle by these degrees, as one step of the history.

        Returns the degrees that it has turned, which are fewer, with a warning, where the picture would break.
        """
        self.commit()
        before = self.angles
        self.gestures.rotate(asked := Angles(yaw, pitch, roll))
        self.commit()
        made = self.angles.since(before)
        self._warn_if_short(shortfall_of(made, asked))
        return made

    # Sliders

    @property
    def sliders(self) -> tuple[Slider, ...]:
        """The geometry sliders and then the appearance sliders, with the added and the named ones first."""
        return self.session.sliders

    @property
    def slider_values(self) -> dict[str, float]:
        """Each slider's value by its name. While there is a mask, these are the masked part's."""
        return shown_values(self.session.bank, self.session.edit, self.session.mask)

    def set_slider(self, name: str, value: float, *, commit: bool = True) -> None:
        """Move the slider of this name or title. With `commit=False` it joins the next moves in one step of history."""
        self.gestures.slide(name, value)
        if commit:
            self.commit()
            self._warn_if_short()

    def name_slider(self, name: str, title: str) -> None:
        """Give a slider a title. An empty title gives it its first one back."""
        self.session.rename_slider(name, title)

    def add_slider(
        self,
        title: str,
        low: Pictures | None = None,
        high: Pictures | None = None,
        *,
        direction: LatentSource | None = None,
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> Slider:
        """Make a slider of the last step, of a `direction` in a file or an array, or of two sets of example pictures.

        It stands at 0 on every new picture. 1 adds the whole step or direction, and 2 the whole difference between the
        sets, each a folder, an archive or a list. It is stored in the session, and kept for the page's work on this
        model. A terminal shows a progress bar meanwhile, and `on_progress` gets each piece's part of the work.
        """
        title = self.session.unused_title(title)
        if (low is None) != (high is None) or (low is not None and direction is not None):
            raise PosableError("Give both low= and high=, or direction=, or neither for the last step.")
        if low is not None and high is not None:
            work = fit_slider(self.model, title, low, high)
        elif direction is not None:
            work = direction_slider(self.model.generator, title, read_one_latent(direction, self.model))
        else:
            self.commit()
            work = step_slider(self.session, title)
        return self._add_sliders(work, on_progress)[0]

    def add_rig(self, file: FilePath, *, on_progress: Callable[[float], None] = lambda fraction: None) -> list[Slider]:
        """Add a slider for each named drag of a rig's file, as `add_slider` does. They replace an earlier rig's."""
        return self._add_sliders(rig_sliders(self.model.generator, read_rig(file, self.model.generator)), on_progress)

    def remove_slider(self, name: str) -> None:
        """Remove a slider that `add_slider` made, here and from those kept for the model. The picture stays."""
        kept = KeptSliders(work_folder(), self.model.generator)
        if any(name in (each.name, each.title) for each in self.sliders):
            kept.remove(self.session.added_slider(name))
            self.session.remove_slider(name)
        else:
            kept.remove(find_slider(kept.read(), name))

    # Seeds

    def new_pose(self, seed: int | None = None, *, photo: PhotoSource | None = None) -> None:
        """Keep the look, and take the pose of this seed or photo, or of a fresh seed."""
        self._redraw(("geometry",), seed, photo)

    def new_look(self, seed: int | None = None, *, photo: PhotoSource | None = None) -> None:
        """Keep the pose, drags included, and take the look of this seed or photo, or of a fresh seed."""
        self._redraw(("appearance",), seed, photo)

    def new_picture(self, seed: int | None = None) -> None:
        """Take both the pose and the look of this seed, or of a fresh one. Without a mask, this leaves the photo."""
        self._redraw(KINDS, seed, None)

    @property
    def truncation(self) -> float:
        """The variety of seeds: 1 is full, and 0 gives the average picture. Setting it keeps drags and sliders."""
        return self.session.edit.seeds.truncation

    @truncation.setter
    def truncation(self, value: float) -> None:
        self.gestures.reseed(value, self.label)
        self.commit()

    @property
    def label(self) -> int | None:
        """The class of a conditional model."""
        return self.session.edit.seeds.label

    @label.setter
    def label(self, value: int | None) -> None:
        self.gestures.reseed(self.truncation, value)
        self.commit()

    # History and keyframes

    def commit(self) -> None:
        """End the gesture in progress, if any, as one step of the history."""
        self.gestures.commit()

    @property
    def can_undo(self) -> bool:
        return self.session.history.can_undo

    @property
    def can_redo(self) -> bool:
        return self.session.history.can_redo

    @property
    def history(self) -> list[str]:
        """What each step did, from the oldest. Steps that were undone are included."""
        return [edit.action for edit in self.session.history.steps]

    def undo(self) -> None:
        """Go back one step, if there is one."""
        self.commit()
        self.go_to(self.session.history.position - self.can_undo)

    def redo(self) -> None:
        """Go forward one step, if one was undone."""
        self.commit()
        self.go_to(self.session.history.position + self.can_redo)

    def go_to(self, step: int) -> None:
        """Go to a step of `history`, by its index."""
        self.commit()
        self.session.go_to(step)

    @property
    def keyframes(self) -> tuple[Keyframe, ...]:
        """The keys of the timeline in order, each with its `time`, `easing`, `hold` and `only`."""
        return self.session.keyframes

    def add_keyframe(
        self, time: float | None = None, *, easing: Easing = "smooth", hold: float = 0.0, only: str | Sequence[str] = ()
    ) -> None:
        """Keep the current picture as a key, at a time in seconds or else after the others.

        `easing` is that of the way to it, and it stays for `hold` seconds. With `only`, it sets just those sliders, or
        Turn, Nod or Tilt. Until one key has a time, a hold or `only`, they make an even loop.
        """
        self.commit()
        self.session.add_keyframe(time, easing, hold, [only] if isinstance(only, str) else only or ())

    def change_keyframe(
        self, index: int, *, time: float | None = None, easing: Easing | None = None, hold: float | None = None
    ) -> None:
        self.session.change_keyframe(index, time, easing, hold)

    def remove_keyframe(self, index: int) -> None:
        self.session.remove_keyframe(index)

    def go_to_keyframe(self, index: int) -> None:
        """Show a keyframe, as a new step of the history. One that sets only some sliders is shown with the rest."""
        key = self.session.keyframe(index)
        self.commit()
        edit = Timeline(self.session, self.keyframes).at(key.time or 0) if key.only else key.edit
        self.gestures.apply(replace(edit, subject=key.edit.subject, action="Keyframe"))

    def go_to_time(self, time: float, *, commit: bool = True) -> None:
        """Show the timeline at a time in seconds. With `commit=False` it joins the next calls in one step."""
        timeline = timeline_of(self.session, self.display.renderer)
        self.gestures.scrub(timeline.at(checked_number(time, "A time", 0, MAX_SECONDS)))
        if commit:
            self.commit()
            self._warn_if_short()

    def copy_motion(self, source: "FilePath | Editor") -> None:
        """Replace the keyframes by those of a session file or another editor, made on the current picture or photo."""
        work = source.session if isinstance(source, Editor) else read_motion(Path(source).expanduser(), self.model)
        self.commit()
        copy_motion(work, self.session)
        if not isinstance(source, Editor):
            self.session.inputs |= {digest_of(Path(source).expanduser())}

    # Files. Unless told to overwrite, each of these replaces only an earlier output that the edit was not made from.

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the picture as PNG or JPEG. A photo keeps its colour profile and, as PNG, its depth and alpha."""
        encode = picture_encoder(self.display, format_of(path, PICTURES))
        write_output(Path(path).expanduser(), encode(), overwrite=overwrite, inputs=self.session.inputs)

    def save_latent(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write `latent` as .npz, .npy or .pt. For a StyleGAN it is w [1, rows, w_dim], as NVIDIA's scripts read it."""
        kind = format_of(path, LATENTS)
        self.commit()
        content = latent_bytes(self.model.generator, self.latent, kind)
        write_output(Path(path).expanduser(), content, overwrite=overwrite, inputs=self.session.inputs)
        if left_out := left_out_of_latent(self.session.edit):
            warnings.warn(left_out, OmissionWarning, stacklevel=2)

    def save_animation(
        self,
        path: FilePath,
        of: str | None = None,
        *,
        drive: Pictures | None = None,
        seconds: float | None = None,
        between: tuple[float, float] | None = None,
        steady: bool = True,
        overwrite: bool = False,
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """Write an animation of "keyframes", of the last "step", such as a drag, or of a slider `between` two values.

        The path is a .gif, .webp or .mp4, or for PNG frames a .zip or a folder. By default it is of the keyframes, if
        there are two or more. With `drive`, the pose follows a video or a sequence of pictures instead. `seconds` is
        by default the length of the timeline or of `drive`, or else 3. `on_progress` gets each piece's part of it.
        Unless it is `steady`, a turn changes the hair and the background as it does in the editor.
        """
        target = Path(path).expanduser()
        if drive is not None and (of is not None or between is not None):
            raise PosableError("Give something to animate or footage to follow, not both.")
        if isinstance(drive, str | os.PathLike) and (digest := digest_of(Path(drive).expanduser())):
            self.session.inputs |= {digest}
        check_target(target, overwrite=overwrite, inputs=self.session.inputs)
        self.commit()
        animation: Animation | DrivenAnimation
        if drive is None:
            animation = animation_of(self.session, of, seconds, between, steady=steady)
        else:
            animation = DrivenAnimation(self.session, open_footage(drive, seconds), steady=steady)

        def frames() -> Iterator[Image.Image]:
            done = 0.0
            for number, frame in enumerate(animation.frames(), 1):
                yield frame
                part = max(min(number / animation.count, 1) - done, 0)  # a driven animation's count may grow
                on_progress(part)
                done += part

        driven = animation if isinstance(animation, DrivenAnimation) else None
        sound = driven.sound if driven else None
        save_frames(target, frames(), sound=sound, overwrite=overwrite, inputs=self.session.inputs)
        for warning in driven.warnings if driven else ():
            warnings.warn(warning, PoorFitWarning, stacklevel=2)

    def save_session(self, path: FilePath, *, whole: bool = False, overwrite: bool = False) -> None:
        """Write what `resume` and `posable render` need.

        A session may be passed on, so it holds no photo but the open one. With `whole`, it holds every step and photo.
        """
        self.commit()
        save_session(self.session, Path(path).expanduser(), whole=whole, overwrite=overwrite)

    def _add_sliders(self, work: Iterator[SliderProgress], on_progress: Callable[[float], None]) -> list[Slider]:
        done = 0.0
        finished = []
        with progress_bar("making the slider", 1) as advance:
            for progress in work:
                advance(progress.fraction - done)
                on_progress(progress.fraction - done)
                done = progress.fraction
                finished += [(progress.finished, progress.warning)] if progress.finished else []
        kept = KeptSliders(work_folder(), self.model.generator)
        for slider, warning in finished:
            add_made_slider(self.session, slider)
            if warning:
                warnings.warn(warning, OmissionWarning, stacklevel=3)
            try:
                kept.keep(slider)
                kept.forget_title(slider)
            except PosableError as error:
                warnings.warn(f"{error} Only this session has it.", OmissionWarning, stacklevel=3)
        return [slider for slider, _ in finished]

    def _correct_subject(self, area: Area | None, how: Correction) -> None:
        if self.session.edit.inversion is None:
            raise PosableError("Only a photo has a subject and a background. Open one first.")
        painted = None if area is None and how == "replace" else painted_area(area, self.size)
        self.commit()
        edit = self.session.edit
        if painted is None:
            corrected = with_found_subject(edit)
        else:
            corrected = with_correction(edit, self.display.renderer.change(edit), painted, how)
        self.session.inputs |= {digest} if (digest := file_digest(area)) else set()
        self.gestures.apply(replace(corrected, action="Subject"))

    def _land(self, drag: Drag) -> DragResult:
        drag.land()
        self.commit()
        self._warn_if_short(stacklevel=4)
        return drag.result

    def _warn_if_short(self, otherwise: str | None = None, stacklevel: int = 3) -> None:
        if shortfall := self.display.renderer.shortfall(self.session.edit) or otherwise:
            warnings.warn(shortfall, OmissionWarning, stacklevel=stacklevel)

    def _fit(self, fitting: Fitting | None) -> None:
        if fitting is None:
            return
        try:
            while not fitting.ended:
                fitting.step()
        finally:  # Ctrl-C keeps the last stage that was finished
            self.commit()
        if fitting.is_poor:
            warnings.warn(fitting.poor_fit_warning, PoorFitWarning, stacklevel=3)

    def _redraw(self, kinds: tuple[Kind, ...], seed: int | None, photo: PhotoSource | None) -> None:
        if photo is not None:
            if seed is not None:
                raise PosableError("Give a seed or a photo, not both.")
            self._fit(self.gestures.begin_borrowing(kinds[0], photo))
            return
        session = self.session
        seed = session.fresh_seed() if seed is None else check_seed(seed)
        self.commit()
        edit = seeds.redrawn(self.model, session.bank, session.edit, session.mask, kinds, seed)
        if edit.inversion and edit.shown_subject is None and kinds == ("appearance",) and session.mask is None:
            edit = with_found_subject(edit)  # the photo is from an old session, and its last look is being replaced
        if kinds == ("geometry",) and session.mask is None:
            edit = self.display.renderer.cleanly_moved(edit)
        self.gestures.apply(edit)


def _check_model(model: object) -> None:
    if isinstance(model, nn.Module):
        raise PosableError(
            f"Editor takes a posable.Model, and this {type(model).__name__} is a plain module. If it maps z [N, z_dim] "
            "to pictures in -1..1,\nuse Editor(posable.wrap(module, z_dim)). See docs/python.md, Your own generator."
        )
    if not isinstance(model, Model):
        raise PosableError(f"Editor takes a posable.Model, not a {type(model).__name__}. Open one with posable.load.")
