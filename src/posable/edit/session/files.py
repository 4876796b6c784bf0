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
from posable.edit.session.history import History
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.model_store import ModelStore, name_of, run_holding
from posable.edit.session.packing import Packer
from posable.edit.session.schema import RECORD_NAME
from posable.edit.session.session import Session, SessionFile
from posable.edit.session.unpacking import StoredSession, explaining_damage
from posable.loading import load

Loader = Callable[[Path], Model]

MAX_BYTES = 1 << 30  # unpacked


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
    kept = set(part.history.steps)
    edited = [step for step in session.history.steps if not step.is_untouched(session.model.generator)]
    if left_out := counted(len(session.keyframes) - len(part.keyframes), sum(step not in kept for step in edited)):
        message = f"{path} leaves out {left_out}, made on another picture or photo. To keep all, give whole=True."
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
    """Return the keyframes and the steps that show no photo but the open one, and the edits with these ids."""
    history = session.history
    steps = [step for step in history.steps if step.id in also or step.photo is history.committed.photo]
    photos = {None, *(step.photo for step in steps)}
    keyframes = tuple(key for key in session.keyframes if key.edit.id in also or key.edit.photo in photos)
    part = History(steps, steps.index(history.committed))
    part.marks = {step: history.marks[step] for step in steps if step in history.marks}
    return replace(session, history=part, keyframes=keyframes)


def counted(keyframes: int, steps: int) -> str:
    """Return a phrase such as "2 keyframes and 1 step", which is empty if there are none."""
    counts = {"keyframe": keyframes, "step": steps}
    return " and ".join(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items() if count)


def _remember_file(session: Session, path: Path, stored: Session) -> None:
    edit_ids = frozenset(edit.id for edit in (*stored.history.steps, *(key.edit for key in stored.keyframes)))
    session.files = session.files | {path.resolve(): SessionFile(digest_of(path), edit_ids)}


def _loader_like(model: Model | None) -> Loader:
    """Return a function that loads other models onto this one's device, in its precision."""
    if model is None:
        return load
    precision = "float32" if model.generator.compute_dtype == torch.float32 else "auto"
    return partial(load, device=model.generator.device, precision=precision)


def _too_large(name: str) -> PosableError:
    return PosableError(f"{name} unpacks to more than {MAX_BYTES >> 30} GB, which is the limit for a session file.")
