"""Long work for a tab. Each yields what the page should say, a little at a time, so that it can be cancelled."""

from collections.abc import Callable, Generator
from typing import NamedTuple

from posable.edit.editor import Editor
from posable.edit.export import ANIMATIONS, PICTURES, animation_bytes, format_of, picture_bytes
from posable.edit.photo.fitting import Fitting
from posable.edit.session.files import write_session
from posable.web.messages import Export

_STAGES = {"encoder": "Finding the subject", "latent": "Fitting the model", "tuning": "Tuning a copy of the model"}


class Status(NamedTuple):
    title: str
    share: float


class Download(NamedTuple):
    name: str
    content: Callable[[], bytes]  # it needs no network, so any thread may call it


Job = Generator[Status, None, Download | None]


def fitting_job(fitting: Fitting) -> Job:
    while not fitting.ended:
        yield Status(_STAGES[fitting.stage], fitting.share)
        fitting.step()
    return None


def export_job(editor: Editor, message: Export) -> Job:
    name = f"posable{message.suffix}"
    yield Status("Saving", 0)
    if message.suffix in PICTURES:
        image = editor.image
        return Download(name, lambda: picture_bytes(image, PICTURES[message.suffix]))
    if message.suffix not in ANIMATIONS:
        session = editor.session.snapshot()
        return Download(name, lambda: write_session(session, editor.model))
    kind, animation, frames = format_of(name, ANIMATIONS), editor.animation(message.of, message.seconds), []
    for frame in animation.frames():
        frames.append(frame)
        yield Status("Drawing the animation", len(frames) / animation.count)
    return Download(name, lambda: animation_bytes(frames, kind))
