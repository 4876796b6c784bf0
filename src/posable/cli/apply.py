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
    photos: Annotated[Path, Argument(help="A folder of photos, at any depth, or an archive.", show_default=False)],
    out: Annotated[Path, Option(help="The folder for the edited photos, which keep their names.", show_default=False)],
    model: Annotated[str | None, Option(help=f"Where to look for its model, beyond the Library. {MODEL_HELP}")] = None,
    overwrite: Overwrite = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Make a saved session's edit on each photo of a folder."""
    from posable.batch import photos as batch
    from posable.edit.session.files import load_session
    from posable.editor import Editor
    from posable.loading import load

    load_model = partial(load, device=device, precision=precision)
    editor = Editor.resume(None, load_session(session.expanduser(), load_model(model) if model else None, load_model))
    with progress_bar("editing", 1) as advance:

        def report(result: batch.Applied, total: int) -> None:
            if result.problem:
                cause = result.problem.removeprefix(f"{result.name}: ")
                say_line(f"{result.name} failed: {cause}", error=True)
            elif result.is_poor_fit:
                say_line(f"Note: the model fits {result.name} poorly, so look at its result.", error=True)
            advance(1 / total)

        results = batch.apply(editor, photos, out, overwrite=overwrite, on_photo=report)
    written = sum(result.output is not None for result in results)
    finished = sum(result.was_finished for result in results)
    say_line(f"wrote {written} of {len(results)} photos to {out}" + f" ({finished} in an earlier run)" * bool(finished))
    if written < len(results):
        raise PosableError(f"{len(results) - written} failed, as named above.")
