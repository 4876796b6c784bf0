"""One browser tab's editor. Its methods compute, so the server calls them off the event loop."""

import base64
import io
from dataclasses import asdict

from posable.core.errors import PosableError
from posable.core.model import Model
from posable.edit.editor import Drag, Editor
from posable.web.messages import Grab, Message, Move, Slide

Reply = dict[str, object]


class Tab:
    def __init__(self, model: Model, seed: int) -> None:
        self._editor = Editor(model, seed)
        self._drag: Drag | None = None
        self._released = False

    def greeting(self, title: str) -> Reply:
        card = self._editor.model.card
        return {
            "type": "hello",
            "title": title,
            "resolution": self._editor.model.resolution,
            "credit": card.credit,
            "license": card.license,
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
            return {"type": "error", "message": str(error)}
        if self._drag:
            self._drag.step()
            if self._released and self._drag.settled:
                self._end_drag()
        return self._frame()

    def _apply(self, message: Message) -> None:
        if isinstance(message, Move):
            if self._drag:
                self._drag.aim([message.target])
        elif message.type == "release" and self._drag:
            self._released = True
        else:
            self._end_drag()
            if isinstance(message, Grab):
                self._drag, self._released = self._editor.begin_drag([message.point], message.pins), False
            elif isinstance(message, Slide):
                self._editor.set_slider(message.name, message.value, commit=False)
            else:
                editor = self._editor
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
            while not self._drag.settled:
                self._drag.step()
            self._editor.commit()
            self._drag = None

    def _frame(self) -> Reply:
        png = io.BytesIO()
        self._editor.image.save(png, "PNG", compress_level=1)
        return {
            "type": "frame",
            "png": base64.b64encode(png.getbuffer()).decode(),
            "values": self._editor.slider_values,
            "point": self._drag.result.points[0] if self._drag else None,
            "solving": self.is_solving,
            "can_undo": self._editor.can_undo,
            "can_redo": self._editor.can_redo,
        }
