"""Carries out the page's commands on one tab's editor, and describes the result as a picture and a frame."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, assert_never

from PIL import Image
from torch import Tensor

from posable.core.errors import PosableError
from posable.core.files import work_folder
from posable.core.pictures import encoded
from posable.core.sizes import Point
from posable.edit.drag.gesture import Drag
from posable.edit.drag.regions import Similarity
from posable.edit.points import checked_box
from posable.edit.session.session import Session
from posable.edit.state import Edit
from posable.editor import Editor
from posable.photo.fitting import POOR_FIT, Fitting
from posable.photo.segmentation import NO_SAM, is_sam_missing
from posable.photo.source import Photo
from posable.pose.angles import Angles
from posable.web.exports import Exports
from posable.web.frames import stage_picture, state_of, status_of
from posable.web.left_jobs import LeftJobs
from posable.web.prediction import predicted_motion
from posable.web.protocol import commands, replies
from posable.web.slider_jobs import SliderJobs
from posable.web.strokes import Strokes, draw_stroke
from posable.web.uploads import Upload, UploadedPictures, UploadedRig, Uploads
from posable.web.worker import explaining_lack_of_memory

FIT_JOB = "fit"  # the id of the one photo fit that can run at a time
_STAGE_TITLES = {
    "download": "Downloading SAM 2 for masks",
    "encoder": "Placing the crop",
    "latent": "Fitting the model",
    "tuning": "Tuning a copy of the model",
}
STILL_FITTING = "The model is still being fitted to this photo. Try again when it is done."
_POSING = commands.Grab, commands.Zoom, commands.Transform, commands.Slide, commands.Rotate
_QUICK_PNG = 512 * 512  # pixels: a larger picture takes longer to encode than a pointer can wait

Gesture = Drag | Fitting | None


class Update(NamedTuple):
    """What the page is sent after a command or a step. `picture` is a PNG or JPEG file, or None if it is unchanged."""

    picture: bytes | None
    frame: replies.Frame


class _Pull(NamedTuple):
    """A drag whose picture the page warps to the pointer, with its latest target and the motion from there."""

    drag: Drag
    grab: commands.Grab
    target: Point
    motion: replies.Motion | None = None


class EditorController:
    """Translates between the protocol and an `Editor`. The gesture in progress is held only by `editor.gestures`.

    Its methods run the model, so the server calls them on the worker thread.
    """

    def __init__(self, editor: Editor, work_id: str = "", left_jobs: LeftJobs | None = None) -> None:
        self.editor = editor
        self._work_id = work_id
        self._left_jobs = left_jobs or LeftJobs(work_folder())
        self._forget_tab()

    def _forget_tab(self) -> None:
        self._uploads = Uploads()
        self.exports = Exports(self.editor, self._uploads)
        self._sliders = SliderJobs(self.editor.session, self._left_jobs.work_folder)
        self._strokes = Strokes()
        self._sent_picture: tuple[Image.Image, str] | None = None
        self._sent_state: replies.State | None = None
        self._series: tuple[int, Edit] | None = None  # the series of the last release, and the step that it made
        self._pull: _Pull | None = None
        self._unrotated: tuple[str, float] | None = None  # the angle that is being set, and where it began

    def add_upload(self, upload: Upload) -> str:
        """Hold an upload until a command names it, and return its id."""
        return self._uploads.add(upload)

    def handle(self, command: commands.Command | PosableError | None) -> Update:
        """Carry out a command, if there is one, and take one step of the gesture or job in progress."""
        self._left_jobs.resume(self._work_id, self.exports, self._sliders)
        gestures = self.editor.gestures
        earlier = gestures.active
        try:
            with explaining_lack_of_memory(), self._cancelling_on_failure():
                return self._advance(command)
        except PosableError as error:
            return self._update(gestures.active, earlier, error=str(error))

    def disconnect(self) -> None:
        """Land a drag that the tab left behind, put its jobs aside, and forget what it was sent."""
        self._cancel(FIT_JOB)
        self._left_jobs.leave(self._work_id, self.exports, self._sliders)
        self._forget_tab()
        with suppress(PosableError), explaining_lack_of_memory(), self._cancelling_on_failure():
            self.editor.commit()

    @contextmanager
    def _cancelling_on_failure(self) -> Iterator[None]:
        """Go back to where the editor was if the model fails, as what it was doing may not even be drawable."""
        history = self.editor.session.history
        step = history.committed
        try:
            yield
        except (RuntimeError, MemoryError):
            self.editor.gestures.cancel()
            if step in history.steps:
                self.editor.go_to(history.steps.index(step))
            raise

    def _advance(self, command: commands.Command | PosableError | None) -> Update:
        gestures = self.editor.gestures
        earlier = gestures.active
        step = self.editor.session.history.committed
        if isinstance(command, PosableError):
            raise command
        warning = None
        if isinstance(command, _POSING) and gestures.complete_fit():
            warning = STILL_FITTING
        elif command is not None:
            self._apply(command)
        gesture = gestures.active
        if (
            isinstance(earlier, Fitting)
            and not isinstance(gesture, Fitting)
            and not isinstance(command, commands.CancelJob)
        ):
            warning = f"{_STAGE_TITLES[earlier.stage]} was stopped by your edit. To finish it, fit the box under Crop."
        if gestures.is_busy:
            gestures.step()
        elif self.exports.is_busy and command is None:
            self.exports.step()
        elif self._sliders.is_busy and command is None:
            warning = self._sliders.step()
        return self._update(gesture, earlier, warning=warning or self._shortfall(step))

    def _shortfall(self, earlier: Edit) -> str | None:
        """Say what a photo's new step lacks, if the step before did not."""
        step = self.editor.session.history.committed
        if step is earlier or step is not self.editor.session.edit or step.inversion is None:
            return None
        if step.photo is not earlier.photo:
            return NO_SAM.replace("\n", " ") if is_sam_missing() else None
        is_same_subject = step.inversion is earlier.inversion and step.subject is earlier.subject
        shortfall = self.editor.display.renderer.shortfall
        return lack if is_same_subject and (lack := shortfall(step)) and lack != shortfall(earlier) else None

    def _apply(self, command: commands.Command) -> None:
        editor = self.editor
        gestures = editor.gestures
        if not isinstance(
            command, commands.Slide | commands.Rotate | commands.Reseed | commands.Scrub | commands.Release
        ):
            self._series = None
        if not isinstance(command, commands.Rotate):
            self._unrotated = None
        match command:
            case commands.Grab():
                if gestures.select_for(command.points):
                    return  # that subject must be fitted first
                drag = gestures.begin_drag(command.points, command.pins, command.method, command.action)
                self._pull = None if command.number is None else _Pull(drag, command, command.points[0])
            case commands.Move():
                if isinstance(gestures.active, Drag) and not gestures.active.released:
                    gestures.active.aim(command.targets, command.zoom)
                    self._pull = self._pull and self._pull._replace(target=command.targets[0], motion=None)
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
                if gestures.select_for(checked_box(command.box, editor.size).tolist()):
                    return
                change = Similarity(command.move, command.scale, command.angle)
                gestures.begin_transform(command.box, change, command.only, command.pins, command.method).release()
            case commands.SetMarks():
                self._settle()
                editor.session.mark_points(command.pins, command.arrows)
            case commands.Paint():
                if stroke := self._strokes.joined(command):
                    self._paint(stroke)
            case commands.ClearMask():
                gestures.commit()
                editor.session.mark_mask(None)
            case commands.FindSubject():
                editor.subject = None
            case commands.Slide():
                gestures.slide(command.name, command.value)
            case commands.Rotate():
                self._rotate(command)
            case commands.RenameSlider():
                editor.name_slider(command.name, command.title)
            case commands.AddSlider():
                low, high = (self._uploads.take(key, UploadedPictures) for key in (command.low, command.high))
                self._sliders.start(command.title, low, high)
            case commands.AddStepSlider():
                editor.commit()
                self._sliders.start_from_step(command.title)
            case commands.AddDirectionSlider():
                self._sliders.start_from_direction(command.title, self._uploads.take(command.upload, Tensor))
            case commands.AddRig():
                self._sliders.start_from_rig(self._uploads.take(command.upload, UploadedRig))
            case commands.RemoveSlider():
                editor.session.remove_slider(command.name)
            case commands.Redraw():
                redraw = {"pose": editor.new_pose, "look": editor.new_look, "picture": editor.new_picture}
                redraw[command.part](command.seed)
            case commands.Reseed():
                gestures.reseed(command.truncation, command.label)
            case commands.UsePhoto():
                self._use_photo(command)
            case commands.UseLatent():
                editor.open_latent(self._uploads.take(command.upload, Tensor))
            case commands.Refit():
                if (inversion := editor.session.edit.inversion) is None:
                    raise PosableError("There is no photo. Open one first.")
                gestures.begin_photo(inversion.photo, command.crop, command.angle, tune=command.tune)
            case commands.Undo():
                gestures.commit()
                if not editor.session.step_marks(-1):
                    editor.undo()
                    editor.session.restore_mask()
            case commands.Redo():
                gestures.commit()
                if not editor.session.step_marks(1):
                    editor.redo()
                    editor.session.restore_mask()
            case commands.GoToStep():
                editor.go_to(command.index)
                editor.session.restore_mask()
            case commands.AddKeyframe():
                editor.add_keyframe(command.time, only=command.only)
            case commands.ChangeKeyframe():
                editor.change_keyframe(command.index, time=command.time, easing=command.easing, hold=command.hold)
            case commands.Scrub():
                editor.go_to_time(command.time, commit=False)
            case commands.CopyMotion():
                editor.copy_motion(Editor.resume(None, self._uploads.take(command.upload, Session)))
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
                self._settle()
                self.exports.start(command)
            case commands.CancelJob():
                self._cancel(command.job)
            case commands.ResumeJobs():
                self._left_jobs.resume(command.work, self.exports, self._sliders)
            case _:
                assert_never(command)

    def _settle(self) -> None:
        """End a drag or a slider's movement. A fit goes on."""
        if not isinstance(self.editor.gestures.active, Fitting):
            self.editor.commit()

    def _end_movement(self, series: int | None) -> None:
        """Make a slider's movement a step of the history, or part of the step that its series has made already."""
        history = self.editor.session.history
        before = history.committed
        self.editor.commit()
        if series is not None and history.committed is not before:
            if self._series == (series, before):
                history.merge_last_steps()
            self._series = series, history.committed

    def _rotate(self, command: commands.Rotate) -> None:
        """Set an angle, as a draft that replaces the last one of the same movement."""
        if self._unrotated is None or self._unrotated[0] != command.angle:
            self.editor.commit()
            self._unrotated = command.angle, getattr(self.editor.angles, command.angle)
        by = math.remainder(command.degrees - self._unrotated[1], 360)
        self.editor.gestures.rotate(Angles(0, 0, 0)._replace(**{command.angle: by}))

    def _paint(self, stroke: commands.Paint) -> None:
        editor = self.editor
        editor.commit()
        blank = Image.new("L", editor.size)
        is_click = stroke.on == "subject" and len(set(stroke.points)) == 1
        if is_click and editor.gestures.pick_part(stroke.points[0], "erase" if stroke.erase else "add"):
            return
        if stroke.on == "subject":
            editor.paint_subject(draw_stroke(blank, stroke, 255), erase=stroke.erase)
        else:
            mask = draw_stroke(editor.mask or blank, stroke, 0 if stroke.erase else 255)
            editor.session.mark_mask(mask if mask.getbbox() else None)

    def _use_photo(self, command: commands.UsePhoto) -> None:
        photo = self._uploads.take(command.upload, Photo)
        if command.use == "open":
            self.editor.gestures.begin_photo(photo)
        else:
            self.editor.gestures.begin_borrowing(command.use, photo)

    def _cancel(self, job: str) -> None:
        if job == FIT_JOB and isinstance(self.editor.gestures.active, Fitting):
            self.editor.gestures.cancel()
        self.exports.cancel(job)
        self._sliders.cancel(job)

    def _poor_fit_warning(self, gesture: Gesture, earlier: Gesture) -> str | None:
        """Warn of a poor fit that has just run to its end, or was cut short and left its photo open."""
        if isinstance(gesture, Fitting):
            return gesture.poor_fit_warning if gesture.ended and gesture.is_poor else None
        inversion = self.editor.session.edit.inversion
        return POOR_FIT if isinstance(earlier, Fitting) and inversion and inversion.is_poor else None

    def _update(
        self, gesture: Gesture, earlier: Gesture, *, error: str | None = None, warning: str | None = None
    ) -> Update:
        """Describe the editor. `gesture` has just taken a step, perhaps its last, and `earlier` was active before."""
        editor = self.editor
        sketch = editor.display.sketch(editor.gestures.sketch_latent)
        shown = sketch or stage_picture(editor)
        is_lossy = self._is_sent_lossy(shown)
        picture = self._encode_if_new(shown, "JPEG" if is_lossy else "PNG")
        jobs = self.exports.jobs() + self._sliders.jobs()
        if isinstance(gesture, Fitting) and not gesture.ended:
            jobs.append(replies.Job(id=FIT_JOB, title=_STAGE_TITLES[gesture.stage], progress=gesture.progress))
        state = state_of(editor)
        frame = replies.Frame(
            busy=editor.gestures.is_busy or self.exports.is_busy or self._sliders.is_busy,
            is_sketch=sketch is not None,
            is_lossy=is_lossy,
            angles=editor.angles._asdict(),
            slider_values=editor.slider_values,
            drag=status_of(gesture, self._motion_of(gesture)) if isinstance(gesture, Drag) else None,
            state=None if state == self._sent_state else state,
            jobs=jobs,
            downloads=self.exports.announce(),
            error=error,
            poor_fit=self._poor_fit_warning(gesture, earlier),
            warning=warning,
        )
        self._sent_state = state
        if self._pull and self._pull.drag.ended:
            self._pull = None  # or it would keep its edits in memory
        return Update(picture, frame)

    def _motion_of(self, drag: Drag) -> replies.Motion | None:
        """Return the predicted motion of a drag that is held by the pointer. It is worked out once for each target."""
        if self._pull is None or self._pull.drag is not drag or drag.released:
            return None
        if self._pull.motion is None:
            motion = predicted_motion(self.editor, drag, self._pull.grab, self._pull.target)
            self._pull = self._pull._replace(motion=motion)
        return self._pull.motion

    def _is_sent_lossy(self, picture: Image.Image) -> bool:
        """Tell whether to use JPEG, which is several times as quick as PNG: for a photo or large picture in motion."""
        session = self.editor.session
        is_slow = session.edit.inversion is not None or picture.width * picture.height > _QUICK_PNG
        return is_slow and session.history.has_draft and not picture.has_transparency_data

    def _encode_if_new(self, picture: Image.Image, kind: str) -> bytes | None:
        if (picture, kind) == self._sent_picture:
            return None
        self._sent_picture = picture, kind
        return encoded(picture, kind, compress_level=1, quality=95)
