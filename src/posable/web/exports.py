"""One tab's exports, from the command that asks for a file to the request that downloads it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple, assert_never

from PIL import Image

from posable.animate.driving.animation import DrivenAnimation
from posable.animate.encoding.encoder import ANIMATIONS, Encoder
from posable.animate.footage import open_footage
from posable.animate.timeline import Animation, animation_of
from posable.core.errors import PosableError
from posable.core.ids import new_id
from posable.edit.export import PICTURES, format_of, picture_encoder
from posable.edit.latents import latent_bytes, left_out_of_latent
from posable.edit.session.files import counted, session_bytes, shareable_part
from posable.edit.session.session import Session
from posable.editor import Editor
from posable.web.protocol import commands, replies
from posable.web.uploads import UploadedPictures, Uploads

MAX_PENDING = 8
_DRAWING = "Drawing the animation"

Encode = Callable[[], bytes | BinaryIO]  # it does not run the model, so any thread may call it


@dataclass
class AnimationJob:
    name: str
    kind: str
    animation: Animation | DrivenAnimation
    footage: UploadedPictures | None = None  # what a driven animation follows
    title: str = _DRAWING
    progress: float = 0.0
    warnings: list[str] = field(default_factory=list)
    encoder: Encoder = field(init=False)
    steps: Iterator[None] = field(init=False)

    def __post_init__(self) -> None:
        sound = self.animation.sound if isinstance(self.animation, DrivenAnimation) else None
        self.encoder = Encoder(self.kind, sound=sound)
        self.steps = self._steps()

    def _steps(self) -> Iterator[None]:
        if not isinstance(self.animation, DrivenAnimation):
            yield from self._draw()
            return
        assert self.footage is not None
        self.title = f"Following {self.footage.name}"
        with self.footage.named_in_errors():
            yield from self.animation.prepare()
            yield from self._draw()
        self.warnings += map(self.footage.for_page, self.animation.warnings)

    def _draw(self) -> Iterator[None]:
        for frame in self.animation.frames():
            self.encoder.add(frame)
            self.progress = min(self.encoder.count / self.animation.count, 1)
            yield


class UnfinishedExports(NamedTuple):
    """The animations that are still being drawn and the files that were not fetched yet, each by its id."""

    animations: dict[str, AnimationJob]
    ready: dict[str, tuple[replies.Download, Encode]]


class Exports:
    """Holds any number of exports at once. Each is of the work as it was when asked for, whatever is edited after."""

    def __init__(self, editor: Editor, uploads: Uploads) -> None:
        self._editor = editor
        self._uploads = uploads
        self._animations: dict[str, AnimationJob] = {}  # by job id, the oldest first
        self._ready: dict[str, tuple[replies.Download, Encode]] = {}  # by download id
        self._unannounced: list[replies.Download] = []

    @property
    def is_busy(self) -> bool:
        """Whether `step` has frames to draw."""
        return bool(self._animations)

    def start(self, command: commands.ExportCommand) -> None:
        """Begin an export. A picture or a session is ready at once, and an animation once `step` has drawn it."""
        if len(self._animations) + len(self._ready) >= MAX_PENDING:
            raise PosableError(f"{MAX_PENDING} files are being saved already. Wait for one of them.")
        match command:
            case commands.ExportPicture(suffix=suffix):
                self._offer(f"posable{suffix}", picture_encoder(self._editor.display, PICTURES[suffix]))
            case commands.ExportSession(whole=whole):
                session = self._editor.session.snapshot()
                omitted = None if whole else _omissions(session)
                self._offer("posable.posable", lambda: session_bytes(session, whole=whole), omitted)
            case commands.ExportLatent():
                content = latent_bytes(self._editor.model.generator, self._editor.latent, "NPZ")
                self._offer("posable.npz", lambda: content, left_out_of_latent(self._editor.session.edit))
            case commands.ExportAnimation():
                self._animations[new_id()] = self._animation_job(command)
            case _:
                assert_never(command)

    def step(self) -> None:
        """Draw one frame of the oldest animation."""
        job_id, job = next(iter(self._animations.items()))
        try:
            next(job.steps)
        except StopIteration:
            del self._animations[job_id]
            self._offer(job.name, job.encoder.finish, warning="\n".join(job.warnings) or None)
        except Exception:
            self.cancel(job_id)
            raise

    def cancel(self, job_id: str) -> None:
        self._animations.pop(job_id, None)

    def jobs(self) -> list[replies.Job]:
        """Describe the animations that are not finished yet."""
        return [
            replies.Job(id=job_id, title=job.title, progress=job.progress, frames=job.encoder.count)
            for job_id, job in self._animations.items()
        ]

    def newest_frame(self, job_id: str) -> Image.Image | None:
        return job.encoder.newest if (job := self._animations.get(job_id)) else None

    def announce(self) -> list[replies.Download]:
        """Return the downloads that have become ready since the last call."""
        downloads = self._unannounced
        self._unannounced = []
        return downloads

    def take(self, download_id: str) -> Encode | None:
        """Return the function that encodes a download. Once that has run, the download is gone."""
        if (ready := self._ready.get(download_id)) is None:
            return None

        def encode() -> bytes | BinaryIO:
            try:
                return ready[1]()
            finally:
                self._ready.pop(download_id, None)

        return encode

    def unfinished(self) -> UnfinishedExports:
        """Return what has not reached the user, even if it is being encoded, for another connection to `resume`."""
        return UnfinishedExports(dict(self._animations), dict(self._ready))

    def resume(self, unfinished: UnfinishedExports) -> None:
        self._animations |= unfinished.animations
        self._ready |= unfinished.ready
        self._unannounced += [download for download, _ in unfinished.ready.values()]

    def _animation_job(self, command: commands.ExportAnimation) -> AnimationJob:
        session = self._editor.session
        name = f"posable{command.suffix}"
        kind = format_of(name, ANIMATIONS)
        if command.drive is None:
            return AnimationJob(name, kind, animation_of(session, command.of, command.seconds, command.between))
        upload = self._uploads.take(command.drive, UploadedPictures)
        with upload.named_in_errors():
            footage = open_footage(upload.path, command.seconds)
        job = AnimationJob(name, kind, DrivenAnimation(session, footage), upload)
        if footage.is_cut_short:
            job.warnings.append(f"Only the first {command.seconds:g} s of {upload.name} were followed. Raise Seconds.")
        return job

    def _offer(self, name: str, encode: Encode, omitted: str | None = None, warning: str | None = None) -> None:
        download = replies.Download(id=new_id(), name=name, omitted=omitted, warning=warning)
        self._ready[download.id] = download, encode
        self._unannounced.append(download)


def _omissions(session: Session) -> str | None:
    """Return the sentences that say what a session file leaves out of this work, if it leaves out anything."""
    shared = shareable_part(session)
    steps = len(session.history.steps) - len(shared.history.steps)
    if not (left_out := counted(len(session.keyframes) - len(shared.keyframes), steps)):
        return None
    return (
        f"The session file leaves out {left_out} of this work. A file is for passing on, "
        "so it holds only the open picture or photo."
    )
