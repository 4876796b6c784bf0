"""posable convert"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Credit, License
from posable.core.errors import PosableError
from posable.core.terminal import say


def convert(
    model: Annotated[str, Argument(help=MODEL_HELP, show_default=False)],
    out: Annotated[Path, Option(help="The file to write, such as faces.safetensors.", show_default=False)],
    license: License = None,
    credit: Credit = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace --out if it exists.")] = False,
) -> None:
    """Rewrite a model in posable's format, which holds only what posable uses."""
    from posable.core.model_file import read_companions, write_model
    from posable.loading import load, locate

    source = locate(model)
    if out.is_dir():
        raise PosableError(f"{out} is a folder. Give --out a file, such as {out / 'model.safetensors'}.")
    if out.exists() and out.samefile(source):
        raise PosableError(f"{out} is the model itself, which is never rewritten. Give --out another file.")
    if out.exists() and not overwrite:
        raise PosableError(f"{out} exists already. Give --out another file, or add --overwrite.")
    loaded = load(source, device="cpu")
    write_model(out, replace(loaded, card=loaded.card.with_terms(license, credit)), read_companions(source))
    say(f"wrote {out}")
