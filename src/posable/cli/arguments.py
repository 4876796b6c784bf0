"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[Path, typer.Argument(help="A folder of pictures, at any depth, or a zip.", show_default=False)]
ModelSource = Annotated[
    str | None, typer.Argument(help="A model file, a run folder or hf://owner/repo/file. Default: the bundled cats.")
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the best one present.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]

FIT_HELP = "Make pictures square: crop to the centre, or pad with white."
