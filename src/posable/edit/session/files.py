"""A session as one .posable file, which is a zip of its record and the files that the record names."""

import io
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from posable.core.errors import AssumptionWarning, OmissionWarning, PosableError
from posable.core.files import digest_of, work_folder
from posable.core.model import Model
from posable.core.outputs import write_output
from posable.edit.photo.source import Photo
from posable.edit.session.history import History
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.model_store import ModelStore, name_of, run_holding
from posable.edit.session.packing import Packer
from posable.edit.session.schema import RECORD_NAME
from posable.edit.session.session import Session, SessionFile
from posable.edit.session.unpacking import StoredSession, explaining_damage
from posable.edit.state import Edit
from posable.loading import load

Loader = Callable[[Path], Model]

MAX_BYTES = 1 << 30  # unpacked
_SHARED_STEPS = 100  # to each side of the current one


@contextmanager
def opened_session(path: Path, name: str | None = None) -> Iterator[StoredSession]:
    """Open a session file for reading. `name` is what messages call it, if not by its path."""
    name = name or str(path)
    with explaining_damage(name):
        archive = zipfile.ZipFile(path)
    with archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise _too_large(name)
        yield StoredSession(archive.read, name)


def load_session(path: Path, model: Model | None, load_model: Loader | None = None) -> Session:
    """Read a session file, on `model` if that is its own, and otherwise on the one that a ModelStore finds."""
    store = ModelStore(work_folder() / "models", load_model or _loader_like(model))
    with opened_session(path) as stored:
        if model is None or not stored.model.is_drawn_by(ModelReference.to(model)):
            near = [path, model.source] if model and model.source else [path]
            model = store.open(stored.find_model(store, near=near))
        if rival := store.rival_of(model, stored.model):
            message = f"{path} is too old to say whether it was made with {name_of(model)}, which is used, or {rival}."
            warnings.warn(message, AssumptionWarning, stacklevel=3)
        session = stored.unpack(model)
    _remember_file(session, path, session)
    return session


def save_session(session: Session, path: Path, *, whole: bool, overwrite: bool) -> None:
    """Write a session file. A model from a run is copied to the Library too, since more training would replace it."""
    file = session.files.get(path.resolve())
    earlier = file if file and digest_of(path) == file.digest else None
    part = session if whole else shareable_part(session, also=earlier.edit_ids if earlier else ())
    write_output(path, session_bytes(part, whole=True), overwrite=overwrite or bool(earlier), inputs=session.inputs)
    _remember_file(session, path, part)
    if count := len(session.keyframes) - len(part.keyframes):
        message = f"{path} leaves out {count} keyframes, which are of another photo. To keep them, give whole=True."
        warnings.warn(message, OmissionWarning, stacklevel=3)
    source = session.model.source
    if source and source.parent == run_holding(source):
        ModelStore(work_folder() / "models").keep(session.model)


def session_bytes(session: Session, *, whole: bool = False) -> bytes:
    """Return the content of a session file. Unless it is to be `whole`, it holds only the `shareable_part`."""
    files: dict[str, bytes] = {}
    size = 0

    def add(name: str, content: bytes) -> None:
        nonlocal size
        size += 0 if name in files else len(content)
        if size > MAX_BYTES:  # such a file would never open again
            raise _too_large("This session")
        files[name] = content

    add(RECORD_NAME, Packer(add).pack(session if whole else shareable_part(session)))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            method = zipfile.ZIP_STORED if name.endswith(".png") else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


def shareable_part(session: Session, also: Collection[str] = ()) -> Session:
    """Return the keyframes and the nearby steps that show no photo but the open one, and the edits with these ids."""
    history = session.history
    steps = [
        step
        for index, step in enumerate(history.steps)
        if step.id in also
        or (abs(index - history.position) <= _SHARED_STEPS and _photo_of(step) is _photo_of(history.committed))
    ]
    photos = {None, *map(_photo_of, steps)}
    keyframes = tuple(edit for edit in session.keyframes if edit.id in also or _photo_of(edit) in photos)
    return replace(session, history=History(steps, steps.index(history.committed)), keyframes=keyframes)


def keyframes_left_out(session: Session) -> int:
    """Count the keyframes that are not in the `shareable_part`."""
    return len(session.keyframes) - len(shareable_part(session).keyframes)


def _photo_of(edit: Edit) -> Photo | None:
    return edit.inversion.photo if edit.inversion else None


def _remember_file(session: Session, path: Path, stored: Session) -> None:
    edit_ids = frozenset(edit.id for edit in (*stored.history.steps, *stored.keyframes))
    session.files = session.files | {path.resolve(): SessionFile(digest_of(path), edit_ids)}


def _loader_like(model: Model | None) -> Loader:
    """Return a function that loads other models onto this one's device, in its precision."""
    if model is None:
        return load
    precision = "float32" if model.generator.compute_dtype == torch.float32 else "auto"
    return partial(load, device=model.generator.device, precision=precision)


def _too_large(name: str) -> PosableError:
    return PosableError(f"{name} unpacks to more than {MAX_BYTES >> 30} GB, which is the limit for a session file.")
