"""One browser tab's editor. Its methods compute, so the server calls them off the event loop."""

import base64
from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec

import numpy as np
from PIL import Image, ImageDraw

from posable.core.card import MAX_TITLE
from posable.core.errors import PosableError
from posable.core.pictures import encoded
from posable.core.transformer import KEY_ZOOM_RATE
from posable.edit.drag.gesture import Drag
from posable.edit.drag.regions import Similarity
from posable.edit.editor import Editor
from posable.edit.photo.fitting import POOR_FIT, Fitting
from posable.edit.photo.source import PREVIEW_SIDE, Photo, fitted_size
from posable.edit.points import MAX_ZOOM, checked
from posable.web import messages
from posable.web.jobs import Download, Job, Status, export_job, fitting_job

Reply = dict[str, object]


class Tab:
    def __init__(self, editor: Editor, remember_title: Callable[[str, str], None] = lambda name, title: None) -> None:
        self.editor, self._remember_title = editor, remember_title
        self.uploaded: Photo | None = None
        self.download: Download | None = None
        self._drag: Drag | None = None
        self._fitting: Fitting | None = None
        self._job: Job | None = None
        self._on_screen: tuple[Image.Image, str] | None = None
        self._told: Reply = {}

    def greeting(self) -> Reply:
        model = self.editor.model
        return {
            "type": "hello",
            "size": model.size,
            "classes": model.classes,
            "credit": model.card.credit,
            "license": model.card.license,
            "assumptions": model.card.origin.assumptions if model.card.origin else (),
            "has_transformer": model.transformer is not None,
            "has_mp4": find_spec("av") is not None,
            "key_zoom_rate": KEY_ZOOM_RATE,
            "max_zoom": MAX_ZOOM,
            "max_title": MAX_TITLE,
            "sliders": [asdict(slider) for slider in self.editor.sliders],
        }

    @property
    def is_solving(self) -> bool:
        return self._job is not None or (self._drag is not None and not self._drag.settled)

    def handle(self, message: messages.Message | None) -> Reply:
        """Apply a message, if there is one, take a step of the work in progress, and describe the outcome."""
        try:
            if message is not None:
                self._apply(message)
            progress = self._advance_job()
        except PosableError as error:
            # A drag may have been landed to make way for what was refused.
            return {"type": "error", "message": str(error), "frame": self._frame(self._drag)}
        drag = self._drag
        if drag:
            drag.step()
            if drag.ended:
                self._stop_work()
        return self._frame(drag) | progress

    def _apply(self, message: messages.Message) -> None:
        editor = self.editor
        if isinstance(message, messages.Move):
            if self._drag and not self._drag.released:
                self._drag.aim(message.targets, message.zoom)
            return
        if message.type == "release" and self._drag:
            self._drag.release()
            return
        if isinstance(message, messages.Entitle):
            editor.name_slider(message.name, message.title)
            self._remember_title(message.name, message.title)
            return
        self._stop_work()
        match message:
            case messages.Grab():
                self._drag = editor.begin_drag(message.points, message.pins, message.method)
            case messages.Transform():
                change = Similarity(message.move, message.scale, message.angle)
                self._drag = editor.begin_transform(message.box, change, message.only, message.pins, message.method)
                self._drag.release()
            case messages.Paint():
                editor.mask = _with_stroke(editor, message)
            case messages.Slide():
                editor.set_slider(message.name, message.value, commit=False)
            case messages.Reseed():
                editor.reseed(truncation=message.truncation, label=message.label, commit=False)
            case messages.Redraw():
                getattr(editor, message.type)(message.seed)
            case messages.Choose():
                getattr(editor, message.type)(message.index)
            case messages.UsePhoto():
                self._fitting = self._begin_photo(message)
                self._job = fitting_job(self._fitting)
            case messages.Export():
                editor.commit()
                self._job, self.download = export_job(editor, message), None
            case _ if message.type == "clear_mask":
                editor.mask = None
            case _ if message.type in ("release", "cancel"):
                editor.commit()
            case _:
                getattr(editor, message.type)()

    def _begin_photo(self, message: messages.UsePhoto) -> Fitting:
        fit = self.editor.session.history.current.fit
        photo, self.uploaded = fit.photo if fit and message.use == "crop" else self.uploaded, None
        if photo is None:
            raise PosableError("There is no photo. Open one first.")
        if message.use == "geometry" or message.use == "appearance":
            return self.editor.begin_borrowing(message.use, photo)
        return self.editor.begin_photo(photo, message.crop, tune=message.tune)

    def _advance_job(self) -> Reply:
        job, self._job = self._job, None
        if job is None:
            return {}
        try:
            status: Status = next(job)
        except StopIteration as end:
            is_poor = self._fitting is not None and self._fitting.is_poor
            self.download, self._fitting = end.value or self.download, None
            self.editor.commit()
            return {"download": end.value and end.value.name, "warning": POOR_FIT if is_poor else None}
        self._job = job
        return {"job": status._asdict()}

    def _stop_work(self) -> None:
        if self._drag or self._job:
            self.editor.commit()
        self._drag = self._fitting = self._job = None

    def _frame(self, drag: Drag | None) -> Reply:
        sketch = self.editor.sketch
        return {
            "type": "frame",
            "picture": self._encoded_if_new(sketch or self._picture()),
            "is_sketch": sketch is not None,
            "values": self.editor.slider_values,
            "drag": None if drag is None else asdict(drag.result) | {"ended": drag.ended},
            "solving": self.is_solving,
            "state": self._changes(),
        }

    def _changes(self) -> Reply:
        """Only what is new since the last frame. Identities tell the page when to fetch a small picture again."""
        editor, session = self.editor, self.editor.session
        fit = session.history.current.fit
        state: Reply = {
            "layout": {
                "size": editor.size,
                "shown": fitted_size(editor.size, PREVIEW_SIDE) if fit else editor.size,
                "photo": fit and id(fit.photo),
            },
            "fit": fit and {"crop": fit.frame, "stage": fit.stage, "is_poor": fit.is_poor, "id": id(fit)},
            "has_mask": session.painted_now(editor.model.size) is not None,
            "can_undo": editor.can_undo,
            "can_redo": editor.can_redo,
            "history": {"steps": editor.history, "position": session.history.position},
            "keyframes": [id(edit) for edit in session.keyframes],
            "seeds": session.history.current.seeds._asdict(),
        }
        if self._told.get("own_titles") != session.titles:
            state |= {"own_titles": session.titles, "titles": {each.name: each.title for each in editor.sliders}}
        changes = {key: value for key, value in state.items() if key not in self._told or self._told[key] != value}
        self._told |= state
        return changes

    def _picture(self) -> Image.Image:
        """While a photo is being fitted, with the model's picture in the crop's place."""
        editor, history = self.editor, self.editor.session.history
        picture, fit = editor.preview, history.current.fit
        if fit and fit is not history.committed.fit and (drawn := editor.reconstruction):
            left, top, right, bottom = np.round(fit.frame.scaled(editor.size, picture.size)).astype(int).tolist()
            picture.paste(drawn.resize((max(right - left, 1), max(bottom - top, 1))), (left, top))
        return picture

    def _encoded_if_new(self, picture: Image.Image) -> str | None:
        """A photo in motion goes as JPEG, which is several times as quick."""
        history = self.editor.session.history
        kind = "JPEG" if history.current.fit and history.current is not history.committed else "PNG"
        if (picture, kind) == self._on_screen:
            return None
        self._on_screen = picture, kind
        return base64.b64encode(encoded(picture, kind, compress_level=1, quality=90)).decode()


def _with_stroke(editor: Editor, stroke: messages.Paint) -> Image.Image | None:
    points = [(x, y) for x, y in (checked(stroke.points, "point", editor.size) - 0.5).tolist()]
    mask, radius = editor.mask or Image.new("L", editor.size), stroke.radius * max(editor.size)
    pen, ink = ImageDraw.Draw(mask), 0 if stroke.erase else 255
    pen.line(points, ink, round(2 * radius))
    for point in points:
        pen.circle(point, radius, ink)
    return mask if mask.getbbox() else None
