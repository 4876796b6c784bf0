"""posable train"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from posable.cli.arguments import FIT_HELP, Credit, Data, Device, License, RunOut, Seed, Steps
from posable.core.files import MODEL_NAME
from posable.core.terminal import say


def train(
    data: Data,
    out: RunOut,
    minutes: Annotated[float | None, Option(help="The time for the whole run. Default for quick: 10.")] = None,
    steps: Steps = None,
    preset: Annotated[
        str | None,
        Option(help="quick (default), quick-stylegan2, quick-eigengan, scratch, paper-256, -512, -1024 or debug."),
    ] = None,
    schedule: Annotated[str | None, Option(help="For the paper presets: ffhq (default), celeba-hq or afhq.")] = None,
    resolution: Annotated[int | None, Option(help="32, 64, ... 1024. Default for quick: fitted to the time.")] = None,
    fit: Annotated[str | None, Option(help=f"{FIT_HELP} Default: crop.")] = None,
    mirror: Annotated[bool | None, Option(help="Also train on left-right flips. Default: off.")] = None,
    augment: Annotated[
        bool | None, Option(help="Augment what the discriminator sees. Default: on for small sets.")
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="LOSS", help="Leave out contrast, spectral, slip or tint. Repeatable.")
    ] = None,
    only_generator: Annotated[
        bool, Option("--only-generator", help="Stop before the transformer and the encoder.")
    ] = False,
    seed: Seed = None,
    from_model: Annotated[str | None, Option("--from", metavar="MODEL", help="Go on from this model.")] = None,
    license: License = None,
    credit: Credit = None,
    device: Device = None,
    compile: Annotated[bool, Option(help="For the paper presets on CUDA: use torch.compile.")] = False,
) -> None:
    """Train a generator on your pictures, and then its latent transformer and its encoder for photos."""
    from posable.training import api

    api.train(
        data,
        out,
        minutes=minutes,
        steps=steps,
        preset=preset,
        schedule=schedule,
        resolution=resolution,
        fit=fit,
        mirror=mirror,
        augment=augment,
        without=without or None,
        only_generator=only_generator,
        seed=seed,
        from_model=from_model,
        license=license,
        credit=credit,
        device=device,
        compile=compile,
    )
    say_where(out)


def say_where(out: Path) -> None:
    say(f"The model is {out / MODEL_NAME}. Pose it with: posable edit {shlex.quote(str(out))}")
