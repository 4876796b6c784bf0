"""One browser tab's editor. Its methods compute, so the server calls them off the event loop."""

import base64
import io
from dataclasses import asdict

from PIL import Image, ImageDraw

from posable.core.errors import PosableError
from posable.core.transformer import KEY_ZOOM_RATE
from posable.edit.drag import Drag
from posable.edit.editor import Editor
from posable.edit.points import MAX_ZOOM, checked
from posable.edit.regions import Similarity
from posable.web.messages import Grab, Message, Move, Paint, Slide, Transform

Reply = dict[str, object]


class Tab:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._drag: Drag | None = None
        self._on_screen: Image.Image | None = None

    def greeting(self, title: str) -> Reply:
        model = self._editor.model
        return {
            "type": "hello",
            "title": title,
            "size": model.size,
            "credit": model.card.credit,
            "license": model.card.license,
            "assumptions": model.card.origin.assumptions if model.card.origin else (),
            "has_transformer": model.transformer is not None,
            "key_zoom_rate": KEY_ZOOM_RATE,
            "max_zoom": MAX_ZOOM,
            "sliders": [asdict(slider) for slider in self._editor.sliders],
        }

    @property
    def is_solving(self) -> bool:
        return self._drag is not None and not self._drag.settled

    def handle(self, message: Message | None) -> Reply:
        """Apply a message, if there is one, take a step of the drag in progress, and describe the outcome."""
        try:
            if message is not None:
                self._apply(message)
        except PosableError as error:
            # A drag may have been landed to make way for what was refused.
            return {"type": "error", "message": str(error), "frame": self._frame(self._drag)}
        drag = self._drag
        if drag:
            drag.step()
            if drag.ended:
                self._end_drag()
        return self._frame(drag)

    def _apply(self, message: Message) -> None:
        editor = self._editor
        if isinstance(message, Move):
            if self._drag and not self._drag.released:
                self._drag.aim(message.targets, message.zoom)
            return
        if message.type == "release" and self._drag:
            self._drag.release()
            return
        self._end_drag()
        match message:
            case Grab():
                self._drag = editor.begin_drag(message.points, message.pins, message.method)
            case Transform():
                change = Similarity(message.move, message.scale, message.angle)
                self._drag = editor.begin_transform(message.box, change, message.only, message.pins, message.method)
                self._drag.release()
            case Paint():
                editor.mask = _with_stroke(editor, message)
            case Slide():
                editor.set_slider(message.name, message.value, commit=False)
            case _ if message.type == "clear_mask":
                editor.mask = None
            case _:
                actions = {
                    "release": editor.commit,
                    "undo": editor.undo,
                    "redo": editor.redo,
                    "new_pose": editor.new_pose,
                    "new_look": editor.new_look,
                    "new_picture": editor.new_picture,
                }
                actions[message.type]()

    def _end_drag(self) -> None:
        if self._drag:
            self._editor.commit()
            self._drag = None

    def _frame(self, drag: Drag | None) -> Reply:
        sketch = self._editor.sketch
        return {
            "type": "frame",
            "png": self._png_if_new(sketch or self._editor.image),
            "is_sketch": sketch is not None,
            "values": self._editor.slider_values,
            "drag": None if drag is None else asdict(drag.result) | {"ended": drag.ended},
            "has_mask": self._editor.mask is not None,
            "solving": self.is_solving,
            "can_undo": self._editor.can_undo,
            "can_redo": self._editor.can_redo,
        }

    def _png_if_new(self, picture: Image.Image) -> str | None:
        if picture == self._on_screen:
            return None
        self._on_screen, png = picture, io.BytesIO()
        picture.save(png, "PNG", compress_level=1)
        return base64.b64encode(png.getbuffer()).decode()


def _with_stroke(editor: Editor, stroke: Paint) -> Image.Image | None:
    model = editor.model
    points = [(x, y) for x, y in (checked(stroke.points, "point", model.size) * model.resolution - 0.5).tolist()]
    mask, radius, ink = (
        editor.mask or Image.new("L", model.size),
        stroke.radius * model.resolution,
        255 * (not stroke.erase),
    )
    pen = ImageDraw.Draw(mask)
    pen.line(points, ink, round(2 * radius))
    for point in points:
        pen.circle(point, radius, ink)
    return mask if mask.getbbox() else None
