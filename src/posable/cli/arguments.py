"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[Path, typer.Argument(help="A folder of pictures, at any depth, or a zip.", show_default=False)]
MODEL_HELP = "A posable, StyleGAN or LC-GAN file, a run folder, or hf://owner/repo/file."
ModelSource = Annotated[str | None, typer.Argument(help=f"{MODEL_HELP} Default: the bundled cats.")]
Precision = Annotated[str, typer.Option(help="auto, which is bfloat16 where that is faster, or float32.")]
Class = Annotated[int | None, typer.Option("--class", help="For a conditional model. Default: 0.")]
RunOut = Annotated[Path, typer.Option(help="The run folder. Give the same one again to resume.", show_default=False)]
Steps = Annotated[int | None, typer.Option(help="The number of steps. With --minutes, whichever ends first.")]
Seed = Annotated[int | None, typer.Option(help="Default: 0.")]
License = Annotated[str | None, typer.Option(help="The licence to record in the model file.")]
Credit = Annotated[str | None, typer.Option(help="Whom to credit, in the model file.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:N or mps. Default: the best one present.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]

FIT_HELP = "Make pictures square: crop to the centre, or pad with white."
