"""Making one edit on many photos, one at a time, or on a video."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO, NamedTuple

from posable.animate.encoding.encoder import ANIMATIONS, Encoder
from posable.animate.footage import is_clip_file, open_clip
from posable.animate.video.editing import EditedVideo
from posable.batch.folder import BatchFolder
from posable.core.errors import PosableError
from posable.data.containers import open_file
from posable.data.entries import Entry
from posable.data.sources import Source
from posable.edit.choosing import is_same_subject
from posable.edit.export import PICTURES, format_of, picture_encoder
from posable.edit.picture_sets import note_passed_over, open_photos, read_photo
from posable.edit.session.files import session_bytes
from posable.edit.session.session import Session
from posable.edit.state import Edit
from posable.edit.transfer import is_untouched, transferred_to
from posable.editor import Editor, FilePath
from posable.photo.finding import find_subjects
from posable.photo.source import Photo
from posable.subject.crop import Crop

_KEPT_SUFFIXES = ".gif", ".webp"  # of clips; any other becomes an MP4


class Applied(NamedTuple):
    """What became of one photo or video."""

    name: str  # within the folder or archive
    output: Path | None  # None if it failed
    problem: str | None = None  # why it failed
    is_poor_fit: bool = False  # it was written, but the model does not fit one of its subjects
    was_finished: bool = False  # an earlier call had written it, so it was not fitted again
    stopped_short: bool = False  # a subject could not be turned or reshaped as far as the edit asks
    unedited_frames: int = 0  # those of a video in which no subject was found
    flaw: str | None = None  # what is likely to spoil the result


class _Edited(NamedTuple):
    content: bytes | BinaryIO
    is_poor_fit: bool
    stopped_short: bool
    unedited_frames: int = 0
    flaw: str | None = None


def apply(
    session: Editor | FilePath,
    photos: FilePath,
    out: FilePath,
    *,
    largest: bool = False,
    overwrite: bool = False,
    on_photo: Callable[[Applied, int], None] = lambda result, total: None,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> list[Applied]:
    """Make the current edit of an editor or a session file on each photo of a folder or archive, or on one video.

    Every subject is edited, or only the `largest`. Files keep their names in `out`, except that photos other than JPEG
    and PNG become PNG, and videos MP4. A photo that fails does not stop the others, and one that is finished is not
    done again. `on_photo` gets each result, with the number of photos, and `on_progress` each piece's part of the work.
    """
    editor = session if isinstance(session, Editor) else Editor.resume(None, session)
    editor.commit()
    work = editor.session.snapshot()
    if is_untouched(work):
        what = "selected subject" if work.edit.others else "picture"
        raise PosableError(f"The session's {what} is not edited, so there is nothing to apply. Drag or slide it first.")
    edit_digest = hashlib.sha256(f"{version('posable')} {largest}".encode() + session_bytes(work)).hexdigest()
    open_folder = partial(BatchFolder, Path(out).expanduser(), edit=edit_digest, overwrite=overwrite)

    def written(source: Source, folder: BatchFolder, index: int, target: Path, edit: Callable[[], _Edited]) -> Applied:
        name = source.names[index]
        digest = source.digest(index).hex()
        try:
            if folder.claim(name, target, digest):
                return Applied(name, target, was_finished=True)
            content, is_poor, stopped_short, unedited, flaw = edit()
            folder.write(name, target, digest, content, work.inputs)
        except PosableError as error:
            return Applied(name, None, str(error))
        return Applied(
            name, target, is_poor_fit=is_poor, stopped_short=stopped_short, unedited_frames=unedited, flaw=flaw
        )

    if is_clip_file(path := Path(photos).expanduser()):
        source = Source(path, [Entry(path.name, open_file, path)], [path.name])
        name = path.name if path.suffix.lower() in _KEPT_SUFFIXES else f"{path.stem}.mp4"
        target = Path(out).expanduser() / name
        edit = partial(_edited_video, work, path, format_of(target, ANIMATIONS), largest, on_progress)
        on_photo(result := written(source, open_folder(source), 0, target, edit), 1)
        return [result]

    def edited_photo(index: int, target: Path) -> _Edited:
        return _edited_photo(work, read_photo(source, index), format_of(target, PICTURES), largest)

    results = []
    with closing(open_photos(photos)) as source:
        folder = open_folder(source)
        chosen = _photos_to_edit(source, folder)
        targets = folder.targets(chosen.values())
        for index, name in chosen.items():
            results.append(written(source, folder, index, targets[name], partial(edited_photo, index, targets[name])))
            on_progress(1 / len(chosen))
            on_photo(results[-1], len(chosen))
    return results


def _edited_photo(work: Session, photo: Photo, kind: str, largest: bool) -> _Edited:
    """Edit each subject of a photo. If the model recognises none, edit its best guess."""
    main, *others = find_subjects(work.model.generator, photo, guess=True)
    edits: list[Edit] = []
    crops: list[Crop] = []
    for found in [main, *(each for each in others if each.is_recognised and not largest)]:
        edit = transferred_to(work, photo, found.crop)
        assert edit.inversion is not None
        if not any(is_same_subject(edit.inversion.crop, crop) for crop in crops):  # two fits may end on one subject
            edits.append(edit)
            crops.append(edit.inversion.crop)
    editor = Editor(work.model, label=work.edit.seeds.label, sliders=work.slider_source)
    editor.gestures.apply(replace(edits[0], others=tuple(edits[1:])))
    content = picture_encoder(editor.display, kind)()
    stopped_short, flaw = False, None
    for edit in edits:
        renderer = editor.display.renderer.for_edit(edit)
        stopped_short, flaw = stopped_short or renderer.stops_short(edit), flaw or renderer.flaw(edit)
    return _Edited(content, any(edit.inversion.is_poor for edit in edits if edit.inversion), stopped_short, flaw=flaw)


def _edited_video(work: Session, path: Path, kind: str, largest: bool, on_progress: Callable[[float], None]) -> _Edited:
    footage = open_clip(path)
    video = EditedVideo(work, footage, largest=largest)
    encoder = Encoder(kind, footage.frame_rate, footage.sound)
    for frame, time in video.frames():
        encoder.add(frame, time)
        on_progress(1 / footage.count if encoder.count <= footage.count else 0)
    return _Edited(encoder.finish(), video.is_poor_fit, video.has_stopped_short, video.unedited, video.flaw)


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
