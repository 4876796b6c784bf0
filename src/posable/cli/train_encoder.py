"""posable train-encoder"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Device, RunOut, Seed, Steps
from posable.cli.train import say_where


def train_encoder(
    out: RunOut,
    model: Annotated[str | None, Argument(help=f"{MODEL_HELP} It is only read. Default: the bundled cats.")] = None,
    data: Annotated[Path | None, Option(help="Real pictures, framed like the model's, to learn from as well.")] = None,
    minutes: Annotated[float | None, Option(help="The time for the whole run. Default for quick: 5.")] = None,
    steps: Steps = None,
    preset: Annotated[str | None, Option(help="quick (default) or debug.")] = None,
    mirror: Annotated[bool | None, Option(help="Also train on left-right flips of --data. Default: off.")] = None,
    seed: Seed = None,
    device: Device = None,
) -> None:
    """Add an encoder, which gives a photo's first fit at once, to any model."""
    from posable.training import encoder_run

    encoder_run.train_encoder(
        model, out, data=data, minutes=minutes, steps=steps, preset=preset, mirror=mirror, seed=seed, device=device
    )
    say_where(out)
