"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from posable.core.errors import PosableError

_DATA_HELP = "A folder of pictures and videos, at any depth, or a zip, a tar or a video."
Data = Annotated[Path, typer.Argument(help=_DATA_HELP, show_default=False)]
MODEL_HELP = "A posable, StyleGAN or LC-GAN file, a run folder, a zip, an https:// address or hf://owner/repo/file."
ModelSource = Annotated[str | None, typer.Argument(help=f"{MODEL_HELP} Default: the bundled cats.")]
Precision = Annotated[str, typer.Option(help="auto, which is bfloat16 where that is faster, or float32.")]
Class = Annotated[int | None, typer.Option("--class", help="For a conditional model. Default: 0.")]
License = Annotated[str | None, typer.Option(help="The licence to record in the model file.")]
Credit = Annotated[str | None, typer.Option(help="Whom to credit, in the model file.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the best one present.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]

FIT_HELP = "Frame the pictures: crop to the centre, pad with white, or crop each to their common subject."
ModelOut = Annotated[Path, typer.Option(help="The file to write, such as faces.safetensors.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file that is in the way.")]


def check_model_out(out: Path, source: Path, *, overwrite: bool, also: tuple[str, ...] = ()) -> None:
    """Refuse to write a model over its source, over any other file without --overwrite, or as another format.

    `also` are the suffixes of other formats that the command can write.
    """
    if out.is_dir():
        raise PosableError(f"{out} is a folder. Give --out a file, such as {out / 'model.safetensors'}.")
    if out.exists() and out.samefile(source):
        raise PosableError(f"{out} is the model itself, which is never rewritten. Give --out another file.")
    if out.exists() and not overwrite:
        raise PosableError(f"{out} exists already. Give --out another file, or add --overwrite.")
    if out.suffix.lower() not in ("", ".safetensors", *also):
        raise PosableError(f"A model is written as safetensors, not {out.suffix}. Give --out {out.stem}.safetensors.")
