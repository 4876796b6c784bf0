"""Making one edit on many photos, one at a time."""

import hashlib
import warnings
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from posable.batch.folder import BatchFolder
from posable.core.errors import PoorFitWarning, PosableError
from posable.data.sources import Source
from posable.edit.export import PICTURES, format_of, picture_encoder
from posable.edit.picture_sets import note_passed_over, open_photos, read_photo
from posable.edit.session.files import session_bytes
from posable.edit.session.session import Session
from posable.edit.transfer import is_untouched, transferred
from posable.editor import Editor, FilePath
from posable.photo.source import Photo


class Applied(NamedTuple):
    """What became of one photo."""

    name: str  # within the folder or archive
    output: Path | None  # None if it failed
    problem: str | None = None  # why it failed
    is_poor_fit: bool = False  # it was written, but the model does not recognise its subject
    was_finished: bool = False  # an earlier call had written it, so it was not fitted again


def apply(
    session: Editor | FilePath,
    photos: FilePath,
    out: FilePath,
    *,
    overwrite: bool = False,
    on_photo: Callable[[Applied, int], None] = lambda result, total: None,
) -> list[Applied]:
    """Make the current edit of an editor or a session file on each photo of a folder or archive, and write it to `out`.

    Files keep their names, except that formats other than JPEG and PNG become PNG. A photo that fails does not stop the
    others, and one that is finished is not done again. `on_photo` gets each result, with the number of photos.
    """
    editor = session if isinstance(session, Editor) else Editor.resume(None, session)
    editor.commit()
    work = editor.session.snapshot()
    if is_untouched(work):
        raise PosableError("The session's picture is not edited, so there is nothing to apply. Drag or slide it first.")
    edit_digest = hashlib.sha256(version("posable").encode() + session_bytes(work)).hexdigest()
    results = []
    with closing(open_photos(photos)) as source:
        folder = BatchFolder(Path(out).expanduser(), source, edit_digest, overwrite=overwrite)
        chosen = _photos_to_edit(source, folder)
        targets = folder.targets(chosen.values())
        for index, name in chosen.items():
            target = targets[name]
            digest = source.digest(index).hex()
            try:
                if folder.claim(name, target, digest):
                    results.append(Applied(name, target, was_finished=True))
                else:
                    content, is_poor = _edited(work, read_photo(source, index), format_of(target, PICTURES))
                    folder.write(name, target, digest, content, work.inputs)
                    results.append(Applied(name, target, is_poor_fit=is_poor))
            except PosableError as error:
                results.append(Applied(name, None, str(error)))
            on_photo(results[-1], len(chosen))
    return results


def _edited(work: Session, photo: Photo, kind: str) -> tuple[bytes, bool]:
    """Fit one photo as the session's own was fitted, and edit it. Return its file, and whether the fit is poor."""
    editor = Editor(work.model, label=work.edit.seeds.label, sliders=work.slider_source)
    with warnings.catch_warnings(action="ignore", category=PoorFitWarning):
        editor.open_photo(photo, tune=bool(work.edit.inversion and work.edit.inversion.tuned))
    fitted = editor.session.edit
    editor.gestures.apply(transferred(work, fitted))
    return picture_encoder(editor.display, kind)(), fitted.inversion is not None and fitted.inversion.is_poor


def _photos_to_edit(source: Source, folder: BatchFolder) -> dict[int, str]:
    """Return the names of the photos by their indices, without earlier outputs and what the output folder holds."""
    outputs = {name for name in source.names if folder.is_earlier_output(name)}
    held = {name for name in source.names if folder.holds(name)}
    note_passed_over(sorted(outputs - held), "results of an earlier batch are edited only if you name their folder")
    note_passed_over(sorted(held - outputs), "what lies in the output folder is not edited")
    chosen = {index: name for index, name in enumerate(source.names) if name not in outputs and name not in held}
    if not chosen:
        raise PosableError(f"{source.path} holds no photos to edit.")
    return chosen
