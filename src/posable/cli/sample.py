"""The `posable sample` command."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posable.cli.arguments import Class, Device, ModelSource, Overwrite, Precision
from posable.core.errors import PosableError
from posable.core.terminal import progress_bar, say_line

if TYPE_CHECKING:
    from torch import Tensor

    from posable.core.model import Model

_Wanted = tuple[str, Callable[[], "Tensor"]]  # a picture's file name, and a function that gives its latent

_MAX_SEEDS = 1_000_000
_MAX_SHEET_PIXELS = 100_000_000


def sample(
    out: Annotated[Path, typer.Option(help="The folder for the pictures.", show_default=False)],
    model: ModelSource = None,
    seeds: Annotated[str | None, typer.Option(help="Numbers and ranges, such as 0-15,42. Default: 0-15.")] = None,
    latent: Annotated[
        Path | None, typer.Option(help="Draw the latents in this .npz, .npy or .pt file instead of seeds.")
    ] = None,
    truncation: Annotated[
        float | None, typer.Option(help="1 gives the most variety; less gives safer pictures. Default: 0.7.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=8, max=4096, help="Scale the longer side to this many pixels. Default: unscaled.")
    ] = None,
    sheet: Annotated[bool, typer.Option("--sheet", help="Write one sheet.png instead of a file per seed.")] = False,
    label: Class = None,
    overwrite: Overwrite = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Write one PNG per seed, or per latent."""
    if latent and (seeds, truncation, label) != (None, None, None):
        raise PosableError("A latent is drawn as it is. With --latent, leave out --seeds, --truncation and --class.")
    chosen = parse_seeds("0-15" if seeds is None else seeds)

    from PIL import Image

    from posable.core import pictures
    from posable.core.outputs import write_output
    from posable.data.own_pictures import encoded_sheet
    from posable.loading import load

    loaded = load(model, device=device, precision=precision)
    wanted = _of_file(loaded, latent) if latent else _of_seeds(loaded, chosen, truncation, label)
    size = size or loaded.resolution
    width, height = (max(1, round(side * size / loaded.resolution)) for side in loaded.size)
    if sheet and len(wanted) * size**2 > _MAX_SHEET_PIXELS:
        fewer = "latents" if latent else "--seeds"
        raise PosableError(f"A sheet holds {_MAX_SHEET_PIXELS // size**2} of these. Give fewer {fewer}.")

    on_sheet = []
    with progress_bar("drawing", len(wanted)) as advance:
        # Files that exist come first, so that a refusal leaves no new ones. Pictures are drawn one at a time, as in
        # the editor, so that a seed's picture does not depend on its neighbours' rounding.
        for name, find_latent in wanted if sheet else sorted(wanted, key=lambda each: not (out / each[0]).exists()):
            (image,) = pictures.to_images(loaded.synthesize(find_latent()))
            image = image.resize((width, height), Image.Resampling.LANCZOS)
            if sheet:
                on_sheet.append(image)
            else:
                write_output(out / name, pictures.encoded(image, "PNG"), overwrite=overwrite)
            advance(1)
    if sheet:
        whole = pictures.sheet(on_sheet, max(8, round(len(wanted) ** 0.5)))
        write_output(out / "sheet.png", encoded_sheet(whole), overwrite=overwrite)
    say_line(f"wrote {len(wanted)} picture{'s' * (len(wanted) != 1)} to {out / 'sheet.png' if sheet else out}")


def _of_seeds(model: "Model", seeds: list[int], truncation: float | None, label: int | None) -> list[_Wanted]:
    from posable.core.model import DEFAULT_TRUNCATION, check_seed

    check_seed(max(seeds))
    if label is None and model.classes:
        label = 0
        say_line(f"drawing class 0 of {model.classes}; --class chooses another")

    def latent_of(seed: int) -> "Tensor":
        return model.map(model.z_for([seed]), DEFAULT_TRUNCATION if truncation is None else truncation, label)

    return [(f"seed{seed:04d}.png", partial(latent_of, seed)) for seed in seeds]


def _of_file(model: "Model", file: Path) -> list[_Wanted]:
    from posable.importers.latents import read_latents

    latents = read_latents(file, model).split(1)
    if len(latents) == 1:
        return [(f"{file.stem}.png", latents[0].clone)]
    return [(f"{file.stem}-{index:04d}.png", latent.clone) for index, latent in enumerate(latents)]


def parse_seeds(text: str) -> list[int]:
    """Read a list of seeds and ranges, such as "0-15,42"."""
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:-\s*([0-9]{1,12})\s*)?", part)
        if not match or not (run := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise PosableError(f"--seeds cannot read {part!r}. Give numbers and rising ranges, such as 0-15,42.")
        if len(seeds) + len(run) > _MAX_SEEDS:
            raise PosableError(f"--seeds takes at most {_MAX_SEEDS:,} seeds at a time.")
        seeds += run
    return seeds
