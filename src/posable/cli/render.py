"""The `posable render` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Device, Overwrite, Precision
from posable.core.files import digest_of
from posable.core.terminal import say_line


def render(
    session: Annotated[Path, Argument(help="A file from the editor's Save session.", show_default=False)],
    out: Annotated[
        Path,
        Option(
            help="A .png or .jpg; a .gif, .webp or .mp4; a .zip or a folder of frames; or an .npz.", show_default=False
        ),
    ],
    model: Annotated[str | None, Option(help=f"Where to look for its model, beyond the Library. {MODEL_HELP}")] = None,
    of: Annotated[str | None, Option(help="To animate: keyframes, step (the last one), or a slider.")] = None,
    drive: Annotated[Path | None, Option(help="A video, or a folder of pictures, whose pose to follow.")] = None,
    seconds: Annotated[float | None, Option(help="The length of an animation: by default its own, or 3.")] = None,
    between: Annotated[tuple[float, float] | None, Option(help="The two values that a slider sweeps between.")] = None,
    motion: Annotated[Path | None, Option(help="Another session, whose keyframes to play on this picture.")] = None,
    steady: Annotated[bool, Option(help="Keep the hair and the background during a turn.")] = True,
    overwrite: Overwrite = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Replay a saved session to a picture, an animation or a latent."""
    from posable.animate.encoding.encoder import ANIMATIONS
    from posable.animate.saving import is_folder
    from posable.core.terminal import progress_bar
    from posable.edit.export import PICTURES, format_of
    from posable.edit.latents import LATENTS
    from posable.edit.session.files import load_session
    from posable.edit.session.model_store import name_of
    from posable.editor import Editor
    from posable.loading import load

    is_animated = drive or motion or of or between
    kind = "" if is_folder(out) else format_of(out, ANIMATIONS if is_animated else PICTURES | ANIMATIONS | LATENTS)
    load_model = partial(load, device=device, precision=precision)
    given = load_model(model) if model else None
    editor = Editor.resume(None, load_session(session.expanduser(), given, load_model))
    editor.session.inputs |= {digest_of(session.expanduser())}
    if given and editor.model is not given:
        say_line(f"Note: the session was made with {name_of(editor.model)}, so that is used.", error=True)
    if motion:
        editor.copy_motion(motion)
    if kind in PICTURES.values():
        editor.save(out, overwrite=overwrite)
    elif kind in LATENTS.values():
        editor.save_latent(out, overwrite=overwrite)
    else:
        with progress_bar("drawing", 1) as advance:
            editor.save_animation(
                out,
                of,
                drive=drive,
                seconds=seconds,
                between=between,
                steady=steady,
                overwrite=overwrite,
                on_progress=advance,
            )
    say_line(f"wrote {out}")
