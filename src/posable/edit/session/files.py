"""A session as one .posable file, which is a zip of its record and the files that the record names."""

import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from posable.core.errors import OmissionWarning, PosableError
from posable.core.files import digest_of, work_folder
from posable.core.model import Model
from posable.core.outputs import write_output
from posable.edit.session.history import History
from posable.edit.session.model_reference import ModelReference
from posable.edit.session.model_store import ModelStore, run_holding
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
    with opened_session(path) as stored:
        if model is None or not stored.model.is_drawn_by(ModelReference.to(model)):
            store = ModelStore(work_folder() / "models", load_model or _loader_like(model))
            near = [path, model.source] if model and model.source else [path]
            model = store.open(stored.find_model(store, near=near))
        session = stored.unpack(model)
    is_whole = not session.is_same(shareable_part(session))
    return replace(session, file=SessionFile(path.resolve(), digest_of(path), is_whole))


def save_session(session: Session, path: Path, *, whole: bool, overwrite: bool) -> None:
    """Write a session file. A model from a run is copied to the Library too, since more training would replace it."""
    if (file := session.file) and path.resolve() == file.path:
        whole = whole or file.is_whole  # saving again must lose nothing that the file held
        overwrite = overwrite or digest_of(path) == file.digest
    write_output(path, session_bytes(session, whole=whole), overwrite=overwrite, inputs=session.inputs)
    if not whole and (count := keyframes_left_out(session)):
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


def shareable_part(session: Session) -> Session:
    """Return the keyframes and the nearby steps that show no photo but the open one."""
    steps = session.history.steps
    first = last = position = session.history.position
    shown = steps[position].inversion
    while first > max(position - _SHARED_STEPS, 0) and steps[first - 1].inversion is shown:
        first -= 1
    while last + 1 < min(position + _SHARED_STEPS, len(steps)) and steps[last + 1].inversion is shown:
        last += 1
    keyframes = tuple(edit for edit in session.keyframes if not _shows_another_photo(edit, session))
    return replace(session, history=History(steps[first : last + 1], position - first), keyframes=keyframes)


def keyframes_left_out(session: Session) -> int:
    """Count the keyframes that are not in the `shareable_part`."""
    return sum(_shows_another_photo(edit, session) for edit in session.keyframes)


def _shows_another_photo(edit: Edit, session: Session) -> bool:
    shown = session.history.committed.inversion
    return edit.inversion is not None and (shown is None or edit.inversion.photo is not shown.photo)


def _loader_like(model: Model | None) -> Loader:
    """Return a function that loads other models onto this one's device, in its precision."""
    if model is None:
        return load
    precision = "float32" if model.generator.compute_dtype == torch.float32 else "auto"
    return partial(load, device=model.generator.device, precision=precision)


def _too_large(name: str) -> PosableError:
    return PosableError(f"{name} unpacks to more than {MAX_BYTES >> 30} GB, which is the limit for a session file.")
