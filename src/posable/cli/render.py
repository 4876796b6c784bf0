"""posable render"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Device, Precision
from posable.core.terminal import say


def render(
    session: Annotated[Path, Argument(help="A file from the editor's Save session.", show_default=False)],
    out: Annotated[Path, Option(help="A .png or .jpg picture, or a .gif, .webp or .mp4.", show_default=False)],
    model: Annotated[str | None, Option(help=f"The one it was made with. {MODEL_HELP} Default: the cats.")] = None,
    of: Annotated[str | None, Option(help="To animate: keyframes, step (the last one), or a slider.")] = None,
    seconds: Annotated[float, Option(help="The length of an animation.")] = 3.0,
    overwrite: Annotated[bool, Option("--overwrite", help="Even if --out is the original photo.")] = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Replay a saved session to a picture or an animation."""
    from posable.core.terminal import progress_bar
    from posable.edit.editor import Editor
    from posable.edit.export import ANIMATIONS, PICTURES, format_of
    from posable.loading import load

    kind = format_of(out, PICTURES | ANIMATIONS)
    editor = Editor.resume(load(model, device=device, precision=precision), session)
    if kind in PICTURES.values():
        editor.save(out, overwrite=overwrite)
    else:
        with progress_bar("drawing", 1) as advance:
            editor.save_animation(out, of, seconds=seconds, overwrite=overwrite, on_progress=advance)
    say(f"wrote {out}")
