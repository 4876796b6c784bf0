"""The `posable apply` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Device, Overwrite, Precision
from posable.core.errors import PosableError
from posable.core.terminal import progress_bar, say_line


def apply(
    session: Annotated[Path, Argument(help="A file from the editor's Save session.", show_default=False)],
    photos: Annotated[Path, Argument(help="A folder or an archive of photos, or a video.", show_default=False)],
    out: Annotated[Path, Option(help="The folder for the results, which keep their names.", show_default=False)],
    model: Annotated[str | None, Option(help=f"Where to look for its model, beyond the Library. {MODEL_HELP}")] = None,
    largest: Annotated[bool, Option("--largest", help="Edit only the largest subject, and not all.")] = False,
    overwrite: Overwrite = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Make a saved session's edit on each photo of a folder, or on every frame of a video."""
    from posable.animate.footage import is_clip_file
    from posable.batch import applying
    from posable.edit.session.files import load_session
    from posable.editor import Editor
    from posable.loading import load

    load_model = partial(load, device=device, precision=precision)
    editor = Editor.resume(None, load_session(session.expanduser(), load_model(model) if model else None, load_model))
    with progress_bar("editing", 1) as advance:

        def report(result: applying.Applied, total: int) -> None:
            if result.problem:
                cause = result.problem.removeprefix(f"{result.name}: ").removeprefix(f"{photos.expanduser()}: ")
                say_line(f"{result.name} failed: {cause}", error=True)
            if result.is_poor_fit:
                say_line(f"Note: the model fits {result.name} poorly, so look at its result.", error=True)
            if result.stopped_short:
                say_line(f"Note: in {result.name} the edit stopped short, as it would have torn.", error=True)
            if result.flaw:
                say_line(f"Note on {result.name}: {result.flaw}", error=True)
            if count := result.unedited_frames:
                say_line(f"Note: no subject was found in {count} of the frames of {result.name}.", error=True)

        results = applying.apply(
            editor, photos, out, largest=largest, overwrite=overwrite, on_photo=report, on_progress=advance
        )
    written = sum(result.output is not None for result in results)
    finished = sum(result.was_finished for result in results)
    what = "videos" if is_clip_file(photos.expanduser()) else "photos"
    say_line(f"wrote {written} of {len(results)} {what} to {out}" + f" ({finished} in an earlier run)" * bool(finished))
    if written < len(results):
        raise PosableError(f"{len(results) - written} failed, as named above.")
