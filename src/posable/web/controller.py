"""Carries out the page's commands on one tab's editor, and describes the result as a picture and a frame."""

import hashlib
from pathlib import Path
from typing import NamedTuple, assert_never

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.pictures import encoded, on_white
from posable.edit.drag.gesture import Drag
from posable.edit.drag.regions import Similarity
from posable.edit.editor import Editor
from posable.edit.ids import new_id
from posable.edit.photo.fitting import POOR_FIT, Fitting
from posable.edit.photo.raster import PREVIEW_SIDE, fitted_size
from posable.edit.photo.source import Photo
from posable.edit.points import checked
from posable.edit.state import Edit
from posable.importers.latents import read_one_latent
from posable.web.exports import Exports
from posable.web.protocol import commands, replies

FIT_JOB = "fit"  # the id of the one photo fit that can run at a time
_STAGE_TITLES = {
    "encoder": "Finding the subject",
    "latent": "Fitting the model",
    "tuning": "Tuning a copy of the model",
}
_MAX_UNUSED_UPLOADS = 4

Gesture = Drag | Fitting | None


class Update(NamedTuple):
    """What the page is sent after a command or a step. `picture` is a PNG or JPEG file, or None if it is unchanged."""

    picture: bytes | None
    frame: replies.Frame


class EditorController:
    """Translates between the protocol and an `Editor`. The gesture in progress is held only by `editor.gestures`.

    Its methods run the model, so the server calls them on the worker thread.
    """

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.exports = Exports(editor)
        self._uploads: dict[str, Photo] = {}
        self._latents: dict[str, Tensor] = {}
        self._sent_picture: tuple[Image.Image, str] | None = None
        self._sent_state: replies.State | None = None
        self._series: tuple[int, Edit] | None = None  # the series of the last release, and the step that it made

    def add_upload(self, photo: Photo) -> str:
        """Hold a photo until a `use_photo` command names it, and return its id."""
        if len(self._uploads) >= _MAX_UNUSED_UPLOADS:  # no command follows an upload that the user cancelled
            del self._uploads[next(iter(self._uploads))]
        self._uploads[photo.id] = photo
        return photo.id

    def add_latent(self, file: Path, name: str) -> str:
        """Read a latent, hold it in place of any other until a `use_latent` command names it, and return its id."""
        key = new_id()
        self._latents = {key: read_one_latent(file, self.editor.model, name)}
        return key

    def handle(self, command: commands.Command | PosableError | None) -> Update:
        """Carry out a command, if there is one, and take one step of the gesture or export in progress."""
        gestures = self.editor.gestures
        earlier = gestures.active
        try:
            if isinstance(command, PosableError):
                raise command
            if command is not None:
                self._apply(command)
            gesture = gestures.active
            if gestures.is_busy:
                gestures.step()
            elif self.exports.is_busy and command is None:
                self.exports.step()
        except PosableError as error:
            return self._update(gestures.active, earlier, str(error))
        return self._update(gesture, earlier)

    def disconnect(self) -> None:
        """Land a drag that the tab left behind, stop its jobs, and forget what it was sent."""
        self._cancel(FIT_JOB)
        self.editor.commit()
        self.exports = Exports(self.editor)
        self._uploads = {}
        self._sent_picture = None
        self._sent_state = None
        self._series = None

    def _apply(self, command: commands.Command) -> None:
        editor = self.editor
        gestures = editor.gestures
        if not isinstance(command, commands.Slide | commands.Reseed | commands.Release):
            self._series = None
        match command:
            case commands.Grab():
                gestures.begin_drag(command.points, command.pins, command.method, command.action)
            case commands.Move():
                if isinstance(gestures.active, Drag) and not gestures.active.released:
                    gestures.active.aim(command.targets, command.zoom)
            case commands.Release():
                if isinstance(gestures.active, Drag):
                    gestures.active.release()
                elif gestures.active is None:
                    self._end_movement(command.series)
            case commands.CancelDrag():
                if isinstance(gestures.active, Drag):
                    gestures.cancel()
            case commands.Zoom():
                gestures.begin_zoom(command.factor, command.pins, command.method).release()
            case commands.Transform():
                change = Similarity(command.move, command.scale, command.angle)
                gestures.begin_transform(command.box, change, command.only, command.pins, command.method).release()
            case commands.SetMarks():
                gestures.commit()
                editor.session.mark_points(command.pins, command.arrows)
            case commands.Paint():
                gestures.commit()
                editor.session.mark_mask(_mask_with_stroke(editor, command))
            case commands.ClearMask():
                gestures.commit()
                editor.session.mark_mask(None)
            case commands.Slide():
                gestures.slide(command.name, command.value)
            case commands.RenameSlider():
                editor.name_slider(command.name, command.title)
            case commands.Redraw():
                redraw = {"pose": editor.new_pose, "look": editor.new_look, "picture": editor.new_picture}
                redraw[command.part](command.seed)
            case commands.Reseed():
                gestures.reseed(command.truncation, command.label)
            case commands.UsePhoto():
                self._use_photo(command)
            case commands.UseLatent():
                if (latent := self._latents.pop(command.upload, None)) is None:
                    raise PosableError("That latent did not arrive. Open it again.")
                editor.open_latent(latent)
            case commands.Refit():
                if (inversion := editor.session.edit.inversion) is None:
                    raise PosableError("There is no photo. Open one first.")
                gestures.begin_photo(inversion.photo, command.crop, tune=command.tune)
            case commands.Undo():
                gestures.commit()
                if not editor.session.step_marks(-1):
                    editor.undo()
            case commands.Redo():
                gestures.commit()
                if not editor.session.step_marks(1):
                    editor.redo()
            case commands.GoToStep():
                editor.go_to(command.index)
            case commands.AddKeyframe():
                editor.add_keyframe()
            case commands.GoToKeyframe():
                editor.go_to_keyframe(command.index)
            case commands.RemoveKeyframe():
                editor.remove_keyframe(command.index)
            case (
                commands.ExportPicture()
                | commands.ExportAnimation()
                | commands.ExportSession()
                | commands.ExportLatent()
            ):
                if not isinstance(gestures.active, Fitting):  # a drag lands first, and a fit goes on
                    gestures.commit()
                self.exports.start(command)
            case commands.CancelJob():
                self._cancel(command.job)
            case _:
                assert_never(command)

    def _end_movement(self, series: int | None) -> None:
        """Make a slider's movement a step of the history, or part of the step that its series has made already."""
        history = self.editor.session.history
        before = history.committed
        self.editor.commit()
        if series is not None and history.committed is not before:
            if self._series == (series, before):
                history.merge_last_steps()
            self._series = series, history.committed

    def _use_photo(self, command: commands.UsePhoto) -> None:
        photo = self._uploads.pop(command.upload, None)
        if photo is None:
            raise PosableError("That photo did not arrive. Open it again.")
        if command.use == "open":
            self.editor.gestures.begin_photo(photo)
        else:
            self.editor.gestures.begin_borrowing(command.use, photo)

    def _cancel(self, job: str) -> None:
        if job == FIT_JOB and isinstance(self.editor.gestures.active, Fitting):
            self.editor.gestures.cancel()
        self.exports.cancel(job)

    def _has_ended_poorly(self, gesture: Gesture, earlier: Gesture) -> bool:
        """Return whether a poor fit has just run to its end, or was cut short and left its photo open."""
        if isinstance(gesture, Fitting):
            return gesture.ended and gesture.is_poor
        inversion = self.editor.session.edit.inversion
        return isinstance(earlier, Fitting) and inversion is not None and inversion.is_poor

    def _update(self, gesture: Gesture, earlier: Gesture, error: str | None = None) -> Update:
        """`gesture` has just taken a step, which may have been its last. `earlier` was active before the command."""
        editor = self.editor
        sketch = editor.display.sketch(editor.gestures.sketch_latent)
        jobs = self.exports.jobs()
        if isinstance(gesture, Fitting) and not gesture.ended:
            jobs.append(replies.Job(id=FIT_JOB, title=_STAGE_TITLES[gesture.stage], progress=gesture.progress))
        state = _state_of(editor)
        frame = replies.Frame(
            busy=editor.gestures.is_busy or self.exports.is_busy,
            is_sketch=sketch is not None,
            slider_values=editor.slider_values,
            drag=_status_of(gesture) if isinstance(gesture, Drag) else None,
            state=None if state == self._sent_state else state,
            jobs=jobs,
            downloads=self.exports.announce(),
            error=error,
            poor_fit=POOR_FIT if self._has_ended_poorly(gesture, earlier) else None,
        )
        self._sent_state = state
        return Update(self._encode_if_new(sketch or _stage_picture(editor)), frame)

    def _encode_if_new(self, picture: Image.Image) -> bytes | None:
        """Encode the picture as PNG, or as JPEG, which is several times as quick, for an opaque photo in motion."""
        session = self.editor.session
        is_moving_photo = session.edit.inversion is not None and session.history.has_draft
        kind = "JPEG" if is_moving_photo and not picture.has_transparency_data else "PNG"
        if (picture, kind) == self._sent_picture:
            return None
        self._sent_picture = picture, kind
        return encoded(picture, kind, compress_level=1, quality=90)


