"""The `posable sample` command."""

import re
from pathlib import Path
from typing import Annotated

import typer

from posable.cli.arguments import Class, Device, ModelSource, Overwrite, Precision
from posable.core.errors import PosableError
from posable.core.terminal import progress_bar, say

_MAX_SEEDS = 1_000_000
_MAX_SHEET_PIXELS = 100_000_000


def sample(
    out: Annotated[Path, typer.Option(help="The folder for the pictures.", show_default=False)],
    model: ModelSource = None,
    seeds: Annotated[str, typer.Option(help="Numbers and ranges, such as 0-15,42.")] = "0-15",
    truncation: Annotated[float, typer.Option(help="1 gives the most variety; less gives safer pictures.")] = 0.7,
    size: Annotated[
        int | None, typer.Option(min=8, max=4096, help="Scale the longer side to this many pixels. Default: unscaled.")
    ] = None,
    sheet: Annotated[bool, typer.Option("--sheet", help="Write one sheet.png instead of a file per seed.")] = False,
    label: Class = None,
    overwrite: Overwrite = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Write one PNG per seed."""
    chosen = parse_seeds(seeds)

    from PIL import Image

    from posable.core import pictures
    from posable.core.model import check_seed
    from posable.core.outputs import write_output
    from posable.data.own_pictures import encoded_sheet
    from posable.loading import load

    check_seed(max(chosen))
    loaded = load(model, device=device, precision=precision)
    if label is None and loaded.classes:
        label = 0
        say(f"drawing class 0 of {loaded.classes}; --class chooses another")
    size = size or loaded.resolution
    width, height = (max(1, round(side * size / loaded.resolution)) for side in loaded.size)
    if sheet and len(chosen) * size**2 > _MAX_SHEET_PIXELS:
        raise PosableError(f"A sheet holds {_MAX_SHEET_PIXELS // size**2} of these. Give fewer --seeds.")

    def path_of(seed: int) -> Path:
        return out / f"seed{seed:04d}.png"

    on_sheet = []
    with progress_bar("drawing", len(chosen)) as advance:
        # Files that exist come first, so that a refusal leaves no new ones. Pictures are drawn one at a time, as in
        # the editor, so that a seed's picture does not depend on its neighbours' rounding.
        for seed in chosen if sheet else sorted(chosen, key=lambda seed: not path_of(seed).exists()):
            (image,) = pictures.to_images(loaded.generate(loaded.z_for([seed]), truncation, label))
            image = image.resize((width, height), Image.Resampling.LANCZOS)
            if sheet:
                on_sheet.append(image)
            else:
                write_output(path_of(seed), pictures.encoded(image, "PNG"), overwrite=overwrite)
            advance(1)
    if sheet:
        whole = pictures.sheet(on_sheet, max(8, round(len(chosen) ** 0.5)))
        write_output(out / "sheet.png", encoded_sheet(whole), overwrite=overwrite)
    say(f"wrote {len(chosen)} pictures to {out / 'sheet.png' if sheet else out}")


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
