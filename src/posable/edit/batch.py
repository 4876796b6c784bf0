"""Making one edit on many photos, one at a time."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from posable.core.errors import PoorFitWarning, PosableError
from posable.core.outputs import check_output
from posable.data.sources import Source, open_source
from posable.edit.editor import Editor, FilePath
from posable.edit.export import PICTURES
from posable.edit.photo.source import Photo
from posable.edit.picture_sets import read_photo
from posable.edit.session.session import Session
from posable.edit.transfer import is_untouched, transferred


class Applied(NamedTuple):
    """What became of one photo."""

    name: str  # within the folder or archive
    output: Path | None  # None if it failed
    problem: str | None = None  # why it failed
    is_poor_fit: bool = False  # it was written, but the model does not recognise its subject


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
    others. `on_photo` gets each result as it comes, with the number of photos.
    """
    editor = session if isinstance(session, Editor) else Editor.resume(None, session)
    editor.commit()
    work = editor.session.snapshot()
    if is_untouched(work):
        raise PosableError("The session's picture is not edited, so there is nothing to apply. Drag or slide it first.")
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise PosableError(f"{folder} is a file. Give a folder for the edited photos.")
    results = []
    with closing(open_source(photos, unpack=False)) as source:
        chosen = _without_outputs(source, folder)
        names = [source.names[index] for index in chosen]
        for index, name, output in zip(chosen, names, _output_names(names), strict=True):
            try:
                target = _checked_target(source, folder, output)
                check_output(target, overwrite=overwrite)
                is_poor = _edit_photo(work, read_photo(source, index), target, overwrite=overwrite)
                results.append(Applied(name, target, is_poor_fit=is_poor))
            except PosableError as error:
                results.append(Applied(name, None, str(error)))
            on_photo(results[-1], len(chosen))
    return results


def _edit_photo(work: Session, photo: Photo, target: Path, *, overwrite: bool) -> bool:
    """Fit one photo as the session's own was fitted, edit it and write it. Return whether the fit is poor."""
    editor = Editor(work.model, label=work.edit.seeds.label, sliders=work.slider_source)
    with warnings.catch_warnings(action="ignore", category=PoorFitWarning):
        editor.open_photo(photo, tune=bool(work.edit.inversion and work.edit.inversion.tuned))
    fitted = editor.session.edit
    editor.gestures.apply(transferred(work, fitted))
    editor.session.inputs |= work.inputs
    editor.save(target, overwrite=overwrite)
    return fitted.inversion is not None and fitted.inversion.is_poor


def _without_outputs(source: Source, folder: Path) -> list[int]:
    """Return the indices of the photos, leaving out those of an output folder that lies among them."""
    root = source.path.resolve()
    inside = folder.resolve()
    if inside == root:
        raise PosableError(f"{folder} holds the photos themselves, which are never replaced. Give another folder.")
    prefix = f"{inside.relative_to(root).as_posix()}/" if inside.is_relative_to(root) else None
    chosen = [index for index, name in enumerate(source.names) if not (prefix and name.startswith(prefix))]
    if not chosen:
        raise PosableError(f"{source.path} holds no photos.")
    return chosen


def _output_names(names: Sequence[str]) -> list[str | None]:
    """Return the name of each photo's output, or None where an earlier photo has taken it. Case is ignored."""
    paths = [PurePosixPath(name) for name in names]
    stems = Counter(str(path.parent / path.stem).casefold() for path in paths)
    taken = set()
    outputs: list[str | None] = []
    for name, path in zip(names, paths, strict=True):
        stem = str(path.parent / path.stem)
        if path.suffix.lower() not in PICTURES:
            name = f"{stem if stems[stem.casefold()] == 1 else name}.png"
        outputs.append(None if name.casefold() in taken else name)
        taken.add(name.casefold())
    return outputs


def _checked_target(source: Source, folder: Path, name: str | None) -> Path:
    if name is None:
        raise PosableError("Another photo has the same name. Rename one of them.")
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise PosableError("Its name in the archive leads out of the folder. Unpack the archive first.")
    target = folder / name
    root = source.path.resolve()
    if target.resolve().is_relative_to(root) and not folder.resolve().is_relative_to(root):
        raise PosableError(f"{target} lies among the photos, which are never replaced. Give another folder.")
    return target