def _stage_picture(editor: Editor) -> Image.Image:
    """Return the editor's preview. While a photo is being fitted, the model's picture takes the crop's place."""
    picture = editor.display.preview()
    inversion = editor.session.edit.inversion
    is_being_fitted = inversion is not editor.session.history.committed.inversion
    if inversion and is_being_fitted and (drawn := editor.reconstruction):
        left, top, right, bottom = np.round(inversion.frame.scaled(editor.size, picture.size)).astype(int).tolist()
        picture = picture.copy()
        picture.paste(on_white(drawn).resize((max(right - left, 1), max(bottom - top, 1))), (left, top))
    return picture


def _state_of(editor: Editor) -> replies.State:
    session = editor.session
    inversion = session.edit.inversion
    layout = replies.Layout(size=editor.size, shown=editor.size, photo=None)
    fit = None
    if inversion:
        layout = replies.Layout(
            size=editor.size, shown=fitted_size(editor.size, PREVIEW_SIDE), photo=inversion.photo.id
        )
        fit = replies.Fit(id=inversion.id, crop=inversion.frame, stage=inversion.stage, is_poor=inversion.is_poor)
    marks = session.history.current_marks
    return replies.State(
        layout=layout,
        fit=fit,
        mask=hashlib.sha256(session.painted.png).hexdigest() if session.painted else None,
        pins=list(marks.shown.pins),
        arrows=list(marks.shown.arrows),
        history=replies.History(
            steps=editor.history,
            position=session.history.position,
            can_undo=editor.can_undo or marks.can_move(-1),
            can_redo=editor.can_redo or marks.can_move(1),
        ),
        keyframes=[edit.id for edit in session.keyframes],
        sampling=replies.Sampling(truncation=editor.truncation, label=editor.label),
        titles={slider.name: slider.title for slider in editor.sliders},
    )


def _status_of(drag: Drag) -> replies.DragStatus:
    result = drag.result
    return replies.DragStatus(
        points=result.points,
        worst_error=result.worst_error,
        worst_pin_drift=result.worst_pin_drift,
        scale=result.scale,
        angle=result.angle,
        has_moved=drag.has_moved,
        ended=drag.ended,
    )


def _mask_with_stroke(editor: Editor, stroke: commands.Paint) -> Image.Image | None:
    """Return the editor's mask with a stroke painted on or erased from it, or None if nothing is left."""
    points = [(x, y) for x, y in (checked(stroke.points, "point", editor.size) - 0.5).tolist()]
    mask = editor.mask or Image.new("L", editor.size)
    radius = stroke.radius * max(editor.size)
    ink = 0 if stroke.erase else 255
    pen = ImageDraw.Draw(mask)
    pen.line(points, ink, round(2 * radius))
    for point in points:
        pen.circle(point, radius, ink)
    return mask if mask.getbbox() else None
